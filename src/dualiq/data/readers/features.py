"""Which candidate columns of a table are fit to be observed."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.log import ReadOptions
from dualiq.data.names import plain, without_stem
from dualiq.data.readers.arrow import Columns, innermost, is_numeric, is_text, to_array
from dualiq.data.readers.roles import takes_the_rest
from dualiq.errors import DualiqError

MAX_CATEGORIES = 64
_CLOCK = r"time_?stamps?|date_?time|date|unix_?time|epoch|clock|uuid|guid|unnamed_\d+"
_COUNTER = r"time|ts|t|stamp|elapsed|uptime|ticks?|steps?|frame|row|counter|count|seq|sequence"
_ID = r"id|index|idx|no|nr|num|number|serial"
_UNIT = r"(_(s|sec|secs|seconds|ms|us|ns|utc|local))?"


def without_bookkeeping(
    table: Columns, names: list[str], options: ReadOptions, notes: list[str]
) -> list[str]:
    """Clocks, counters and ids tell rows apart in the log, and mislead a policy afterwards."""
    named = {plain(name) for name in options.observations or () if not re.search(r"[*?]", name)}
    named |= set(map(plain, options.keys or ()))
    if options.next_observations:  # they pair with the observations by place
        return names
    rest = takes_the_rest(table.schema.names, options)
    reasons = {name: _reason(table, name, rest) for name in names if plain(name) not in named}
    dropped = {name: reason for name, reason in reasons.items() if reason}
    found = ", ".join(f"{name} ({reason})" for name, reason in dropped.items())
    if len(dropped) == len(names):
        raise DualiqError(f"no column is fit to observe: {found}. Use the option observations.")
    if dropped:
        notes.append(f"Not observed: {found}. To observe one, name it in the option observations.")
    return [name for name in names if name not in dropped]


def _reason(table: Columns, name: str, rest: bool) -> str | None:
    kind, own = table.schema.field(name).type, without_stem(name)
    if pa.types.is_temporal(innermost(kind)) or re.fullmatch(rf"(.+_)?({_CLOCK}){_UNIT}", own):
        return "a clock or an id"
    identifies = re.fullmatch(rf"(.+_)?({_ID})", own)
    if is_text(kind):
        text = table.column(name).cast(pa.string()).drop_null()
        if identifies or pc.all(pc.match_substring_regex(text, r"\d[:/-]\d\d")).as_py():
            return "a clock or an id"
        if rest and pc.count_distinct(text).as_py() > MAX_CATEGORIES:
            return "free text"
    if rest and table.column(name).null_count == table.rows:
        return "empty"
    counts = re.fullmatch(rf"(.+_)?({_COUNTER}){_UNIT}", own)
    if not (identifies or counts) or pa.types.is_nested(kind) or not is_numeric(kind):
        return None
    # The name is not enough: `cycle_time` and `heat_index` are measurements.
    values = to_array(table.column(name)).astype(np.float64)
    values = values[np.isfinite(values)]
    if re.fullmatch(r"(.+_)?(id|serial)", own) and (values % 1 == 0).all():
        return "an id"
    changes = np.diff(values)
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    if falls and not rest:  # marked as observed, and it starts again: the step of the episode
        return None
    return "a clock or a counter" if rises > 4 * falls and rises > 1 else None
