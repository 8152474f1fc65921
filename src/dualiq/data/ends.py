"""Where episodes end, and whether each end is a termination or a time-out."""

import numpy as np

from dualiq.data.arrays import flags
from dualiq.data.log import Log, ReadOptions
from dualiq.errors import DualiqError

PLAIN_LIMIT = 5  # so many episodes of exactly the greatest length are no coincidence
_ONE_FLAG = "One flag marks terminations and time-outs alike"
_UNDIVIDED_NOTE = "Nothing marks where episodes end, so all rows count as one episode."
_UNFLAGGED_NOTE = (
    "No flag says how episodes end, so all count as time-outs. "
    "With the option time_limit, those that end sooner count as terminated."
)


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
    log: Log, resets: np.ndarray, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Terminals, time-outs and notes. `resets` flags ends that are known by other means."""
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
    if options.ends != "auto":
        terminated = may_terminate & (options.ends == "terminal")
        notes.append(f"Episode ends are read as {options.ends}s, as asked.")
    elif log.terminals is not None:
        terminated = terminals[ends] & (lengths != options.time_limit)
    elif log.dones is not None and log.timeouts is None and options.time_limit is None:
        limit = _time_limit(lengths)
        terminated = may_terminate & (lengths != limit)
        notes += [_guess_note(_ONE_FLAG, limit, terminated)] if dones.any() else []
    elif log.dones is not None or options.time_limit:
        terminated = may_terminate
    elif unflagged and PLAIN_LIMIT <= (lengths == lengths.max()).sum() < len(ends) - 1:
        terminated = lengths < lengths.max()
        terminated[-1] = False  # the recording may just have stopped
        notes.append(_guess_note("No flag says how episodes end", lengths.max(), terminated))
    else:
        terminated = np.zeros(len(ends), bool)
        notes += [_UNFLAGGED_NOTE if len(ends) > 1 else _UNDIVIDED_NOTE] if unflagged else []
    terminals = np.zeros(rows, bool)
    terminals[ends[terminated]] = True
    return terminals, last & ~terminals, notes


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
