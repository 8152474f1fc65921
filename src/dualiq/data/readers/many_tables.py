"""Tables that are read as one, so that they share categories, offsets and a clock."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.damage import reading
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.arrow import Columns, read_table
from dualiq.data.readers.csv import parse_csv
from dualiq.data.readers.diagnosis import refuse_known_kinds
from dualiq.data.readers.roles import find_roles
from dualiq.data.readers.table import read_columns
from dualiq.errors import DualiqError, about

FILE = "source_file"  # the column that is added to tell episodes apart, where there is none


def read_tables(paths: Mapping[str, Path], options: ReadOptions) -> Log:
    """No episode spans two files."""
    names, tables = list(paths), list[pa.Table]()
    for name, path in paths.items():
        with about(name), reading():
            refuse_known_kinds(path)
            is_parquet = path.suffix == ".parquet"
            tables.append(read_table([path]) if is_parquet else parse_csv(path, options)[0])
            if differing := sorted({*tables[-1].column_names} ^ {*tables[0].column_names}):
                raise DualiqError(f"only one of it and {names[0]} has the column {differing[0]!r}.")
    sizes = list(map(len, tables))
    table, starts = pa.concat_tables(tables, promote_options="permissive"), np.cumsum([0, *sizes])

    def place(row: Any) -> str:
        file = int(np.searchsorted(starts, row, side="right")) - 1
        return f"row {row - starts[file]} (counting from 0) of {names[file]}"

    files = pa.array(names).take(np.repeat(np.arange(len(names)), sizes))
    (column,) = find_roles(table.column_names, options).get("episode", [FILE])
    if column == FILE:
        table = table.append_column(FILE, files)
    elif pc.count_distinct(table[column]).as_py() < sum(len(t[column].unique()) for t in tables):
        ids = pc.binary_join_element_wise(files, table[column].cast(pa.string()), "/")
        table = table.set_column(table.column_names.index(column), column, ids)
    by_file = options.model_copy(update={"episode": (column,)})
    log = read_columns(Columns.of_table(table, place=place), by_file, "tables")
    if column == FILE and log.terminals is log.timeouts is log.dones is None and options.time:
        log.timeouts = np.zeros(len(log.episode_ids), bool)  # a short export is no failure
    log.notes.insert(0, f"Joined {len(names):,} files, from {names[0]} to {names[-1]}.")
    return log
