"""How a demonstrator acts in time, measured so that the actor can suit them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualiq.data.coding import Coding
from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.motion import pairs
from dualiq.data.spaces import Continuous, Discrete, Mixed
from dualiq.methods.parts.probes import held_out, predictions, spread_rows

FEWEST_ROWS = 200
EXPLAINED = 0.02  # of the actions' variance: with less left over, nothing is missing
SHORTEST_PLAY, LONGEST_PLAY, DRIFT = 4, 8, 0.4
HISTORIES, WIDEST_HISTORY = (2, 3, 4, 6, 8, 12, 16), 1_024
STRAYS = 7  # a squared skew, above which the smaller heap holds under a tenth of the rows
TWO_PEAKS = 1.6  # a kurtosis: that of a uniform distribution is 1.8, and of two equal points 1


@dataclass(frozen=True, eq=False)
class Conduct:
    """Errors are on blocks of rows that a probe was not fitted to, as shares of the variance."""

    level: Dataset
    levels: Levels
    anchors: dict[int, int]

    @property
    def play(self) -> int:
        """For how many steps a plan holds.

        That is 1, unless actions change slowly and what the state leaves unexplained persists.
        """
        if len(self._rows) < FEWEST_ROWS or isinstance(self.levels.action_space, Discrete):
            return 1
        lags = range(LONGEST_PLAY, SHORTEST_PLAY - 1, -1)
        if not (lag := next((lag for lag in lags if self._drift(lag) < DRIFT), None)):
            return 1
        return lag if max(4 / 3 * self._jitter, EXPLAINED) < self._error_from_state else 1

    @property
    def history(self) -> int:
        """The fewest observations that halve the error, and not by revealing the last actions.

        Copying its own last action, a policy would fit the logs and fail in the world.
        """
        width, alone = self.levels.standardiser.width, self._error_from_state
        lengths = [n for n in HISTORIES if n * width <= WIDEST_HISTORY]
        if len(self._rows) < FEWEST_ROWS or not lengths or alone < 5 * EXPLAINED:
            return 1
        # A long history can overfit where a short one would do.
        errors = {n: self._error(self._seen(n)) for n in {*lengths[2:3], lengths[-1]}}
        if (best := min(errors.values())) > alone / 2:
            return 1
        copied = [self._seen(1), self._earlier_action(1), self._earlier_action(2)]
        if best > max(self._error(np.concatenate(copied, axis=1)) / 2, alone / 10):
            return 1
        enough = best + (alone - best) / 20
        return next(n for n in lengths if (errors.get(n) or self._error(self._seen(n))) <= enough)

    @property
    def has_modes(self) -> bool:
        """Whether what the state leaves unexplained falls in two heaps, in some column."""
        space = self.levels.action_space
        if len(self._rows) < FEWEST_ROWS or not isinstance(space, Continuous):
            return False
        left = self._residuals_from_state
        if isinstance(space, Mixed):
            left = left[:, list(space.number_columns.values())]
        left = left - left.mean(0)
        variance, skew, tails = (np.mean(left**power, axis=0) for power in (2, 3, 4))
        wide = variance > 5 * EXPLAINED
        # Less the squared skew, the kurtosis of two heaps is near 1 whatever their sizes.
        lopsided = skew[wide] ** 2 / variance[wide] ** 3
        peaks = tails[wide] / variance[wide] ** 2 - lopsided
        return bool(((peaks < TWO_PEAKS) & (lopsided < STRAYS)).any())

    @property
    def has_intentions(self) -> bool:
        """Whether the same state leads to different courses, beyond what jitter accounts for.

        This is on the rows that the probe was fitted to: on new ones, ignorance looks the same.
        """
        seen = self._seen(1)
        left = np.square(predictions(seen, self._targets, seen) - self._targets).mean()
        return bool(left - self._jitter > 5 * EXPLAINED)

    @cached_property
    def _jitter(self) -> float:
        """The most of the variance that could be fresh noise at each step."""
        # For a target that moves on, the last offset is a better guess than the last action.
        guesses = self._earlier_action(1), self._earlier_action(1, anchored=1)
        return min(float(np.square(guess - self._targets).mean()) for guess in guesses) / 2

    @cached_property
    def _rows(self) -> np.ndarray:
        return spread_rows(pairs(self.level, 0))

    @cached_property
    def _coding(self) -> Coding | None:
        if not isinstance(space := self.levels.action_space, Continuous):
            return None
        periods = dict(self.levels.standardiser.angles)
        return Coding.fit([self.level], space, 1, self.anchors, periods, standardised=True)

    @cached_property
    def _targets(self) -> np.ndarray:
        return self._earlier_action(0)

    @cached_property
    def _residuals_from_state(self) -> np.ndarray:
        return self._residuals(self._seen(1))

    @property
    def _error_from_state(self) -> float:
        return (
            float(np.square(self._residuals_from_state).mean())
            if len(self._rows) >= FEWEST_ROWS
            else 0.0
        )

    def _back(self, steps: int) -> np.ndarray:
        first = self.level.first_rows[np.searchsorted(self.level.last_rows, self._rows)]
        return np.maximum(self._rows - steps, first)

    def _seen(self, history: int) -> np.ndarray:
        rows = np.stack([self._back(steps) for steps in range(history)], axis=1)
        return self.levels.standardiser(self.level.observations[rows]).reshape(len(rows), -1)

    def _earlier_action(self, steps: int, anchored: int = 0) -> np.ndarray:
        encoded = self._encoded(self._back(steps))
        if self._coding is None:
            chosen = np.eye(encoded.max() + 1, dtype=np.float32)[encoded]
            return chosen / max(1e-6, np.sqrt(chosen.var(0).mean()))
        anchors = self._coding.anchors(self.level.observations[self._back(anchored)])
        return self._coding.encode(encoded[:, None], anchors)[:, 0]

    def _encoded(self, rows: np.ndarray) -> np.ndarray:
        assert self.levels.action_space is not None and self.level.actions is not None
        return self.levels.action_space.encode(self.level.actions[rows])

    def _drift(self, lag: int) -> float:
        """How much the action changes over `lag` steps, as a share of its variance."""
        if len(rows := pairs(self.level, lag)) < len(self._rows) / 2:
            return np.inf
        now, later = self._encoded(rows), self._encoded(rows + lag)
        return float(np.square(later - now).mean() / (now.var(0).mean() + 1e-12))

    def _residuals(self, inputs: np.ndarray) -> np.ndarray:
        held = held_out(len(inputs))
        return self._targets[held] - predictions(inputs[~held], self._targets[~held], inputs[held])

    def _error(self, inputs: np.ndarray) -> float:
        return float(np.square(self._residuals(inputs)).mean())
