"""Offline RL by implicit maximisation: f-DVL (Sikchi et al.), XQL (Garg et al.) and IQL
(Kostrikov et al.). They differ only in the loss by which V maximises Q over the logged actions.
"""

from dataclasses import replace
from typing import Literal, Self

from jaxtyping import Array
from pydantic import PositiveFloat, model_validator

from dualiq.duality.divergences import find_divergence
from dualiq.duality.in_sample import dual_value_loss, expectile_loss, gumbel_loss
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Form, Method, Needs, OpenShare, Share, Stage
from dualiq.methods.parts.in_sample import InSampleSettings, InSampleValues, in_sample_stage
from dualiq.methods.parts.values import RewardScaleSettings
from dualiq.networks.shapes import Shapes


class _Settings(InSampleSettings, RewardScaleSettings):
    final_phase: Share = 0.0

    def maximiser(self, advantage: Array) -> Array:
        raise NotImplementedError


class FDVLSettings(_Settings):
    divergence: Literal["chi-squared", "total-variation"] = "chi-squared"
    optimism: OpenShare = 0.7

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.divergence == "total-variation" and self.optimism <= 0.5:
            raise ValueError("with total-variation, the loss has no minimum unless optimism > 0.5")
        return self

    def maximiser(self, advantage: Array) -> Array:
        return dual_value_loss(advantage, find_divergence(self.divergence), self.optimism)


class XQLSettings(_Settings):
    temperature: PositiveFloat = 2.0
    clip: PositiveFloat = 7.0

    def maximiser(self, advantage: Array) -> Array:
        return gumbel_loss(advantage, self.temperature, self.clip)


class IQLSettings(_Settings):
    expectile: OpenShare = 0.7

    def maximiser(self, advantage: Array) -> Array:
        return expectile_loss(advantage, self.expectile)


def stages(settings: _Settings, shapes: Shapes) -> list[Stage]:
    values = InSampleValues(
        settings,
        shapes,
        maximiser=settings.maximiser,
        reward=lambda batch, _: settings.reward_scale * batch.decision.rewards,
        initial_value=settings.initial_value,
    )
    return [in_sample_stage(values, "pooled")]


F_DVL = Method(
    name="f-dvl",
    summary="Dual-V learning from logged rewards. The usual default for one set that has them.",
    settings=FDVLSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=trained_actor,
    form=Form("V", "semi", "regularised RL"),
)
XQL = replace(
    F_DVL, name="xql", summary="Extreme Q-learning: f-dvl under reverse KL.", settings=XQLSettings
)
IQL = replace(
    F_DVL, name="iql", summary="Implicit Q-learning: V is an expectile of Q.", settings=IQLSettings
)
