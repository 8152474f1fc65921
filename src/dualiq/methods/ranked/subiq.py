"""SubIQ (Hoang, Mai and Varakantham) and its two ablations.

`objective=bound` is the paper's equation 9. `objective=squared` is what the authors' code
minimises: equation 6's plain square on a target network, with a χ² term on the implied reward.
"""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.data.levels import Levels
from dualiq.duality import inverse_q
from dualiq.duality.ranking import bradley_terry_loss, exponential_ranking_loss
from dualiq.errors import DualiqError
from dualiq.methods.actor_settings import PLAIN_ACTOR
from dualiq.methods.contract import (
    AUTO,
    AutoNonNegative,
    Batch,
    Draw,
    Form,
    Method,
    Needs,
    Results,
    Size,
    Stage,
    Step,
)
from dualiq.methods.parts.level_weights import LevelWeights, require_one_per_level
from dualiq.methods.parts.recovery import RecoverySettings, recovered_reward, recovery_stage
from dualiq.methods.parts.reference import (
    DELAY_COST,
    ReferenceSettings,
    reference_reward,
    reference_score,
    reference_stage,
)
from dualiq.methods.parts.soft_q import (
    WITHOUT_CLONING,
    SoftQSettings,
    Values,
    implied_reward,
    soft_policy,
    soft_q_stage,
)
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes

_PUBLISHED = PLAIN_ACTOR | {
    "critic_hidden": (256, 256),
    "cosine": False,
    "cloning": 0.0,
    "polyak": 0.005,
    "sampled_every": 1,
    "initial_value": 0.0,
    "termination": "failure",
    "segment": 50,
    "segments": 96,
    "smoothness": 1.0,
    "reference_steps": 10_000,
}


class SubIQSettings(RecoverySettings, SoftQSettings, ReferenceSettings):
    preset: Literal["default", "no-cloning", "paper", "released"] = "default"
    objective: Literal["squared", "bound"] = "squared"
    matching: NonNegativeFloat = 1.0
    regulariser: NonNegativeFloat = 1.0
    value_term: bool = False  # (1 − γ) V, in the squared objective
    level_weights: LevelWeights = ()  # by default, each level's mean reference reward
    ranking: Literal["bradley-terry", "exponential"] = "bradley-terry"
    segment: Size = 8
    segments: Size = 48
    smoothness: NonNegativeFloat = 5.0
    reward_floor: NonNegativeFloat = 0.4
    reward_span: PositiveFloat = 0.6
    initial_value: float = 100.0
    cloning: AutoNonNegative = AUTO

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "no-cloning": WITHOUT_CLONING,
        "paper": _PUBLISHED
        | {"objective": "bound", "conservative_term": "linear", "temperature": 1.0}
        | {"actor_rate": 3e-5, "critic_l2": 0.0, "reference_rate": 3e-4, "reference_jitter": 0.0}
        | {"reward_floor": 0.0, "reward_span": 1.0},
        "released": _PUBLISHED
        | {"ranking": "exponential", "value_term": True, "sampled_actions": 25, "batch_size": 768}
        | {"actor_rate": 3e-4, "actor_l2": 1e-3, "reference_rate": 5e-3}
        | {"reward_floor": 0.2, "reward_span": 2.0},
    }

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        require_one_per_level(self.level_weights, levels)
        # Q is far steeper on the way to a success, and needs more to balance it.
        settings = self.decided(cloning=150.0 if self.termination == "success" else 25.0)
        if self.objective == "bound":  # it holds Q near r̄, out of reach of a softplus above 100
            return settings.model_copy(update={"initial_value": 0.0}), []
        best = max([self.reward_floor - DELAY_COST + self.reward_span, *self.level_weights])
        if settings.termination == "success" and best > self.value_cap * (1 - self.discount):
            raise DualiqError(
                "dawdling would pay more than finishing: raise value_cap above "
                f"{best / (1 - self.discount):g}, and initial_value with it."
            )
        return settings, []


class SQRFSettings(SubIQSettings):
    matching: NonNegativeFloat = 0.0


class AIQSettings(SubIQSettings):
    regulariser: NonNegativeFloat = 0.0


def critic_loss(settings: SubIQSettings, values: Values, reference: Array, weight: Array) -> Array:
    """Per sample, without the conservative term. `weight` is the w of the sample's level."""
    if settings.objective == "bound":
        gap = inverse_q.occupancy_gap(values.q, values.value)
        distance = inverse_q.bounded_regulariser(values.q, values.next_value, reference)
        share = weight / weight.mean()  # weights that sum to 1, on equal samples of each level
        return share * (settings.matching * gap + settings.regulariser * distance)
    gap = inverse_q.chi_squared_gain(values.q - values.next_target, weight)
    distance = inverse_q.squared_regulariser(values.q, values.next_target, reference)
    loss = settings.matching * gap + settings.regulariser * distance
    loss /= jnp.maximum(settings.regulariser, 1)
    if settings.value_term:
        loss += settings.matching * (1 - settings.discount) * values.value
    return loss


def stages(settings: SubIQSettings, shapes: Shapes) -> list[Stage]:
    succeeds = settings.termination == "success"
    floor = jnp.maximum(settings.reward_floor - (DELAY_COST if succeeds else 0.0), 0)
    terminal_value = settings.value_cap if succeeds else 0.0

    def ranking(scores: Array, batch: Batch) -> Array:
        loss = (
            bradley_terry_loss if settings.ranking == "bradley-terry" else exponential_ranking_loss
        )
        shape = (shapes.levels, -1, settings.segment)
        return loss(scores.reshape(shape), batch.in_episode.reshape(shape), settings.smoothness)

    def objective(values: Values, batch: Batch, step: Step) -> Array:
        reference = floor + settings.reward_span * reference_score(batch, step)
        weights = jnp.asarray(
            settings.level_weights or reference.reshape(shapes.levels, -1).mean(1)
        )
        return critic_loss(settings, values, reference, weights[batch.levels])

    draw = Draw(settings.batch_size)
    return [
        reference_stage(
            settings, shapes, Draw(settings.segments, window=settings.segment), ranking
        ),
        soft_q_stage(
            settings,
            shapes,
            objective=objective,
            draw=draw,
            terminal_value=terminal_value,
            positive=settings.objective == "bound",  # the bound holds for Q ≥ 0
        ),
        recovery_stage(settings, shapes, draw, partial(implied_reward, settings, terminal_value)),
    ]


def rewards(results: Results) -> dict[str, MLP]:
    return reference_reward(results) | recovered_reward(results)


SUBIQ = Method(
    name="subiq",
    summary="Inverse soft Q-learning held near a reference reward, with a cloning term.",
    settings=SubIQSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=soft_policy,
    outputs=rewards,
    form=Form("Q", "semi", "match ranked levels"),
)
SQRF = replace(
    SUBIQ, name="sqrf", summary="subiq without occupancy matching.", settings=SQRFSettings
)
A_IQ = replace(SUBIQ, name="a-iq", summary="subiq without the regulariser.", settings=AIQSettings)
