"""CSV as people save it: any usual separator, decimal commas, titles and blank rows."""

import csv
import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dualiq.data.limits import require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.names import plain
from dualiq.data.readers.arrow import Columns
from dualiq.data.readers.cells import Cells
from dualiq.data.readers.roles import SUCCESS, find_roles, header_likeness
from dualiq.data.readers.table import FLAGS, read_columns
from dualiq.errors import DualiqError

SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header must be among the first lines
HEADER_CHARACTERS = 2**21


class Header(NamedTuple):
    skipped: int  # lines above it
    separator: str
    names: list[str]


def read_csv(path: Path, options: ReadOptions) -> Log:
    header = find_header(path, lambda names: header_likeness(names, options))
    roles = find_roles(header.names, options)
    columns, cells = read_cells(path, header)
    flags = [name for role in roles.keys() & {"start", *FLAGS} for name in roles[role]]
    ids = roles.get("episode", [])
    quantities = [name for used in roles.values() for name in used if name not in flags + ids]
    numbers = {name: columns[name] for name in quantities}
    decimal = options.decimal or cells.decimal_mark(numbers, header.separator)
    for name in columns:
        if name in quantities:
            columns[name] = cells.numbers(name, columns[name], decimal)
        elif name in flags:
            columns[name] = cells.numbers(name, columns[name], decimal).fill_null(0)
        elif re.fullmatch(SUCCESS, plain(name)):
            columns[name] = cells.numbers_if_possible(name, columns[name], decimal)
        elif name in ids:  # they stay text, since they can be too long for a number
            columns[name] = pc.replace_substring_regex(columns[name], r"^(\d+)[.,]0+$", r"\1")
    table = Columns.of_table(pa.table(columns), place=cells.place)
    return read_columns(table, options, "CSV", roles)


def read_cells(path: Path, header: Header) -> tuple[dict[str, pa.ChunkedArray], Cells]:
    """The text below the header, by column."""
    require_memory(3 * path.stat().st_size, "parsing it")
    columns, lines = _read_text(path, *header)
    cells = Cells(lines)
    for name, text in columns.items():
        cells.refuse_strays(name, text, header.separator, len(header.names))
    return columns, cells


def find_header(path: Path, likeness: Callable[[list[str]], int]) -> Header:
    """The line and separator whose names have the greatest `likeness` to a header's."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.read(HEADER_CHARACTERS).split("\n")[:HEADER_LINES]
    except UnicodeDecodeError as error:
        raise DualiqError("it is not a known format, nor UTF-8 text; save CSV as UTF-8.") from error
    candidates = [
        Header(number, separator, [name.strip() for name in row])
        for number, line in enumerate(lines)
        if re.search(r"[^\W\deE]", line)
        for separator in SEPARATORS
        for row in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    if not candidates:
        raise DualiqError("it is not a known format, nor a table with a header row.")
    return max(candidates, key=lambda c: (likeness(c.names), sum(map(bool, c.names))))


def _read_text(
    path: Path, skipped: int, separator: str, names: list[str]
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    """Trimmed text by column, with blank cells missing, and each row's line number."""
    numbered = [str(number) for number in range(len(names))]
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f" \t{separator}") else "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.OSFile(str(path)),
            # Line numbers are known only without threads.
            pyarrow.csv.ReadOptions(
                skip_rows=skipped + 1, column_names=numbered, use_threads=False, block_size=2**24
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        row = ragged[-1]
        raise DualiqError(
            f"line {row.number} has {row.actual_columns} fields, and the header has {len(names)}."
        ) from error
    lines = np.arange(len(table) + len(ragged)) + skipped + 2
    lines = np.setdiff1d(lines, [row.number for row in ragged], assume_unique=True)
    trimmed = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = [pc.not_equal(column, "") for column in trimmed]
    kept = reduce(pc.or_, filled)
    columns = {
        name: pc.if_else(present, column, None).filter(kept)
        for name, column, present in zip(names, trimmed, filled, strict=True)
        if name
    }
    return columns, lines[kept.to_numpy()]
