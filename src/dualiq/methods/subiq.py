"""SubIQ (Hoang, Mai and Varakantham): inverse soft Q-learning from ranked demonstrations."""

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.duality.bellman import masked_mean
from dualiq.duality.inverse_q import implied_reward_loss, ranking_loss
from dualiq.methods.contract import Batch, Draw, Method, Needs, Size, Stage, Step
from dualiq.methods.reference import ReferenceSettings, reference_score, reference_stage
from dualiq.methods.soft_q import SoftQSettings, Values, soft_policy, soft_q_stage
from dualiq.networks.shapes import Shapes


class SubIQSettings(SoftQSettings, ReferenceSettings):
    segment: PositiveInt = 8
    segments: Size = 48
    smoothness: NonNegativeFloat = 10.0
    reward_floor: float = 0.9
    reward_span: PositiveFloat = 0.6
    regulariser: NonNegativeFloat = 1.0
    cloning: NonNegativeFloat = 5.0


def stages(settings: SubIQSettings, shapes: Shapes) -> list[Stage]:
    succeeds = settings.termination == "success"
    floor = settings.reward_floor - (settings.reward_span if succeeds else 0.0)

    def ranking(scores: Array, batch: Batch) -> Array:
        """Equation 10, on segments; one cut short by its episode's end counts as if whole."""
        returns = settings.segment * masked_mean(scores, batch.in_episode)
        by_level, valid = (x.reshape(shapes.levels, -1) for x in (scores, batch.in_episode))
        spread = masked_mean(jnp.square(by_level - masked_mean(by_level, valid)[:, None]), valid)
        return (
            ranking_loss(returns.reshape(shapes.levels, -1)) + settings.smoothness * spread.mean()
        )

    def objective(values: Values, batch: Batch, step: Step) -> Array:
        reference = floor + settings.reward_span * reference_score(batch, step)
        return implied_reward_loss(
            values.q - values.next_target,
            level_weight=reference.reshape(shapes.levels, -1).mean(1)[batch.levels],
            reference=reference,
            regulariser=settings.regulariser,
        )

    return [
        reference_stage(
            settings, shapes, Draw(settings.segments, window=settings.segment), ranking
        ),
        soft_q_stage(
            settings,
            shapes,
            objective=objective,
            draw=Draw(settings.batch_size),
            terminal_value=settings.value_cap if succeeds else 0.0,
        ),
    ]


SUBIQ = Method(
    name="subiq",
    summary="Inverse soft Q-learning held near a reference reward, with a cloning term.",
    settings=SubIQSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=soft_policy,
)
