"""CSV as people save it: any usual separator, decimal commas, titles and blank rows."""

import csv
import mmap
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from itertools import islice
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
from dualiq.data.readers.cells import Cells, is_wordy, without_statuses
from dualiq.data.readers.json_lines import read_json_lines
from dualiq.data.readers.roles import SUCCESS, Roles, find_roles, header_likeness
from dualiq.data.readers.table import FLAGS, read_columns
from dualiq.errors import DualiqError

SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header must be among the first lines
HEADER_CHARACTERS = 2**21
LARGE = 2**20  # bytes, from which plain numbers are parsed without first being held as text


class Header(NamedTuple):
    skipped: int  # lines down to its last, less one
    separator: str
    names: list[str]


def read_csv(path: Path, options: ReadOptions) -> Log:
    opening = _first_text(path).lstrip()
    if opening.startswith("{"):
        return read_json_lines(path, options)
    if re.match(r"\[\s*[\[{]", opening):
        raise DualiqError("it is one JSON array; write JSON Lines, with an object for each step.")
    table, roles, cells = parse_csv(path, options)
    return read_columns(Columns.of_table(table, place=cells.place), options, "CSV", roles)


def parse_csv(path: Path, options: ReadOptions) -> tuple[pa.Table, Roles, Cells]:
    header = find_header(path, lambda names: header_likeness(names, options))
    roles = find_roles(header.names, options)
    flags = [name for role in roles.keys() & {"start", *FLAGS} for name in roles[role]]
    ids, times = roles.get("episode", []), roles.get("time", [])
    observed = roles["observations"] + roles.get("next_observations", [])
    quantities = [name for used in roles.values() for name in used if name not in flags + ids]
    columns, cells = read_cells(path, header, _plain_kinds(path, header, roles, options))
    texts = {name: text for name, text in columns.items() if pa.types.is_string(text.type)}
    dated = [name for name in times if name in texts and _is_dated(texts[name])]
    quantities = [name for name in quantities if name in texts and name not in dated]
    numbers = {
        name: without_statuses(texts[name]) if times else texts[name]
        for name in quantities
        if not (name in observed and is_wordy(texts[name]))
    }
    decimal: str = options.decimal or "."
    if not options.decimal and len(texts) == len(columns):
        decimal = cells.decimal_mark(numbers, header.separator)
    for name in set(flags) - texts.keys():
        columns[name] = columns[name].fill_null(False)
    for name in texts:
        if name in quantities:
            if name in numbers:  # and otherwise categories
                columns[name] = cells.numbers(name, numbers[name], decimal)
        elif name in flags:
            columns[name] = cells.numbers(name, columns[name], decimal).fill_null(0)
        elif re.fullmatch(SUCCESS, plain(name)):
            columns[name] = cells.numbers_if_possible(name, columns[name], decimal)
        elif name in ids:  # they stay text, since they can be too long for a number
            columns[name] = pc.replace_substring_regex(columns[name], r"^(\d+)[.,]0+$", r"\1")
    return pa.table(columns), roles, cells


def read_cells(
    path: Path, header: Header, kinds: Mapping[str, pa.DataType] | None = None
) -> tuple[dict[str, pa.ChunkedArray], Cells]:
    """The cells below the header, by column: text, or of the given `kinds` if all cells fit."""
    require_memory(3 * path.stat().st_size, "parsing it")
    table = _read_numbers(path, header, kinds) if kinds else None
    table, skipped = _read_text(path, header) if table is None else (table, [])
    columns, lines = _tidied(table, header, skipped)
    cells = Cells(lines)
    for name, text in columns.items():
        if pa.types.is_string(text.type):
            cells.refuse_strays(name, text, header.separator, len(header.names))
    return columns, cells


def find_header(path: Path, likeness: Callable[[list[str]], int]) -> Header:
    """The line and separator whose names have the greatest `likeness` to a header's."""
    lines = _first_text(path).split("\n")[:HEADER_LINES]
    candidates = []
    for number, line in enumerate(lines):
        for separator in SEPARATORS if re.search(r"[^\W\deE]", line) else "":
            # A quoted name may go on for a few lines, as one with its unit below it does.
            rest = (f"{each}\n" for each in islice(lines, number, None))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
            with suppress(csv.Error):
                names = [" ".join(name.split("\n")).strip() for name in next(reader)]
                candidates.append(Header(number + reader.line_num - 1, separator, names))
    if not candidates:
        raise DualiqError("it is not a known format, nor a table with a header row.")
    return max(candidates, key=lambda c: (likeness(c.names), sum(map(bool, c.names))))


def _first_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(HEADER_CHARACTERS)
    except UnicodeDecodeError as error:
        raise DualiqError("it is not a known format, nor UTF-8 text; save CSV as UTF-8.") from error


def _is_dated(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(text[:100], r"\d[-/: ]\w|\.\d+\.")).as_py())


def _plain_kinds(
    path: Path, header: Header, roles: Roles, options: ReadOptions
) -> dict[str, pa.DataType]:
    """The columns of a large file whose first rows show them to hold fractions or flags."""
    # Where semicolons separate, a point may group thousands.
    if path.stat().st_size < LARGE or options.decimal == "," or header.separator == ";":
        return {}
    lines = _first_text(path).split("\n")[header.skipped + 1 : -1][:HEADER_LINES]
    rows = [row for line in lines if len(row := line.split(header.separator)) == len(header.names)]
    first = dict(zip(header.names, zip(*rows, strict=True), strict=False))

    def showing(pattern: str, *wanted: str) -> list[str]:
        names = [name for role in wanted for name in roles.get(role, []) if name in first]
        return [name for name in names if any(re.fullmatch(pattern, cell) for cell in first[name])]

    fractions = showing(r"-?\d*\.\d+", "observations", "next_observations", "actions", "reward")
    flags = showing(r"(?i)0|1|true|false", "start", *FLAGS) if fractions else []
    return dict.fromkeys(fractions, pa.float64()) | dict.fromkeys(flags, pa.bool_())


def _read_numbers(path: Path, header: Header, kinds: Mapping[str, pa.DataType]) -> pa.Table | None:
    """None if any row or cell is irregular, which only reading it as text can explain."""
    try:
        return _parse(path, header, [kinds.get(name, pa.string()) for name in header.names], None)
    except pa.ArrowInvalid:
        return None


def _read_text(path: Path, header: Header) -> tuple[pa.Table, list[int]]:
    """Every cell as text, and the places among the rows at which blank ones were passed over."""
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f" \t{header.separator}") else "skip"

    try:
        table = _parse(path, header, [pa.string()] * len(header.names), on_ragged)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        row = ragged[-1]
        raise DualiqError(
            f"line {_line_of(path, header, row.number)} has {row.actual_columns} fields, "
            f"and the header has {len(header.names)}."
        ) from error
    return table, [row.number - header.skipped - 2 for row in ragged]


def _parse(
    path: Path, header: Header, kinds: list[pa.DataType], on_ragged: Callable[..., str] | None
) -> pa.Table:
    numbered = [str(number) for number in range(len(kinds))]
    return pyarrow.csv.read_csv(
        pa.OSFile(str(path)),
        pyarrow.csv.ReadOptions(
            skip_rows=header.skipped + 1,
            column_names=numbered,
            use_threads=on_ragged is None,  # row numbers are known only without threads
            block_size=2**24 if on_ragged else 2**22,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            ignore_empty_lines=False,
            newlines_in_values=_has_quotes(path, header),
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(numbered, kinds, strict=True)), null_values=[""]
        ),
    )


def _has_quotes(path: Path, header: Header) -> bool:
    """Without any below the header, the file can be cut at line ends and parsed in parallel."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        above = sum(map(len, islice(file, header.skipped + 1)))
        return above == len(content) or content.find(b'"', above) >= 0


def _line_of(path: Path, header: Header, record: int) -> int:
    """PyArrow counts records, and one with a quoted line break takes several lines."""
    with path.open(encoding="utf-8-sig") as file:
        reader = csv.reader(islice(file, header.skipped + 1, None), delimiter=header.separator)
        deque(islice(reader, record - header.skipped - 2), maxlen=0)
        return header.skipped + reader.line_num + 2


def _tidied(
    table: pa.Table, header: Header, skipped: list[int]
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    """Trimmed columns, with blank cells missing and blank rows gone, and each row's line number."""
    records = np.delete(np.arange(len(table) + len(skipped)), skipped)
    breaks, columns = np.zeros(len(table), int), table.columns
    for number, column in enumerate(columns):
        if pa.types.is_string(column.type):
            breaks += pc.count_substring(column, "\n").to_numpy()
            trimmed = pc.utf8_trim_whitespace(column)
            columns[number] = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    lines = header.skipped + 2 + records + np.cumsum(breaks) - breaks
    if all(column.null_count for column in columns):
        kept = reduce(pc.or_, map(pc.is_valid, columns))
        columns, lines = [column.filter(kept) for column in columns], lines[kept.to_numpy()]
    return {name: each for name, each in zip(header.names, columns, strict=True) if name}, lines
