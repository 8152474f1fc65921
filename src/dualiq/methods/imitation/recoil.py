"""Practical ReCOIL (Sikchi et al.): Q is pinned on the expert and Bellman-consistent elsewhere.

With no reward, Q(s, a) becomes `expert_value` · γᵏ, k being a soft count of the steps to an
expert-like pair. It is the released code's Q, plus 200.
"""

from dataclasses import replace
from functools import partial
from typing import Self

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.data.levels import Levels
from dualiq.duality.in_sample import gumbel_loss
from dualiq.methods.cloning import cloning_stage, trained_actor
from dualiq.methods.contract import (
    AUTO,
    AutoPositive,
    Batch,
    Draw,
    Form,
    Method,
    Needs,
    OpenShare,
    Results,
    Share,
    Stage,
    Step,
)
from dualiq.methods.parts.in_sample import InSampleSettings, InSampleValues
from dualiq.methods.parts.recovery import RecoverySettings, recovered_reward, recovery_stage
from dualiq.methods.parts.termination import TerminationSettings
from dualiq.networks.shapes import Shapes

MIN_EXPERT_SHARE = 0.01  # of the rows to clone, before weighting
MIN_CLOSENESS = 1e-3
EARLY_DECAY = 0.95


class ReCOILSettings(RecoverySettings, TerminationSettings, InSampleSettings):
    critic_steps: PositiveInt = 3_000
    critic_rate: PositiveFloat = 1e-3
    expert_value: PositiveFloat = 10.0
    temperature: PositiveFloat = 2.0
    clip: PositiveFloat = 7.0
    discount: OpenShare = 0.8
    sharpness: NonNegativeFloat = 2.0
    max_weight: PositiveFloat = 0.3
    focus: NonNegativeFloat = 3.0
    early_weight: NonNegativeFloat = 30.0  # every episode passes its start, which few rows show
    expert_weight: AutoPositive = AUTO
    final_phase: Share = 0.0

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        expert, *rest = map(len, levels)
        weight = max(1.0, MIN_EXPERT_SHARE * sum(rest) / expert)
        return self.decided(expert_weight=weight), []


def stages(settings: ReCOILSettings, shapes: Shapes) -> list[Stage]:
    top, halves = settings.expert_value, Draw(settings.batch_size, "halves")
    values = InSampleValues(
        settings,
        shapes,
        maximiser=partial(gumbel_loss, temperature=settings.temperature, clip=settings.clip),
        reward=lambda *_: 0.0,
        terminal_value=top if settings.termination == "success" else 0.0,
        value_range=(0.0, top),
    )

    def log_weights(batch: Batch, earlier: Results) -> Array:
        """exp(α(Q − V)), times a power of V. That is the same for all of a state's actions, so
        it changes only where the actor spends its capacity.
        """
        nets = earlier["values"]
        value = values.value(nets, batch.decision.observations)
        advantage = values.q(nets, batch).min(0) - value
        closeness = jnp.log((value / top).clip(MIN_CLOSENESS, 1))
        merit = settings.sharpness * advantage + settings.focus * closeness
        labelled = jnp.where(batch.levels == 0, jnp.log(settings.expert_weight), 0)
        early = jnp.log1p(settings.early_weight * EARLY_DECAY**batch.times)
        return jnp.minimum(merit, jnp.log(settings.max_weight)) + labelled + early

    def implied(batch: Batch, step: Step) -> Array:
        nets = step.earlier["values"]
        whole = values.q(nets, batch).mean(0) - values.following(nets, batch)
        return whole / batch.decision.total(1.0, settings.discount)

    cloning = cloning_stage(settings, shapes, Draw(settings.batch_size, "weighted"))
    return [
        values.stage(halves, settings.critic_steps, pin=top),
        replace(cloning, log_weights=log_weights),
        recovery_stage(settings, shapes, halves, implied),
    ]


RECOIL = Method(
    name="recoil",
    summary="Cloning of whatever in unranked data leads to the expert's steps.",
    settings=ReCOILSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=trained_actor,
    outputs=recovered_reward,
    steps=24_000,
    form=Form("V", "semi", "match mixtures with the expert"),
)
