"""A state value that minimises a dual, and cloning weighted by the ratio that it implies."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.dual import dual_objective, normalised_kl_objective
from dualiq.duality.in_sample import advantage_weights
from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.cloning import actor_optimiser, cloned, new_actor
from dualiq.methods.contract import Batch, Draw, Metrics, Results, Share, Source, Stage, Step
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.values import DivergenceSettings, ValueSettings
from dualiq.networks.mlp import MLP, is_off, slopes
from dualiq.networks.shapes import Shapes

MIN_WEIGHT = 1e-6  # a ratio can be 0 on a whole batch

# From the flow term, the residuals and the batch: V's loss, and each row's cloning weight.
Objective = Callable[[Array, Array, Batch], tuple[Array, Array]]


class DualVStageSettings(ValueSettings, ActorSettings):
    final_phase: Share = 0.0
    value_penalty: NonNegativeFloat = 1e-4


def pointwise(settings: DivergenceSettings, temperature: float) -> Objective:
    def objective(flow: Array, residual: Array, batch: Batch) -> tuple[Array, Array]:
        losses = dual_objective(flow, residual, settings.conjugate, temperature)
        return masked_mean(losses, batch.has_backup), settings.ratio(residual / temperature)

    return objective


def normalised_kl(temperature: float) -> Objective:
    def objective(flow: Array, residual: Array, batch: Batch) -> tuple[Array, Array]:
        loss = normalised_kl_objective(flow, residual, batch.has_backup, temperature)
        return loss, advantage_weights(residual, 1 / temperature, jnp.inf)

    return objective


def dual_v_stage(
    settings: DualVStageSettings,
    shapes: Shapes,
    *,
    objective: Objective,
    reward: Callable[[Batch, Step], Array | float],
    source: Source,
    restarts: bool,
    full_gradient: bool = True,
    initial_value: float = 0.0,
    hindsight: Callable[[Batch], Batch] | None = None,
) -> Stage:
    """With `restarts`, a termination leads to an initial state. Imitation needs that: as a dead
    end, it would get no weight even as a success. Otherwise a terminal state is worth 0.

    The semi-gradient takes its flow term on the data: on initial states alone, nothing would hold
    the other values down. `hindsight` rewrites each batch for the goals that come with it.
    """

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        value = MLP(rng, [shapes.observations], settings.critic_hidden, 1)
        return {"v": value, "actor": new_actor(rng, settings, shapes)}

    def loss(
        nets: Networks, _: Networks, batches: tuple[Batch, Batch], step: Step
    ) -> tuple[Array, Metrics]:
        def value(observations: Array) -> Array:
            return initial_value + nets["v"](observations)[:, 0]

        batch, initial = batches
        batch = hindsight(batch) if hindsight else batch
        start, here = value(initial.observations).mean(), value(batch.observations)
        following = discounted_next_value(
            value(batch.next_observations),
            terminal=batch.terminals,
            terminal_value=start if restarts else 0.0,
            discount=settings.discount,
        )
        # What ends at a terminal state has to flow in too, or every ratio would be far below 1.
        lost = 0.0 if restarts else masked_mean(batch.terminals, batch.has_backup)
        flow = (1 - settings.discount * (1 - lost)) * start
        if not full_gradient:
            following = jax.lax.stop_gradient(following)
            flow = here - following
        residual = reward(batch, step) + following - here
        known = jnp.where(batch.has_backup, residual, masked_mean(residual, batch.has_backup))
        value_loss, weights = objective(flow, known, batch)
        if not is_off(settings.value_penalty):
            steepness = jnp.square(slopes(nets["v"], batch.observations)).mean()
            value_loss += settings.value_penalty * steepness
        weights = jax.lax.stop_gradient(weights) + MIN_WEIGHT
        actor_loss = cloned(nets["actor"], weights, batch, step, settings)
        return value_loss + actor_loss, {"value_loss": value_loss, "actor_loss": actor_loss}

    size = settings.batch_size
    return descent(
        "policy",
        draw=(Draw(size, source, goals=bool(hindsight)), Draw(size, source, initial=True)),
        networks=networks,
        loss=loss,
        optimisers={"v": Adam(settings.critic_rate), "actor": actor_optimiser(settings)},
    )
