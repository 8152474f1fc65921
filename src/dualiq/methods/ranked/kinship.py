"""How each level relates to the best, and so what is to be taken from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualiq.data.coding import Coding
from dualiq.data.levels import Levels
from dualiq.data.motion import pairs
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import Continuous
from dualiq.methods.parts.probes import held_out, predictions, spread_rows

STEADY = 1e-3  # a variance, below which an action counts as constant


@dataclass(frozen=True, eq=False)
class Clone:
    """A probe's imitation of one level."""

    states: np.ndarray
    actions: np.ndarray
    scaled: Standardiser
    observed: np.ndarray  # the columns that a policy reads

    @cached_property
    def error(self) -> float:
        """On rows that it was not fitted to, as a share of the variance, and at most 1."""
        if (held := held_out(len(self.states))).all() or not held.any():
            return 1.0
        seen = self.scaled(self.states)
        guessed = predictions(seen[~held], self.actions[~held], seen[held])
        return min(1.0, self._share(guessed - self.actions[held]))

    def error_on(self, other: "Clone") -> float:
        return other._share(self.at(other.states)[0] - other.actions)

    def _share(self, residuals: np.ndarray) -> float:
        return float(np.square(residuals).mean() / (self.actions.var(0).mean() + STEADY))

    def at(self, *states: np.ndarray) -> list[np.ndarray]:
        asked = self.scaled(np.concatenate(states))
        answers = predictions(self.scaled(self.states), self.actions, asked)
        return np.split(answers, np.cumsum(list(map(len, states)))[:-1])

    def is_apart_from(self, other: "Clone") -> bool:
        """Whether some column never takes the same values in both."""
        (low, high), (other_low, other_high) = (
            (each.states.min(0), each.states.max(0)) for each in (self, other)
        )
        return bool((((low > other_high) | (high < other_low)) & self.observed).any())


def clones_of(levels: Levels, anchors: Mapping[int, int]) -> list[Clone]:
    """For continuous actions. Position targets would agree whoever set them, so offsets count."""
    space, periods = levels.action_space, dict(levels.standardiser.angles)
    assert isinstance(space, Continuous)
    coding, clones = Coding.fit(levels.datasets[:1], space, 1, anchors, periods, False), []
    for level in levels:
        rows = spread_rows(pairs(level, 0))
        states, encoded = level.observations[rows], space.encode(np.asarray(level.actions)[rows])
        actions = coding.encode(encoded[:, None], coding.anchors(states))[:, 0]
        scaled = levels.standardiser.focused_on([states])
        clones.append(Clone(states, actions, scaled, levels.standardiser.gain > 0))
    return clones


def agreements(clones: list[Clone]) -> list[float]:
    """For each level, how well its clone agrees with the best level's actions.

    A small best level is a poor yardstick, so an earlier copy that agrees better counts for half.
    """
    found, states, actions = [1.0], [clones[0].states], [clones[0].actions]
    for clone in clones[1:]:
        own, *theirs = clone.at(clone.states, *states)
        each = list(map(_correlation, theirs, actions))
        found.append((each[0] + max(each)) / 2)
        if found[-1] > akin(clones[0], clone):
            states.append(clone.states)
            actions.append(own)
    return found


def akin(best: Clone, other: Clone) -> float:
    """The agreement above which a level is a copy: ½, or less the more the best one needs help."""
    return (1 - best.error * (1 - other.error / 2)) / 2


def _correlation(cloned: np.ndarray, actions: np.ndarray) -> float:
    """Over all columns. Unlike R², it forgives a clone that noise has drawn to the centre.

    One that hardly moves at all, as that of random actions, could agree only by chance.
    """
    a, b = cloned - cloned.mean(0), actions - actions.mean(0)
    spreads = (a.var() + b.var() / 20 + STEADY) * (b.var() + STEADY)
    return float(np.mean(a * b) / np.sqrt(spreads))
