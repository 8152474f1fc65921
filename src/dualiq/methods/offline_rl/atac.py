"""ATAC (Cheng, Xie, Jiang and Agarwal): the critic argues that the logged actions were better."""

from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.duality.inverse_q import occupancy_gap, squared_regulariser
from dualiq.methods.contract import Batch, Draw, Form, Method, Needs, Share, Stage, Step
from dualiq.methods.offline_rl.cql import CQLSettings
from dualiq.methods.parts.soft_q import Values, soft_policy, soft_q_stage
from dualiq.networks.shapes import Shapes


class ATACSettings(CQLSettings):
    conservatism: NonNegativeFloat = 0.0
    actor_rate: PositiveFloat = 3e-4  # the critic has to be the faster player
    beta: NonNegativeFloat = 0.25
    online_share: Share = 0.5


def stages(settings: ATACSettings, shapes: Shapes) -> list[Stage]:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        """Q(s, π) − Q(s, a) + β times a mix of the residual and the target Bellman errors."""
        reward, share = settings.reward_scale * batch.rewards, settings.online_share
        error = share * squared_regulariser(values.q, values.next_value, reward)
        error += (1 - share) * squared_regulariser(values.q, values.next_target, reward)
        return occupancy_gap(values.q, values.own_value) + settings.beta * error

    draw = Draw(settings.batch_size, "pooled")
    return [soft_q_stage(settings, shapes, objective=objective, draw=draw)]


ATAC = Method(
    name="atac",
    summary="An actor against a critic that is pessimistic relative to the logged actions.",
    settings=ATACSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=soft_policy,
    form=Form("Q", "mixed", "regularised RL"),
)
