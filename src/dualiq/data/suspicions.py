"""What looks wrong in data, in the words that `inspect` and `train` both print."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dualiq.data.clocks import find_clocks
from dualiq.data.dataset import Dataset
from dualiq.data.limits import blocks
from dualiq.data.motion import pairs
from dualiq.data.outliers import fences, wild
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous

FEW_VALUES = 5
LEAP = 8  # a step this many times its neighbours and the median one looks like a reset


def suspicions(dataset: Dataset) -> list[str]:
    standardiser = Standardiser.fit([dataset.observations])
    found = [*_of_observations(dataset, standardiser), *_of_actions(dataset)]
    if dataset.rewards is not None and not dataset.rewards.any():
        found.append("Every reward is 0.")
    return found + _of_ends(dataset, standardiser)


def ranking_suspicions(levels: Sequence[Dataset]) -> list[str]:
    """For levels that the user gave as best first."""
    best, worst = levels[0].returns, levels[-1].returns
    if best is None or worst is None or levels[0].ranked_by:
        return []
    doubt = np.sqrt(best.var() / len(best) + worst.var() / len(worst))
    if best.mean() + 2 * doubt >= worst.mean():
        return []
    return [
        f"The first level's mean return, {best.mean():.4g}, is below the last one's, "
        f"{worst.mean():.4g}. Levels go best first."
    ]


def _of_observations(dataset: Dataset, standardiser: Standardiser) -> list[str]:
    def named(columns: np.ndarray) -> str:
        return _some(map(dataset.layout.column_name, columns[:9]))

    found = []
    if len(constant := np.flatnonzero(standardiser.gain == 0)):
        found.append(
            f"{len(constant)} observation columns never change in float32: {named(constant)}."
        )
    if len(clocks := find_clocks([dataset])):
        found.append(f"The policy ignores what counts like a clock or an id: {named(clocks)}.")
    if (strays := _count_wild(dataset.observations)).any():
        found.append(
            f"{strays.sum():,} observed values lie far from the rest, and are clipped: "
            f"{named(np.flatnonzero(strays))}."
        )
    return found


def _of_actions(dataset: Dataset) -> list[str]:
    def named(columns: Iterable[int]) -> str:
        return _some(dataset.action_names[n] if dataset.action_names else n for n in columns)

    if dataset.actions is None:
        return []
    found, varies = [], np.ravel(np.ptp(dataset.actions, axis=0) > 0)
    if len(constant := np.flatnonzero(~varies)):
        found.append(f"{len(constant)} action columns never change: {named(constant)}.")
    if not isinstance(dataset.action_space, Continuous):
        return found
    if (strays := _count_wild(dataset.actions)).any():
        found.append(
            f"{strays.sum():,} action values lie far from the rest, in the columns "
            f"{named(np.flatnonzero(strays))}. They set no bounds; action_low and action_high do."
        )
    rows = pairs(dataset, 0)
    observed = {column.tobytes() for column in dataset.observations[rows].T}
    copied = [column.tobytes() in observed for column in dataset.actions[rows].T]
    if varies.any() and all(np.array(copied)[varies]):
        found.append(
            "Each action equals the observation in its row. If both are positions, the policy can "
            "only stand still: log the commanded position, or the next one, as the action."
        )
    return found


def _count_wild(values: np.ndarray) -> np.ndarray:
    limits = fences([values])
    return np.sum([wild(values[block], limits).sum(0) for block in blocks(*values.shape)], axis=0)


def _of_ends(dataset: Dataset, standardiser: Standardiser) -> list[str]:
    found = []
    moves, last = _moves(dataset, standardiser.gain), (dataset.terminals | dataset.timeouts)[:-1]
    if (~last).any() and (typical := np.median(moves[~last])) > 0:
        if last.sum() >= 5 and np.median(moves[last]) < 1.5 * typical < 0.5:
            found.append(
                "Observations run on across episode ends, so the flags may fire with no reset. "
                "If so, read with ends=timeout."
            )
        around = np.maximum(np.maximum(np.roll(moves, 1), np.roll(moves, -1)), typical)
        if len(leaps := np.flatnonzero(~last & (moves > np.maximum(LEAP * around, 0.5)))):
            found.append(
                f"Observations leap inside episodes after rows {_some(leaps[:9])}. If those are "
                "resets, flag them or give the option time_limit."
            )
    return found


def _moves(dataset: Dataset, gain: np.ndarray) -> np.ndarray:
    """How far each observation is from the next row's, in standard deviations."""
    observations, limits = dataset.observations, fences([dataset.observations])
    moves = np.empty(len(dataset) - 1, np.float32)
    # A column that spans one turn may be an angle, which wraps without a reset.
    angles = np.isclose(np.ptp(observations, axis=0), math.tau, rtol=0.01)
    # So does a switch, a category or a tariff jump.
    sample = np.sort(observations[pairs(dataset, 0)], axis=0)
    gain = np.where(np.count_nonzero(np.diff(sample, axis=0), axis=0) < FEW_VALUES, 0, gain)
    for block in blocks(len(moves), observations.shape[1]):
        change = np.abs(observations[1:][block] - observations[block])
        change[:, angles] = np.minimum(change[:, angles], np.abs(math.tau - change[:, angles]))
        # A stray value is no reset.
        change[wild(observations[1:][block], limits) | wild(observations[block], limits)] = 0
        moves[block] = (change * gain).mean(axis=1)
    return moves


def _some(items: Iterable[object]) -> str:
    listed = list(map(str, items))
    return ", ".join(listed[:8]) + (" and more" if len(listed) > 8 else "")
