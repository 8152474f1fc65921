"""Tables with a row per step: Parquet, data frames, and CSV once it is parsed."""

import math
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.assemble import choose_keys, is_image
from dualiq.data.limits import MAX_MAGNITUDE, require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.arrow import Columns, innermost, is_numeric, to_array
from dualiq.data.readers.roles import SUCCESS, Roles, find_roles, is_positional, listed, plain
from dualiq.data.readers.row_order import arrange_rows
from dualiq.data.spaces import PLAIN
from dualiq.errors import DualiqError

FLAGS = {"terminal": "terminals", "timeout": "timeouts", "done": "dones"}


def read_columns(
    table: Columns,
    options: ReadOptions,
    kind: str,
    roles: Roles | None = None,
    keyed: bool = False,
) -> Log:
    """A row with no action holds its episode's last observation."""
    if not table.rows:
        raise DualiqError("the table has no rows.")
    roles = dict(roles or find_roles(table.schema.names, options))
    require_memory(4 * table.rows * sum(map(len, roles.values())), "the data that it declares")
    notes = [f"Format: {kind}."]
    keyed = keyed or not is_positional(roles["observations"])
    if keyed:
        _choose_observations(table, roles, options, notes)
    used = [name for names in roles.values() for name in names]
    ignored = [name for name in table.schema.names if name not in used]
    notes += [f"Column {role}: {listed(names)}." for role, names in roles.items()]
    notes += [f"Columns not trained on: {', '.join(ignored)}."] if ignored else []

    values = {role: table.matrix(names) for role, names in roles.items() if role not in _ORDERING}
    acting = ~np.isnan(values["actions"]).all(axis=1) if "actions" in values else None
    order, ids = arrange_rows(table, roles, acting, notes)
    for role, matrix in values.items():
        optional = None if role == "observations" or acting is None else ~acting
        _require_finite(table, roles[role], matrix, optional)
    steps, finals = _steps_and_finals(table, order, ids, acting)

    def observations(role: str, rows: Any) -> dict[str, np.ndarray]:
        return _by_key(values[role][rows], table, roles["observations"], keyed)

    log = Log(observations("observations", steps), notes=notes, from_table=True)
    if "next_observations" in roles:
        if values["next_observations"].shape != values["observations"].shape:
            raise DualiqError("the next observations and the observations differ in width.")
        log.next_observations = observations("next_observations", steps)
    if ids is not None:
        log.episode_ids = ids[steps]
        log.labels = _labels(table, ignored, order, ids, np.unique(log.episode_ids))
        log.has_final = np.isin(np.unique(log.episode_ids), ids[finals])
        log.final_observations = observations("observations", finals)
    if "actions" in roles:
        log.actions = _typed_actions(table, roles["actions"], values["actions"], steps)
        named = (
            not is_positional(roles["actions"]) and len(roles["actions"]) == log.actions.shape[1]
        )
        log.action_names = tuple(map(plain, roles["actions"])) if named else ()
    if "reward" in roles:
        log.rewards = values["reward"][steps]
    for role in FLAGS.keys() & roles.keys():
        flags = np.nan_to_num(values[role][:, 0])
        if ids is not None:  # a flag on a last observation belongs to the step before it
            before = order[np.flatnonzero(np.isin(order, finals)) - 1]
            flags[before] = np.maximum(flags[before], flags[finals])
        setattr(log, FLAGS[role], flags[steps])
    return log


_ORDERING = ("episode", "step")


def _choose_observations(
    table: Columns, roles: Roles, options: ReadOptions, notes: list[str]
) -> None:
    names, unusable = roles["observations"], {}
    for name in names:
        kind = table.schema.field(name).type
        if pa.types.is_struct(kind) or pa.types.is_binary(kind):
            unusable[name] = "an image"
        elif not is_numeric(kind):
            raise DualiqError(f"column {name!r} holds {kind}, not numbers.")
        elif pa.types.is_nested(kind) and is_image(table.shapes([name])[0]):
            unusable[name] = "an image"
    roles["observations"] = choose_keys(names, unusable, options, notes)
    if (following := roles.get("next_observations")) and options.next_observations is None:
        by_twin = {re.sub(r"next_?|_next", "", plain(name), count=1): name for name in following}
        if missing := [name for name in roles["observations"] if plain(name) not in by_twin]:
            raise DualiqError(f"column {missing[0]!r} has no next observation of its name.")
        roles["next_observations"] = [by_twin[plain(name)] for name in roles["observations"]]


def _require_finite(
    table: Columns, names: list[str], matrix: np.ndarray, optional: np.ndarray | None
) -> None:
    if -MAX_MAGNITUDE <= matrix.min() <= matrix.max() <= MAX_MAGNITUDE:
        return
    bad = ~(np.abs(matrix) <= MAX_MAGNITUDE)
    if optional is not None:
        bad[optional] = False
    if bad.any():
        row, column = divmod(int(bad.argmax()), matrix.shape[1])
        name = np.repeat(names, list(map(math.prod, table.shapes(names))))[column]
        value = (
            "is empty or NaN" if np.isnan(matrix[row, column]) else f"is {matrix[row, column]:g}"
        )
        raise DualiqError(
            f"column '{name}' {value} at {table.place(row)}; "
            f"values must be finite and within ±{MAX_MAGNITUDE:g}."
        )


def _steps_and_finals(
    table: Columns, order: np.ndarray, ids: np.ndarray | None, acting: np.ndarray | None
) -> tuple[Any, np.ndarray]:
    """The rows that are steps, in order, and the rows that are last observations."""
    if acting is None or acting.all() or ids is None:
        # A slice, unlike row numbers, copies nothing.
        return slice(None) if (np.diff(order) == 1).all() else order, order[:0]
    same = ids[order][1:] == ids[order][:-1]
    closes_episode = np.append(~same, True) & np.append(False, same)
    if (misplaced := ~acting[order] & ~closes_episode).any():
        raise DualiqError(
            f"the action is empty or NaN at {table.place(order[misplaced.argmax()])}, "
            "which only an episode's last observation may be."
        )
    return order[acting[order]], order[~acting[order]]


def _by_key(
    matrix: np.ndarray, table: Columns, names: list[str], keyed: bool
) -> dict[str, np.ndarray]:
    shapes = table.shapes(names)
    if not keyed:
        return {PLAIN: matrix.reshape(-1, *shapes[0]) if len(names) == 1 and shapes[0] else matrix}
    parts = np.split(matrix, np.cumsum(list(map(math.prod, shapes)))[:-1], axis=1)
    return {
        name: part.reshape(len(part), *shape)
        for name, part, shape in zip(names, parts, shapes, strict=True)
    }


def _typed_actions(table: Columns, names: list[str], matrix: np.ndarray, steps: Any) -> np.ndarray:
    kind = innermost(table.schema.field(names[0]).type)
    if matrix.shape[1] == 1 and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return table.matrix(names, np.float64)[steps].astype(np.int64)
    return matrix[steps]


def _labels(
    table: Columns, names: list[str], order: np.ndarray, ids: np.ndarray, kept: np.ndarray
) -> dict[str, np.ndarray]:
    """Other columns that are constant within each episode, and whether it ever succeeded."""
    starts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    lengths, labels = np.diff(starts, append=len(order)), {}
    for name in names:
        kind = table.schema.field(name).type
        unreadable = pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_null(kind)
        if unreadable or table.schema.names.count(name) > 1:
            continue
        column = table.column(name).cast(innermost(kind))
        if re.fullmatch(SUCCESS, plain(name)) and is_numeric(kind):
            labels["success"] = np.logical_or.reduceat(to_array(column)[order] > 0, starts)[kept]
            continue
        firsts = column.take(order[starts])
        repeated = firsts.take(np.repeat(np.arange(len(starts)), lengths))
        if pc.all(pc.equal(column.take(order), repeated)).as_py():
            numeric = is_numeric(kind)
            text = None if numeric else firsts.cast(pa.string()).fill_null("").to_pylist()
            labels[name] = (to_array(firsts) if numeric else np.array(text))[kept]
    return labels
