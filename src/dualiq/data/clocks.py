"""Unnamed columns that only count the rows or the episodes."""

from collections.abc import Sequence

import numpy as np

from dualiq.data.transitions import Transitions

FEWEST_ROWS, FEWEST_EPISODES = 50, 10
SECONDS = 100  # a fractional column that stays below this may be a sweep of a real quantity


def find_clocks(datasets: Sequence[Transitions]) -> np.ndarray:
    """The columns that rise through all of each level, and never start again with an episode.

    Their future values are all new, so nothing that is learned from them holds.
    """
    judged = [each for each in datasets if len(each) >= FEWEST_ROWS]
    if not judged:
        return np.zeros(0, int)
    probed = judged[0].observations[:: len(judged[0]) // FEWEST_ROWS]
    varying = np.ravel(np.ptp(probed, axis=0) > 0)
    rising = np.flatnonzero(varying & (np.diff(probed, axis=0) >= 0).all(0))
    clocks = [column for column in rising.tolist() if all(_counts(each, column) for each in judged)]
    # With nothing else to go by, the user must have meant it.
    return np.array(clocks if len(clocks) < varying.sum() else [], int)


def _counts(dataset: Transitions, column: int) -> bool:
    values = dataset.observations[:, column]
    steps = np.diff(values)
    if (steps < 0).any() or (values[-1] < SECONDS and (values % 1).any()):
        return False
    rises = np.flatnonzero(steps)
    if dataset.episodes >= FEWEST_EPISODES and np.array_equal(rises, dataset.last_rows[:-1]):
        return True
    # As float32, a Unix time moves only every two minutes. A lone episode may be one long drive.
    ticks = len(rises) > len(values) / 2 or (values[0] > 1e8 and len(rises) > 0)
    return ticks and (dataset.episodes > 2 or not (values % 1).any())
