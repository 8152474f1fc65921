"""Conservative Q-learning (Kumar et al.): soft Q-learning that lowers the unlogged actions."""

from pydantic import PositiveFloat

from dualiq.methods.contract import AUTO, AutoFloat, Draw, Form, Method, Needs, Stage
from dualiq.methods.parts.soft_q import PureSoftQSettings, bellman_error, soft_policy, soft_q_stage
from dualiq.methods.parts.values import RewardScaleSettings
from dualiq.networks.shapes import Shapes


class CQLSettings(PureSoftQSettings, RewardScaleSettings):
    initial_value: AutoFloat = AUTO
    value_cap: PositiveFloat = 1e9


def stages(settings: CQLSettings, shapes: Shapes) -> list[Stage]:
    draw, objective = Draw(settings.batch_size, "pooled"), bellman_error(settings.reward_scale)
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
