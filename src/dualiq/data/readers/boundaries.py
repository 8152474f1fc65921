"""The ways in which other libraries' flat arrays say where and how episodes end."""

from typing import Any

import numpy as np

from dualiq.data.ends import PLAIN_LIMIT, id_ends
from dualiq.data.log import Log, ReadOptions
from dualiq.data.spaces import by_key
from dualiq.errors import DualiqError

_EPISODE = ("episode", "ep", "traj", "trajectory", "path")
# Arrays that are no field of a `Log` but stand for one, and the names that files give them.
CLUES = {
    "starts": (*(f"{each}_{end}" for each in _EPISODE for end in ("starts", "start")), "is_first"),
    "ends": (*(f"{each}_ends" for each in _EPISODE), "meta/episode_ends"),
    "lengths": (*(f"{each}_{end}" for each in _EPISODE for end in ("lengths", "lens")), "lengths"),
    "continues": ("masks", "not_done", "not_dones", "discount", "discounts"),  # 0 on a termination
}


def flat_log(fields: dict[str, Any], notes: list[str], options: ReadOptions) -> Log:
    """A log of arrays by field, with the clues among them turned into its fields."""
    clues = {clue: np.asarray(fields.pop(clue)) for clue in CLUES if clue in fields}
    log = Log(**fields, lengths=clues.get("lengths"), notes=notes)
    stepped = [part for part in (log.actions, log.rewards) if part is not None]
    try:
        observations = {key: np.asarray(part) for key, part in by_key(log.observations).items()}
        first = next(iter(observations.values()))
        rows, observed = len(stepped[0] if stepped else first), len(first)
    except (ValueError, TypeError, StopIteration):
        return log  # assembling it says what is wrong
    per_episode = first.ndim > 2 and np.shape(log.lengths) == (rows,)
    if log.episode_ids is None and not per_episode and not _is_grid(clues.get("starts")):
        try:
            log.episode_ids = _episode_ids(clues, rows)
        except DualiqError as error:
            if log.terminals is log.timeouts is log.dones is None:
                raise
            notes.append(f"Only flags divide the episodes, because {error}")
    _read_terminations(log, clues.get("continues"), rows, options)
    if observed > rows and log.next_observations is None and np.ndim(log.rewards) < 3:
        _split_off_last_observations(log, observations, rows)
    elif "continues" in clues or "starts" in clues:
        _pair_with_later_actions(log, observations, rows)
    return log


def ids_from_ends(ends: np.ndarray, rows: int, name: str) -> np.ndarray:
    """`ends` holds the row after each episode's last."""
    if ends.ndim != 1 or not len(ends) or (ends != ends.round()).any():
        raise DualiqError(f"{name} must be a list of row numbers, one for each episode.")
    lengths: np.ndarray = np.diff(ends.astype(np.int64), prepend=0)
    if (lengths < 0).any():
        raise DualiqError(f"{name} must rise, but falls at episode {(lengths < 0).argmax()}.")
    if ends[-1] != rows:
        raise DualiqError(f"{name} stops at row {ends[-1]:,}, but the arrays have {rows:,} rows.")
    return np.repeat(np.arange(len(ends)), lengths)


def _is_grid(values: np.ndarray | None) -> bool:
    return values is not None and values.ndim > 1 and values.size > len(values)


def _is_flag(values: np.ndarray, rows: int) -> bool:
    return values.size == rows and bool(np.isin(values, (0, 1)).all())


def _episode_ids(clues: dict[str, np.ndarray], rows: int) -> np.ndarray | None:
    if (starts := clues.get("starts")) is not None:
        if _is_flag(starts, rows):
            return np.cumsum(starts != 0)
        return ids_from_ends(np.append(starts[starts > 0], rows), rows, "the episodes' starts")
    if (ends := clues.get("ends")) is not None:
        if _is_flag(ends, rows):
            return np.cumsum(ends != 0) - (ends.ravel() != 0)
        inclusive = ends.size and ends.max() == rows - 1
        return ids_from_ends(ends.ravel() + bool(inclusive), rows, "the episodes' ends")
    if (lengths := clues.get("lengths")) is not None:
        return ids_from_ends(np.cumsum(lengths), rows, "the sum of the episodes' lengths")
    return None


def _read_terminations(
    log: Log, continues: np.ndarray | None, rows: int, options: ReadOptions
) -> None:
    """Some libraries call every end terminal, and say elsewhere, or nowhere, which truly are."""
    if options.terminal is not None:
        return
    if continues is not None and continues.size == rows:
        stopped = continues.ravel() == 0
        flag = log.dones if log.terminals is None else log.terminals
        if flag is not None and np.size(flag) == rows:
            # OGBench's masks are also 0 wherever the task is solved, with no reset.
            stopped &= np.ravel(flag) != 0
        if stopped.any() and (flag is not None or stopped.mean() <= 0.5):
            log.dones, log.terminals = flag, stopped
            log.notes.append("Episodes terminate where the mask or discount is 0.")
            return
    if log.terminals is None or np.size(log.terminals) != rows:
        return
    terminals = np.ravel(log.terminals) != 0
    if log.timeouts is not None and np.size(log.timeouts) == rows:
        timeouts = np.ravel(log.timeouts) != 0
        if timeouts.sum() >= PLAIN_LIMIT and terminals[timeouts].all():
            log.terminals = np.where(timeouts, False, np.ravel(log.terminals))
            log.notes.append("Every time-out is also flagged terminal, and counts as a time-out.")
    elif log.dones is None and log.episode_ids is None and terminals.any():
        lengths = np.diff(np.flatnonzero(terminals), prepend=-1)
        if lengths.max() > 1 and (lengths == lengths.max()).sum() >= PLAIN_LIMIT:
            log.dones, log.terminals = log.terminals, None


def _split_off_last_observations(log: Log, observations: dict[str, np.ndarray], rows: int) -> None:
    """Where each episode has one more observation than actions."""
    if not rows or np.ndim(log.actions) > 2:
        return
    flags = [
        np.ravel(each) != 0
        for each in (log.terminals, log.timeouts, log.dones)
        if np.size(each) == rows and each is not None
    ]
    last = np.any([np.arange(rows) == rows - 1, *flags], axis=0)
    if log.episode_ids is not None:
        last = id_ends(log.episode_ids, rows)
    ends = np.flatnonzero(last)
    if all(len(part) == rows + len(ends) for part in observations.values()):
        finals = ends + np.arange(len(ends)) + 1
        log.observations = {key: np.delete(part, finals, 0) for key, part in observations.items()}
        log.final_observations = {key: part[finals] for key, part in observations.items()}
        if log.episode_ids is None:
            log.episode_ids = np.cumsum(last) - last


def _pair_with_later_actions(log: Log, observations: dict[str, np.ndarray], rows: int) -> None:
    """Dreamer and DrQ store with each observation the action that led to it, and zeros at first."""
    if log.actions is None or log.rewards is None or log.next_observations is not None:
        return
    if np.size(log.rewards) != rows or np.asarray(log.actions).dtype.kind != "f":
        return
    ids = np.zeros(rows, int) if log.episode_ids is None else np.ravel(log.episode_ids)
    last = id_ends(ids, rows)
    first = np.roll(last, 1)
    idle = ~np.reshape(log.actions, (rows, -1)).any(axis=1) & (np.ravel(log.rewards) == 0)
    if (first & last).any() or (idle != first).any():
        return
    log.observations = {key: part[~last] for key, part in observations.items()}
    log.final_observations = {key: part[last] for key, part in observations.items()}
    for field in ("actions", "rewards", "terminals", "timeouts", "dones"):
        if (values := getattr(log, field)) is not None:
            setattr(log, field, np.asarray(values)[~first])
    log.episode_ids = ids[~first]
    log.notes.append("Observations follow their actions, so each is paired with the next action.")
