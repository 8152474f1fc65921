"""A conservative soft actor-critic. The method supplies the critic's objective.

Discrete actions need no actor and no sampling: V is an exact sum, and the policy is Q's softmax.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PRNGKeyArray
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.inverse_q import linear_conservatism, soft_value, squared_regulariser
from dualiq.methods.cloning import (
    CloningSettings,
    actor_optimiser,
    actor_outputs,
    new_actor,
    weighted_mean,
)
from dualiq.methods.contract import (
    Batch,
    Draw,
    Dropout,
    Metrics,
    Results,
    Share,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.values import CriticSettings
from dualiq.networks.actors import sample_uniform
from dualiq.networks.critics import Critics
from dualiq.networks.mlp import MLP, is_off
from dualiq.networks.shapes import Shapes, noise
from dualiq.policy.forward import Activation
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


class PureSoftQSettings(SoftQSettings):
    """With no cloning term, the critic alone has to hold the actor to the data, and soon."""

    conservatism: NonNegativeFloat = 10.0
    critic_rate: PositiveFloat = 1e-3
    critic_l2: NonNegativeFloat = 0.0
    actor_hidden: Widths = (256, 256)
    activation: Activation = "relu"
    dropout: Dropout = 0.0
    actor_rate: PositiveFloat = 1e-3
    final_phase: Share = 0.0


WITHOUT_CLONING = {"cloning": 0.0} | {
    name: value for name, value in PureSoftQSettings() if value != getattr(SoftQSettings(), name)
}


class Values(NamedTuple):
    """Per sample. The compiler drops those that an objective does not use."""

    q: Array  # Q(s, a), a row per critic
    value: Array  # V(s)
    own_value: Array  # V(s) by each critic alone. Lowering only their minimum would part them.
    next_value: Array  # γ V(s′), with a gradient
    next_target: Array  # γ V(s′) from the target critics, capped


Objective = Callable[[Values, Batch, Step], Array]


def bellman_error(reward_scale: float) -> Objective:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        return squared_regulariser(values.q, values.next_target, reward_scale * batch.rewards)

    return objective


@dataclass(frozen=True)
class Partner:
    """More networks, which learn beside the critics on a second batch."""

    draw: Draw
    networks: Callable[[np.random.Generator], Networks]
    optimisers: Mapping[str, Adam]
    loss: Callable[[Networks, Batch, Batch, Step], Metrics]  # its terms, from both batches
    reward: Callable[[Networks, Batch], Array] | None = None  # in place of the data's


def soft_q_stage(
    settings: SoftQSettings,
    shapes: Shapes,
    *,
    objective: Objective,
    draw: Draw,
    terminal_value: float = 0.0,
    positive: bool = False,
    partner: Partner | None = None,
    entropy: float | None = None,
    after: str | None = None,
) -> Stage:
    """`objective` gives the critics' loss per sample. `positive` keeps Q above zero.

    With an `entropy` per column, an actor's temperature is learned to keep it. `after` names an
    earlier stage whose networks this one takes over.
    """

    def networks(rng: np.random.Generator, earlier: Results) -> Networks:
        if after:
            return earlier[after]
        nets: Networks = {"q": Critics(rng, shapes, settings.critic_hidden, positive=positive)}
        if not shapes.discrete:
            nets["actor"] = new_actor(rng, settings, shapes)
            if entropy is not None:
                nets["log_temperature"] = np.array(np.log(settings.temperature), np.float32)
        return nets | (partner.networks(rng) if partner else {})

    def loss(nets: Networks, targets: Networks, drawn: Any, step: Step) -> tuple[Array, Metrics]:
        batch, own, total, metrics = drawn, settings, jnp.zeros(()), {}
        if partner:
            batch, second = drawn
            metrics = partner.loss(nets, batch, second, step)
            total = sum(metrics.values(), total)
            if partner.reward:
                batch = batch._replace(rewards=stop_gradient(partner.reward(nets, batch)))
        if "log_temperature" in nets:
            metrics["temperature"] = jnp.exp(stop_gradient(nets["log_temperature"]))
            own = settings.model_copy(update={"temperature": metrics["temperature"]})
        values = soft_values(nets, targets["q"], batch, step, own, terminal_value)
        metrics["q_loss"] = masked_mean(objective(values, batch, step), batch.has_backup).mean()
        total += metrics["q_loss"]
        if not is_off(settings.conservatism):
            metrics["conservative"] = _conservative(
                nets, values.q - settings.initial_value, batch, step, own
            )
            total += settings.conservatism * metrics["conservative"]
        if not shapes.discrete:
            metrics["actor_loss"], actual = _actor_loss(nets, batch, step, own)
            total += metrics["actor_loss"]
            if entropy is not None:
                total += nets["log_temperature"] * stop_gradient(actual - entropy)
        return total, metrics | {"q": values.q.mean()}

    return descent(
        "policy",
        draw=(draw, partner.draw) if partner else draw,
        networks=networks,
        loss=loss,
        optimisers={
            "actor": actor_optimiser(settings, l2=settings.actor_l2),
            "q": Adam(settings.critic_rate, l2=settings.critic_l2),
            "log_temperature": Adam(settings.critic_rate),
            **(partner.optimisers if partner else {}),
        },
        polyak={"q": settings.polyak},
    )


def soft_values(
    nets: Networks,
    target: Critics,
    batch: Batch,
    step: Step,
    settings: SoftQSettings,
    terminal_value: float,
) -> Values:
    actor, offset = stop_gradient(nets.get("actor")), settings.initial_value
    here, there = jax.random.split(step.stream("values"))

    def value(
        critics: Critics, observations: Array, key: PRNGKeyArray, each: bool = False
    ) -> Array:
        if actor is None:
            q = hide_padding(critics.of_every_action(observations), step.action_mask)
            return offset + soft_value(
                jnp.moveaxis(q if each else q.min(0), -1, 0), settings.temperature
            )
        values, _ = _policy_values(critics, actor(observations), observations, key, step, settings)
        return offset + (values if each else values.min(0))

    def discounted(next_value: Array) -> Array:
        return discounted_next_value(
            next_value,
            terminal=batch.terminals,
            terminal_value=terminal_value,
            discount=settings.discount,
        )

    cap = settings.value_cap
    return Values(
        q=offset + nets["q"](batch.observations, batch.actions),
        value=value(nets["q"], batch.observations, here),
        own_value=value(nets["q"], batch.observations, here, each=True),
        next_value=discounted(value(nets["q"], batch.next_observations, there)),
        next_target=discounted(value(target, batch.next_observations, there).clip(-cap, cap)),
    )


def implied_reward(
    settings: SoftQSettings, terminal_value: float, batch: Batch, step: Step
) -> Array:
    """Q − γV(s′), from the trained networks."""
    trained = step.earlier["policy"]
    values = soft_values(trained, trained["q"], batch, step, settings, terminal_value)
    return values.q.mean(0) - values.next_value


def soft_policy(results: Results) -> list[MLP]:
    """The actor, or for discrete actions the first critic, whose largest output wins."""
    nets = results["policy"]
    return [nets["actor"] if "actor" in nets else nets["q"].members[0]]


def _draw_actions(outputs: Array, key: PRNGKeyArray, step: Step, count: int) -> tuple[Array, Array]:
    """`count` draws on a new first axis, and their log densities."""
    draws = noise(key, (count, len(outputs), len(step.action_mask)))
    return GAUSSIAN.sample_with_log_prob(lambda: outputs, draws, step.action_mask)


def _policy_values(
    critics: Critics,
    outputs: Array,
    observations: Array,
    key: PRNGKeyArray,
    step: Step,
    settings: SoftQSettings,
) -> tuple[Array, Array]:
    """Each critic's Q(s, a) − τ log π(a | s), and log π, at one draw from the actor's `outputs`."""
    actions, log_density = _draw_actions(outputs, key, step, 1)
    return critics(observations, actions[0]) - settings.temperature * log_density[0], log_density[0]


def _conservative(
    nets: Networks, q: Array, batch: Batch, step: Step, settings: SoftQSettings
) -> Array:
    """`linear` is the mean Q of other actions; `cql` is their soft maximum less the logged Q."""
    mask, linear = step.action_mask, settings.conservative_term == "linear"
    if "actor" not in nets:
        others = nets["q"].of_every_action(batch.observations)
        if linear:
            return linear_conservatism(others, mask / (mask.sum() * others[..., 0].size))
        return soft_value(hide_padding(others, mask).T, settings.temperature).mean() - q.mean()

    every = settings.sampled_every
    observations = batch.observations[::every]
    first, second = jax.random.split(step.stream("conservative"))
    outputs = stop_gradient(nets["actor"])(observations)
    likely, likely_density = _draw_actions(outputs, first, step, settings.sampled_actions)
    uniform, uniform_density = sample_uniform(second, likely.shape, mask=mask)
    others = nets["q"](observations, jnp.concatenate([likely, uniform]))
    if linear:
        return linear_conservatism(others, 1 / others.size)
    log_density = jnp.concatenate([likely_density, uniform_density])[:, None]
    maximum = soft_value(others.swapaxes(0, 1), settings.temperature, log_density)
    return maximum.mean() - q[:, ::every].mean()


def _actor_loss(
    nets: Networks, batch: Batch, step: Step, settings: SoftQSettings
) -> tuple[Array, Array]:
    """The loss, and the actor's entropy per column."""
    outputs = actor_outputs(nets["actor"], batch, step, settings)
    critics, key = stop_gradient(nets["q"]), step.stream("actor")
    values, log_density = _policy_values(critics, outputs, batch.observations, key, step, settings)
    errors = squared_error(GAUSSIAN.mode(lambda: outputs, None), batch.actions, step.action_mask)
    error = weighted_mean(errors, 1.0, batch, step, settings)
    entropy = -log_density.mean() / step.action_mask.sum()
    return settings.cloning * error - values.min(0).mean(), entropy
