"""Ranked dual-V: it measures how the levels relate, and takes from each what helps.

Flawed copies of the best level are cloned through a model of their flaws. Values, learned from the
ranks, pick the useful steps of other policies, and choose among a sampling actor's plans.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import BeforeValidator, Field, PositiveFloat

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.motion import persistence
from dualiq.data.spaces import Continuous
from dualiq.data.validation import split_commas
from dualiq.duality.in_sample import expectile_loss
from dualiq.errors import DualiqError
from dualiq.methods.actor_settings import deep_steps
from dualiq.methods.cloning import cloning_stage
from dualiq.methods.contract import (
    AUTO,
    Batch,
    Draw,
    Form,
    Method,
    Needs,
    Results,
    Share,
    Stage,
    Step,
)
from dualiq.methods.parts.in_sample import InSampleValues, in_sample_stage
from dualiq.methods.parts.level_weights import require_one_per_level
from dualiq.methods.parts.operators import OperatorSettings, gated_actor, operators_stage
from dualiq.methods.parts.reference import (
    DELAY_COST,
    ReferenceSettings,
    reference_reward,
    reference_score,
    reference_stage,
)
from dualiq.methods.ranked.kinship import clones_of
from dualiq.methods.ranked.reaching import ReachingSettings, advantage, reaching_stage
from dualiq.methods.ranked.roles import Role, cast, copy_share, mined_share
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.heads import heads

WORST_COST = 0.5  # per step, in the worst level
WORST_WEIGHT = 0.3
CAUTION_ROWS = 3_500  # `caution` is this over the number of rows
HABIT_PENALTY = 0.01  # per step of `persistence`
FEWEST_STEPS, MOST_STEPS, ROWS_FOR_FEWEST = 10_000, 30_000, 40_000
NARROW_ACTOR = {"actor_hidden": (128, 128, 128), "actor_rate": 8e-3, "dropout": 0.0}
VALUES = {"critic_decay": 0.01, "polyak": 0.05, "layer_norm": False}
Listed = BeforeValidator(split_commas)
if TYPE_CHECKING:
    Roles = tuple[Role, ...]
    Weights = tuple[float, ...]
else:
    Roles = Literal["auto"] | Annotated[tuple[Role, ...], Listed]
    Weights = Literal["auto"] | Annotated[tuple[PositiveFloat, ...], Listed]


class RankedDVLSettings(ReachingSettings, OperatorSettings, ReferenceSettings):
    preset: Literal["default", "no-operators"] = "default"
    operators: bool = True
    roles: Roles = AUTO
    level_weights: Weights = AUTO
    ignored_levels: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Listed] = ()
    expert_weight: PositiveFloat = 1.0
    candidates: Annotated[int, Field(ge=1, le=256)] = 32
    rank_share: Share = 0.33

    presets: ClassVar[dict[str, dict[str, Any]]] = {"no-operators": {"operators": False}}

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        if not (self.operators and isinstance(space := levels.action_space, Continuous)):
            unused = {"roles": (), "level_weights": (), "goal": "stay", "habit_penalty": 0.0}
            return self.decided(**unused, caution=0.0).model_copy(update={"operators": False}), []
        if max(self.ignored_levels, default=0) > len(levels):
            raise DualiqError(f"ignored_levels names a level past the last, {len(levels)}.")
        settings, notes = self._with_roles(levels)
        learned = settings.learned(levels)
        # Recordings of uneven length, with no termination to end them, were stopped when done.
        lead = levels.datasets[settings.roles.index("lead")]
        stopped = not lead.terminals.any() and np.median(lead.lengths) < 0.9 * lead.lengths.max()
        settings = settings.decided(
            goal="finish" if self.termination == "success" or stopped else "stay",
            caution=CAUTION_ROWS / sum(map(len, learned)),
            habit_penalty=HABIT_PENALTY * persistence(learned[1:], space),
            final_phase=0.0,
            expectile=0.7,
            **VALUES,
            **({} if self.is_deep else NARROW_ACTOR),
        )
        if settings.goal == "finish":
            settings = settings.decided(critic_hidden=(128, 128, 128), critic_rate=3e-3)
        else:
            settings = settings.decided(critic_hidden=(64, 64), critic_rate=6e-3, discount=0.93)
        if settings.chooses:
            settings = settings.decided(flow_noise=1.0)  # the values need a choice
            notes.append(f"Values choose among {self.candidates} sampled plans.")
        return settings, notes

    def ignored(self) -> dict[str, Sequence[str]]:
        if self.operators:
            return {"operators": ("rank_share", "sharpness", "max_weight")}
        own = ("roles", "level_weights", "ignored_levels", "expert_weight", "goal", "candidates")
        return {"operators": own}

    def learned(self, levels: Levels) -> list[Dataset]:
        if not self.operators:
            return levels.datasets
        pairs = zip(levels, self.roles, strict=True)
        return [level for level, role in pairs if role in ("lead", "copy", "apart")]

    def suited_steps(self, levels: Levels) -> int | None:
        if not self.operators:
            return super().suited_steps(levels) or Method.steps
        if self.is_deep:  # each row of the lead is then drawn as often as if it were alone
            lead, learned = levels.datasets[self.roles.index("lead")], self.learned(levels)
            return deep_steps(min(len(lead) * len(learned), sum(map(len, learned))))
        steps = FEWEST_STEPS * (sum(map(len, self.learned(levels))) / ROWS_FOR_FEWEST) ** 0.5
        return min(max(FEWEST_STEPS, int(round(steps, -3))), MOST_STEPS)

    @property
    def models_copies(self) -> bool:
        """The model of habits and noise is one of single actions about a mean."""
        return self.head == "mean" and self.chunk == 1

    @property
    def chooses(self) -> bool:
        return self.operators and heads()[self.head].samples and self.candidates > 1

    def _with_roles(self, levels: Levels) -> tuple[Self, list[str]]:
        clones, roles = clones_of(levels, self.anchors(levels)), self.roles
        notes: list[str] = []
        if not self.is_given("roles"):
            roles, notes = cast(levels, clones, self.ignored_levels, self.termination == "failure")
        if len(roles) != len(levels) or roles.count("lead") != 1:
            raise DualiqError(f"roles needs {len(levels)} values, of which one is lead.")
        weights, lead = [1.0] * len(levels), roles.index("lead")
        for number, role in enumerate(roles):
            if role == "lead":
                weights[number] = self.expert_weight
            elif role == "mined":
                share = mined_share(clones[lead], clones[number])
                weights[number] = max(0.1, round(2 * share / roles.count("mined"), 1))
            elif role == "copy" and self.models_copies:
                weights[number] = max(0.01, round(copy_share(levels.datasets[lead]), 2))
            elif role == "copy":
                # No model takes its flaws out, so it counts by its rank.
                weights[number] = max(WORST_WEIGHT, round(1 - number / (len(levels) - 1), 2))
        settings = self.decided(roles=roles, level_weights=tuple(weights))
        require_one_per_level(settings.level_weights, levels)
        return settings, notes


def _on_the_reference(settings: RankedDVLSettings, shapes: Shapes) -> Stage:
    """IQL on the learned reward, for discrete actions and `operators=false`."""
    succeeds = settings.termination == "success"
    floor = -(WORST_COST + DELAY_COST) / (1 - settings.discount)

    def reward(batch: Batch, step: Step) -> Array:
        share = settings.rank_share
        quality = (1 - share) * reference_score(batch, step) + share * batch.ranks
        return WORST_COST * (quality - 1) - (DELAY_COST if succeeds else 0.0)

    values = InSampleValues(
        settings,
        shapes,
        maximiser=partial(expectile_loss, expectile=settings.expectile),
        reward=reward,
        terminal_value=0.0 if succeeds else floor,
        value_range=(floor, 0.0),
    )
    return in_sample_stage(values, "equal")


def stages(settings: RankedDVLSettings, shapes: Shapes) -> list[Stage]:
    def rank_error(scores: Array, batch: Batch) -> Array:
        return jnp.square(scores - batch.ranks).mean()

    def log_weights(batch: Batch, earlier: Results) -> Array:
        """χ² dual-V's ratio, max(0, Q − V), on the levels that are mined."""
        mined = jnp.asarray([role == "mined" for role in roles])[batch.levels]
        return jnp.where(mined, jnp.log(advantage(earlier["values"], batch).clip(1e-6)), 0)

    first = [reference_stage(settings, shapes, Draw(settings.batch_size), rank_error)]
    if not settings.operators:
        return [*first, _on_the_reference(settings, shapes)]
    roles, weights = settings.roles, settings.level_weights
    used = tuple(number for number, role in enumerate(roles) if role != "unused")
    if "mined" in roles or settings.chooses:
        first.append(reaching_stage(settings, shapes))
    draw = Draw(settings.batch_size, "weighted-equal" if "mined" in roles else "equal", levels=used)
    if "copy" in roles and settings.models_copies:
        copies = [number for number in used if roles[number] == "copy"]
        policy = operators_stage(settings, shapes, draw, copies, weights)
    else:
        policy = cloning_stage(settings, shapes, draw, weights)
    return [*first, replace(policy, log_weights=log_weights) if "mined" in roles else policy]


def _critic(settings: RankedDVLSettings, results: Results) -> tuple[MLP, int] | None:
    return (results["values"]["q"], settings.candidates) if settings.chooses else None


RANKED_DVL = Method(
    name="ranked-dvl",
    summary="Takes from each level what helps, by how it relates to the best. The default.",
    settings=RankedDVLSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=gated_actor,
    outputs=reference_reward,
    steps=FEWEST_STEPS,
    critic=_critic,
    form=Form("V", "semi", "regularised RL, on ranks"),
)
