"""Dual-Q and dual-V themselves, with the divergence, the reward and the gradient left open."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Self

from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.data.levels import Levels
from dualiq.data.spaces import Discrete
from dualiq.duality.dual import dual_objective
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import (
    AUTO,
    AutoFloat,
    Batch,
    Draw,
    Form,
    Method,
    Needs,
    Source,
    Stage,
    Step,
)
from dualiq.methods.parts.discriminator import Discriminator, DiscriminatorSettings
from dualiq.methods.parts.dual_v import DualVStageSettings, dual_v_stage, pointwise
from dualiq.methods.parts.soft_q import PureSoftQSettings, Values, soft_policy, soft_q_stage
from dualiq.methods.parts.values import DivergenceName, DivergenceSettings, RewardScaleSettings
from dualiq.networks.shapes import Shapes

Reward = Callable[[Batch, Step], Array | float]


class GenericSettings(RewardScaleSettings, DivergenceSettings, DiscriminatorSettings):
    reward: Literal["auto", "data", "zero", "state", "state-action", "transition"] = "auto"
    gradient: Literal["full", "semi"] = "semi"
    alpha: PositiveFloat = 1.0

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        paid = all(level.rewards is not None for level in levels)
        settings = self.decided(
            reward="data" if paid else "state-action" if len(levels) > 1 else "zero"
        )
        classifies = settings.reward not in ("data", "zero")
        needs = Needs(levels=1 + classifies, rewards=settings.reward == "data")
        needs.check(f"reward={settings.reward}", levels)
        if settings.reward != "data":
            settings = settings.decided(initial_value=0.0)
        return settings, []

    @property
    def source(self) -> Source:
        """With no reward the aim is only to stay near the data, so it is the expert's."""
        return "best" if self.reward == "zero" else "pooled"


class DualQSettings(PureSoftQSettings, GenericSettings):
    initial_value: AutoFloat = AUTO
    conservatism: NonNegativeFloat = 0.0
    value_cap: PositiveFloat = 1e9

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        # At the optimum, the choices' Q differ only by τ log π.
        discrete = isinstance(levels.action_space, Discrete)
        return self.decided(temperature=1.0) if discrete else self, []


class DualVSettings(DualVStageSettings, GenericSettings):
    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        if self.gradient == "full":
            self.require_reachable_start(levels, self.discount)
        return self, []


class OptiDICESettings(DualVSettings):
    """OptiDICE (Lee et al.) is one point among dual-V's choices."""

    reward: Literal["data"] = "data"
    gradient: Literal["full"] = "full"
    divergence: DivergenceName = "soft-chi-squared"
    alpha: PositiveFloat = 0.1


def _reward(settings: GenericSettings, shapes: Shapes) -> tuple[list[Stage], Reward]:
    """The stages that a reward needs first, and the reward."""
    match settings.reward:
        case "zero":
            return [], lambda *_: 0.0
        case "data" | "auto":
            return [], lambda batch, _: settings.reward_scale * batch.rewards
        case reads:
            discriminator = Discriminator(settings, reads, "pooled")
            first = discriminator.stage(shapes, settings.discriminator_steps)
            return [first], discriminator.log_ratio


def q_stages(settings: DualQSettings, shapes: Shapes) -> list[Stage]:
    first, reward = _reward(settings, shapes)

    def objective(values: Values, batch: Batch, step: Step) -> Array:
        following, flow = values.next_target, values.own_value - values.next_target
        if settings.gradient == "full":
            following, flow = values.next_value, (1 - settings.discount) * values.own_value
        residual = reward(batch, step) + following - values.q
        return dual_objective(flow, residual, settings.conjugate, settings.alpha)

    draw = Draw(settings.batch_size, settings.source)
    return [*first, soft_q_stage(settings, shapes, objective=objective, draw=draw)]


def v_stages(settings: DualVSettings, shapes: Shapes) -> list[Stage]:
    first, reward = _reward(settings, shapes)
    main = dual_v_stage(
        settings,
        shapes,
        objective=pointwise(settings, settings.alpha),
        reward=reward,
        source=settings.source,
        restarts=settings.reward != "data",
        full_gradient=settings.gradient == "full",
        initial_value=settings.initial_value,
    )
    return [*first, main]


DUAL_Q = Method(
    name="dual-q",
    summary="The two-player dual, by divergence, reward and gradient.",
    settings=DualQSettings,
    needs=Needs(),
    stages=q_stages,
    policy=soft_policy,
    form=Form("Q", "either", "any"),
)
DUAL_V = Method(
    name="dual-v",
    summary="The one-player dual, by divergence, reward and gradient.",
    settings=DualVSettings,
    needs=Needs(),
    stages=v_stages,
    policy=trained_actor,
    form=Form("V", "either", "any"),
)
OPTIDICE = replace(
    DUAL_V,
    name="optidice",
    summary="Cloning weighted by the best visitation ratio for the logged rewards.",
    settings=OptiDICESettings,
    needs=Needs(rewards=True),
    form=Form("V", "full", "regularised RL"),
)
