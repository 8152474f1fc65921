"""Summaries over tasks and seeds."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2_000


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean along the last axis, without its lowest and highest quarters."""
    count = scores.shape[-1]
    return np.sort(scores, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def bootstrap_interval(by_task: Sequence[Sequence[float]]) -> tuple[float, float]:
    """A 95% interval for the interquartile mean, resampling seeds within each task."""
    rng = np.random.default_rng(0)
    resampled = [rng.choice(scores, (RESAMPLES, len(scores))) for scores in by_task]
    low, high = np.percentile(interquartile_mean(np.hstack(resampled)), [2.5, 97.5])
    return float(low), float(high)
