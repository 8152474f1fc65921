"""Offline IQ-Learn (Garg et al.): inverse soft Q-learning under a χ² divergence."""

from functools import partial
from typing import Literal

from jaxtyping import Array
from pydantic import PositiveFloat

from dualiq.duality.inverse_q import chi_squared_gain
from dualiq.methods.contract import Batch, Draw, Form, Method, Needs, Stage, Step
from dualiq.methods.parts.recovery import RecoverySettings, recovered_reward, recovery_stage
from dualiq.methods.parts.soft_q import (
    PureSoftQSettings,
    Values,
    implied_reward,
    soft_policy,
    soft_q_stage,
)
from dualiq.networks.shapes import Shapes


class IQLearnSettings(RecoverySettings, PureSoftQSettings):
    source: Literal["best", "equal", "pooled"] = "best"
    alpha: PositiveFloat = 0.5


def stages(settings: IQLearnSettings, shapes: Shapes) -> list[Stage]:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        """−r + r²/(4α) + V − γV′, for r = Q − γV′."""
        gain = chi_squared_gain(values.q - values.next_target, 1.0, settings.alpha)
        return gain + values.value - values.next_target

    draw = Draw(settings.batch_size, settings.source)
    return [
        soft_q_stage(settings, shapes, objective=objective, draw=draw),
        recovery_stage(settings, shapes, draw, partial(implied_reward, settings, 0.0)),
    ]


IQ_LEARN = Method(
    name="iq-learn",
    summary="Inverse soft Q-learning that takes all its data for expert.",
    settings=IQLearnSettings,
    needs=Needs(),
    stages=stages,
    policy=soft_policy,
    outputs=recovered_reward,
    form=Form("Q", "semi", "match the expert"),
)
