"""Trained models, ready to use. Inputs and outputs are in the user's units."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dualiq.data.familiarity import Familiarity
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import ActionSpace, Continuous, Discrete, Layout
from dualiq.errors import DualiqError
from dualiq.policy.forward import Activation, activate, forward
from dualiq.policy.search import Search, best_actions
from dualiq.policy.transformer import transform

Layers = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Memory:
    context: int  # steps that the policy sees, the present one included
    target_return: float
    return_unit: float
    usual_reward: float  # assumed for a step whose reward is not given


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Perceptrons in a chain: each reads the observation, then what came before it."""

    layout: Layout
    standardiser: Standardiser
    networks: list[Layers]
    activation: Activation
    action_space: ActionSpace
    action_names: tuple[str, ...] = ()
    memory: Memory | None = None
    familiarity: Familiarity | None = None
    search: Search | None = None

    def _flat(self, observation: Any) -> np.ndarray:
        flat = self.layout.flatten(observation)
        if not np.isfinite(flat).all():
            raise DualiqError("the observation holds NaN or infinity.")
        return flat

    def _apply(self, layers: Layers, inputs: Any) -> Any:
        return forward(layers, inputs, lambda x, _: activate(x, self.activation))

    def outputs(self, flat: Any, before: Any = None) -> Any:
        scaled, xp = self.standardiser(flat), flat.__array_namespace__()
        for layers in self.networks:
            inputs = scaled if before is None else xp.concat([scaled, before], axis=-1)
            before = self._apply(layers, inputs)
        return before


class Policy(Model):
    """Maps an observation, or a batch of them, to actions."""

    def __call__(self, observation: Any, reward: Any = None) -> np.ndarray:
        """`reward` is that of the last action. Only a policy with memory reads it."""
        return self.act(self._flat(observation))

    def act(self, flat: Any) -> Any:
        """The unchecked core, for any array library."""
        if self.search is None:
            return self.action_space.decode(self.outputs(flat))
        assert isinstance(self.action_space, Continuous)
        xp, (layers,) = flat.__array_namespace__(), self.networks
        rows = xp.reshape(self.standardiser(flat), (-1, 1, self.layout.width))
        best = best_actions(
            partial(self._apply, layers), rows, self.action_space.width, self.search
        )
        batch = (-1,) if len(flat.shape) == 2 else flat.shape[:-1]  # an export's batch has any size
        return self.action_space.rescale(xp.reshape(best, (*batch, self.action_space.width)))

    def novelty(self, observation: Any) -> np.ndarray:
        """How unlike the training data an observation is. 99% of that data is below 1."""
        return self.distance(self._flat(observation))

    def distance(self, flat: Any) -> Any:
        """The unchecked core of `novelty`, for any array library."""
        if self.familiarity is None:
            raise DualiqError("this policy is from a release that kept no summary of its data.")
        return self.familiarity.novelty(self.standardiser(flat))

    def reset(self) -> None:
        """Call at the start of each episode. A feed-forward policy has nothing to forget."""


@dataclass(frozen=True, eq=False, repr=False)
class PolicyWithMemory(Policy):
    """A transformer. Each call is the next step of an episode, or of a batch of episodes."""

    _histories: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)

    @property
    def history_shape(self) -> tuple[int, int]:
        """A row per step: 1, its time, the return so far, its observation and its action."""
        assert self.memory is not None
        return self.memory.context, 3 + self.layout.width + self.action_space.width

    def __call__(self, observation: Any, reward: Any = None) -> np.ndarray:
        assert self.memory is not None
        flat = self._flat(observation)
        batch, rows = flat.shape[:-1], flat.reshape(-1, flat.shape[-1])
        paid = np.asarray(self.memory.usual_reward if reward is None else reward, np.float32)
        if paid.shape not in ((), batch) or not np.isfinite(paid).all():
            raise DualiqError("there must be one finite reward, or one for each observation.")
        blank = np.zeros((len(rows), *self.history_shape), np.float32)
        actions, self._histories[batch] = self.step(
            rows, paid.reshape(-1), self._histories.get(batch, blank)
        )
        return actions.reshape((*batch, *actions.shape[1:]))

    def step(self, flat: Any, reward: Any, history: Any) -> tuple[Any, Any]:
        """The actions and the next history, for any array library. Episodes start from zeros."""
        assert self.memory is not None
        xp, space, split = flat.__array_namespace__(), self.action_space, 3 + self.layout.width
        begun, time, earned = (history[:, -1:, column : column + 1] for column in range(3))
        seen = xp.reshape(self.standardiser(flat), (-1, 1, self.layout.width))
        earned = earned + begun * xp.reshape(reward, (-1, 1, 1))
        now = [0.0 * begun + 1.0, time + begun, earned, seen]
        undecided = xp.concat([*now, 0.0 * history[:, -1:, split:]], axis=-1)
        window = xp.concat([history[:, 1:], undecided], axis=1)
        outputs = transform(
            [partial(self._apply, layers) for layers in self.networks],
            observations=window[:, :, 3:split],
            actions=window[:, :, split:],
            returns_to_go=(self.memory.target_return - window[:, :, 2:3]) / self.memory.return_unit,
            times=window[:, :, 1:2],
            present=window[:, :, 0:1],
        )[:, -1:]
        decided = xp.concat([*now, space.squash(outputs)], axis=-1)
        actions = space.decode(xp.reshape(outputs, (-1, space.width)))
        return actions, xp.concat([history[:, 1:], decided], axis=1)

    def reset(self) -> None:
        self._histories.clear()


class Reward(Model):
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


class Representation(Model):
    """Maps observations to a space in which distance grows with the steps between them."""

    def __call__(self, observation: Any) -> np.ndarray:
        return self.outputs(self._flat(observation))

    def distance(self, observation: Any, goal: Any) -> np.ndarray:
        return np.linalg.norm(self(observation) - self(goal), axis=-1)

    def reward(self, observation: Any, next_observation: Any, goal: Any) -> np.ndarray:
        """The progress that a step makes towards `goal`, which is an observation too."""
        return self.distance(observation, goal) - self.distance(next_observation, goal)


REWARDS: dict[str, type[Reward]] = {"recovered": Reward, "reference": Reference}
KINDS: dict[str, type[Model]] = {**REWARDS, "ratio": Ratio, "representation": Representation}
