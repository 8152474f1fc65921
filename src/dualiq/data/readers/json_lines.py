"""JSON Lines: an object for each step, or RLlib's batches."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from dualiq.data.limits import require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.frames import frame_columns
from dualiq.data.readers.table import read_columns
from dualiq.errors import DualiqError


def read_json_lines(path: Path, options: ReadOptions) -> Log:
    require_memory(10 * path.stat().st_size, "parsing it")
    # PyArrow's parser refuses the NaN that Python's own writes.
    with path.open(encoding="utf-8-sig") as file:
        rows = {n: _object(line, n) for n, line in enumerate(file, 1) if line.strip()}
    names = dict.fromkeys(name for row in rows.values() for name in row)
    if len(rows) == 1 and "eps_id" not in names:
        raise DualiqError("it is one JSON object; write JSON Lines, with an object for each step.")
    lines = list(rows)
    table = frame_columns({name: [row.get(name) for row in rows.values()] for name in names})
    return read_columns(replace(table, place=lambda n: f"line {lines[n]}"), options, "JSON Lines")


def _object(line: str, number: int) -> dict[str, Any]:
    problem = f"line {number} is not a whole JSON object; JSON Lines has one on each line."
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        raise DualiqError(problem) from error
    if not isinstance(row, dict):
        raise DualiqError(problem)
    return row
