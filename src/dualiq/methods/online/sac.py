"""Soft actor-critic (Haarnoja et al.), from scratch or from a given policy."""

from dataclasses import replace
from typing import Self

from pydantic import PositiveInt

from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.methods.contract import (
    AUTO,
    AutoFloat,
    AutoNonNegative,
    Batch,
    Draw,
    Method,
    Metrics,
    Needs,
    Stage,
    Step,
)
from dualiq.methods.descent import Networks
from dualiq.methods.parts.exploring import OnlineSoftQSettings, exploring
from dualiq.methods.parts.soft_q import Partner, bellman_error, soft_policy, soft_q_stage
from dualiq.methods.parts.values import RewardScaleSettings
from dualiq.networks.actors import cloning_loss
from dualiq.networks.mlp import is_off
from dualiq.networks.shapes import Shapes
from dualiq.policy.heads.mean import squared_error

ANCHOR = 3.0


class SACSettings(OnlineSoftQSettings, RewardScaleSettings):
    initial_value: AutoFloat = AUTO
    anchor: AutoNonNegative = AUTO
    start_steps: PositiveInt = 2_000

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        settings = self.decided(anchor=ANCHOR if levels.guide else 0.0)
        if settings.anchor and not levels.guide:
            raise DualiqError("anchor needs a given policy.")
        return settings, []


def stages(settings: SACSettings, shapes: Shapes) -> list[Stage]:
    def stage(partner: Partner | None = None, after: str | None = None) -> Stage:
        return soft_q_stage(
            settings,
            shapes,
            objective=bellman_error(settings.reward_scale),
            draw=draw,
            partner=partner,
            entropy=settings.entropy,
            after=after,
        )

    def anchored(fades: bool) -> Partner:
        """Clone the given policy, for an untrained critic would undo it."""

        def loss(nets: Networks, batch: Batch, _: Batch, step: Step) -> Metrics:
            mask, weight = step.action_mask, settings.anchor
            if shapes.discrete:
                logits = nets["q"].of_every_action(batch.observations) / settings.temperature
                errors = cloning_loss(logits, batch.proposed, mask=mask, discrete=True)
                weight *= settings.temperature
            else:
                own = nets["actor"].mode(batch.observations, mask)
                errors = squared_error(own, batch.proposed, mask)
            return {"anchor_loss": weight * (1 - fades * step.progress) * errors.mean()}

        return Partner(Draw(1), lambda _: {}, {}, loss)

    draw = Draw(settings.batch_size, "pooled")
    if is_off(settings.anchor):
        return [exploring(stage(), settings.temperature)]
    start = replace(stage(anchored(fades=False)), name="start", steps=settings.start_steps)
    return [start, exploring(stage(anchored(fades=True), after="start"), settings.temperature)]


SAC = Method(
    name="sac",
    summary="Online RL: it trains a demonstrator, or fine-tunes a given policy.",
    settings=SACSettings,
    needs=Needs(levels=0, rewards=True, environment=True, policy="optional"),
    stages=stages,
    policy=soft_policy,
)
