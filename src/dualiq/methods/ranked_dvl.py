"""Ranked dual-V: SubIQ's reference reward, in-sample value learning, and weighted cloning."""

from functools import partial
from typing import Any, ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array

from dualiq.duality.in_sample import expectile_loss
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import (
    Batch,
    Draw,
    Dropout,
    Method,
    Needs,
    OpenShare,
    Share,
    Stage,
    Step,
)
from dualiq.methods.in_sample import InSampleSettings, InSampleValues, in_sample_stage
from dualiq.methods.operators import Operators, OperatorSettings
from dualiq.methods.reference import (
    DELAY_COST,
    ReferenceSettings,
    reference_reward,
    reference_score,
    reference_stage,
)
from dualiq.networks.shapes import Shapes

WORST_COST = 0.5  # per step, in the worst level


class RankedDVLSettings(InSampleSettings, OperatorSettings, ReferenceSettings):
    preset: Literal["default", "no-operators"] = "default"
    rank_share: Share = 0.33
    expectile: OpenShare = 0.9
    dropout: Dropout = 0.07
    final_phase: Share = 0.0

    # For continuous actions; discrete ones never use the operators.
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "no-operators": {"operators": False, "dropout": 0.1, "final_phase": 0.2}
    }
    if_discrete: ClassVar[dict[str, Any]] = InSampleSettings.if_discrete | {"final_phase": 0.2}


def stages(settings: RankedDVLSettings, shapes: Shapes) -> list[Stage]:
    succeeds = settings.termination == "success"
    floor = -(WORST_COST + DELAY_COST) / (1 - settings.discount)

    def rank_error(scores: Array, batch: Batch) -> Array:
        return jnp.square(scores - batch.ranks).mean()

    def reward(batch: Batch, step: Step) -> Array:
        share = settings.rank_share
        quality = (1 - share) * reference_score(batch, step) + share * batch.ranks
        return WORST_COST * (quality - 1) - (DELAY_COST if succeeds else 0.0)

    values = InSampleValues(
        settings,
        shapes,
        maximiser=partial(expectile_loss, expectile=settings.expectile),
        reward=reward,
        terminal_value=0.0 if succeeds else floor,
        value_range=(floor, 0.0),
    )
    operators = Operators(settings, shapes) if settings.operators and not shapes.discrete else None
    return [
        reference_stage(settings, shapes, Draw(settings.batch_size), rank_error),
        in_sample_stage(values, "equal", operators),
    ]


RANKED_DVL = Method(
    name="ranked-dvl",
    summary="In-sample value learning on a reward learned from the ranks. The default.",
    settings=RankedDVLSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=trained_actor,
    rewards=reference_reward,
)
