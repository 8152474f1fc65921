"""Quick measures of how a level's continuous actions behave."""

from collections.abc import Sequence

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.spaces import Continuous

SAMPLED_ROWS = 100_000
FEATURES, FEWEST_ROWS, FITTED_ROWS = 128, 1_000, 10_000
WIDE_VARIANCE = 0.25  # that of uniform actions is ⅓
UNEXPLAINED = 0.99


def persistence(datasets: Sequence[Dataset], space: Continuous) -> float:
    """For about how many steps an action holds. Those rows only repeat their evidence."""
    spread, change = 0.0, 0.0
    for dataset in datasets:
        actions = space.encode(np.asarray(dataset.actions)[:SAMPLED_ROWS])
        spread += actions.var(0, dtype=np.float64).sum() * len(actions)
        change += np.square(np.diff(actions, axis=0)).sum(dtype=np.float64)
    return max(1.0, float(spread / change)) if change else 1.0


def is_aimless(level: Dataset, levels: Levels) -> bool:
    """Whether its actions range widely, and random features of the state explain none of them."""
    assert levels.action_space is not None and level.actions is not None
    rows = slice(None, None, max(1, len(level) // FITTED_ROWS))
    actions = levels.action_space.encode(level.actions[rows]).astype(np.float64)
    if len(actions) < FEWEST_ROWS or actions.var(0).mean() < WIDE_VARIANCE:
        return False
    states, rng = levels.standardiser(level.observations[rows]), np.random.default_rng(0)
    weights = rng.standard_normal((states.shape[1], FEATURES)) / np.sqrt(states.shape[1])
    features = np.maximum(states @ weights + rng.standard_normal(FEATURES), 0)
    features, actions = features - features.mean(0), actions - actions.mean(0)
    fit, _, rank, _ = np.linalg.lstsq(features, actions)
    left = np.square(actions - features @ fit).sum() / (len(actions) - rank - 1)
    return bool(left > UNEXPLAINED * actions.var(0, ddof=1).sum())
