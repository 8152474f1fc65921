"""From steps' scores to episodes'."""

import numpy as np

from dualiq.data.dataset import Dataset

DELAY = 1.0  # a step's cost where the aim is to finish; a wholly poor step costs 1 more


def mean_scores(dataset: Dataset, step_scores: np.ndarray) -> np.ndarray:
    return np.add.reduceat(step_scores, dataset.first_rows, dtype=np.float64) / dataset.lengths


def episode_scores(
    dataset: Dataset, means: np.ndarray, termination: str, horizon: int
) -> np.ndarray:
    """From 0 to 1: the learned return over `horizon` steps. A time-out is taken to carry on."""
    lasted = np.where(
        dataset.terminals[dataset.last_rows], np.minimum(dataset.lengths / horizon, 1), 1
    )
    if termination == "success":
        return 1 - lasted * (DELAY + 1 - means) / (DELAY + 1)
    return lasted * means
