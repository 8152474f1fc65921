"""How steps in time become one decision: recent observations in, a chunk of actions out."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dualiq.data.spaces import Continuous, Mixed

if TYPE_CHECKING:
    from dualiq.data.dataset import Dataset

FITTED_VALUES = 2**22  # per level


class Timing(NamedTuple):
    history: int = 1  # observations that a decision sees, the present one included
    chunk: int = 1  # actions that it plans
    play: int = 1  # of those, how many are played before the next decision


class Coding(NamedTuple):
    """Between encoded actions and what a network learns, for any array library.

    An action column may be an offset from its *anchor*, a column of the observation at which the
    chunk begins. Chunks have the axes (rows, steps, columns).
    """

    sources: Any  # per action column, the observation's column that anchors it
    origin: Any  # (that − origin) × gain is in the action's encoded units
    gain: Any  # 0 where there is no anchor
    period: Any  # in encoded units, for an anchor that wraps; else 0
    centre: Any  # per step and column
    spread: Any

    @staticmethod
    def fit(
        datasets: Sequence["Dataset"],
        space: Continuous,
        chunk: int,
        anchors: Mapping[int, int],
        periods: Mapping[int, float],
        standardised: bool,
    ) -> "Coding":
        """`anchors` maps action columns to the observation's, and `periods` has those that wrap.

        The results have a deviation of 1 if `standardised`, and otherwise lie within ±1.
        """
        width = space.encoded_width
        sources, (origin, gain, period) = np.zeros(width, np.int32), np.zeros((3, width), "f")
        for action, source in anchors.items():
            column = space.number_columns[action] if isinstance(space, Mixed) else action
            low, high = space.low[action], space.high[action]
            sources[column], origin[column] = source, (low + high) / 2
            gain[column] = 2 / (high - low)
            period[column] = periods.get(source, 0.0) * gain[column]
        centre, spread = np.zeros((chunk, width), "f"), np.ones((chunk, width), "f")
        plain = Coding(sources, origin, gain, period, centre, spread)
        chunks = np.concatenate([plain._sample(each, space) for each in datasets])
        if standardised:
            centre, spread = chunks.mean(0, np.float64), chunks.std(0, np.float64)
        else:
            spread = np.where(gain > 0, np.abs(chunks).max(0), 1)
        return plain._replace(centre=centre.astype("f"), spread=spread.clip(1e-6).astype("f"))

    def _sample(self, dataset: "Dataset", space: Continuous) -> np.ndarray:
        assert dataset.actions is not None
        rows = np.arange(0, len(dataset), max(1, len(dataset) * self.centre.size // FITTED_VALUES))
        ends = dataset.last_rows[np.searchsorted(dataset.last_rows, rows)]
        future = np.minimum(rows[:, None] + np.arange(len(self.centre)), ends[:, None])
        anchors = self.anchors(dataset.observations[rows])
        return self.encode(space.encode(dataset.actions[future]), anchors)

    def anchors(self, observations: Any) -> Any:
        """From flat observations in the user's units."""
        taken = observations.__array_namespace__().take(observations, self.sources, axis=1)
        return (taken - self.origin) * self.gain

    def encode(self, chunks: Any, anchors: Any) -> Any:
        return (self._wrapped(chunks - anchors[..., None, :]) - self.centre) / self.spread

    def decode(self, coded: Any, anchors: Any) -> Any:
        return self._wrapped(coded * self.spread + self.centre + anchors[..., None, :])

    def _wrapped(self, values: Any) -> Any:
        """Within half a period of 0, in the columns that have one."""
        turns = values / (self.period + (self.period == 0))
        return values - self.period * values.__array_namespace__().floor(turns + 0.5)
