"""Per-episode labels from a table's other columns."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.names import plain
from dualiq.data.readers.arrow import Columns, innermost, is_numeric, to_array
from dualiq.data.readers.roles import SUCCESS


def episode_labels(
    table: Columns, names: list[str], order: np.ndarray, ids: np.ndarray
) -> dict[str, np.ndarray]:
    """Whether each episode ever succeeded, and columns whose filled cells agree within each."""
    starts, labels = np.flatnonzero(np.diff(ids[order], prepend=-1)), {}
    for name in names:
        kind = table.schema.field(name).type
        unreadable = pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_null(kind)
        if unreadable or table.schema.names.count(name) > 1:
            continue
        column, words = table.column(name).cast(innermost(kind)), None
        if not is_numeric(kind):
            column = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
            words = pc.unique(column).drop_null()
            column = pc.index_in(column, words)
        values = to_array(column)[order]
        # These two pass over the NaN of an empty cell.
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        if words is None and re.fullmatch(SUCCESS, plain(name)):
            labels["success"] = high > 0
        elif np.array_equal(low, high, equal_nan=True) and words is not None:
            labels[name] = np.array([*words.to_pylist(), ""])[
                np.nan_to_num(high, nan=-1).astype(int)
            ]
        elif np.array_equal(low, high, equal_nan=True):
            labels[name] = high
    return labels
