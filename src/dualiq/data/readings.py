"""How a raw row of a table becomes numbers: its text, its time and its large offsets."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from dualiq.data.labelling import BLANK, word
from dualiq.errors import DualiqError

TIME_OF_DAY = "time_of_day"  # the key of its sine and cosine
DAY = 86_400
EARLIEST_UNIX_TIME = 3e8  # 1979; smaller numbers count from some other start
# What historians and spreadsheets write in place of a reading.
NO_READING = frozenset(
    {BLANK, "n/a", "#n/a", "null", "<na>", "nat", "-", "--", "---", "?", "no data"}
    | {"bad", "bad input", "i/o timeout", "comm fail", "#value!", "#div/0!"}
)
_SWITCH = {"on": "1", "off": "0"}


@dataclass(frozen=True)
class Clock:
    column: str
    form: str | None = None  # for `strptime`, where the table's times are not ISO 8601
    zone: str | None = None  # where the table's times carry one

    def seconds(self, value: Any) -> float:
        """Since midnight, on the clock that the table was kept by."""
        if spelling(value) in NO_READING:
            raise DualiqError(f"the observation's {self.column!r} is empty.")
        if isinstance(value, str):
            value = self._parsed(value.strip())
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        if isinstance(value, Real):
            return float(value) / ticks_per_second(float(value)) % DAY
        if not isinstance(value, datetime):
            raise DualiqError(f"{self.column!r} is {value!r}; give a datetime or ISO 8601 text.")
        if value.tzinfo and self.zone:
            value = value.astimezone(UTC if self.zone == "UTC" else ZoneInfo(self.zone))
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6

    def _parsed(self, text: str) -> Any:
        with suppress(ValueError):
            return float(text)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        with suppress(ValueError):
            return datetime.strptime(text, self.form or "")
        return text


@dataclass(frozen=True)
class Readings:
    """Each mapping is by observation key."""

    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a column for each
    offsets: dict[str, tuple[float, ...]] = field(default_factory=dict)  # taken off in float64
    usual: dict[str, tuple[float, ...]] = field(default_factory=dict)  # where none can be carried
    clock: Clock | None = None  # with one, readings may be missing
    actions: tuple[str, ...] = ()  # the columns of a table with a clock, to read another by
    unnamed: bool = False  # whether the observations are just the columns that had no other role

    def column(self, key: str) -> str:
        """The column of the raw row that a key comes from."""
        return self.clock.column if self.is_time(key) and self.clock else key

    def is_time(self, key: str) -> bool:
        return key == TIME_OF_DAY and self.clock is not None and key not in self.usual

    def encode(self, key: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
        """A raw value, or a batch of them. What is missing becomes NaN."""
        if self.clock and self.is_time(key):
            return on_circle(_each(self.clock.seconds, value))
        if key in self.categories:
            return one_hot(self.codes(key, value), len(self.categories[key]))
        numbers = as_numbers(value, key)
        if key in self.offsets and numbers.shape[numbers.ndim - len(shape) :] == shape:
            return numbers - np.reshape(self.offsets[key], shape)
        return numbers

    def codes(self, key: str, value: Any) -> np.ndarray:
        """Places among the key's categories, with -1 for an empty value."""
        known = self.categories[key]
        places = dict.fromkeys(NO_READING, -1) | {spelling(w): n for n, w in enumerate(known)}

        def place(text: Any) -> int:
            if (found := places.get(spelling(text))) is None:
                raise DualiqError(
                    f"{key!r} is {str(text)!r}, which the training data never had; "
                    f"it had {', '.join(known)}."
                )
            return found

        return _each(place, value).astype(int)

    def per_column(self, values: Mapping[str, Any], columns: Mapping[str, slice]) -> np.ndarray:
        """`offsets` or `usual` as one flat row, with 0 for the keys that have none."""
        rows = [values.get(key, np.zeros(at.stop - at.start)) for key, at in columns.items()]
        return np.concatenate(rows, dtype=np.float64)


def spelling(value: Any) -> str:
    """One form for the ways to write a category."""
    return _SWITCH.get(text := word(value), text)


def as_numbers(value: Any, key: str) -> np.ndarray:
    """In float64. Text may spell a number, a switch's position or a missing reading."""

    def number(cell: Any) -> float:
        try:
            return np.nan if (text := spelling(cell)) in NO_READING else float(text)
        except ValueError:
            name = repr(key) if key else "the observation"
            raise DualiqError(f"{name} holds {cell!r}, which is not a number.") from None

    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError):
        return _each(number, value)


def one_hot(codes: np.ndarray, count: int) -> np.ndarray:
    """The code -1 gives a row of NaN."""
    return np.vstack([np.eye(count), np.full(count, np.nan)]).astype(np.float32)[codes]


def on_circle(seconds: np.ndarray) -> np.ndarray:
    """So that a minute before midnight lies beside a minute after it."""
    turn = seconds % DAY * (2 * np.pi / DAY)
    return np.stack([np.sin(turn), np.cos(turn)], axis=-1)


def ticks_per_second(time: float) -> int:
    """A Unix time shows by its size whether it counts seconds, or milli-, micro- or nanoseconds."""
    return next((10**n for n in (9, 6, 3) if time >= EARLIEST_UNIX_TIME * 10**n), 1)


def _each(function: Any, values: Any) -> np.ndarray:
    # NumPy turns its own times into integers when it makes objects of them.
    if isinstance(values, np.ndarray | np.generic) and values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    cells = np.asarray(values, object)
    return np.array(list(map(function, cells.flat)), np.float64).reshape(cells.shape)
