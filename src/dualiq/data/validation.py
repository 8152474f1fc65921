"""Turning users' options into pydantic models, with short errors."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from dualiq.errors import DualiqError, unknown

Model = TypeVar("Model", bound=BaseModel)


def split_commas(value: Any) -> Any:
    """Let `a,b`, or a lone value, stand for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.strip("[]()").split(",") if part.strip()]
    return np.ravel(value).tolist() if isinstance(value, int | float | np.ndarray) else value


def validate(model: type[Model], values: Mapping[str, Any], kind: str) -> Model:
    for name in values:
        if name not in model.model_fields:
            raise unknown(kind, name, model.model_fields)
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        given = "" if first["type"] == "missing" else f" = {first['input']!r}"
        subject = f"{kind} {place}{given}" if place else f"{kind}s"
        raise DualiqError(f"{subject}: {first['msg']}.") from error
