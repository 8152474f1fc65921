"""A model as a tagged description plus tensors, and back.

A part is `{"is": TAG, FIELD: VALUE, ...}`. Only the classes listed here can be rebuilt.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dualiq.data.coding import Coding, Timing
from dualiq.data.familiarity import Familiarity
from dualiq.data.readings import Clock, Readings
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Discrete, Layout, Mixed
from dualiq.errors import DualiqError
from dualiq.policy.forward import Network
from dualiq.policy.heads import heads
from dualiq.policy.models import KINDS, Policy
from dualiq.policy.planner import Planner
from dualiq.policy.search import Search
from dualiq.policy.transformer import Transformer

PARTS: tuple[Any, ...] = (
    *(Policy, *KINDS.values()),
    *(Layout, Readings, Clock, Standardiser, Familiarity, Continuous, Discrete, Mixed),
    *(Planner, Search, Transformer, Network, Timing, Coding),
)
TAG = "is"


def describe(model: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """A description that JSON can hold, and the tensors that it names."""
    tensors: dict[str, np.ndarray] = {}

    def visit(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            tensors[path] = np.ascontiguousarray(value)
            return {TAG: "tensor", "name": path}
        if isinstance(value, Mapping):
            return {TAG: "mapping", "items": visit(list(value.items()), path)}
        names = getattr(value, "_fields", None)
        if is_dataclass(value):
            names = [each.name for each in fields(value) if each.init]
        if names is not None:
            parts = {name: visit(getattr(value, name), f"{path}/{name}") for name in names}
            return {TAG: type(value).__name__.lower(), **parts}
        if isinstance(value, list | tuple):
            return [visit(each, f"{path}/{number}") for number, each in enumerate(value)]
        return value

    return visit(model, ""), tensors


def rebuild(description: Any, tensors: Mapping[str, np.ndarray]) -> Any:
    if isinstance(description, list):
        return tuple(rebuild(each, tensors) for each in description)
    if not isinstance(description, dict):
        return description
    parts = {name: rebuild(value, tensors) for name, value in description.items()}
    tag = parts.pop(TAG)
    if tag == "tensor":
        return tensors[parts["name"]]
    if tag == "mapping":
        return dict(parts["items"])
    known: dict[str, Any] = {each.__name__.lower(): each for each in PARTS} | heads()
    if tag not in known:
        raise DualiqError(f"the model has a part, {tag!r}, that this release does not know.")
    return known[tag](**parts)
