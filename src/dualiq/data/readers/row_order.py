"""Putting a table's rows into episodes, and into order within each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.readers.arrow import Columns, innermost
from dualiq.data.readers.roles import Roles
from dualiq.errors import DualiqError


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
        notes += ["Rows were put in order of episode and step."] * (
            np.diff(order) != 1
        ).any().item()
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
