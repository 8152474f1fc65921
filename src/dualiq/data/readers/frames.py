"""Data frames, and dicts of columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.arrow import Columns, struct_leaves
from dualiq.data.readers.table import read_columns


def read_frame(frame: Any, options: ReadOptions) -> Log:
    return read_columns(frame_columns(frame), options, "table")


def frame_columns(frame: Any) -> Columns:
    try:
        table = pa.table(frame)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        table = pa.table({str(name): _column(values) for name, values in frame.items()})
    if any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = pa.table(struct_leaves(table))
    return Columns.of_table(table)


def _column(values: Any) -> pa.Array:
    """Cells may be matrices. A column of mixed kinds becomes text, which matters only if used."""
    cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in values]
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if cell is None else str(cell) for cell in cells])
