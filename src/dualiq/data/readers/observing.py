"""A table's observation columns as numbers, with the `Readings` that do the same to a raw row."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.readers.arrow import Columns, is_text
from dualiq.data.readers.features import MAX_CATEGORIES
from dualiq.data.readings import NO_READING, Readings, one_hot, spelling
from dualiq.errors import DualiqError

# Float32 tells apart about 2,000 values in a range that is this share of their size.
NARROW = 2.0**-13
_SAMPLE = 4096


@dataclass
class Observed:
    """`matrix` has the columns side by side, in the table's order of rows."""

    matrix: np.ndarray
    shapes: dict[str, tuple[int, ...]]
    categories: dict[str, tuple[str, ...]]
    offsets: dict[str, tuple[float, ...]]

    @property
    def columns(self) -> dict[str, slice]:
        stops = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        return dict(zip(self.shapes, map(slice, stops, stops[1:]), strict=True))


def observe(table: Columns, names: list[str], notes: list[str]) -> Observed:
    texts = [name for name in names if is_text(table.schema.field(name).type)]
    categories = {name: _categories(table, name) for name in texts}
    numbers = [name for name in names if name not in texts]
    shapes = dict(zip(numbers, table.shapes(numbers) if numbers else [], strict=True))
    shapes |= {name: (len(words),) for name, words in categories.items()}
    matrix = _matrix(table, names, list(map(categories.get, names)))
    observed = Observed(matrix, {name: shapes[name] for name in names}, categories, {})
    notes += [f"Categories of {name}: {', '.join(words)}." for name, words in categories.items()]
    for name, at in observed.columns.items():
        if name in numbers and (offsets := _offsets(table, name, matrix[:, at])).any():
            matrix[:, at] = table.matrix([name], np.float64) - offsets
            observed.offsets[name] = tuple(offsets.tolist())
    if observed.offsets:
        notes.append(
            f"Stored less a large offset, which float32 could not hold beside their changes: "
            f"{', '.join(observed.offsets)}. The policy takes them as the table has them."
        )
    return observed


def observe_next(table: Columns, names: list[str], observed: Observed) -> np.ndarray:
    """The next observations, coded as the observations were."""
    if not (observed.categories or observed.offsets):
        return table.matrix(names)
    if len(names) != len(observed.shapes):
        raise DualiqError("the next observations and the observations differ in width.")
    matrix = _matrix(table, names, list(map(observed.categories.get, observed.shapes)))
    for name, (key, at) in zip(names, observed.columns.items(), strict=True):
        if key in observed.offsets:
            matrix[:, at] = table.matrix([name], np.float64) - observed.offsets[key]
    return matrix


def fill_missing(
    observed: Observed, order: np.ndarray, ids: np.ndarray, notes: list[str]
) -> dict[str, tuple[float, ...]]:
    """Carry readings forward within each episode. Returns each column's usual value."""
    usual, counts = {}, []
    starts = np.diff(ids[order], prepend=-1) != 0
    for name, at in observed.columns.items():
        values = observed.matrix[order, at]
        missing = ~np.isfinite(values)
        if missing.all(axis=0).any():
            raise DualiqError(f"column {name!r} is empty; leave it out of the option observations.")
        values[missing] = np.nan
        if name in observed.categories:
            middle = np.eye(values.shape[1])[np.nansum(values, axis=0).argmax()]
        else:
            middle = np.nanmedian(values, axis=0)
        usual[name] = tuple(middle.tolist())
        if missing.any():
            counts.append(f"{name} {missing.any(axis=1).sum():,}")
            places = np.where(~missing | starts[:, None], np.arange(len(values))[:, None], 0)
            carried = np.take_along_axis(values, np.maximum.accumulate(places), axis=0)
            values = np.where(np.isnan(carried), middle, carried)
        observed.matrix[:, at] = middle  # for the rows that are left out
        observed.matrix[order, at] = values
    if counts:
        notes.append(
            f"Missing readings, of {len(order):,} rows: {', '.join(counts)}. Each takes the last "
            "reading before it, or the column's usual value at an episode's start."
        )
    return usual


def _matrix(table: Columns, names: list[str], words: list[tuple[str, ...] | None]) -> np.ndarray:
    if not any(words):
        return table.matrix(names)
    parts = [
        _one_hot(table, name, known) if known else table.matrix([name])
        for name, known in zip(names, words, strict=True)
    ]
    return np.concatenate(parts, axis=1)


def _one_hot(table: Columns, name: str, words: tuple[str, ...]) -> np.ndarray:
    text = table.column(name).cast(pa.string())
    present = pc.unique(text)
    codes = Readings({name: words}).codes(name, present.to_pylist())
    return one_hot(codes[pc.index_in(text, present).to_numpy()], len(words))


def _categories(table: Columns, name: str) -> tuple[str, ...]:
    present = pc.unique(table.column(name).cast(pa.string())).drop_null()
    words = {spelling(each): each.strip() for each in reversed(present[:_SAMPLE].to_pylist())}
    # `bad` is a word like any other in a column of words.
    known = tuple(words[each] for each in sorted(words.keys() - (NO_READING - {"bad"})))
    if not known:
        raise DualiqError(f"column {name!r} is empty; leave it out of the option observations.")
    if len(known) > MAX_CATEGORIES:
        raise DualiqError(
            f"column {name!r} holds over {MAX_CATEGORIES} different texts, such as "
            f"{known[0][:40]!r}: too many for categories. Make it numbers, or leave it out."
        )
    return known


def _offsets(table: Columns, name: str, rounded: np.ndarray) -> np.ndarray:
    """The middle of each column whose changes float32 would lose, and 0 for the others."""
    if not _narrow(rounded).any():
        return np.zeros(rounded.shape[1])
    exact = table.matrix([name], np.float64)
    lossy = ((exact != rounded) & np.isfinite(exact)).any(axis=0)
    varies = np.fmax.reduce(exact) > np.fmin.reduce(exact)
    return np.where(_narrow(exact) & lossy & varies, _quantiles(exact)[1], 0.0)


def _narrow(values: np.ndarray) -> np.ndarray:
    low, middle, high = _quantiles(values)
    return high - low < NARROW * np.abs(middle)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Of a sample of the finite rows, and so unmoved by a few sentinels."""
    sample = values[:: len(values) // _SAMPLE + 1]
    sample = sample[np.isfinite(sample).all(axis=1)].astype(np.float64)
    if not len(sample):
        return np.zeros((3, values.shape[1]))
    return np.quantile(sample, [0.05, 0.5, 0.95], axis=0, method="nearest")
