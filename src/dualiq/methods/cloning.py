"""Weighted cloning: the actor that most methods share."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dualiq.methods.actor_settings import ActorSettings, CloningSettings
from dualiq.methods.contract import (
    Batch,
    Draw,
    Metrics,
    Results,
    Stage,
    Step,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.actors import Actor, cloning_loss
from dualiq.networks.mlp import MLP, is_off
from dualiq.networks.shapes import Shapes, noise

DISPLACEMENT = 0.28  # of the difference between two other rows


def new_actor(rng: np.random.Generator, settings: CloningSettings, shapes: Shapes) -> Actor:
    return Actor(
        rng,
        settings.new_head(shapes),
        shapes.seen,
        shapes.planned,
        settings.actor_hidden,
        settings.activation,
        residual=isinstance(settings, ActorSettings) and settings.residual,
    )


def actor_optimiser(settings: CloningSettings, l2: float = 0.0) -> Adam:
    adam = Adam(settings.actor_rate, settings.actor_decay, l2, cosine=settings.cosine)
    if isinstance(settings, ActorSettings) and settings.residual:
        return replace(adam, warm_up=0.01, second_momentum=0.99)
    return adam


def actor_outputs(actor: MLP, batch: Batch, step: Step, settings: CloningSettings) -> Array:
    """The raw outputs of a one-step actor."""
    return actor(batch.observations, dropout=settings.dropout, key=step.stream("dropout"))


def weighted_cloning(
    outputs: Array,
    weights: Array | float,
    batch: Batch,
    step: Step,
    settings: CloningSettings,
    shapes: Shapes,
) -> Array:
    """For raw outputs that mean one action."""
    errors = cloning_loss(outputs, batch.actions, mask=step.action_mask, discrete=shapes.discrete)
    return weighted_mean(errors, weights, batch, step, settings)


def weighted_mean(
    errors: Array, weights: Array | float, batch: Batch, step: Step, settings: CloningSettings
) -> Array:
    """In the final phase, the lower levels count for less."""
    fading = (step.progress >= 1 - settings.final_phase) & (batch.levels > 0)
    weights = weights * jnp.where(fading, settings.final_weight, 1.0)
    return (weights * errors).sum() / weights.sum()


def actor_inputs(batch: Batch, step: Step, settings: ActorSettings) -> Array:
    seen = batch.decision.observations
    if not is_off(settings.displaced):
        # Far from the data, a policy would otherwise stall. Noise on every row would blur it.
        chance, reach = jax.random.split(step.stream("displacement"))
        moved = jax.random.uniform(chance, (len(seen), 1)) < settings.displaced * (
            1 - step.progress
        )
        direction = jnp.roll(seen, 1, axis=0) - jnp.roll(seen, 2, axis=0)
        seen += moved * DISPLACEMENT * jax.random.normal(reach, moved.shape) * direction
    if not is_off(settings.input_noise):
        seen += settings.input_noise * noise(step.stream("input noise"), seen.shape)
    return seen


def plan_mask(batch: Batch, step: Step) -> Array:
    """Were the steps past a recording's end learned as a halt, the policy would stop short."""
    inside = batch.decision.inside
    return (inside[:, :, None] & step.action_mask).reshape(len(inside), -1)


def cloned(
    actor: Actor, weights: Array | float, batch: Batch, step: Step, settings: ActorSettings
) -> Array:
    mask = plan_mask(batch, step)
    seen, key = actor_inputs(batch, step, settings), step.stream("dropout")
    errors = actor.loss(seen, batch.decision.plan, mask, key, settings.dropout)
    return weighted_mean(errors, weights, batch, step, settings) / settings.chunk


def cloning_stage(
    settings: ActorSettings, shapes: Shapes, draw: Draw, level_weights: Sequence[float] = ()
) -> Stage:
    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        weights = jnp.asarray(level_weights)[batch.levels] if level_weights else 1.0
        error = cloned(nets["actor"], weights, batch, step, settings)
        return error, {"actor_loss": error}

    return descent(
        "policy",
        draw=draw,
        networks=lambda rng, _: {"actor": new_actor(rng, settings, shapes)},
        loss=loss,
        optimisers={"actor": actor_optimiser(settings)},
    )


def trained_actor(results: Results) -> list[MLP]:
    return [results["policy"]["actor"]]
