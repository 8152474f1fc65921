"""What the order of rows in time shows: angles that wrap, anchors, idle starts and pace."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous, Mixed

SAMPLED_VALUES = 2**22
PERIODS = (2 * np.pi, 360.0)
ANCHORED = 0.25  # of an action's variance
STILL = 0.05  # in standard deviations
SHORTEST_PAUSE, PAUSING = 3, 0.1  # steps, and the share of episodes at which pauses matter


def pairs(dataset: Dataset, lag: int = 1) -> np.ndarray:
    """A sample of the rows whose episode goes on for `lag` more."""
    width = dataset.layout.width + (dataset.action_space.width if dataset.action_space else 0)
    rows = np.arange(0, len(dataset), max(1, len(dataset) * width // SAMPLED_VALUES))
    return rows[rows + lag <= dataset.last_rows[np.searchsorted(dataset.last_rows, rows)]]


def find_angles(datasets: Sequence[Dataset]) -> dict[int, float]:
    """The observation columns that span one turn and jump by it, each with its period."""
    sampled = [(each.observations, pairs(each)) for each in datasets]
    values = np.concatenate([observations[rows] for observations, rows in sampled])
    if not len(values):
        return {}
    steps = np.abs(np.concatenate([each[rows + 1] for each, rows in sampled]) - values)
    found: dict[int, float] = {}
    for period in PERIODS:
        # Any column may jump that far by chance, but it would then also jump a little less.
        wraps, leaps = (steps > 0.8 * period).sum(0), (steps > 0.4 * period).sum(0)
        spans = np.abs(np.ptp(values, axis=0) / period - 0.975) < 0.03
        moves = ((steps > 0) & (steps < 0.2 * period)).sum(0) > wraps
        angles = np.flatnonzero(spans & moves & (wraps > 0.9 * leaps))
        found |= dict.fromkeys(angles.tolist(), period)
    return dict(sorted(found.items()))


def find_anchors(dataset: Dataset, space: Continuous, periods: dict[int, float]) -> dict[int, int]:
    """For each action column that nearly equals a column of the observation, that column."""
    assert dataset.actions is not None
    rows = pairs(dataset, 0)
    actions, states = (
        np.asarray(each[rows], np.float64) for each in (dataset.actions, dataset.observations)
    )
    gaps = np.square(actions).mean(0)[:, None] - 2 * actions.T @ states / len(rows)
    gaps += np.square(states).mean(0)
    for column, period in periods.items():
        turned = (actions - states[:, [column]] + period / 2) % period - period / 2
        one_turn = np.abs(np.ptp(actions, axis=0) / period - 0.9) < 0.11
        gaps[one_turn, column] = np.square(turned[:, one_turn]).mean(0)
    numbers = space.number_columns if isinstance(space, Mixed) else range(space.width)
    variances = actions.var(0)
    return {
        column: int(gaps[column].argmin())
        for column in numbers
        if space.low[column] < space.high[column]
        and max(gaps[column].min(), 0) < ANCHORED * variances[column]
    }


def persistence(datasets: Sequence[Dataset], space: Continuous) -> float:
    """For about how many steps an action holds. Those rows only repeat their evidence."""
    spread, change = 0.0, 0.0
    for dataset in datasets:
        actions = space.encode(np.asarray(dataset.actions)[: SAMPLED_VALUES // space.width])
        spread += actions.var(0, dtype=np.float64).sum() * len(actions)
        change += np.square(np.diff(actions, axis=0)).sum(dtype=np.float64)
    return max(1.0, float(spread / change)) if change else 1.0


def without_idle_starts(dataset: Dataset, standardiser: Standardiser) -> Dataset:
    """Without the rows in which an episode waits, and then moves for no reason that it observes.

    A policy that saw them would learn that the start calls for waiting, and wait for ever.
    """
    if dataset.actions is None:
        return dataset
    actions = dataset.actions.reshape(len(dataset), -1)
    action_gain = Standardiser.fit([actions[pairs(dataset, 0)]]).gain

    def moved(values: np.ndarray, gain: np.ndarray, rows: np.ndarray, by: int) -> np.ndarray:
        """The root mean square, over the columns that vary."""
        squares = np.square((values[rows + by] - values[rows]) * gain).sum(1)
        return np.sqrt(squares / max(1, np.count_nonzero(gain)))

    # An episode waits while both stay put, and the action's steps stay far below the usual ones.
    rows = pairs(dataset)
    steps = moved(actions, action_gain, rows, 1)
    slight = min(STILL, np.sqrt(np.square(steps).mean()) / 2) if len(rows) else 0.0
    first, lengths = dataset.first_rows, dataset.lengths
    idle, waiting, step = np.zeros(len(first), np.int64), np.arange(len(first)), 0
    while len(waiting := waiting[lengths[waiting] > (step := step + 1)]):
        acts = moved(actions, action_gain, first[waiting], step) > slight
        sees = moved(dataset.observations, standardiser.gain, first[waiting], step) > STILL
        idle[waiting[acts & ~sees]] = step
        waiting = waiting[~(acts | sees)]
    idle[idle < SHORTEST_PAUSE] = 0
    if np.count_nonzero(idle) < PAUSING * len(idle):
        return dataset
    kept = np.arange(len(dataset)) >= np.repeat(first + idle, lengths)
    return replace(dataset.take(np.flatnonzero(kept)), labels=dataset.labels)
