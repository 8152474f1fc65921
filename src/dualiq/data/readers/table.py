"""Tables with a row per step: Parquet, data frames, and CSV once it is parsed."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dualiq.data.assemble import choose_keys, is_image
from dualiq.data.limits import MAX_MAGNITUDE, require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.names import plain
from dualiq.data.readers.arrow import Columns, innermost, is_numeric, is_text
from dualiq.data.readers.cells import with_numbers
from dualiq.data.readers.features import without_bookkeeping
from dualiq.data.readers.labels import labels_and_extras
from dualiq.data.readers.observing import Observed, fill_missing, observe, observe_next
from dualiq.data.readers.rllib import as_steps
from dualiq.data.readers.roles import (
    TABLE_OPTIONS,
    Roles,
    find_roles,
    is_positional,
    listed,
    next_twins,
    takes_the_rest,
)
from dualiq.data.readers.row_order import arrange_by_chain, arrange_by_time, arrange_rows
from dualiq.data.readers.times import Times, read_times, spans_days
from dualiq.data.readings import TIME_OF_DAY, Readings, on_circle
from dualiq.data.recoding import category_names
from dualiq.data.spaces import PLAIN
from dualiq.errors import DualiqError

FLAGS = {"terminal": "terminals", "timeout": "timeouts", "done": "dones"}
SMALL_CHOICE = 32
_READ_APART = ("episode", "step", "time", "observations", "next_observations")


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
    table = as_steps(table)
    roles = dict(roles or find_roles(table.schema.names, options))
    require_memory(4 * table.rows * sum(map(len, roles.values())), "the data that it declares")
    notes = [f"Format: {kind}."]
    table = with_numbers(table, roles, options.decimal or ".")
    roles["observations"] = without_bookkeeping(table, roles["observations"], options, notes)
    keyed = keyed or not is_positional(roles["observations"])
    if keyed:
        _choose_observations(table, roles, options, notes)
    if "next_observations" in roles and options.next_observations is None:
        roles["next_observations"] = next_twins(roles)
    used = [name for names in roles.values() for name in names]
    ignored = [name for name in table.schema.names if name not in used]
    notes += [f"Column {role}: {listed(names)}." for role, names in roles.items()]
    notes += [f"Columns not trained on: {', '.join(ignored)}."] if ignored else []

    observed = observe(table, roles["observations"], notes)
    values = _values(table, roles, observed)
    raised = {role: values[role][:, 0] > 0 for role in (*FLAGS, "start") if role in values}
    acting = _acting(table, roles, values, raised, notes)
    unnamed = takes_the_rest(table.schema.names, options)
    readings, timeline = Readings(observed.categories, observed.offsets, unnamed=unnamed), None
    if "time" in roles:
        times = read_times(table, roles["time"][0], notes)
        timeline = arrange_by_time(table, roles, times.seconds, acting, raised, notes)
        order, ids = timeline.order, timeline.ids
        usual = fill_missing(observed, order, ids, notes)
        acts = tuple(roles.get("actions", ()))
        readings = replace(readings, usual=usual, clock=times.clock, actions=acts)
    else:
        loose = "next_observations" in roles and acting.all() and not {"episode", "step"} & {*roles}
        chained = arrange_by_chain(values, raised, notes) if loose else None
        order, ids = chained or arrange_rows(table, roles, acting, raised, notes)
    steps, finals = _steps_and_finals(table, order, ids, acting)
    if "is_last" in map(plain, roles.get("done", [])) and "reward" in values:
        _pay_last_rewards(values["reward"][:, 0], order, finals, notes)
    _require_complete(table, roles, values, observed, acting, finals)

    added = {}
    if timeline and _observes_time_of_day(times, timeline.stride, observed, options, notes):
        assert times.local is not None
        later = times.local + timeline.stride
        added = {"observations": on_circle(times.local), "next_observations": on_circle(later)}
    lone = timeline is not None and list(observed.shapes.values()) == [()]
    keyed = keyed or lone or bool(added or observed.categories)

    def observations(role: str, rows: Any) -> dict[str, np.ndarray]:
        parts = _by_key(values[role][rows], observed, keyed)
        return parts | ({TIME_OF_DAY: added[role][rows]} if added else {})

    log = Log(observations("observations", steps), notes=notes, options_used=TABLE_OPTIONS)
    log.column_names = _column_names(observed, keyed, bool(added))
    if readings != Readings():
        log.readings = readings if keyed else _as_one_key(readings, observed)
    if "next_observations" in roles:
        log.next_observations = observations("next_observations", steps)
    log.episode_ids = ids[steps]
    if "episode" in roles:
        firsts = order[np.flatnonzero(np.diff(ids[order], prepend=-1))]
        log.episode_names = table.column(roles["episode"][0]).take(firsts).to_pylist()
    # Any column that is observed only by default may yet be asked to rank the rows.
    rankable = ignored + roles["observations"] if unnamed else ignored
    log.labels, log.extras = labels_and_extras(table, rankable, order, ids, steps)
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
    if "reward" in values:
        log.rewards = values["reward"][steps]
    # A flag on a last observation belongs to the step before it.
    before = order[np.flatnonzero(np.isin(order, finals)) - 1]
    for role in FLAGS.keys() & roles.keys():
        flags = np.nan_to_num(values[role][:, 0])
        flags[before] = np.maximum(flags[before], flags[finals])
        setattr(log, FLAGS[role], flags[steps])
    if timeline:
        log.rate = 1 / timeline.stride if timeline.stride else None
        if timeline.gaps.any() and not FLAGS.keys() & roles.keys():
            # With no flag at all, the ends would be guessed from the episodes' lengths.
            timeline.gaps[before] |= timeline.gaps[finals]
            log.timeouts = timeline.gaps[steps]
    return log


def _values(table: Columns, roles: Roles, observed: Observed) -> dict[str, np.ndarray]:
    """Each role's numbers. A cost is given as `reward`."""
    values = {role: table.matrix(names) for role, names in roles.items() if role not in _READ_APART}
    values["observations"] = observed.matrix
    if "next_observations" in roles:
        values["next_observations"] = observe_next(table, roles["next_observations"], observed)
        if values["next_observations"].shape != observed.matrix.shape:
            raise DualiqError("the next observations and the observations differ in width.")
    if "cost" in values:
        values["reward"] = 0 - values.pop("cost")
    if "terminal" in roles and plain(roles["terminal"][0]).startswith("not_"):
        values["terminal"] = 1 - values["terminal"]
    return values


def _acting(
    table: Columns,
    roles: Roles,
    values: dict[str, np.ndarray],
    raised: dict[str, np.ndarray],
    notes: list[str],
) -> np.ndarray:
    """Flags on the rows that are steps."""
    acting = np.ones(table.rows, bool)
    if "actions" in values:
        acting = ~np.isnan(values["actions"]).all(axis=1)
    if not acting.any():
        raise DualiqError(f"column {roles['actions'][0]!r} is empty; to ignore it, give actions=.")
    if "time" in roles:
        for role in values.keys() & {"actions", "reward"}:
            acting &= np.isfinite(values[role]).all(axis=1)
        if not acting.any():
            raise DualiqError("no row has both its actions and its reward or cost.")
        if lacking := (~acting).sum():
            notes.append(
                f"Rows that lack an action, a reward or a cost: {lacking:,}. They are not steps, "
                "so their rewards do not count, and each ends its episode."
            )
    marks = [plain(name) for role in ("start", "done") for name in roles.get(role, [])]
    if marks == ["is_first", "is_last"] and "next_observations" not in roles:
        acting &= raised["start"] | ~raised["done"]
        notes.append("As in RLDS, a row with is_last holds only its episode's last observation.")
    return acting


def _pay_last_rewards(
    rewards: np.ndarray, order: np.ndarray, finals: np.ndarray, notes: list[str]
) -> None:
    """RLDS calls a last row's reward invalid, yet many sets put their only reward there."""
    before = order[np.flatnonzero(np.isin(order, finals)) - 1]
    paid = np.nan_to_num(rewards[finals]) != 0
    moved = paid & (rewards[before] == 0)
    rewards[before[moved]], rewards[finals] = rewards[finals[moved]], 0
    if paid.any():
        notes.append(
            f"Rewards on last rows: {paid.sum():,}. Of these, {moved.sum():,} went to the step "
            "before, which had none; the others are left out."
        )


def _require_complete(
    table: Columns,
    roles: Roles,
    values: dict[str, np.ndarray],
    observed: Observed,
    acting: np.ndarray,
    finals: np.ndarray,
) -> None:
    if (following := values.get("next_observations")) is not None:
        blank = np.isnan(following)
        if "time" not in roles:  # nothing bootstraps from a terminal state, so it may be blank
            terminal = values["terminal"] > 0 if "terminal" in values else False
            blank &= blank.all(axis=1, keepdims=True) & terminal
        following[blank] = observed.matrix[blank]
    for role, matrix in values.items():
        names = roles.get(role) or roles["cost"]
        coded = role.endswith("observations") and len(names) == len(observed.shapes)
        shapes = observed.shapes.values() if coded else table.shapes(names)
        columns = np.repeat(names, list(map(math.prod, shapes)))
        _require_finite(table, columns, matrix, None if role == "observations" else ~acting)
    if "reward" in values and "time" not in roles:
        paid = np.nan_to_num(values["reward"][finals, 0]) != 0
        if paid.any():
            raise DualiqError(
                f"{table.place(finals[paid.argmax()])} has a reward, but its action is empty or "
                "NaN. Each reward belongs on the row of the action that earned it."
            )


def _observes_time_of_day(
    times: Times, stride: float, observed: Observed, options: ReadOptions, notes: list[str]
) -> bool:
    if TIME_OF_DAY in observed.shapes:  # the table has its own
        return False
    if options.time_of_day and times.local is None:
        raise DualiqError(f"column {times.clock.column!r} has no dates to give a time of day.")
    if options.time_of_day is not None:
        return options.time_of_day
    if wanted := spans_days(times, stride):
        notes.append("The policy observes the time of day; time_of_day=false turns that off.")
    return wanted


def _column_names(observed: Observed, keyed: bool, timed: bool) -> dict[str, tuple[str, ...]]:
    if not keyed:
        numbered = len(observed.shapes) > 1 and not any(observed.shapes.values())
        return {PLAIN: tuple(observed.shapes)} if numbered else {}
    names = {key: category_names(key, words) for key, words in observed.categories.items()}
    return names | ({TIME_OF_DAY: ("time_of_day_sin", "time_of_day_cos")} if timed else {})


def _as_one_key(readings: Readings, observed: Observed) -> Readings:
    def joined(values: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        row = readings.per_column(values, observed.columns)
        return {PLAIN: tuple(row.tolist())} if values else {}

    return replace(readings, offsets=joined(readings.offsets), usual=joined(readings.usual))


def _choose_observations(
    table: Columns, roles: Roles, options: ReadOptions, notes: list[str]
) -> None:
    names, unusable = roles["observations"], {}
    for name in names:
        kind = table.schema.field(name).type
        if pa.types.is_binary(kind) or (pa.types.is_struct(kind) and "bytes" in kind.names):
            unusable[name] = "an image"
        elif not (is_numeric(kind) or is_text(kind)):
            raise DualiqError(f"column {name!r} holds {kind}, not numbers.")
        elif pa.types.is_nested(kind) and is_image(table.shapes([name])[0]):
            unusable[name] = "an image"
    roles["observations"] = choose_keys(names, unusable, options, notes)


def _require_finite(
    table: Columns, names: np.ndarray, matrix: np.ndarray, optional: np.ndarray | None
) -> None:
    if -MAX_MAGNITUDE <= matrix.min() <= matrix.max() <= MAX_MAGNITUDE:
        return
    bad = ~(np.abs(matrix) <= MAX_MAGNITUDE)
    if optional is not None:
        bad[optional] = False
    if bad.any():
        row, column = divmod(int(bad.argmax()), matrix.shape[1])
        name, fills = names[column], optional is None and np.isnan(matrix[row, column])
        value = (
            "is empty or NaN" if np.isnan(matrix[row, column]) else f"is {matrix[row, column]:g}"
        )
        raise DualiqError(
            f"column '{name}' {value} at {table.place(row)}; "
            f"values must be finite and within ±{MAX_MAGNITUDE:g}."
            + (" With the option time, missing readings are carried forward." if fills else "")
        )


def _steps_and_finals(
    table: Columns, order: np.ndarray, ids: np.ndarray, acting: np.ndarray
) -> tuple[Any, np.ndarray]:
    """The rows that are steps, in order, and the rows that are last observations."""
    if acting.all():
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


def _by_key(matrix: np.ndarray, observed: Observed, keyed: bool) -> dict[str, np.ndarray]:
    shapes = list(observed.shapes.values())
    if not keyed:
        return {PLAIN: matrix.reshape(-1, *shapes[0]) if len(shapes) == 1 and shapes[0] else matrix}
    return {
        name: matrix[:, at].reshape(len(matrix), *observed.shapes[name])
        for name, at in observed.columns.items()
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
