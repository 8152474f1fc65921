"""Putting a table's rows into episodes, and into order within each."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.chaining import unshuffle
from dualiq.data.readers.arrow import Columns, innermost
from dualiq.data.readers.roles import Roles
from dualiq.errors import DualiqError


class Timeline(NamedTuple):
    order: np.ndarray  # row numbers, without the rows that are left out
    ids: np.ndarray  # each row's episode
    gaps: np.ndarray  # a flag on each row that a gap follows
    stride: float  # the usual seconds from one row to the next, or 0 if there is no next


def arrange_by_time(
    table: Columns,
    roles: Roles,
    seconds: np.ndarray,
    acting: np.ndarray,
    raised: dict[str, np.ndarray],
    notes: list[str],
) -> Timeline:
    """An episode ends at a gap. A row that is not `acting` is at most a last observation."""
    named, name = "episode" in roles, roles["time"][0]
    groups = _episode_codes(table, roles["episode"][0]) if named else np.zeros(table.rows, int)
    order = _by_time(table, name, seconds, groups)
    if (np.diff(order) != 1).any():
        notes.append(f"Rows were put in order of {name}.")
    strides, same = np.diff(seconds[order]), np.diff(groups[order]) == 0
    forward = strides[same & (strides > 0)]
    stride = float(np.median(forward)) if len(forward) else 0.0
    gaps, idle = same & ((strides <= 0) | (strides > 1.5 * stride)), ~acting[order]
    notes.append(f"Rows are {stride:g} s apart.")
    if gaps.any():
        notes.append(f"Gaps or steps back in {name}: {gaps.sum():,}. Each is a time-out.")
    breaks = gaps | ~same | idle[:-1]
    if not named:
        breaks |= _flagged_breaks({role: flags[order] for role, flags in raised.items()}, idle)
    starts = np.append(True, breaks)
    kept = ~(idle & starts)
    ids, before_gap = np.zeros(table.rows, np.int32), np.zeros(table.rows, bool)
    ids[order[kept]] = np.cumsum(starts[kept]) - 1
    before_gap[order[:-1]] = gaps | (idle[:-1] & same)
    return Timeline(order[kept], ids, before_gap, stride)


def _by_time(table: Columns, name: str, seconds: np.ndarray, groups: np.ndarray) -> np.ndarray:
    order = np.lexsort((seconds, groups))
    repeated = (np.diff(seconds[order]) == 0) & (np.diff(groups[order]) == 0)
    if not repeated.any():
        return order
    # A clock that was put back, or starts again, repeats itself: then the file's order is true.
    for rows in (np.arange(table.rows), np.arange(table.rows)[::-1]):
        written = rows[np.argsort(groups[rows], kind="stable")]
        if (np.diff(seconds[written])[np.diff(groups[written]) == 0] > 0).mean() > 0.75:
            return written
    if repeated.mean() < 0.01:
        return order
    raise DualiqError(
        f"column {name!r} repeats a time at {table.place(order[repeated.argmax() + 1])}. Give a "
        "row for each time, or name the column that tells units apart with the option episode."
    )


def arrange_by_chain(
    values: dict[str, np.ndarray], raised: dict[str, np.ndarray], notes: list[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The order and the episodes of shuffled transitions, if that is what the rows are."""
    ends = [flags for role, flags in raised.items() if role != "start"]
    ended = np.any([np.zeros(len(values["observations"]), bool), *ends], axis=0)
    found = unshuffle(values["observations"], values["next_observations"], ended, notes)
    if found is None:
        return None
    notes.append("The rows were shuffled, and were put in order by their next observations.")
    order, ids = found
    return order, ids[np.argsort(order)]


def arrange_rows(
    table: Columns,
    roles: Roles,
    acting: np.ndarray | None,
    raised: dict[str, np.ndarray],
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers in episode order, and each row's episode. `raised` holds the flag columns."""
    order: np.ndarray = np.arange(table.rows, dtype=np.int32)
    named = "episode" in roles
    groups = _episode_codes(table, roles["episode"][0]) if named else np.zeros_like(order)
    breaks = np.zeros(table.rows - 1, bool)  # between each row and the next, in order
    if "step" in roles:
        order, breaks = _by_steps(table, roles["step"][0], groups, acting)
        if (np.diff(order) != 1).any():
            notes.append("Rows were put in order of episode and step.")
        if named and breaks.any():
            notes.append(f"The step number jumps {breaks.sum():,} times; each starts an episode.")
    elif (returning := np.diff(groups) < 0).any():
        raise DualiqError(
            f"an earlier episode's id comes back at {table.place(returning.argmax() + 1)}. "
            "Keep each episode's rows together under its own id, or add a step column."
        )
    if not named:
        idle = np.zeros(table.rows, bool) if acting is None else ~acting[order]
        breaks |= _flagged_breaks({role: flags[order] for role, flags in raised.items()}, idle)
    ids = np.empty(table.rows, np.int32)
    ids[order] = np.append(0, np.cumsum(breaks | (np.diff(groups[order]) != 0), dtype=np.int32))
    return order, ids


def _flagged_breaks(raised: dict[str, np.ndarray], idle: np.ndarray) -> np.ndarray:
    """An episode ends at its flag, or one row later if that row is its last observation."""
    if not raised:
        return idle[:-1]
    starts = raised.pop("start", np.zeros_like(idle))
    ended = np.any([np.zeros_like(idle), *raised.values()], axis=0)
    return ((ended & ~np.roll(idle, -1)) | (np.roll(ended, 1) & idle))[:-1] | starts[1:]


def _by_steps(
    table: Columns, name: str, groups: np.ndarray, acting: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The order of the rows, and where the step number restarts or skips within a group."""
    steps, order = _step_numbers(table, name, acting), np.arange(table.rows)
    if not ((np.diff(groups) > 0) | ((np.diff(groups) == 0) & (np.diff(steps) > 0))).all():
        by_step = np.lexsort((steps, groups))
        # If an (episode, step) pair repeats, ids are reused and the file's order is the truth.
        if ((np.diff(groups[by_step]) != 0) | (np.diff(steps[by_step]) != 0)).all():
            order = by_step
    strides, same = np.diff(steps[order]), np.diff(groups[order]) == 0
    if not same.any():
        return order, same
    if (stuck := same & (strides == 0)).any() or (strides[same] > 0).mean() < 0.5:
        row = order[(stuck if stuck.any() else same & (strides < 0)).argmax() + 1]
        raise DualiqError(
            f"column {name!r} does not count up at {table.place(row)}. Give each episode its own "
            "id, or name the right columns with the options episode and step."
        )
    usual = np.median(strides[same & (strides > 0)])
    return order, same & ((strides < 0) | (strides > 1.5 * usual))


def _episode_codes(table: Columns, name: str) -> np.ndarray:
    """Episodes numbered in the order in which they first appear."""
    column = table.column(name)
    column = column.cast(innermost(column.type))
    if (row := pc.index(pc.is_null(column, nan_is_null=True), pa.scalar(True)).as_py()) >= 0:
        raise DualiqError(f"column {name!r} is empty at {table.place(row)}.")
    return pc.index_in(column, pc.unique(column)).to_numpy()


def _step_numbers(table: Columns, name: str, acting: np.ndarray | None) -> np.ndarray:
    steps = table.matrix([name], np.float64)[:, 0]
    if acting is not None:  # a last observation may go unnumbered
        steps = np.where(np.isnan(steps) & ~acting, np.roll(steps, 1) + 1, steps)
    if (missing := ~np.isfinite(steps)).any():
        raise DualiqError(f"column {name!r} is empty at {table.place(missing.argmax())}.")
    return steps
