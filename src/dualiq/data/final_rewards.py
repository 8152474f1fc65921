"""Rewards on last rows that no observation follows, which a Bellman backup would pass over."""

from dataclasses import replace

import numpy as np

from dualiq.data.ends import PLAIN_LIMIT, Kind

STANDS_OUT = 3  # times as far from the usual reward as the other rows' are


def counted(data: Kind, may_terminate: bool) -> Kind:
    """An end that pays as no other step does is the task's own end, and so a termination."""
    if data.rewards is None:
        return data
    rows = np.flatnonzero(data.timeouts & ~data.has_next)
    if not (paid := np.count_nonzero(data.rewards[rows])):
        return data
    if not (may_terminate and _pays_at_the_end(data, data.rewards, rows)):
        note = (
            f"The rewards of {paid:,} last rows count in returns but not in values, since no "
            "observation follows them. If those episodes terminated, read with ends=terminal."
        )
        return replace(data, notes=(*data.notes, note))
    terminals, guesses = data.terminals.copy(), data.row_guesses.copy()
    terminals[rows], guesses[rows] = True, 0
    note = (
        f"{len(rows):,} episodes end in a final reward that no observation follows. They count as "
        "terminated after all, so that it is learned from; ends=timeout overrides this."
    )
    return replace(
        data,
        terminals=terminals,
        timeouts=data.timeouts & ~terminals,
        guesses=guesses,
        notes=(*data.notes, note),
    )


def _pays_at_the_end(data: Kind, rewards: np.ndarray, rows: np.ndarray) -> bool:
    inner = np.delete(rewards, data.last_rows)
    if len(inner) < len(rows):  # single steps, which can teach only by ending
        return bool(data.row_guesses["length"][rows].any())
    usual = np.median(inner)
    spread = np.abs(inner - usual).mean()
    # A few ends may stand out by chance, unless no other reward differs at all.
    enough = len(rows) >= PLAIN_LIMIT or (spread == 0 and len(inner) >= PLAIN_LIMIT)
    return bool(enough and np.abs(rewards[rows] - usual).mean() > STANDS_OUT * spread)
