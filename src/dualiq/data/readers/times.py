"""A table's time column as seconds."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.readers.arrow import Columns, innermost, is_numeric, is_text
from dualiq.data.readings import DAY, EARLIEST_UNIX_TIME, Clock, ticks_per_second
from dualiq.errors import DualiqError

_ZONE = r"(:\d\d(?:[.,]\d+)?) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%b %d, %Y"),
)
_HOURS = (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")


class Times(NamedTuple):
    seconds: np.ndarray  # for order and gaps
    local: np.ndarray | None  # as the clock on the wall read, if they are times of day at all
    clock: Clock


def read_times(table: Columns, name: str, notes: list[str]) -> Times:
    column = table.column(name)
    if pa.types.is_dictionary(column.type):
        column = column.cast(innermost(column.type))
    if (row := pc.index(pc.is_null(column, nan_is_null=True), pa.scalar(True)).as_py()) >= 0:
        raise DualiqError(f"column {name!r} is empty at {table.place(row)}.")
    if is_numeric(column.type):
        ticks = table.matrix([name], np.float64)[:, 0]
        seconds = ticks / ticks_per_second(ticks.min())
        unix = seconds.min() >= EARLIEST_UNIX_TIME
        notes.append(f"Column {name} is read as {'Unix times' if unix else 'seconds'}.")
        return Times(seconds, seconds if unix else None, Clock(name, zone="UTC" if unix else None))
    if is_text(column.type):
        return _from_text(table, name, pc.utf8_trim_whitespace(column), notes)
    if pa.types.is_duration(column.type):
        return Times(_seconds(column.cast(pa.duration("ns"))), None, Clock(name))
    if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        raise DualiqError(f"column {name!r} holds {column.type}, not dates and times.")
    zone = getattr(column.type, "tz", None)
    column = column.cast(pa.timestamp("ns", zone))
    local = pc.local_timestamp(column) if zone else column
    # A bare offset changes with the season, so a later time is taken as its own clock shows it.
    named = zone if zone and zone[0] not in "+-" else None
    return Times(_seconds(column), _seconds(local), Clock(name, zone=named))


def spans_days(times: Times, stride: float) -> bool:
    """Whether the log shows enough days for their rhythm to be told from a drift."""
    days = min(np.ptp(times.seconds), len(times.seconds) * stride) / DAY
    return times.local is not None and days >= 2 and stride <= DAY / 4


def _from_text(table: Columns, name: str, text: pa.ChunkedArray, notes: list[str]) -> Times:
    wall = pc.replace_substring_regex(text, _ZONE, r"\1")
    with suppress(pa.ArrowInvalid):
        local = _seconds(wall.cast(pa.timestamp("ns")))
        if wall.equals(text):
            return Times(local, local, Clock(name))
        zoned = pc.replace_substring(pc.replace_substring_regex(text, _ZONE, r"\1\2"), "UTC", "Z")
        seconds = _seconds(zoned.cast(pa.timestamp("ns", "UTC")))
        return Times(seconds, local, Clock(name, zone="UTC" if (seconds == local).all() else None))

    forms = [date + hours for date in _DATES for hours in _HOURS]
    tried = {form: _parsed(text, form) for form in forms if not _parsed(text[:1], form).null_count}
    read = {form: _seconds(times) for form, times in tried.items() if not times.null_count}
    # `%Y` also takes a year of two digits, and reads it as one of the first century.
    if not (read := {form: seconds for form, seconds in read.items() if seconds.min() > -3e9}):
        if tried:
            bad = min(tried.values(), key=lambda times: times.null_count).is_null()
        else:
            bad = pc.invert(pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d"))
        row = max(0, pc.index(bad, pa.scalar(True)).as_py())
        raise DualiqError(
            f"column {name!r} holds {text[row].as_py()[:40]!r} at {table.place(row)}. "
            "Write all its times in one form, such as 2025-01-31 14:30:00."
        )
    # With day and month swapped, days that follow each other lie a month apart.
    form = min(read, key=lambda form: np.ptp(read[form]))
    if any((seconds != read[form]).any() for seconds in read.values()):
        first = "day" if form.startswith("%d") else "month"
        notes.append(f"Dates in {name} are read {first} first, which puts them closest together.")
    return Times(read[form], read[form], Clock(name, form))


def _parsed(text: pa.ChunkedArray, form: str) -> pa.ChunkedArray:
    return pc.strptime(text, form, "s", error_is_null=True)


def _seconds(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.int64()).to_numpy() / (1 if column.type.unit == "s" else 1e9)
