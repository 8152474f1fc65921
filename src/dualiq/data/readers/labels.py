"""Per-episode labels and per-row extras, from a table's other columns."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.labelling import BLANK, MAX_VALUES, is_intervention, word
from dualiq.data.names import plain
from dualiq.data.readers.arrow import Columns, innermost, is_numeric, to_array
from dualiq.data.readers.roles import SUCCESS

Named = dict[str, np.ndarray]


def labels_and_extras(
    table: Columns, names: list[str], order: np.ndarray, ids: np.ndarray, steps: slice | np.ndarray
) -> tuple[Named, Named]:
    """A column whose filled cells agree within each episode is a label, and any other an extra.

    An episode succeeded if it ever did.
    """
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    labels: Named = {}
    extras: Named = {}
    for name in names:
        if (column := _scalars(table, name)) is None:
            continue
        values, words = _coded(column)
        if is_intervention(name):  # a flag is often left blank where it is down
            values = np.nan_to_num(values, nan=0 if words is None else len(words) - 1)
        # These two pass over the NaN of an empty cell.
        low, high = (side.reduceat(values[order], starts) for side in (np.fmin, np.fmax))
        if words is None and re.fullmatch(SUCCESS, plain(name)):
            labels["success"] = high > 0
        elif np.array_equal(low, high, equal_nan=True):
            labels[name] = high if words is None else _spelled(high, words).astype(str)
        elif pc.count_distinct(column).as_py() <= MAX_VALUES:
            extras[name] = values[steps] if words is None else _spelled(values[steps], words)
    return labels, extras


def labels_of_rows(table: Columns, names: list[str]) -> Named:
    """The scalar columns of a table with a row per episode. An empty cell stays empty."""
    labels: Named = {}
    for name in names:
        if (column := _scalars(table, name)) is None:
            continue
        values, words = _coded(column)
        key = "success" if re.fullmatch(SUCCESS, plain(name)) else name
        labels[name if key in labels else key] = (
            values if words is None else _spelled(values, words).astype(str)
        )
        if key == "success" and (flags := set(map(word, labels[key]))) and flags <= {"0", "1"}:
            labels[key] = np.array([word(value) == "1" for value in labels[key]])
    return labels


def _scalars(table: Columns, name: str) -> pa.ChunkedArray | None:
    """A column with one value a row, which LeRobot may keep as a list of one."""
    if table.schema.names.count(name) > 1:
        return None
    kind = table.schema.field(name).type
    inner = innermost(kind)
    if pa.types.is_nested(inner) or pa.types.is_binary(inner) or pa.types.is_null(inner):
        return None
    if not pa.types.is_nested(kind):
        return table.column(name).cast(inner)
    if kind.value_type != inner or not _singletons(next(table.batches([name]))[name]):
        return None  # judged by the first rows, so that wide vectors are never read whole
    column = table.column(name)
    return pc.list_flatten(column) if _singletons(column) else None


def _singletons(lists: pa.Array | pa.ChunkedArray) -> bool:
    return not lists.null_count and pc.all(pc.equal(pc.list_value_length(lists), 1)).as_py()


def _coded(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray | None]:
    """Numbers, with NaN for an empty cell. Text is numbered, and its words end with a blank."""
    if is_numeric(column.type):
        return to_array(column), None
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    words = pc.unique(text).drop_null()
    return to_array(pc.index_in(text, words)), np.array([*words.to_pylist(), BLANK], object)


def _spelled(codes: np.ndarray, words: np.ndarray) -> np.ndarray:
    return words[np.nan_to_num(codes, nan=-1).astype(int)]
