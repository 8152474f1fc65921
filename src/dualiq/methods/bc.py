"""Behaviour cloning, plain, tuned or weighted by level."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
from jaxtyping import Array

from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.methods.cloning import (
    PLAIN_ACTOR,
    CloningSettings,
    actor_optimiser,
    actor_outputs,
    new_actor,
    trained_actor,
    weighted_cloning,
)
from dualiq.methods.contract import Batch, Draw, Method, Metrics, Needs, Share, Stage, Step
from dualiq.methods.descent import Networks, descent
from dualiq.methods.level_weights import LevelWeights, require_one_per_level
from dualiq.networks.shapes import Shapes


class BCSettings(CloningSettings):
    preset: Literal["tuned", "plain"] = "tuned"
    source: Literal["equal", "pooled", "best", "rest"] = "equal"
    level_weights: LevelWeights = ()  # by default, all alike

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "plain": PLAIN_ACTOR | {"source": "pooled", "actor_rate": 1e-3}
    }

    def resolved(self, levels: Levels) -> tuple[Self, list[str]]:
        if self.source == "rest" and len(levels) < 2:
            raise DualiqError("source=rest needs at least 2 levels of data.")
        require_one_per_level(self.level_weights, levels)
        return self, []


class WeightedBCSettings(BCSettings):
    final_phase: Share = 0.0

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "plain": BCSettings.presets["plain"] | {"source": "equal"}
    }

    def resolved(self, levels: Levels) -> tuple[Self, list[str]]:
        super().resolved(levels)
        weights = self.level_weights or (*[1.0] * (len(levels) - 1), 0.3)
        return self.model_copy(update={"level_weights": weights}), []


def stages(settings: BCSettings, shapes: Shapes) -> list[Stage]:
    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        weights = jnp.asarray(settings.level_weights or (1.0,) * shapes.levels)[batch.levels]
        outputs = actor_outputs(nets["actor"], batch, step, settings)
        error = weighted_cloning(outputs, weights, batch, step, settings, shapes)
        return error, {"actor_loss": error}

    return [
        descent(
            "policy",
            draw=Draw(settings.batch_size, settings.source),
            networks=lambda rng, _: {"actor": new_actor(rng, settings, shapes)},
            loss=loss,
            optimisers={"actor": actor_optimiser(settings)},
        )
    ]


BC = Method(
    name="bc",
    summary="Behaviour cloning: tuned by default, or preset=plain.",
    settings=BCSettings,
    needs=Needs(),
    stages=stages,
    policy=trained_actor,
)
W_BC = replace(
    BC,
    name="w-bc",
    summary="Behaviour cloning with a fixed weight for each level.",
    settings=WeightedBCSettings,
    needs=Needs(levels=2),
)
