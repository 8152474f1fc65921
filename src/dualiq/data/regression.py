"""Small cross-validated regressions in NumPy, at a cost linear in the rows."""

import numpy as np

WIDTH = 128  # the most straight features, and the number of curved ones
PENALTIES = np.logspace(-6, 2, 9)  # per row, on standardised inputs


def standardised(values: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and deviation 1, or all 0 if it is constant."""
    centred = values - values.mean(axis=0, dtype=float)
    return centred / np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)


def curved(inputs: np.ndarray) -> np.ndarray:
    """Standardised inputs, beside fixed random waves of them."""
    rng, width = np.random.default_rng(0), inputs.shape[1]
    phases = inputs @ rng.normal(0, width**-0.5, (width, WIDTH)) + rng.uniform(-np.pi, np.pi, WIDTH)
    return np.hstack([_narrowed(inputs), np.cos(phases)])


def held_out_errors(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's targets, less what ridge regression on all the other rows predicts.

    Each column of `targets` gets the penalty that suits it best.
    """
    rows = len(inputs)
    inputs, targets = _narrowed(inputs - inputs.mean(axis=0), 2 * WIDTH), targets - targets.mean(0)
    strengths, directions = np.linalg.eigh(inputs.T @ inputs)
    parts = inputs @ directions
    squares, pulls = parts**2, parts.T @ targets
    best = targets / (1 - 1 / rows)  # the errors of the other rows' mean
    for penalty in PENALTIES:
        inverse = 1 / (strengths + penalty * rows)
        leverage = 1 / rows + squares @ inverse
        errors = (targets - parts @ (inverse[:, None] * pulls)) / (1 - leverage)[:, None]
        best = np.where((errors**2).sum(axis=0) < (best**2).sum(axis=0), errors, best)
    return best


def _narrowed(inputs: np.ndarray, most: int = WIDTH) -> np.ndarray:
    if (width := inputs.shape[1]) <= most:
        return inputs
    return inputs @ np.random.default_rng(1).normal(0, width**-0.5, (width, most))
