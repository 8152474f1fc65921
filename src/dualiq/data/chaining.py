"""Shuffled transitions, put back into episodes by their next observations."""

import numpy as np

from dualiq.data.arrays import flags
from dualiq.data.log import Log

SHUFFLED_NOTE = (
    "The rows are shuffled, so episodes and their returns mean nothing. "
    "As a table, they would be put in order by their next observations."
)
_UNCHAINED_NOTE = (
    "Most rows do not follow the row before, and cannot be put back in order. "
    "If they were shuffled, episodes and their returns mean nothing."
)
_SAMPLE = 4096


def unshuffle(
    observations: np.ndarray, following: np.ndarray, ended: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Row numbers in order, and the episode of each in that order; or None to leave them."""
    going = np.flatnonzero(~ended[:-1])
    going = going[:: len(going) // _SAMPLE + 1]
    if len(going) < 8 or np.isclose(observations[going + 1], following[going]).all(1).mean() >= 0.5:
        return None
    rows, both = len(observations), np.concatenate([observations, following]) + 0.0
    whole_rows = np.ascontiguousarray(both).view(f"V{both.itemsize * both.shape[1]}").ravel()
    here, there = np.unique(whole_rows, return_inverse=True)[1].reshape(2, rows)
    # Where two rows share a state, nothing says which of them came next.
    starting = np.bincount(here, minlength=2 * rows)
    arriving = np.bincount(there[~ended], minlength=2 * rows)
    linked = ~ended & (starting[there] == 1) & (arriving[there] == 1)
    row_of = np.zeros(2 * rows, int)
    row_of[here] = np.arange(rows)
    # Each round doubles how far a row has looked ahead, until it sees its episode's last row.
    last, distance = np.where(linked, row_of[there], np.arange(rows)), linked.astype(int)
    for _ in range(rows.bit_length()):
        last, distance = last[last], distance + distance[last]
    if linked.sum() < 0.9 * (~ended).sum() or linked[last].any():
        notes.append(_UNCHAINED_NOTE)
        return None
    order = np.lexsort((-distance, last))
    return order, np.unique(last[order], return_inverse=True)[1]


def order_notes(log: Log, observations: np.ndarray, following: np.ndarray) -> list[str]:
    """Arrays keep the order of their rows, by which their owner knows them."""
    notes: list[str] = []
    if log.episode_ids is not None:
        return notes
    names = ("terminals", "timeouts", "dones")
    ended = np.any([flags(getattr(log, name), name, len(following)) for name in names], axis=0)
    return [SHUFFLED_NOTE] if unshuffle(observations, following, ended, notes) else notes
