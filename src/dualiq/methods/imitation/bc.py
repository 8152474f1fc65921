"""Behaviour cloning, plain, tuned or weighted by level."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.methods.actor_settings import ONE_STEP, PLAIN_ACTOR, ActorSettings
from dualiq.methods.cloning import cloning_stage, trained_actor
from dualiq.methods.contract import Draw, Method, Needs, Share, Stage
from dualiq.methods.parts.level_weights import LevelWeights, require_one_per_level
from dualiq.networks.shapes import Shapes


class BCSettings(ActorSettings):
    preset: Literal["tuned", "plain"] = "tuned"
    source: Literal["equal", "pooled", "best", "rest"] = "equal"
    level_weights: LevelWeights = ()  # by default, all alike

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "plain": PLAIN_ACTOR | ONE_STEP | {"source": "pooled", "actor_rate": 1e-3}
    }

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        if self.source == "rest" and len(levels) < 2:
            raise DualiqError("source=rest needs at least 2 levels of data.")
        require_one_per_level(self.level_weights, levels)
        return self, []

    def learned(self, levels: Levels) -> list[Dataset]:
        best, *rest = levels
        return {"best": [best], "rest": rest}.get(self.source, levels.datasets)


class WeightedBCSettings(BCSettings):
    final_phase: Share = 0.0

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "plain": BCSettings.presets["plain"] | {"source": "equal"}
    }

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        weights = self.level_weights or (*[1.0] * (len(levels) - 1), 0.3)
        return self.model_copy(update={"level_weights": weights}), []


def stages(settings: BCSettings, shapes: Shapes) -> list[Stage]:
    draw = Draw(settings.batch_size, settings.source)
    return [cloning_stage(settings, shapes, draw, settings.level_weights)]


BC = Method(
    name="bc",
    summary="Behaviour cloning: tuned by default, or preset=plain.",
    settings=BCSettings,
    needs=Needs(),
    stages=stages,
    policy=trained_actor,
)
W_BC = replace(
    BC,
    name="w-bc",
    summary="Behaviour cloning with a fixed weight for each level.",
    settings=WeightedBCSettings,
    needs=Needs(levels=2),
)
