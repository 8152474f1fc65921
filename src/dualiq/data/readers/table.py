"""Tables with a row per step: Parquet, data frames, and CSV once it is parsed."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from dualiq.data.assemble import choose_keys, is_image
from dualiq.data.limits import MAX_MAGNITUDE, require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.names import plain
from dualiq.data.readers.arrow import Columns, innermost, is_numeric
from dualiq.data.readers.labels import labels_and_extras
from dualiq.data.readers.roles import (
    TABLE_OPTIONS,
    Roles,
    find_roles,
    is_positional,
    listed,
    next_twins,
)
from dualiq.data.readers.row_order import arrange_rows
from dualiq.data.spaces import PLAIN
from dualiq.errors import DualiqError

FLAGS = {"terminal": "terminals", "timeout": "timeouts", "done": "dones"}
SMALL_CHOICE = 32
_ORDERING = ("episode", "step")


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
    if "next_observations" in roles and options.next_observations is None:
        roles["next_observations"] = next_twins(roles)
    used = [name for names in roles.values() for name in names]
    ignored = [name for name in table.schema.names if name not in used]
    notes += [f"Column {role}: {listed(names)}." for role, names in roles.items()]
    notes += [f"Columns not trained on: {', '.join(ignored)}."] if ignored else []

    values = {role: table.matrix(names) for role, names in roles.items() if role not in _ORDERING}
    acting = ~np.isnan(values["actions"]).all(axis=1) if "actions" in values else None
    if acting is not None and not acting.any():
        raise DualiqError(f"column {roles['actions'][0]!r} is empty; to ignore it, give actions=.")
    raised = {role: values[role][:, 0] > 0 for role in (*FLAGS, "start") if role in values}
    order, ids = arrange_rows(table, roles, acting, raised, notes)
    steps, finals = _steps_and_finals(table, order, ids, acting)
    if "next_observations" in roles and "terminal" in roles:
        # Nothing bootstraps from a terminal state, so it may be left blank.
        blank = raised["terminal"] & np.isnan(values["next_observations"]).all(axis=1)
        values["next_observations"][blank] = values["observations"][blank]
    for role, matrix in values.items():
        optional = None if role == "observations" or acting is None else ~acting
        _require_finite(table, roles[role], matrix, optional)
    if "reward" in roles and (paid := np.nan_to_num(values["reward"][finals, 0]) != 0).any():
        raise DualiqError(
            f"{table.place(finals[paid.argmax()])} has a reward, but its action is empty or NaN. "
            "Each reward belongs on the row of the action that earned it."
        )

    def observations(role: str, rows: Any) -> dict[str, np.ndarray]:
        return _by_key(values[role][rows], table, roles["observations"], keyed)

    log = Log(observations("observations", steps), notes=notes, options_used=TABLE_OPTIONS)
    if "next_observations" in roles:
        if values["next_observations"].shape != values["observations"].shape:
            raise DualiqError("the next observations and the observations differ in width.")
        log.next_observations = observations("next_observations", steps)
    log.episode_ids = ids[steps]
    if "episode" in roles:
        firsts = order[np.flatnonzero(np.diff(ids[order], prepend=-1))]
        log.episode_names = table.column(roles["episode"][0]).take(firsts).to_pylist()
    log.labels, log.extras = labels_and_extras(table, ignored, order, ids, steps)
    log.has_final = np.isin(np.arange(ids.max() + 1), ids[finals])
    log.final_observations = observations("observations", finals)
    if "actions" in roles:
        log.actions = _typed_actions(table, roles["actions"], values["actions"], steps, options)
        named = (
            not is_positional(roles["actions"]) and len(roles["actions"]) == log.actions.shape[1]
        )
        log.action_names = tuple(map(plain, roles["actions"])) if named else ()
        widths = list(map(math.prod, table.shapes(roles["actions"])))
        log.action_columns = tuple(np.repeat(roles["actions"], widths).tolist())
    if "reward" in roles:
        log.rewards = values["reward"][steps]
    # A flag on a last observation belongs to the step before it.
    before = order[np.flatnonzero(np.isin(order, finals)) - 1]
    for role in FLAGS.keys() & roles.keys():
        flags = np.nan_to_num(values[role][:, 0])
        flags[before] = np.maximum(flags[before], flags[finals])
        setattr(log, FLAGS[role], flags[steps])
    return log


def _choose_observations(
    table: Columns, roles: Roles, options: ReadOptions, notes: list[str]
) -> None:
    names, unusable = roles["observations"], {}
    for name in names:
        kind = table.schema.field(name).type
        if pa.types.is_binary(kind) or (pa.types.is_struct(kind) and "bytes" in kind.names):
            unusable[name] = "an image"
        elif not is_numeric(kind):
            raise DualiqError(f"column {name!r} holds {kind}, not numbers.")
        elif pa.types.is_nested(kind) and is_image(table.shapes([name])[0]):
            unusable[name] = "an image"
    roles["observations"] = choose_keys(names, unusable, options, notes)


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
    table: Columns, order: np.ndarray, ids: np.ndarray, acting: np.ndarray | None
) -> tuple[Any, np.ndarray]:
    """The rows that are steps, in order, and the rows that are last observations."""
    if acting is None or acting.all():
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


def _typed_actions(
    table: Columns, names: list[str], matrix: np.ndarray, steps: Any, options: ReadOptions
) -> np.ndarray:
    """Tables store whole quantities as integers, so only small ones are taken for choices."""
    kind = innermost(table.schema.field(names[0]).type)
    if matrix.shape[1] > 1 or not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return matrix[steps]
    whole = table.matrix(names, np.float64)[steps].astype(np.int64)
    told = options.discrete is not None or options.choices is not None
    if told or options.action_low or options.action_high or np.abs(whole).max() < SMALL_CHOICE:
        return whole
    if (count := len(np.unique(whole))) > SMALL_CHOICE:
        return matrix[steps]
    raise DualiqError(
        f"column {names[0]!r} holds only {count} whole numbers, which may be choices or "
        "quantities. Say which with the option discrete=true or discrete=false."
    )
