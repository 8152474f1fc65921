"""Acting by searching for the action that a network scores highest, for any array library."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from dualiq.data.spaces import ActionSpace
from dualiq.policy.controller import Controller, Percept
from dualiq.policy.forward import Network

SHRINK = 0.6  # of the searched box, per round


@dataclass(frozen=True, eq=False)
class Search(Controller):
    """Each round tries fixed offsets around the best action so far. It starts from all of ±1."""

    network: Network
    candidates: int
    rounds: int

    def step(self, percept: Percept, state: Any, space: ActionSpace) -> tuple[Any, Any]:
        xp, states = percept.features.__array_namespace__(), percept.features[:, None]
        best, repeated = 0.0 * states[:, :, :1], states + np.zeros((self.candidates, 1), np.float32)
        for offsets in _offsets(self.rounds, self.candidates, space.encoded_width):
            tried = xp.minimum(xp.maximum(best + offsets, -1.0), 1.0)
            best = highest(tried, self.network(repeated, tried))
        return space.rescale(xp.reshape(best, (-1, space.encoded_width))), None


def highest(candidates: Any, scores: Any) -> Any:
    """Along the second of three axes. Ties go to the earliest: their mean could be neither."""
    xp = scores.__array_namespace__()
    order = np.arange(scores.shape[1], 0, -1, dtype=np.float32)[:, None]
    order = xp.where(xp.max(scores, axis=1, keepdims=True) > scores, 0.0, order)
    beaten = xp.max(order, axis=1, keepdims=True) > order
    return xp.sum(xp.where(beaten, 0.0, candidates), axis=1, keepdims=True)


@cache
def _offsets(rounds: int, candidates: int, width: int) -> np.ndarray:
    # NumPy keeps this generator's stream the same for ever, so saved policies stay as they were.
    offsets = np.random.RandomState(0).uniform(-1, 1, (rounds, candidates, width))
    offsets[:, 0] = 0
    return (offsets * SHRINK ** np.arange(rounds)[:, None, None]).astype(np.float32)
