"""Trained models, ready to use. Inputs and outputs are in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import ActionSpace, Discrete, Layout
from dualiq.errors import DualiqError
from dualiq.policy.forward import Activation, activate, forward

Layers = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Perceptrons in a chain: each reads the observation, then what came before it."""

    layout: Layout
    standardiser: Standardiser
    networks: list[Layers]
    activation: Activation
    action_space: ActionSpace
    action_names: tuple[str, ...] = ()

    def _outputs(self, observation: Any, before: Any = None) -> np.ndarray:
        flat = self.layout.flatten(observation)
        if not np.isfinite(flat).all():
            raise DualiqError("the observation holds NaN or infinity.")
        scaled = self.standardiser(flat)
        if before is not None and before.shape[:-1] != scaled.shape[:-1]:
            raise DualiqError("there must be one action for each observation.")
        for layers in self.networks:
            inputs = scaled if before is None else np.concatenate([scaled, before], axis=-1)
            before = forward(layers, inputs, lambda x, _: activate(x, self.activation))
        return before


class Policy(Model):
    """Maps an observation, or a batch of them, to actions."""

    def __call__(self, observation: Any) -> np.ndarray:
        return self.action_space.decode(self._outputs(observation))

    def reset(self) -> None:
        """Call at the start of each episode. A feed-forward policy has nothing to forget."""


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
        return self._outputs(observation, encoded.astype(np.float32))[..., 0]


class Reference(Reward):
    """A reward between 0 and 1 that says how expert a step looks."""

    def __call__(self, observation: Any, action: Any) -> np.ndarray:
        return (1 + np.tanh(super().__call__(observation, action) / 2)) / 2


REWARDS: dict[str, type[Reward]] = {"recovered": Reward, "reference": Reference}
