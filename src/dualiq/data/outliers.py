"""Values so far from the rest of their column that they must not set its scale."""

from collections.abc import Sequence

import numpy as np

FEWEST_ROWS, SAMPLED_VALUES = 50, 2**21
TAIL = 0.005  # the share at each end that may be wild
FEW = 4  # may be wild at each end of a small file, where that share is under one value
REACH = 3  # beyond the rest, in lengths of its range
LEAST_SENTINEL = 99


def fences(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """For each column, the limits below and above which a value is wild."""
    rows, width = sum(map(len, arrays)), arrays[0].shape[1]
    limits = np.tile([[-np.inf], [np.inf]], width)
    if rows < FEWEST_ROWS:
        return limits
    stride = max(1, rows // max(SAMPLED_VALUES // width, 1_000))
    sample = np.concatenate([array[::stride] for array in arrays])
    for column, values in enumerate(np.sort(sample.T)):
        values = _without_sentinels(values.astype(np.float64))
        tail = max(1, min(FEW, len(values) // 25), int(TAIL * len(values)))
        low, high = values[tail], values[-1 - tail]
        # In a column that nearly always rests, the rare values are all that it has to say.
        if low < high:
            limits[:, column] = low - REACH * (high - low), high + REACH * (high - low)
    return limits


def wild(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return (values < limits[0]) | (values > limits[1])


def _without_sentinels(ordered: np.ndarray) -> np.ndarray:
    """A sensor that is often out repeats one value such as −9999, too often for a tail."""
    for end in (0, -1):
        rest = ordered[ordered != (value := ordered[end])]
        if abs(value) >= LEAST_SENTINEL and 2 * len(rest) > len(ordered):
            low, high = np.quantile(rest, [TAIL, 1 - TAIL])
            if low < high and max(low - value, value - high) > REACH * (high - low):
                ordered = rest
    return ordered
