"""AlgaeDICE (Nachum et al.): χ² dual-Q, with a little of the full gradient."""

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.methods.contract import (
    AUTO,
    AutoFloat,
    Batch,
    Draw,
    Form,
    Method,
    Needs,
    Share,
    Stage,
    Step,
)
from dualiq.methods.parts.soft_q import (
    Objective,
    PureSoftQSettings,
    Values,
    soft_policy,
    soft_q_stage,
)
from dualiq.methods.parts.values import RewardScaleSettings
from dualiq.networks.shapes import Shapes


class AlgaeSettings(PureSoftQSettings):
    conservatism: NonNegativeFloat = 0.0
    value_cap: PositiveFloat = 1e9
    alpha: NonNegativeFloat = 1.0
    online_share: Share = 0.05


class AlgaeDICESettings(AlgaeSettings, RewardScaleSettings):
    initial_value: AutoFloat = AUTO
    alpha: NonNegativeFloat = 10.0


def algae_objective(settings: AlgaeSettings, reward_scale: float = 1.0) -> Objective:
    """α(1 − γ)Q(s₀, π) + (r + γQ′ − Q)²/2, where every logged state counts as an initial one."""

    def objective(values: Values, batch: Batch, step: Step) -> Array:
        share = settings.online_share
        following = share * values.next_value + (1 - share) * values.next_target
        residual = reward_scale * batch.rewards + following - values.q
        return (
            settings.alpha * (1 - settings.discount) * values.own_value + jnp.square(residual) / 2
        )

    return objective


def stages(settings: AlgaeDICESettings, shapes: Shapes) -> list[Stage]:
    objective = algae_objective(settings, settings.reward_scale)
    draw = Draw(settings.batch_size, "pooled")
    return [soft_q_stage(settings, shapes, objective=objective, draw=draw)]


ALGAEDICE = Method(
    name="algaedice",
    summary="An off-policy policy gradient, from dual-Q on logged rewards.",
    settings=AlgaeDICESettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=soft_policy,
    form=Form("Q", "mixed", "regularised RL"),
)
