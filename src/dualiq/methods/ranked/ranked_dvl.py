"""Ranked dual-V: SubIQ's reference reward, in-sample value learning, and weighted cloning."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.data.levels import Levels
from dualiq.duality.in_sample import expectile_loss
from dualiq.methods.cloning import CloningSettings
from dualiq.methods.contract import (
    AUTO,
    AutoNonNegative,
    Batch,
    Draw,
    Dropout,
    Form,
    Method,
    Needs,
    OpenShare,
    Results,
    Share,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.parts.in_sample import InSampleSettings, InSampleValues, in_sample_stage
from dualiq.methods.parts.operators import OperatorSettings, gated_actor, operators_stage
from dualiq.methods.parts.reference import (
    DELAY_COST,
    ReferenceSettings,
    reference_reward,
    reference_score,
    reference_stage,
)
from dualiq.networks.mlp import is_off
from dualiq.networks.shapes import Shapes

WORST_COST = 0.5  # per step, in the worst level
FOCUS = 0.07
LATE_WEIGHT = 0.1
FEWEST_STEPS, MOST_STEPS, ROWS_FOR_FEWEST = 10_000, 30_000, 40_000


class RankedDVLSettings(InSampleSettings, OperatorSettings, ReferenceSettings):
    preset: Literal["default", "no-operators"] = "default"
    rank_share: Share = 0.33
    expectile: OpenShare = 0.9
    critic_steps: PositiveInt = 3_000
    critic_rate: PositiveFloat = 1e-3
    polyak: OpenShare = 0.025
    sharpness: NonNegativeFloat = 0.0
    focus: AutoNonNegative = AUTO
    horizon: AutoNonNegative = AUTO
    actor_hidden: Widths = (128, 128, 128)
    actor_rate: PositiveFloat = 8e-3
    dropout: Dropout = 0.0
    final_phase: Share = 0.0

    presets: ClassVar[dict[str, dict[str, Any]]] = {"no-operators": {"operators": False}}

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        """Where episodes end in success, failed ones run on in states that teach little."""
        settings = self
        notes: list[str] = []
        if not settings.operators:
            # Plain weighted cloning, with the defaults of the other in-sample methods.
            usual = {k: v for k, v in InSampleSettings() if v != getattr(RankedDVLSettings(), k)}
            settings = CloningSettings.decide(settings.decided(**usual), levels)[0]
        settings = settings.suited_network(levels)
        if settings.termination != "success" or not settings.operators:
            return settings.decided(focus=0.0, horizon=0.0), notes
        usual_length = float(levels.datasets[0].lengths.mean())
        return settings.decided(focus=FOCUS, horizon=usual_length), notes

    def suited_steps(self, levels: Levels) -> int | None:
        if self.is_deep or not self.operators:
            return super().suited_steps(levels) or Method.steps
        steps = FEWEST_STEPS * (sum(map(len, levels)) / ROWS_FOR_FEWEST) ** 0.5
        return min(max(FEWEST_STEPS, int(round(steps, -3))), MOST_STEPS)


def stages(settings: RankedDVLSettings, shapes: Shapes) -> list[Stage]:
    succeeds, equal = settings.termination == "success", Draw(settings.batch_size)
    floor = -(WORST_COST + DELAY_COST) / (1 - settings.discount)
    valued = not (is_off(settings.focus) and is_off(settings.sharpness))

    def rank_error(scores: Array, batch: Batch) -> Array:
        return jnp.square(scores - batch.ranks).mean()

    def reward(batch: Batch, step: Step) -> Array:
        share = settings.rank_share
        quality = (1 - share) * reference_score(batch, step) + share * batch.ranks
        return WORST_COST * (quality - 1) - (DELAY_COST if succeeds else 0.0)

    def log_weights(batch: Batch, earlier: Results) -> Array:
        merit = jnp.zeros(len(batch.times))
        if valued:
            nets = earlier["values"]
            advantage = values.q(nets, batch).min(0) - values.value(
                nets, batch.decision.observations
            )
            merit += jnp.minimum(settings.sharpness * advantage, jnp.log(settings.max_weight))
            merit += settings.focus * values.following(nets, batch)
        if not is_off(settings.horizon):
            merit += jnp.log(LATE_WEIGHT + jnp.exp(-batch.times / settings.horizon))
        return merit

    values = InSampleValues(
        settings,
        shapes,
        maximiser=partial(expectile_loss, expectile=settings.expectile),
        reward=reward,
        terminal_value=0.0 if succeeds else floor,
        value_range=(floor, 0.0),
    )
    reference = reference_stage(settings, shapes, equal, rank_error)
    if not settings.operators:
        return [reference, in_sample_stage(values, "equal")]
    if not valued and is_off(settings.horizon):
        return [reference, operators_stage(settings, shapes, equal)]
    policy = operators_stage(settings, shapes, replace(equal, source="weighted-equal"))
    critics = [values.stage(equal, settings.critic_steps)] * valued
    return [reference, *critics, replace(policy, log_weights=log_weights)]


RANKED_DVL = Method(
    name="ranked-dvl",
    summary="Cloning without each level's habits and noise, guided by values. The default.",
    settings=RankedDVLSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=gated_actor,
    outputs=reference_reward,
    steps=FEWEST_STEPS,
    form=Form("V", "semi", "regularised RL, on ranks"),
)
