"""How soft Q-learning acts, and so how it values a state: by Q's softmax, or with an actor."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PRNGKeyArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.duality.inverse_q import linear_conservatism, soft_value
from dualiq.methods.cloning import (
    CloningSettings,
    actor_outputs,
    new_actor,
    weighted_mean,
)
from dualiq.methods.contract import (
    Batch,
    Metrics,
    Step,
)
from dualiq.methods.descent import Networks
from dualiq.methods.parts.values import CriticSettings
from dualiq.networks.actors import sample_uniform
from dualiq.networks.critics import Critics
from dualiq.networks.shapes import Shapes, noise
from dualiq.policy.heads.categorical import hide_padding
from dualiq.policy.heads.gaussian import Gaussian
from dualiq.policy.heads.mean import squared_error

GAUSSIAN = Gaussian()


class SoftQSettings(CriticSettings, CloningSettings):
    critic_l2: NonNegativeFloat = 1e-3
    actor_l2: NonNegativeFloat = 0.0
    temperature: PositiveFloat = 0.01
    value_cap: PositiveFloat = 100.0
    initial_value: float = 0.0  # added to the critics' outputs
    conservatism: NonNegativeFloat = 1.0
    conservative_term: Literal["cql", "linear"] = "cql"
    sampled_actions: PositiveInt = 2  # from the policy, and as many uniform ones
    sampled_every: PositiveInt = 4  # actions are sampled at one state in this many
    cloning: NonNegativeFloat = 0.0

    def new_head(self, shapes: Shapes) -> Gaussian:
        return GAUSSIAN


@dataclass(frozen=True)
class SoftmaxAgent:
    """Discrete actions need no actor and no sampling: V is an exact sum."""

    settings: SoftQSettings

    def networks(self, rng: np.random.Generator, shapes: Shapes) -> Networks:
        """Those besides the critics."""
        return {}

    def value(
        self,
        nets: Networks,
        critics: Critics,
        observations: Array,
        key: PRNGKeyArray,
        step: Step,
        each: bool = False,
    ) -> Array:
        """V(s) by the least of the critics, or by `each`."""
        q = hide_padding(critics.of_every_action(observations), step.action_mask)
        return soft_value(jnp.moveaxis(q if each else q.min(0), -1, 0), self.settings.temperature)

    def conservative(self, nets: Networks, q: Array, batch: Batch, step: Step) -> Array:
        """`linear` is the mean Q of all actions; `cql` is their soft maximum less the logged Q."""
        mask, others = step.action_mask, nets["q"].of_every_action(batch.observations)
        if self.settings.conservative_term == "linear":
            return linear_conservatism(others, mask / (mask.sum() * others[..., 0].size))
        return soft_value(hide_padding(others, mask).T, self.settings.temperature).mean() - q.mean()

    def loss(self, nets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        """That of its own networks."""
        return jnp.zeros(()), {}


@dataclass(frozen=True)
class GaussianAgent:
    """An actor's draws stand in for the sums that `SoftmaxAgent` takes over all actions."""

    settings: SoftQSettings

    def networks(self, rng: np.random.Generator, shapes: Shapes) -> Networks:
        return {"actor": new_actor(rng, self.settings, shapes)}

    def temperature(self, nets: Networks) -> Array | float:
        return self.settings.temperature

    def value(
        self,
        nets: Networks,
        critics: Critics,
        observations: Array,
        key: PRNGKeyArray,
        step: Step,
        each: bool = False,
    ) -> Array:
        outputs = stop_gradient(nets["actor"])(observations)
        values, _ = _drawn_values(critics, outputs, observations, key, step, self.temperature(nets))
        return values if each else values.min(0)

    def conservative(self, nets: Networks, q: Array, batch: Batch, step: Step) -> Array:
        every = self.settings.sampled_every
        observations = batch.observations[::every]
        first, second = jax.random.split(step.stream("conservative"))
        outputs = stop_gradient(nets["actor"])(observations)
        likely, likely_density = _draw_actions(outputs, first, step, self.settings.sampled_actions)
        uniform, uniform_density = sample_uniform(second, likely.shape, mask=step.action_mask)
        others = nets["q"](observations, jnp.concatenate([likely, uniform]))
        if self.settings.conservative_term == "linear":
            return linear_conservatism(others, 1 / others.size)
        log_density = jnp.concatenate([likely_density, uniform_density])[:, None]
        maximum = soft_value(others.swapaxes(0, 1), self.temperature(nets), log_density)
        return maximum.mean() - q[:, ::every].mean()

    def loss(self, nets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        loss, _ = self._actor_loss(nets, batch, step)
        return loss, {"actor_loss": loss}

    def _actor_loss(self, nets: Networks, batch: Batch, step: Step) -> tuple[Array, Array]:
        """The loss, and the actor's entropy per column."""
        settings, mask = self.settings, step.action_mask
        outputs = actor_outputs(nets["actor"], batch, step, settings)
        critics, key = stop_gradient(nets["q"]), step.stream("actor")
        values, log_density = _drawn_values(
            critics, outputs, batch.observations, key, step, self.temperature(nets)
        )
        errors = squared_error(GAUSSIAN.mode(lambda: outputs, None), batch.actions, mask)
        error = weighted_mean(errors, 1.0, batch, step, settings)
        return settings.cloning * error - values.min(0).mean(), -log_density.mean() / mask.sum()


@dataclass(frozen=True)
class TunedAgent(GaussianAgent):
    """It learns the temperature at which its actor keeps this `entropy` per column."""

    entropy: float

    def networks(self, rng: np.random.Generator, shapes: Shapes) -> Networks:
        start = np.array(np.log(self.settings.temperature), np.float32)
        return super().networks(rng, shapes) | {"log_temperature": start}

    def temperature(self, nets: Networks) -> Array:
        return jnp.exp(stop_gradient(nets["log_temperature"]))

    def loss(self, nets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        loss, entropy = self._actor_loss(nets, batch, step)
        tuning = nets["log_temperature"] * stop_gradient(entropy - self.entropy)
        return loss + tuning, {"actor_loss": loss, "temperature": self.temperature(nets)}


Agent = SoftmaxAgent | GaussianAgent


def soft_agent(settings: SoftQSettings, discrete: bool, entropy: float | None = None) -> Agent:
    if discrete:
        return SoftmaxAgent(settings)
    return GaussianAgent(settings) if entropy is None else TunedAgent(settings, entropy)


def _draw_actions(outputs: Array, key: PRNGKeyArray, step: Step, count: int) -> tuple[Array, Array]:
    """`count` draws on a new first axis, and their log densities."""
    draws = noise(key, (count, len(outputs), len(step.action_mask)))
    return GAUSSIAN.sample_with_log_prob(lambda: outputs, draws, step.action_mask)


def _drawn_values(
    critics: Critics,
    outputs: Array,
    observations: Array,
    key: PRNGKeyArray,
    step: Step,
    temperature: Array | float,
) -> tuple[Array, Array]:
    """Each critic's Q(s, a) − τ log π(a | s), and log π, at one draw from the actor's `outputs`."""
    actions, log_density = _draw_actions(outputs, key, step, 1)
    return critics(observations, actions[0]) - temperature * log_density[0], log_density[0]
