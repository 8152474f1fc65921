"""Weighted cloning: the actor that most methods share."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.methods.contract import (
    Batch,
    Draw,
    Dropout,
    Metrics,
    Results,
    Settings,
    Share,
    Size,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.actors import cloning_loss
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.forward import Activation

# The unregularised network of the papers, as a preset's values.
PLAIN_ACTOR: dict[str, Any] = {
    "actor_hidden": (256, 256),
    "activation": "relu",
    "dropout": 0.0,
    "actor_decay": 0.0,
    "final_phase": 0.0,
}


class CloningSettings(Settings):
    batch_size: Size = 256
    actor_hidden: Widths = (256, 256, 256)
    activation: Activation = "silu"
    dropout: Dropout = 0.1
    actor_rate: PositiveFloat = 2e-3
    actor_decay: NonNegativeFloat = 0.1
    cosine: bool = True
    final_phase: Share = 0.2
    final_weight: PositiveFloat = 0.02

    # Cross-entropy memorises noisy choices much more readily than squared error does.
    if_discrete: ClassVar[dict[str, Any]] = {"dropout": 0.4}
    if_plentiful: ClassVar[dict[str, Any]] = {"dropout": 0.0}


def new_actor(rng: np.random.Generator, settings: CloningSettings, shapes: Shapes) -> MLP:
    return MLP(
        rng, [shapes.observations], settings.actor_hidden, shapes.actions, settings.activation
    )


def actor_optimiser(settings: CloningSettings, l2: float = 0.0) -> Adam:
    return Adam(settings.actor_rate, settings.actor_decay, l2, cosine=settings.cosine)


def actor_outputs(actor: MLP, batch: Batch, step: Step, settings: CloningSettings) -> Array:
    return actor(batch.observations, dropout=settings.dropout, key=step.stream("dropout"))


def weighted_cloning(
    outputs: Array,
    weights: Array | float,
    batch: Batch,
    step: Step,
    settings: CloningSettings,
    shapes: Shapes,
) -> Array:
    errors = cloning_loss(outputs, batch.actions, mask=step.action_mask, discrete=shapes.discrete)
    return weighted_mean(errors, weights, batch, step, settings)


def weighted_mean(
    errors: Array, weights: Array | float, batch: Batch, step: Step, settings: CloningSettings
) -> Array:
    """In the final phase, the lower levels count for less."""
    fading = (step.progress >= 1 - settings.final_phase) & (batch.levels > 0)
    weights = weights * jnp.where(fading, settings.final_weight, 1.0)
    return (weights * errors).sum() / weights.sum()


def cloned(
    actor: MLP,
    weights: Array | float,
    batch: Batch,
    step: Step,
    settings: CloningSettings,
    shapes: Shapes,
) -> Array:
    outputs = actor_outputs(actor, batch, step, settings)
    return weighted_cloning(outputs, weights, batch, step, settings, shapes)


def cloning_stage(
    settings: CloningSettings, shapes: Shapes, draw: Draw, level_weights: Sequence[float] = ()
) -> Stage:
    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        weights = jnp.asarray(level_weights)[batch.levels] if level_weights else 1.0
        error = cloned(nets["actor"], weights, batch, step, settings, shapes)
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
