"""The map between the user's units and the networks'. It is saved with the policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualiq.data.limits import blocks

CLIP = 10.0


@dataclass(frozen=True, eq=False)
class Standardiser:
    mean: np.ndarray
    gain: np.ndarray  # 1 / standard deviation, or 0 for a constant column

    @staticmethod
    def fit(arrays: Sequence[np.ndarray]) -> "Standardiser":
        parts = [array[block] for array in arrays for block in blocks(*array.shape)]
        rows = sum(map(len, parts))
        mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / rows
        squares = np.sum([np.square(part - mean).sum(axis=0) for part in parts], axis=0)
        spread = np.sqrt(squares / rows)
        # A relative floor keeps results independent of units; below it lies float32 rounding.
        varies = spread > np.maximum(2e-7 * np.abs(mean), 1e-20)
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        return Standardiser(mean.astype(np.float32), gain.astype(np.float32))

    def tied(self, source: range, copy: range) -> "Standardiser":
        """With the columns `copy` scaled as those of `source` are."""
        columns = np.arange(len(self.mean))
        columns[copy] = source
        return Standardiser(self.mean[columns], self.gain[columns])

    def roomier(self) -> "Standardiser":
        """For data that is yet to grow: it will spread further, and into constant columns."""
        return Standardiser(self.mean, np.where(self.gain > 0, self.gain / 2, np.float32(1)))

    def __call__(self, observations: Any) -> Any:
        xp = observations.__array_namespace__()
        return xp.minimum(xp.maximum((observations - self.mean) * self.gain, -CLIP), CLIP)
