"""JSON Lines: an object for each step, or RLlib's batches."""

from pathlib import Path

import pyarrow as pa
import pyarrow.json

from dualiq.data.limits import require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.arrow import Columns, struct_leaves
from dualiq.data.readers.table import read_columns
from dualiq.errors import DualiqError


def read_json_lines(path: Path, options: ReadOptions) -> Log:
    size = path.stat().st_size
    require_memory(3 * size, "parsing it")
    try:
        # In one block, a column's type is judged by all its values.
        whole = pyarrow.json.ReadOptions(block_size=min(size + 1, 2**30))
        table = pyarrow.json.read_json(pa.OSFile(str(path)), whole)
    except pa.ArrowInvalid as error:
        raise DualiqError(f"it is not JSON Lines with an object for each step: {error}") from error
    if len(table) == 1 and "eps_id" not in table.column_names:
        raise DualiqError("it is one JSON object; write JSON Lines, with an object for each step.")
    columns = Columns.of_table(pa.table(struct_leaves(table)), place=lambda n: f"object {n + 1}")
    return read_columns(columns, options, "JSON Lines")
