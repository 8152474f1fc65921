"""Episodes whose actions are more like another level's than their own."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.limits import blocks
from dualiq.data.spaces import Discrete
from dualiq.judging.judges import Folds
from dualiq.policy.models import Estimator

EVIDENCE = 2.0  # the log likelihood ratio at which another level is believed
MARGIN = 0.02  # and per step: a long episode's errors are not independent
MIN_VARIANCE = 1e-4


def likeliest_levels(
    levels: Levels, count: int, imitators: Sequence[Estimator], folds: Folds
) -> list[np.ndarray]:
    """Among the first `count` levels, the one that each of their episodes acts like.

    Each level is a Gaussian around its imitated action, as wide as the errors on unseen steps.
    An episode's own level stands until it is refuted.
    """
    ranked = levels.datasets[:count]
    errors = [_errors(level, len(levels), imitators, folds)[:, :count] for level in ranked]
    variances = MIN_VARIANCE + np.array(
        [errors[n][:, n].sum(0) / len(ranked[n]) for n in range(count)]
    )
    verdicts = []
    for number, (level, error) in enumerate(zip(ranked, errors, strict=True)):
        if not isinstance(levels.action_space, Discrete):
            error = (error / variances + level.lengths[:, None, None] * np.log(variances)) / 2
        surprise = error.sum(-1)
        surprise[:, number] -= EVIDENCE + MARGIN * level.lengths
        # A lone episode is its level, and has nothing to be compared with.
        verdicts.append(surprise.argmin(1) if level.episodes > 1 else np.array([number]))
    return verdicts


def _errors(
    dataset: Dataset, count: int, imitators: Sequence[Estimator], folds: Folds
) -> np.ndarray:
    """Squared errors, or surprises at a choice, summed to shape (episodes, levels, columns)."""
    space, fold_of = imitators[0].action_space, folds.of_rows(dataset)
    assert dataset.actions is not None
    totals = np.zeros(
        (dataset.episodes, count, 1 if isinstance(space, Discrete) else space.encoded_width)
    )
    for fold, imitator in enumerate(imitators):
        unseen = np.flatnonzero(fold_of == fold)
        for block in blocks(
            len(unseen), max(256, dataset.layout.width, count * space.encoded_width)
        ):
            rows = unseen[block]
            heads = imitator.outputs(dataset.observations[rows]).reshape(len(rows), count, -1)
            taken = space.encode(dataset.actions[rows])[:, None]
            if isinstance(space, Discrete):
                error = -np.take_along_axis(log_softmax(heads, axis=-1), taken[..., None], -1)
            else:
                error = np.square(np.tanh(heads) - taken)
            np.add.at(totals, np.searchsorted(dataset.last_rows, rows), error)
    return totals
