"""Trained models, ready to use. Inputs and outputs are in the user's units."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dualiq.data.familiarity import Familiarity
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import ActionSpace, Discrete, Layout
from dualiq.errors import DualiqError
from dualiq.policy.controller import Controller, Percept
from dualiq.policy.forward import Network

INCOMPLETE = 2.0  # the least novelty of an observation that lacks a reading


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What a model observes, and the actions that it gives or judges."""

    layout: Layout
    standardiser: Standardiser  # the encoder: every network reads observations through it
    action_space: ActionSpace
    action_names: tuple[str, ...]

    @cached_property
    def stand_ins(self) -> np.ndarray:
        """What takes the place of each column's reading, where there is none to carry forward."""
        values = self.standardiser.mean.copy()
        for key, at in self.layout.columns.items():
            if self.layout.readings and key in self.layout.readings.usual:
                values[at] = self.layout.readings.usual[key]
        return values

    @property
    def _fills(self) -> bool:
        """Whether it was trained on a table in which readings could be missing."""
        return bool(self.layout.readings and self.layout.readings.clock)

    def _flat(self, observation: Any) -> np.ndarray:
        return self._filled(self.layout.flatten(observation))

    def _filled(self, flat: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
        if (known := np.isfinite(flat)).all():
            return flat
        if not self._fills:
            name = self.layout.column_name(int(known.argmin()) % self.layout.width)
            raise DualiqError(f"the observation holds NaN or infinity, in {name}.")
        return np.where(known, flat, self.stand_ins if last is None else last)


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Model):
    """Maps an observation, or a batch of them, to actions.

    Where it has `memory`, each call is the next step of an episode, or of a batch of episodes.
    """

    controller: Controller
    familiarity: Familiarity | None = None
    _states: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict, init=False)
    _last: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict, init=False)

    @property
    def state_shape(self) -> tuple[int, ...] | None:
        return self.controller.state_shape(self.standardiser.width, self.action_space)

    @property
    def memory(self) -> bool:
        return self.state_shape is not None

    def __call__(self, observation: Any, reward: Any = None) -> np.ndarray:
        """`reward` is that of the last action. Only `decision-transformer` reads it."""
        batch, percept, state = self._perceive(observation, reward)
        actions, state = self.controller.step(percept, state, self.action_space)
        if state is not None:
            self._states[batch] = state
        if self._fills:
            self._last[batch] = percept.raw.reshape(*batch, -1).copy()
        return actions.reshape((*batch, *actions.shape[1:]))[()]

    def plan(self, observation: Any, reward: Any = None) -> np.ndarray:
        """The whole chunk that it would plan now, a row per step. Its memory stays as it is."""
        batch, percept, state = self._perceive(observation, reward)
        actions = self.controller.plan(percept, state, self.action_space)
        return actions.reshape((*batch, *actions.shape[1:]))

    def reset(self) -> None:
        """Call at the start of each episode."""
        self._states.clear()
        self._last.clear()

    def novelty(self, observation: Any) -> np.ndarray:
        """How unlike the training data an observation is. 99% of that data is below 1."""
        flat = self.layout.flatten(observation)
        distance = self.distance(self._filled(flat))
        return np.where(np.isfinite(flat).all(-1), distance, np.maximum(distance, INCOMPLETE))[()]

    def distance(self, flat: Any) -> Any:
        """The unchecked core of `novelty`, for any array library."""
        if self.familiarity is None:
            raise DualiqError("this policy is from a release that kept no summary of its data.")
        return self.familiarity.novelty(self.standardiser(flat))

    def _perceive(self, observation: Any, reward: Any) -> tuple[tuple[int, ...], Percept, Any]:
        flat = self.layout.flatten(observation)
        flat = self._filled(flat, self._last.get(flat.shape[:-1]))
        batch, rows, paid = flat.shape[:-1], flat.reshape(-1, flat.shape[-1]), None
        if (usual := self.controller.reads_reward) is not None:
            paid = np.asarray(usual if reward is None else reward, np.float32)
            if paid.shape not in ((), batch) or not np.isfinite(paid).all():
                raise DualiqError("there must be one finite reward, or one for each observation.")
        state = self._states.get(batch)
        if state is None and (shape := self.state_shape):
            state = np.zeros((len(rows), *shape), np.float32)
        return batch, Percept(rows, self.standardiser(rows), paid), state


@dataclass(frozen=True, eq=False, repr=False)
class Estimator(Model):
    """One network, which reads a single observation and perhaps an action."""

    network: Network

    def outputs(self, flat: Any, *more: Any) -> Any:
        return self.network(self.standardiser(flat), *more)


class Reward(Estimator):
    """Maps an observation and an action, or batches of them, to a learned reward."""

    def __call__(self, observation: Any, action: Any) -> np.ndarray:
        space, action = self.action_space, np.asarray(action, np.float32)
        if isinstance(space, Discrete):
            encoded = action[..., None] == space.values
            if not encoded.any(axis=-1).all():
                raise DualiqError(f"an action is not one of {space.values}.")
        elif action.shape[-1:] == (space.width,):
            encoded = space.encode(action)
        else:
            raise DualiqError(
                f"the action has shape {action.shape}; expected {space.width} values."
            )
        flat = self._flat(observation)
        if encoded.shape[:-1] != flat.shape[:-1]:
            raise DualiqError("there must be one action for each observation.")
        return self.outputs(flat, encoded.astype(np.float32))[..., 0]


class Reference(Reward):
    """A reward between 0 and 1 that says how expert a step looks."""

    def __call__(self, observation: Any, action: Any) -> np.ndarray:
        return (1 + np.tanh(super().__call__(observation, action) / 2)) / 2


class Ratio(Reward):
    """How much more often a given policy takes a step than the data does."""

    def __call__(self, observation: Any, action: Any) -> np.ndarray:
        return np.logaddexp(0, super().__call__(observation, action))


class Representation(Estimator):
    """Maps observations to a space in which distance grows with the steps between them."""

    def __call__(self, observation: Any) -> np.ndarray:
        return self.outputs(self._flat(observation))

    def distance(self, observation: Any, goal: Any) -> np.ndarray:
        return np.linalg.norm(self(observation) - self(goal), axis=-1)

    def reward(self, observation: Any, next_observation: Any, goal: Any) -> np.ndarray:
        """The progress that a step makes towards `goal`, which is an observation too."""
        return self.distance(observation, goal) - self.distance(next_observation, goal)


REWARDS: dict[str, type[Reward]] = {"recovered": Reward, "reference": Reference}
KINDS: dict[str, type[Estimator]] = {**REWARDS, "ratio": Ratio, "representation": Representation}
