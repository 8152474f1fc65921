"""Where episodes end, and whether each end is a termination or a time-out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from dualiq.data.arrays import flags
from dualiq.data.log import Log, ReadOptions
from dualiq.data.transitions import GUESS, Transitions
from dualiq.errors import DualiqError

Kind = TypeVar("Kind", bound=Transitions)

PLAIN_LIMIT = 5  # so many episodes of exactly the greatest length are no coincidence
_ONE_FLAG = "One flag marks terminations and time-outs alike"
_NO_FLAG = "No flag says how episodes end"
_SAME_REWARD = f"{_NO_FLAG}, and every reward is the same, so only lasting longer can pay"
_UNDIVIDED_NOTE = "Nothing marks where episodes end, so all rows count as one episode."
_UNFLAGGED_NOTE = (
    "No flag says how episodes end, so all count as time-outs. "
    "With the option time_limit, those that end sooner count as terminated."
)


@dataclass(frozen=True)
class Ends:
    """A value per row, as in `Transitions`, and how they were decided."""

    terminals: np.ndarray
    timeouts: np.ndarray
    guesses: np.ndarray | None
    notes: list[str]


def id_ends(episode_ids: object, rows: int) -> np.ndarray:
    """A flag on the last row of each run of equal ids."""
    try:
        ids = np.ravel(np.asarray(episode_ids))
    except ValueError as error:
        raise DualiqError("episode_ids must be one value a row.") from error
    if len(ids) != rows:
        raise DualiqError(f"episode_ids has {len(ids):,} rows, where {rows:,} are expected.")
    if (missing := ids != ids).any():
        raise DualiqError(f"episode_ids holds NaN at row {missing.argmax()}.")
    last = np.append(ids[1:] != ids[:-1], True)
    if last.mean() > 0.5 and len(np.unique(ids[last])) < last.sum():
        raise DualiqError("episode_ids are interleaved; keep each episode's rows together.")
    return last


def resolve_ends(
    log: Log, resets: np.ndarray, rewards: np.ndarray | None, options: ReadOptions
) -> Ends:
    """`resets` flags ends that are known by other means."""
    rows, notes = len(resets), []
    terminals = flags(log.terminals, "terminals", rows)
    timeouts = flags(log.timeouts, "timeouts", rows)
    dones = flags(log.dones, "dones", rows)
    flagged = terminals | timeouts | dones
    if options.ends == "timeout" and (timeouts.any() or log.episode_ids is not None):
        flagged = timeouts  # the other flags may fire with no reset, and are not needed
    last = flagged | resets
    last[-1] = True
    if log.episode_ids is not None:
        given = id_ends(log.episode_ids, rows)
        # A flag that stays up for several rows of one episode marks one end.
        repeated = flagged & np.append(flagged[1:], False) & ~given
        last = (last & ~repeated) | given
        if repeated.any():
            notes.append(f"{repeated.sum():,} end flags repeat on the next row and count once.")
        if inner := (last & ~given).sum():
            notes.append(f"{inner:,} ends fall inside an episode of the source and split it.")
    if options.time_limit:
        starts = np.maximum.accumulate(np.where(np.roll(last, 1), np.arange(rows), 0))
        last |= (np.arange(rows) - starts + 1) % options.time_limit == 0

    ends = np.flatnonzero(last)
    lengths = np.diff(ends, prepend=-1)
    unflagged = log.terminals is None and log.timeouts is None and log.dones is None
    # Where there are flags, an unflagged end is only where the recording stopped.
    may_terminate = (unflagged | flagged[ends]) & ~timeouts[ends] & (lengths != options.time_limit)
    guessed, limit, marked = np.zeros(len(ends), bool), None, True
    if options.ends != "auto":
        terminated = may_terminate & (options.ends == "terminal")
        notes.append(f"Episode ends are read as {options.ends}s, as asked.")
    elif log.terminals is not None:
        terminated = terminals[ends] & (lengths != options.time_limit)
    elif log.dones is not None and log.timeouts is None and options.time_limit is None:
        guessed, limit = may_terminate, _time_limit(lengths)
        terminated = may_terminate & (lengths != limit)
        notes += [_guess_note(_ONE_FLAG, limit, terminated)] if dones.any() else []
    elif log.dones is not None or options.time_limit:
        terminated = may_terminate
    elif not unflagged or len(ends) == 1:
        terminated = np.zeros(len(ends), bool)
        notes += [_UNDIVIDED_NOTE] if unflagged else []
    else:
        guessed, marked = np.ones(len(ends), bool), False
        terminated, limit, note = _without_flags(lengths, rewards)
        terminated[-1] = False  # the recording may just have stopped
        notes.append(_guess_note(note, limit, terminated) if note else _UNFLAGGED_NOTE)
    terminals = np.zeros(rows, bool)
    terminals[ends[terminated]] = True
    guesses = None
    if guessed.any():
        guesses = np.zeros(rows, GUESS)
        guesses["length"][ends[guessed]] = lengths[guessed]
        guesses["limit"][ends[guessed]] = limit if limit and terminated.any() else 0
        guesses["marked"][ends[guessed]] = marked
    return Ends(terminals, last & ~terminals, guesses, notes)


def _without_flags(
    lengths: np.ndarray, rewards: np.ndarray | None
) -> tuple[np.ndarray, int | None, str | None]:
    """Which episodes terminated, the time limit, and the grounds, if there are any."""
    longest = int(lengths.max())
    if PLAIN_LIMIT <= (lengths == longest).sum() < len(lengths) - 1:
        return lengths < longest, longest, _NO_FLAG
    same_reward = rewards is not None and rewards[0] != 0 and (rewards == rewards[0]).all()
    if same_reward and (lengths[:-1] < longest).any():
        limit = _time_limit(lengths)
        return lengths != limit, limit, _SAME_REWARD
    return np.zeros(len(lengths), bool), None, None


def reconciled(datasets: Sequence[Kind]) -> list[Kind]:
    """These data sets, with the ends that were guessed decided again over all of them.

    Successes alone, all of one length or all short of the limit, cannot show how they ended.
    """
    if len(datasets) < 2 or all(data.guesses is None for data in datasets):
        return list(datasets)
    each = [data.row_guesses[data.last_rows] for data in datasets]
    guesses = np.concatenate(each)
    guessed = guesses["length"] > 0
    # An episode may have been cut since it was read.
    lengths = np.where(guessed, guesses["length"], np.concatenate([d.lengths for d in datasets]))
    stated = ~guessed & np.concatenate([data.terminals[data.last_rows] for data in datasets])
    longest = lengths.max()
    at_limit = (~stated & (lengths == longest)).sum()
    limit = max(guesses["limit"].max(), longest if at_limit >= PLAIN_LIMIT else 0)
    # Ends that something marks need less evidence, as they do within one source.
    marked = lengths[stated | guesses["marked"]]
    limit = limit if limit >= marked.max(initial=0) else 0
    marked_limit = longest if at_limit > 1 else (_time_limit(marked) if len(marked) else None)
    any_early = stated.any() or (guesses["limit"] > 0).any()

    decided = []
    for data, own in zip(datasets, each, strict=True):
        rows, own = data.last_rows[own["length"] > 0], own[own["length"] > 0]
        terminated = data.terminals[rows]
        one_length = len(own) >= PLAIN_LIMIT and np.ptp(own["length"]) == 0
        if limit and (any_early or not one_length):  # or else it may just have a limit of its own
            terminated = np.where(own["length"] > limit, terminated, own["length"] < limit)
        terminated = np.where(own["marked"], own["length"] != (limit or marked_limit), terminated)
        # A source that showed this very limit needs no second opinion.
        terminated = np.where(
            (own["limit"] == limit) & (limit > 0), data.terminals[rows], terminated
        )
        decided.append(_with_ends(data, rows, terminated, limit or marked_limit))
    return decided


def _with_ends(data: Kind, rows: np.ndarray, terminated: np.ndarray, limit: int | None) -> Kind:
    if (data.terminals[rows] == terminated).all():
        return data
    terminals, timeouts = data.terminals.copy(), data.timeouts.copy()
    terminals[rows], timeouts[rows] = terminated, ~terminated
    why = "Ends were decided again, with the other data"
    note = _guess_note(why, limit, terminals[data.last_rows])
    return replace(data, terminals=terminals, timeouts=timeouts, notes=(*data.notes, note))


def _time_limit(lengths: np.ndarray) -> int | None:
    """A time limit shows as several episodes of exactly the greatest length."""
    longest = int(lengths.max())
    return longest if len(lengths) == 1 or (lengths == longest).sum() > 1 else None


def _guess_note(why: str, limit: int | None, terminated: np.ndarray) -> str:
    reason = f"episodes of {limit} steps timed out" if limit else "no time limit shows"
    return (
        f"{why}. Going by lengths, {reason}: {terminated.sum():,} of {len(terminated):,} "
        "terminated. The options ends and time_limit override this."
    )
