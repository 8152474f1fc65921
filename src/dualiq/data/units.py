"""Levels that were logged in other units than the best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous
from dualiq.errors import DualiqError

UNITS = {180 / math.pi: "degrees and radians", 100: "cm and m", 1_000: "mm and m"}
NEAR = 0.25  # in the logarithm of a spread


def in_one_unit(datasets: Sequence[Dataset]) -> tuple[list[Dataset], list[str]]:
    """Matched data sets in the first one's units, and a warning for each that was converted."""
    converted, warnings = [datasets[0]], []
    for other in datasets[1:]:
        same, warning = _converted(other, datasets[0])
        converted.append(same)
        warnings += warning
    return converted, warnings


def _converted(other: Dataset, best: Dataset) -> tuple[Dataset, list[str]]:
    """Where half of the columns differ by one factor. Others that do not fit leave it in doubt."""
    acts = all(type(each.action_space) is Continuous for each in (best, other))
    ours, theirs = (_gains(each, acts) for each in (best, other))
    varying = (ours > 0) & (theirs > 0)
    ratios = np.log(np.divide(ours, theirs, out=np.ones_like(ours), where=varying))
    for size, units in UNITS.items():
        for factor in (size, 1 / size):
            scaled = np.abs(ratios - math.log(factor)) < NEAR
            if scaled.sum() < max(2, varying.sum() / 2):
                continue
            found = (
                f"{scaled.sum()} columns of {other.name} spread {factor:.4g} times as widely as "
                f"those of {best.name}, as {units} would"
            )
            if (np.abs(ratios[~scaled]) > NEAR).any():
                raise DualiqError(f"the levels' units seem to differ: {found}. Convert one.")
            divisors = np.where(scaled, factor, 1).astype(np.float32)
            return _divided(other, divisors), [f"{found}. They are converted."]
    return other, []


def _gains(dataset: Dataset, with_actions: bool) -> np.ndarray:
    arrays = [dataset.observations, *([np.asarray(dataset.actions)] if with_actions else [])]
    return np.concatenate([Standardiser.fit([array]).gain for array in arrays])


def _divided(data: Dataset, divisors: np.ndarray) -> Dataset:
    seen, acted = np.split(divisors, [data.layout.width])
    data = replace(
        data,
        observations=data.observations / seen,
        extra_observations=data.extra_observations / seen,
    )
    if not len(acted):
        return data
    space = data.action_space
    assert isinstance(space, Continuous)
    low, high = map(tuple, (np.array([space.low, space.high]) / acted).tolist())
    return replace(
        data, actions=np.asarray(data.actions) / acted, action_space=Continuous(low, high)
    )
