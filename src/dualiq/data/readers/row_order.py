"""Putting a table's rows into episodes, and into order within each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.readers.arrow import Columns, innermost
from dualiq.data.readers.roles import Roles
from dualiq.errors import DualiqError


def arrange_rows(
    table: Columns, roles: Roles, acting: np.ndarray | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Row numbers in episode order, and each row's episode; None if only flags can tell."""
    order: np.ndarray = np.arange(table.rows, dtype=np.int32)
    codes = _episode_codes(table, roles["episode"][0]) if "episode" in roles else None
    steps = _step_numbers(table, roles["step"][0], acting) if "step" in roles else None
    if codes is None and steps is None and (acting is None or acting.all()):
        return order, None
    if codes is None and steps is None and acting is not None:
        return order, np.cumsum(~acting) - ~acting

    groups = np.zeros(table.rows, np.int32) if codes is None else codes
    if steps is None:
        if (returning := np.diff(groups) < 0).any():
            raise DualiqError(
                f"an earlier episode's id comes back at {table.place(returning.argmax() + 1)}. "
                "Keep each episode's rows together under its own id, or add a step column."
            )
        return order, groups

    in_order = (np.diff(groups) > 0) | ((np.diff(groups) == 0) & (np.diff(steps) > 0))
    if not in_order.all():
        by_step = np.lexsort((steps, groups))
        # If an (episode, step) pair repeats, ids are reused and the file's order is the truth.
        if ((np.diff(groups[by_step]) != 0) | (np.diff(steps[by_step]) != 0)).all():
            order = by_step
            notes.append("Rows were put in order of episode and step.")
    strides, same = np.diff(steps[order]), np.diff(groups[order]) == 0
    if same.any() and (strides[same] > 0).mean() < 0.5:
        raise DualiqError(
            f"column {roles['step'][0]!r} does not count up within episodes; "
            "sort the rows, or name the right columns with the options episode and step."
        )
    breaks = same & (strides <= 0)
    if same.any() and np.median(strides[same]) == 1:
        breaks |= same & (strides != 1)
    if codes is not None and breaks.any():
        notes.append(f"The step number jumps {breaks.sum():,} times; each starts an episode.")
    ids = np.empty(table.rows, np.int32)
    ids[order] = np.append(0, np.cumsum(breaks | ~same))
    return order, ids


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
