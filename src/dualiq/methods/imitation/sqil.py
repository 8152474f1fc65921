"""Offline SQIL (Reddy, Dragan and Levine): soft Q-learning that pays 1 for the expert's steps."""

from typing import Literal

from jaxtyping import Array

from dualiq.duality.inverse_q import squared_regulariser
from dualiq.methods.contract import Batch, Draw, Method, Needs, Stage, Step
from dualiq.methods.parts.soft_q import PureSoftQSettings, Values, soft_policy, soft_q_stage
from dualiq.networks.shapes import Shapes


class SQILSettings(PureSoftQSettings):
    source: Literal["best", "equal"] = "best"


def stages(settings: SQILSettings, shapes: Shapes) -> list[Stage]:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        return squared_regulariser(values.q, values.next_target, batch.levels == 0)

    draw = Draw(settings.batch_size, settings.source)
    return [soft_q_stage(settings, shapes, objective=objective, draw=draw)]


SQIL = Method(
    name="sqil",
    summary="Soft Q-learning with reward 1 on the best level and 0 on the others.",
    settings=SQILSettings,
    needs=Needs(),
    stages=stages,
    policy=soft_policy,
)
