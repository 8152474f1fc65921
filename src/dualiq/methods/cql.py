"""Conservative Q-learning (Kumar et al.): soft Q-learning that lowers the unlogged actions."""

from jaxtyping import Array
from pydantic import PositiveFloat

from dualiq.duality.inverse_q import squared_regulariser
from dualiq.methods.contract import AUTO, AutoFloat, Batch, Draw, Form, Method, Needs, Stage, Step
from dualiq.methods.soft_q import PureSoftQSettings, Values, soft_policy, soft_q_stage
from dualiq.methods.values import RewardScaleSettings
from dualiq.networks.shapes import Shapes


class CQLSettings(PureSoftQSettings, RewardScaleSettings):
    initial_value: AutoFloat = AUTO
    value_cap: PositiveFloat = 1e9


def stages(settings: CQLSettings, shapes: Shapes) -> list[Stage]:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        reward = settings.reward_scale * batch.rewards
        return squared_regulariser(values.q, values.next_target, reward)

    draw = Draw(settings.batch_size, "pooled")
    return [soft_q_stage(settings, shapes, objective=objective, draw=draw)]


CQL = Method(
    name="cql",
    summary="Conservative Q-learning from logged rewards.",
    settings=CQLSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=soft_policy,
    form=Form("Q", "semi", "regularised RL"),
)
