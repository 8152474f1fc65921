"""Shuffled transitions, put back into episodes by their next observations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.arrays import flags
from dualiq.data.log import Log

UNSHUFFLED_NOTE = "The rows were shuffled, and were put in order by their next observations."
SHUFFLED_NOTE = (
    "Most rows do not follow the row before, and cannot be put back in order. "
    "Episodes and their returns mean nothing here, so do not rank by them."
)
_SAMPLE = 4096
_PER_ROW = ("observations", "next_observations", "actions", "rewards", "extras")
_FLAGS = ("terminals", "timeouts", "dones")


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
        notes.append(SHUFFLED_NOTE)
        return None
    order = np.lexsort((-distance, last))
    notes.append(UNSHUFFLED_NOTE)
    return order, np.unique(last[order], return_inverse=True)[1]


def unshuffled(
    log: Log, observations: np.ndarray, following: np.ndarray, notes: list[str]
) -> Log | None:
    """The log with its rows in order. None if it names its episodes, or stays as it is."""
    if log.episode_ids is not None or log.labels:
        return None
    ended = np.any([flags(getattr(log, name), name, len(following)) for name in _FLAGS], axis=0)
    if (found := unshuffle(observations, following, ended, notes)) is None:
        return None
    order, ids = found

    def ordered(values: Any) -> Any:
        if isinstance(values, Mapping):
            return {key: ordered(part) for key, part in values.items()}
        # A wrong length is left for the check that names it.
        fits = values is not None and np.shape(values)[:1] == order.shape
        return np.asarray(values)[order] if fits else values

    fields = {name: ordered(getattr(log, name)) for name in (*_PER_ROW, *_FLAGS)}
    return replace(log, episode_ids=ids, notes=notes, **fields)
