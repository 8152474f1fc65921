"""Ranked dual-V: SubIQ's reference reward, in-sample value learning, and weighted cloning."""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array

from dualiq.duality.in_sample import expectile_loss
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Batch, Draw, Method, Needs, OpenShare, Share, Stage, Step
from dualiq.methods.in_sample import InSampleSettings, InSampleValues, in_sample_stage
from dualiq.methods.reference import (
    DELAY_COST,
    ReferenceSettings,
    reference_reward,
    reference_score,
    reference_stage,
)
from dualiq.networks.shapes import Shapes

WORST_COST = 0.5  # per step, in the worst level


class RankedDVLSettings(InSampleSettings, ReferenceSettings):
    rank_share: Share = 0.33
    expectile: OpenShare = 0.9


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
    return [
        reference_stage(settings, shapes, Draw(settings.batch_size), rank_error),
        in_sample_stage(values, "equal"),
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
