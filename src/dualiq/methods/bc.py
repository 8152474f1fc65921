"""Behaviour cloning, plain or tuned."""

from typing import Any, ClassVar, Literal, Self

from jaxtyping import Array

from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.methods.cloning import (
    CloningSettings,
    actor_optimiser,
    actor_outputs,
    new_actor,
    trained_actor,
    weighted_cloning,
)
from dualiq.methods.contract import Batch, Draw, Method, Metrics, Needs, Stage, Step
from dualiq.methods.descent import Networks, descent
from dualiq.networks.shapes import Shapes


class BCSettings(CloningSettings):
    preset: Literal["tuned", "plain"] = "tuned"
    source: Literal["equal", "pooled", "best", "rest"] = "equal"

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "plain": {
            "source": "pooled",
            "actor_hidden": (256, 256),
            "activation": "relu",
            "dropout": 0.0,
            "actor_rate": 1e-3,
            "actor_decay": 0.0,
            "final_phase": 0.0,
        }
    }

    def resolved(self, levels: Levels) -> tuple[Self, list[str]]:
        if self.source == "rest" and len(levels) < 2:
            raise DualiqError("source=rest needs at least 2 levels of data.")
        return self, []


def stages(settings: BCSettings, shapes: Shapes) -> list[Stage]:
    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        outputs = actor_outputs(nets["actor"], batch, step, settings)
        error = weighted_cloning(outputs, 1.0, batch, step, settings, shapes)
        return error, {"actor_loss": error}

    return [
        descent(
            "policy",
            draw=Draw(settings.batch_size, settings.source),
            networks=lambda rng: {"actor": new_actor(rng, settings, shapes)},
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
