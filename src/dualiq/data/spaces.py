"""What observations and actions look like, in the user's units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from dualiq.data.limits import MAX_CHOICES
from dualiq.data.names import spellings
from dualiq.data.readings import Readings, as_numbers
from dualiq.data.tuples import with_tuples_opened
from dualiq.errors import DualiqError

PLAIN = ""  # the key of an observation that is one array, not a dict
MAX_NESTING = 8

Choices = tuple[tuple[float, ...], ...]  # each column's sorted values, or none for a number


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
    # For a key whose values the source names one by one, those names.
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    readings: Readings | None = None  # how a raw row with text, times or gaps becomes these keys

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

    def with_keys(self, keys: Sequence[str]) -> "Layout":
        names = {key: self.names[key] for key in keys if key in self.names}
        return Layout({key: self.shapes[key] for key in keys}, names, self.readings)

    def column_name(self, column: int) -> str:
        key, place = next((key, at) for key, at in self.columns.items() if column < at.stop)
        if key in self.names:
            return self.names[key][column - place.start]
        if place.stop - place.start == 1 and key:
            return key
        return f"{key or 'observation'}[{column - place.start}]"

    @cached_property
    def raw_names(self) -> list[str]:
        """The entries that an observation has, where it is a dict."""
        if not self.has_keys:
            return list(self.names.get(PLAIN, ()))
        return list(map((self.readings or Readings()).column, self.shapes))

    def flatten(self, observation: Any) -> np.ndarray:
        """One observation or a batch of them, as float32 with the columns on the last axis."""
        if (parts := self._named(observation)) is None:
            return self._from_array(observation)
        if not self.raw_names:
            raise DualiqError(f"expected an array of {self.width} values, not a dict.")
        found = dict(zip(self.raw_names, spellings(self.raw_names, parts), strict=True))
        if missing := [name for name, spelled in found.items() if spelled is None]:
            raise DualiqError(f"the observation lacks {', '.join(map(repr, missing))}.")
        values, readings = (
            [parts[str(name)] for name in found.values()],
            self.readings or Readings(),
        )
        if self.has_keys:
            flat = [
                self._flat(readings.encode(key, value, shape), shape, f"observation {key!r}")
                for (key, shape), value in zip(self.shapes.items(), values, strict=True)
            ]
        else:
            offsets = readings.per_column(readings.offsets, self.columns)
            columns = zip(found, values, offsets, strict=True)
            flat = [(as_numbers(value, name) - less)[..., None] for name, value, less in columns]
        if len({part.shape[:-1] for part in flat}) > 1:
            raise DualiqError("the observation's keys hold batches of different sizes.")
        return np.concatenate(flat, axis=-1, dtype=np.float32)

    def _named(self, observation: Any) -> dict[str, Any] | None:
        """The entries of a dict, a list of dicts, or a data frame or its row. None for an array."""
        if isinstance(observation, Mapping):
            return by_key(with_tuples_opened(observation, self.shapes))
        if isinstance(observation, list) and observation and isinstance(observation[0], Mapping):
            rows = list(map(by_key, observation))
            return {key: [row.get(key) for row in rows] for key in set().union(*rows)}
        if hasattr(observation, "items") and self.raw_names:
            parts = {str(key): value for key, value in observation.items()}
            if any(spellings(self.raw_names, parts)):
                return parts
        return None

    def _from_array(self, observation: Any) -> np.ndarray:
        readings = self.readings
        array = as_numbers(observation, PLAIN) if readings else np.asarray(observation, np.float32)
        if array.shape[-1:] != (self.width,):
            array = self._flat(array, self.shapes.get(PLAIN, (self.width,)), "the observation")
        if readings and readings.offsets:
            # A data set's own rows have lost their offsets already, and lie near 0.
            less = array - readings.per_column(readings.offsets, self.columns)
            array = np.where(np.abs(less) < np.abs(array), less, array)
        return array.astype(np.float32, copy=False)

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

    @property
    def encoded_width(self) -> int:
        return self.width

    def reordered(self, order: Sequence[int]) -> "Continuous":
        return type(self)(*(tuple(field[n] for n in order) for field in astuple(self)))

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
class Mixed(Continuous):
    """Switches and choices beside numbers, all as float32 columns.

    Networks see a number or a switch as one column in ±1, and a choice among more than two values
    as one column for each: 1 for the chosen value and -1 for the others.
    """

    choices: Choices

    @staticmethod
    def of_counts(counts: Any, starts: Any = 0) -> "Mixed":
        """Columns that each take so many consecutive whole numbers, as in `MultiDiscrete`."""
        low, sizes = (np.ravel(part).tolist() for part in np.broadcast_arrays(starts, counts))
        if not 0 < min(sizes) <= max(sizes) <= MAX_CHOICES:
            raise DualiqError(f"a choice must have 1 to {MAX_CHOICES:,} values.")
        choices = tuple(tuple(map(float, range(a, a + n))) for a, n in zip(low, sizes, strict=True))
        return Mixed(tuple(map(min, choices)), tuple(map(max, choices)), choices)

    @cached_property
    def _starts(self) -> list[int]:
        """Where each column begins once encoded, and then where the last ends."""
        widths = [len(values) if len(values) > 2 else 1 for values in self.choices]
        return np.cumsum([0, *widths]).tolist()

    @property
    def encoded_width(self) -> int:
        return self._starts[-1]

    @cached_property
    def number_columns(self) -> dict[int, int]:
        """The encoded column of each number, by the user's column."""
        return {n: self._starts[n] for n, values in enumerate(self.choices) if not values}

    @cached_property
    def _segments(self) -> list[tuple[slice, slice, "Continuous | _Switches | _Choice"]]:
        """Runs of columns that are handled together: the user's, the encoded ones, and how."""

        def kind(column: int) -> tuple[bool, int | None]:
            values = self.choices[column]
            return bool(values), column if len(values) > 2 else None

        segments = []
        for (chosen, alone), run in groupby(range(self.width), kind):
            columns = list(run)
            own = slice(columns[0], columns[-1] + 1)
            part: Continuous | _Switches | _Choice
            if not chosen:
                part = Continuous(self.low[own], self.high[own])
            elif alone is None:
                part = _Switches(*np.array([(v[0], v[-1]) for v in self.choices[own]], "f").T)
            else:
                part = _Choice(np.array(self.choices[alone], np.float32))
            segments.append((own, slice(self._starts[own.start], self._starts[own.stop]), part))
        return segments

    def encode(self, actions: np.ndarray) -> np.ndarray:
        """A value that is not allowed counts as the nearest that is."""
        actions = np.asarray(actions, np.float32)
        parts = [part.encode(actions[..., own]) for own, _, part in self._segments]
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def rescale(self, encoded: Any) -> Any:
        if isinstance(encoded, np.ndarray):
            encoded = encoded.astype(np.float32, copy=False)
        leading = (slice(None),) * (len(encoded.shape) - 1)
        parts = [part.rescale(encoded[*leading, columns]) for _, columns, part in self._segments]
        return encoded.__array_namespace__().concat(parts, axis=-1)


@dataclass(frozen=True, eq=False)
class _Switches:
    off: np.ndarray
    on: np.ndarray

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return np.where(self.on - actions < actions - self.off, 1, -1)

    def rescale(self, encoded: Any) -> Any:
        return encoded.__array_namespace__().where(encoded > 0, self.on, self.off)


@dataclass(frozen=True, eq=False)
class _Choice:
    values: np.ndarray

    def encode(self, actions: np.ndarray) -> np.ndarray:
        nearest = np.abs(actions - self.values).argmin(axis=-1, keepdims=True)
        return np.where(nearest == np.arange(len(self.values)), 1, -1)

    def rescale(self, encoded: Any) -> Any:
        xp = encoded.__array_namespace__()
        return xp.take(self.values, xp.argmax(encoded, axis=-1, keepdims=True), axis=0)


@dataclass(frozen=True)
class Discrete:
    """One of a sorted set of whole numbers. Networks see its position in the set."""

    values: tuple[int, ...]

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def encoded_width(self) -> int:
        return self.width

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


def column_values(space: ActionSpace) -> Choices:
    """The only values that each column can take; none for a number that is free to vary."""
    if isinstance(space, Discrete):
        return (space.values,)
    choices = space.choices if isinstance(space, Mixed) else ((),) * space.width
    columns = zip(choices, space.low, space.high, strict=True)
    return tuple(tuple(values) or ((low,) if low == high else ()) for values, low, high in columns)


def _joint_choices(boxes: Sequence[Continuous]) -> Choices:
    """A switch that one level never moves was read there as a constant, and is still a switch."""
    mixed = [box.choices for box in boxes if isinstance(box, Mixed)]
    columns = zip(*map(column_values, boxes), strict=True)
    return tuple(
        tuple(sorted(set().union(*levels))) if all(levels) and any(c[n] for c in mixed) else ()
        for n, levels in enumerate(columns)
    )


def joint_space(spaces: Sequence[ActionSpace | None]) -> ActionSpace | None:
    """The smallest space that holds all of these, which are of one kind and width."""
    if boxes := [space for space in spaces if isinstance(space, Continuous)]:
        low = tuple(np.min([box.low for box in boxes], axis=0).tolist())
        high = tuple(np.max([box.high for box in boxes], axis=0).tolist())
        choices = _joint_choices(boxes)
        return Mixed(low, high, choices) if any(choices) else Continuous(low, high)
    values = {value for space in spaces if isinstance(space, Discrete) for value in space.values}
    return Discrete(tuple(sorted(values))) if values else None
