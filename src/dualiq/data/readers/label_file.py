"""Labels from a table of their own, with a row per episode."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dualiq.data.log import ReadOptions
from dualiq.data.readers.arrow import Columns, read_table
from dualiq.data.readers.csv import find_header, read_cells
from dualiq.data.readers.frames import frame_columns
from dualiq.data.readers.labels import Named, labels_of_rows
from dualiq.data.readers.roles import episode_columns, listed
from dualiq.errors import DualiqError


def read_labels(options: ReadOptions, episodes: np.ndarray) -> Named:
    """The labels that `options.labels` gives to the episodes with these ids in the source."""
    table = _table(options.labels, options)
    names = table.schema.names
    if len(found := episode_columns(names, options)) != 1:
        raise DualiqError(
            f"it needs exactly one episode column, such as episode, and has: {listed(names)}."
        )
    if not table.rows:
        raise DualiqError("it has no rows.")
    _refuse_repeats(names)
    rows = _rows_of(episodes.tolist(), table, found[0])
    labels = labels_of_rows(table, [name for name in names if name not in found])
    if not labels:
        raise DualiqError(f"it has no column of labels beside {found[0]!r}.")
    return {name: values[rows] for name, values in labels.items()}


def _table(source: Any, options: ReadOptions) -> Columns:
    if not isinstance(source, str | PathLike):
        return frame_columns(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise DualiqError("no such file.")
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith(b"PAR1"):
        return Columns.of_parquet([path])
    if magic == b"ARROW1":
        return Columns.of_table(read_table([path]))
    if magic.startswith(b"PK\x03\x04"):
        raise DualiqError("it is an Office file or an archive; save the sheet as CSV.")
    header = find_header(path, lambda names: bool(episode_columns(names, options)))
    _refuse_repeats(header.names)
    columns, cells = read_cells(path, header)
    ids = episode_columns(header.names, options)
    for name in columns.keys() - ids:
        columns[name] = cells.numbers_if_possible(name, columns[name], options.decimal or ".")
    return Columns.of_table(pa.table(columns), place=cells.place)


def _refuse_repeats(names: Sequence[str]) -> None:
    for name, count in Counter(name.lower() for name in names).items():
        if name and count > 1:
            raise DualiqError(f"column {name!r} appears twice.")


def _rows_of(episodes: list[Any], table: Columns, column: str) -> list[int]:
    """The table's row for each episode. Each of the source's ids must be there exactly once."""
    # Spreadsheets drop leading zeros, so they count only where they tell two episodes apart.
    loose = len(set(map(_number, episodes))) == len(set(episodes))
    key = _number if loose else str
    known = {key(episode): episode for episode in episodes}
    rows: dict[str, int] = {}
    for row, given in enumerate(table.column(column).to_pylist()):
        if given is None or given != given:
            raise DualiqError(f"column {column!r} is empty at {table.place(row)}.")
        if key(given) not in known:
            raise DualiqError(
                f"{table.place(row)} names the episode {given!r}, which the data does not have. "
                f"Its episodes are {_some(known.values())}."
            )
        if (first := rows.setdefault(key(given), row)) != row:
            raise DualiqError(
                f"episode {given} is at both {table.place(first)} and {table.place(row)}."
            )
    if missing := [episode for name, episode in known.items() if name not in rows]:
        raise DualiqError(
            f"it has no row for {len(missing):,} of the episodes: {_some(missing)}. "
            "To leave one unlabelled, give it a row with empty labels."
        )
    return [rows[key(episode)] for episode in episodes]


def _number(name: Any) -> str:
    """One spelling for `7`, `007` and `7.0`. In `7.000` the point may group thousands."""
    return re.sub(r"^0*(\d+)([.,]00?)?$", r"\1", str(name).strip())


def _some(episodes: Iterable[Any]) -> str:
    return listed(list(map(str, episodes)))
