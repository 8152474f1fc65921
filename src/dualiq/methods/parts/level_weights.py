"""A weight for each level, as a setting."""

from typing import Annotated

from pydantic import BeforeValidator, PositiveFloat

from dualiq.data.levels import Levels
from dualiq.data.validation import split_commas
from dualiq.errors import DualiqError

LevelWeights = Annotated[tuple[PositiveFloat, ...], BeforeValidator(split_commas)]


def require_one_per_level(weights: tuple[float, ...], levels: Levels) -> None:
    if weights and len(weights) != len(levels):
        raise DualiqError(f"level_weights has {len(weights)} values for {len(levels)} levels.")
