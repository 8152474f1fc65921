"""What observations and actions look like, in the user's units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dualiq.errors import DualiqError

PLAIN = ""  # the key of an observation that is one array, not a dict
MAX_NESTING = 8


def by_key(observation: Any, prefix: str = "") -> dict[str, Any]:
    """The arrays of an observation. Nested dicts give keys such as `goal/position`."""
    if not isinstance(observation, Mapping):
        return {prefix: observation}
    if prefix.count("/") >= MAX_NESTING:
        raise DualiqError(f"observations are nested more than {MAX_NESTING} deep.")
    return {
        path: value
        for key, part in observation.items()
        for path, value in by_key(part, f"{prefix}/{key}" if prefix else str(key)).items()
    }


@dataclass(frozen=True)
class Layout:
    """How an observation's keys are laid side by side in one flat row."""

    shapes: dict[str, tuple[int, ...]]

    @cached_property
    def columns(self) -> dict[str, slice]:
        stops = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        return dict(zip(self.shapes, map(slice, stops, stops[1:]), strict=True))

    @cached_property
    def width(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def has_keys(self) -> bool:
        return PLAIN not in self.shapes

    @property
    def goal_columns(self) -> tuple[range, range] | None:
        """Those of the achieved and of the desired goal, if there are both."""
        keys = ("achieved_goal", "desired_goal")
        if keys[0] not in self.shapes or self.shapes[keys[0]] != self.shapes.get(keys[1]):
            return None
        achieved, desired = (range(self.width)[self.columns[key]] for key in keys)
        return achieved, desired

    def flatten(self, observation: Any) -> np.ndarray:
        """One observation or a batch of them, as float32 with the columns on the last axis."""
        if not isinstance(observation, Mapping):
            array = np.asarray(observation, np.float32)
            if array.shape[-1:] == (self.width,):
                return array
            return self._flat(array, self.shapes.get(PLAIN, (self.width,)), "the observation")
        if not self.has_keys:
            raise DualiqError(f"expected an array of {self.width} values, not a dict.")
        parts = by_key(observation)
        if missing := [key for key in self.shapes if key not in parts]:
            raise DualiqError(f"the observation lacks {', '.join(map(repr, missing))}.")
        flat = [
            self._flat(np.asarray(parts[key], np.float32), shape, f"observation {key!r}")
            for key, shape in self.shapes.items()
        ]
        if len({part.shape[:-1] for part in flat}) > 1:
            raise DualiqError("the observation's keys hold batches of different sizes.")
        return np.concatenate(flat, axis=-1)

    @staticmethod
    def _flat(array: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
        batch_axes = array.ndim - len(shape)
        if batch_axes < 0 or array.shape[batch_axes:] != shape:
            raise DualiqError(f"{name} has shape {array.shape}; expected {shape} or a batch of it.")
        return array.reshape(*array.shape[:batch_axes], math.prod(shape))


@dataclass(frozen=True)
class Continuous:
    """Real-valued actions between bounds. Networks see them scaled to ±1."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.low)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        low, high = np.array([self.low, self.high], np.float32)
        return low, high, (low + high) / 2, (high - low) / 2

    def encode(self, actions: np.ndarray) -> np.ndarray:
        _, _, centre, radius = self._arrays
        return np.clip((actions - centre) / np.where(radius > 0, radius, 1), -1, 1)

    def squash(self, outputs: Any) -> Any:
        """A network's outputs, as it would read the action that they mean."""
        return outputs.__array_namespace__().tanh(outputs)

    def decode(self, outputs: Any) -> Any:
        return self.rescale(self.squash(outputs))

    def rescale(self, encoded: Any) -> Any:
        """The inverse of `encode`."""
        xp, (low, high, centre, radius) = encoded.__array_namespace__(), self._arrays
        # Rounding can carry centre + radius just past the bound.
        return xp.minimum(xp.maximum(encoded * radius + centre, low), high)


@dataclass(frozen=True)
class Discrete:
    """One of a sorted set of whole numbers. Networks see its position in the set."""

    values: tuple[int, ...]

    @property
    def width(self) -> int:
        return len(self.values)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.values, actions)

    def rescale(self, encoded: Any) -> Any:
        return np.asarray(self.values)[encoded]

    def squash(self, outputs: Any) -> Any:
        return self._chosen(np.eye(self.width, dtype=np.float32), outputs)

    def decode(self, outputs: Any) -> Any:
        return self._chosen(np.asarray(self.values), outputs)

    @staticmethod
    def _chosen(table: np.ndarray, outputs: Any) -> Any:
        xp = outputs.__array_namespace__()
        return xp.take(table, xp.argmax(outputs, axis=-1), axis=0)


ActionSpace = Continuous | Discrete


def joint_space(spaces: Sequence[ActionSpace | None]) -> ActionSpace | None:
    """The smallest space that holds all of these, which are of one kind and width."""
    if boxes := [space for space in spaces if isinstance(space, Continuous)]:
        return Continuous(
            low=tuple(np.min([box.low for box in boxes], axis=0).tolist()),
            high=tuple(np.max([box.high for box in boxes], axis=0).tolist()),
        )
    values = {value for space in spaces if isinstance(space, Discrete) for value in space.values}
    return Discrete(tuple(sorted(values))) if values else None
