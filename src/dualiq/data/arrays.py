"""Checked conversion of users' arrays."""

import math
from typing import Any

import numpy as np

from dualiq.data.limits import MAX_MAGNITUDE, MAX_WIDTH
from dualiq.errors import DualiqError


def numeric(values: Any, name: str, rows: int | None = None) -> np.ndarray:
    """`values` in their own type, once they are known to be finite numbers with `rows` rows."""
    if np.ma.is_masked(values):
        raise DualiqError(f"{name} has masked values; fill or drop them.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DualiqError(f"the rows of {name} differ in shape.") from error
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise DualiqError(f"{name} must be an array of numbers.")
    if rows is not None and len(array) != rows:
        raise DualiqError(f"{name} has {len(array):,} rows, where {rows:,} are expected.")
    if not 0 < (width := math.prod(array.shape[1:])) <= MAX_WIDTH:
        raise DualiqError(f"{name} has {width:,} values a row; the limits are 1 and {MAX_WIDTH:,}.")
    # A NaN makes both comparisons false.
    if (
        array.size
        and not -MAX_MAGNITUDE <= float(array.min()) <= float(array.max()) <= MAX_MAGNITUDE
    ):
        flat = array.reshape(len(array), -1)
        row, column = divmod(int((np.abs(flat) <= np.float64(MAX_MAGNITUDE)).argmin()), width)
        place = f"row {row}" + (f", column {column}" if width > 1 else "")
        raise DualiqError(
            f"{name} holds {flat[row, column]:g} at {place} (counting from 0); "
            f"values must be finite and within ±{MAX_MAGNITUDE:g}."
        )
    return array


def one_per_row(values: Any, name: str, rows: int) -> np.ndarray:
    array = numeric(values, name, rows)
    if array.size != rows:
        raise DualiqError(f"{name} has shape {array.shape}; expected one value a row.")
    return array.reshape(rows)


def flags(values: Any, name: str, rows: int) -> np.ndarray:
    if values is None:
        return np.zeros(rows, bool)
    array = one_per_row(values, name, rows)
    if (other := (array != 0) & (array != 1)).any():
        row = other.argmax()
        raise DualiqError(f"{name} holds {array[row]} at row {row}; a flag must be 0 or 1.")
    return array.astype(bool)


def as_rows(array: np.ndarray) -> np.ndarray:
    """A float32 matrix with a row per entry of the first axis."""
    return array.reshape(len(array), math.prod(array.shape[1:])).astype(np.float32, copy=False)
