"""Acting by searching for the action that a network scores highest, for any array library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

SHRINK = 0.6  # of the searched box, per round


@dataclass(frozen=True)
class Search:
    candidates: int
    rounds: int


def best_actions(score: Callable[[Any], Any], states: Any, width: int, search: Search) -> Any:
    """Each round tries fixed offsets around the best action so far. It starts from all of ±1.

    `states` and the result have the axes (batch, 1, columns).
    """
    xp, best = states.__array_namespace__(), 0.0 * states[:, :, :1]
    repeated = states + np.zeros((search.candidates, 1), np.float32)
    for offsets in _offsets(search, width):
        tried = xp.minimum(xp.maximum(best + offsets, -1.0), 1.0)
        scores = score(xp.concat([repeated, tried], axis=-1))
        # Ties go to the earliest candidate: their mean could lie between two modes.
        order = np.arange(search.candidates, 0, -1, dtype=np.float32)[:, None]
        order = xp.where(xp.max(scores, axis=1, keepdims=True) > scores, 0.0, order)
        beaten = xp.max(order, axis=1, keepdims=True) > order
        best = xp.sum(xp.where(beaten, 0.0, tried), axis=1, keepdims=True)
    return best


@cache
def _offsets(search: Search, width: int) -> np.ndarray:
    # NumPy keeps this generator's stream the same for ever, so saved policies stay as they were.
    offsets = np.random.RandomState(0).uniform(-1, 1, (search.rounds, search.candidates, width))
    offsets[:, 0] = 0
    return (offsets * SHRINK ** np.arange(search.rounds)[:, None, None]).astype(np.float32)
