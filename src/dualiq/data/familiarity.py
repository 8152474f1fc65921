"""How far an observation is from the training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualiq.data.scaling import Standardiser

MAX_CENTRES, ROWS_PER_CENTRE = 256, 20
SAMPLED_VALUES, SAMPLED_ROWS = 2**21, 2**14
ROUNDS = 6
FAMILIAR_SHARE = 0.99


@dataclass(frozen=True, eq=False)
class Familiarity:
    """K-means centres of the standardised observations."""

    centres: np.ndarray  # (columns, centres)
    radius: float  # 99% of the training data is this near to a centre

    @staticmethod
    def fit(arrays: Sequence[np.ndarray], standardiser: Standardiser) -> "Familiarity":
        """Each array counts equally, so that a small expert level is not an outlier."""
        rng = np.random.default_rng(0)
        count = max(2, min(SAMPLED_ROWS, SAMPLED_VALUES // arrays[0].shape[1]) // len(arrays))
        drawn = [a[rng.choice(len(a), min(len(a), count), replace=False)] for a in arrays]
        rows = standardiser(rng.permutation(np.concatenate(drawn)))
        # The radius is set on rows that the centres were not fitted to.
        fitted, spare = rows[: -(-len(rows) // 2)], rows[len(rows) // 2 :]
        centres = fitted[: np.clip(len(fitted) // ROWS_PER_CENTRE, 1, MAX_CENTRES)].T.copy()
        for _ in range(ROUNDS):
            nearest = _squared_distances(fitted, centres).argmin(-1)
            members = (nearest[:, None] == np.arange(centres.shape[1])).astype(np.float32)
            sizes = members.sum(0)
            centres = np.where(sizes > 0, fitted.T @ members / sizes.clip(1), centres)
        reach = np.quantile(Familiarity(centres, 1.0).novelty(spare), FAMILIAR_SHARE)
        return Familiarity(centres, max(float(reach), 0.01))

    def novelty(self, scaled: Any) -> Any:
        """The distance to the nearest centre, in units of the radius. For any array library."""
        xp = scaled.__array_namespace__()
        nearest = xp.min(_squared_distances(scaled, self.centres), axis=-1)
        return xp.sqrt(xp.maximum(nearest, 0.0)) / self.radius


def _squared_distances(rows: Any, centres: np.ndarray) -> Any:
    lengths = rows.__array_namespace__().sum(rows * rows, axis=-1, keepdims=True)
    return lengths - 2.0 * (rows @ centres) + np.einsum("ij,ij->j", centres, centres)
