"""Cloning through a model of who acted.

Level k acts clip(π(s) + hₖ(s) + σₖ ε). The habit hₖ is linear, and 0 for the best level. Where the
levels' states overlap, that tells a habit from the policy, which is left without it.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.nn import sigmoid
from jax.scipy.special import log_ndtr
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.methods.cloning import CloningSettings, actor_outputs, weighted_mean
from dualiq.methods.contract import Batch, Step
from dualiq.methods.descent import Adam, Networks
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes

LOG_SPREADS = (-3.0, 1.0)  # a column that is always at a bound would push σ up for ever
AT_BOUND = 1 - 1e-6


class OperatorSettings(CloningSettings):
    operators: bool = True
    habit_penalty: NonNegativeFloat = 0.01
    expert_weight: PositiveFloat = 0.6


def clipped_surprise(actions: Array, mean: Array, log_spread: Array) -> Array:
    """−log p of a Gaussian clipped to ±1, less log σ where the action is inside.

    An action at a bound says only "at least this far".
    """
    z = (actions - mean) * jnp.exp(-log_spread)
    beyond = -log_ndtr(-jnp.sign(actions) * z)
    return jnp.where(jnp.abs(actions) >= AT_BOUND, beyond, z**2 / 2)


@dataclass(frozen=True)
class Operators:
    """For continuous actions, in batches that hold an equal share of each level, in order."""

    settings: OperatorSettings
    shapes: Shapes

    def networks(self, rng: np.random.Generator) -> Networks:
        states, actions, levels = self.shapes.observations, self.shapes.actions, self.shapes.levels
        return {
            "habits": [MLP(rng, [states], (), actions) for _ in range(levels - 1)],
            "spreads": np.zeros((levels, actions), np.float32),
        }

    @property
    def optimisers(self) -> dict[str, Adam]:
        return {"habits": Adam(3e-3, 0.1, cosine=True), "spreads": Adam(2e-2)}

    def loss(self, nets: Networks, weights: Array, batch: Batch, step: Step) -> Array:
        settings, mask = self.settings, step.action_mask
        best, *lower = jnp.split(batch.observations, self.shapes.levels)
        habits = [habit(states) for habit, states in zip(nets["habits"], lower, strict=True)]
        habit = jnp.concatenate([jnp.zeros((len(best), self.shapes.actions)), *habits])
        mean = jnp.tanh(actor_outputs(nets["actor"], batch, step, settings)) + habit
        low, high = LOG_SPREADS
        log_spread = (low + (high - low) * sigmoid(nets["spreads"]))[batch.levels]

        # Times 2σ², it is the squared error wherever no bound is met. Past σ = 1 it counts less.
        fixed = stop_gradient(log_spread)
        errors = (
            2 * jnp.exp(2 * jnp.minimum(fixed, 0)) * clipped_surprise(batch.actions, mean, fixed)
        )
        # Where no overlap decides between habit and policy, the policy explains the action.
        errors += settings.habit_penalty * habit**2
        weights *= jnp.where(batch.levels == 0, settings.expert_weight, 1.0)
        noise_fit = clipped_surprise(batch.actions, stop_gradient(mean), log_spread)
        noise_fit += jnp.where(jnp.abs(batch.actions) >= AT_BOUND, 0, log_spread)
        total = weighted_mean((errors * mask).sum(-1), weights, batch, step, settings)
        # The spreads get their gradient, but the loss that is logged stays the actor's.
        return total + ((noise_fit - stop_gradient(noise_fit)) * mask).sum(-1).mean()
