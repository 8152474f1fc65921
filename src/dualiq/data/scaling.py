"""The map between the user's units and the networks'. It is saved with the policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dualiq.data.limits import blocks
from dualiq.data.outliers import fences, wild

CLIP = 10.0
MAX_FOCUS = 6
RADIUS = 2**0.5  # gives the sine of a uniform angle a deviation of 1


@dataclass(frozen=True, eq=False)
class Standardiser:
    mean: np.ndarray
    gain: np.ndarray  # 1 / standard deviation, or 0 for a constant column
    angles: tuple[tuple[int, float], ...] = ()  # the columns that wrap, each with its period

    @property
    def width(self) -> int:
        """That of the features. An angle's column holds its sine, and its cosine comes last."""
        return len(self.mean) + len(self.angles)

    @staticmethod
    def fit(arrays: Sequence[np.ndarray]) -> "Standardiser":
        """Wild values play no part."""
        parts = [array[block] for array in arrays for block in blocks(*array.shape)]
        limits = fences(arrays)

        def total(values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            sums = [np.where(wild(p, limits), 0, values(p)).sum(0, np.float64) for p in parts]
            return np.sum(sums, axis=0)

        rows = total(np.ones_like)
        mean = total(np.asarray) / rows
        spread = np.sqrt(total(lambda part: np.square(part - mean)) / rows)
        # A relative floor keeps results independent of units; below it lies float32 rounding.
        varies = spread > np.maximum(2e-7 * np.abs(mean), 1e-20)
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        return Standardiser(mean.astype(np.float32), gain.astype(np.float32))

    def focused_on(self, arrays: Sequence[np.ndarray]) -> "Standardiser":
        """Refitted to a part of the data, though not so closely that the rest is all clipped."""
        part = Standardiser.fit(arrays)
        finest = MAX_FOCUS * self.gain
        gain = np.where(part.gain > 0, np.minimum(part.gain, finest), np.float32(0))
        return replace(self, mean=part.mean, gain=gain)

    def ignoring(self, columns: np.ndarray) -> "Standardiser":
        gain = self.gain.copy()
        gain[columns] = 0
        return replace(self, gain=gain)

    def tied(self, source: range, copy: range) -> "Standardiser":
        """With the columns `copy` scaled as those of `source` are."""
        columns = np.arange(len(self.mean))
        columns[copy] = source
        return replace(self, mean=self.mean[columns], gain=self.gain[columns])

    def roomier(self) -> "Standardiser":
        """For data that is yet to grow: it will spread further, and into constant columns."""
        return replace(self, gain=np.where(self.gain > 0, self.gain / 2, np.float32(1)))

    def __call__(self, observations: Any) -> Any:
        xp = observations.__array_namespace__()
        scaled = xp.minimum(xp.maximum((observations - self.mean) * self.gain, -CLIP), CLIP)
        if not self.angles:
            return scaled
        columns, to_radians, order = self._angle_tables
        radians = xp.take(observations, columns, axis=-1) * to_radians
        circle = [RADIUS * xp.sin(radians), RADIUS * xp.cos(radians)]
        return xp.take(xp.concat([scaled, *circle], axis=-1), order, axis=-1)

    @cached_property
    def _angle_tables(self) -> tuple[np.ndarray, ...]:
        columns, periods = map(np.array, zip(*self.angles, strict=True))
        sines = len(self.mean) + np.arange(len(columns))
        order = np.r_[: len(self.mean), sines + len(columns)]
        order[columns] = sines
        return columns, (2 * np.pi / periods).astype(np.float32), order
