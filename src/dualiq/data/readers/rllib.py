"""RLlib's recordings, as tables with a row per step."""

import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.readers.arrow import Columns, is_text
from dualiq.errors import DualiqError

EPISODE = "eps_id"


def as_steps(table: Columns) -> Columns:
    """The old API stack writes a batch of steps on each row. Other tables stay as they are."""
    names = table.schema.names
    if names == ["item"] and pa.types.is_binary(table.schema.types[0]):
        raise DualiqError(
            "it holds packed objects, as RLlib's episodes are. Record with "
            "output_write_episodes=False and output_compress_columns=[]."
        )
    if EPISODE not in names or "obs" not in names:
        return table
    kind = table.schema.field("obs").type
    if is_text(kind) or pa.types.is_binary(kind):
        raise DualiqError(
            "RLlib compressed its observations into pickles, which can run code and are never "
            "read. Record with output_compress_columns=[]."
        )
    if not pa.types.is_nested(table.schema.field(EPISODE).type):
        return table
    steps = pc.list_value_length(table.column(EPISODE))
    lists = {f.name: table.column(f.name) for f in table.schema if hasattr(f.type, "value_type")}
    columns = {
        name: pc.list_flatten(column)
        for name, column in lists.items()
        if pc.list_value_length(column).equals(steps)
    }
    return Columns.of_table(pa.table(columns))
