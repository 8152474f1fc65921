"""Implicit Q-learning (Kostrikov, Nair and Levine), on the data's own rewards."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveFloat

from dualiq.data.levels import Levels
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Method, Needs, OpenShare, Share, Stage
from dualiq.methods.in_sample import InSampleSettings, in_sample_stage
from dualiq.networks.shapes import Shapes


class IQLSettings(InSampleSettings):
    final_phase: Share = 0.0
    expectile: OpenShare = 0.7
    sharpness: PositiveFloat = 3.0
    reward_scale: PositiveFloat | Literal["auto"] = "auto"

    def resolved(self, levels: Levels) -> tuple[Self, list[str]]:
        """Rewards are scaled to a root mean square of 1, so that their unit does not matter."""
        if self.reward_scale != "auto":
            return self, []
        rewards = [level.rewards for level in levels if level.rewards is not None]
        energy = sum(np.square(part, dtype=np.float64).sum() for part in rewards)
        scale = float(np.sqrt(sum(map(len, rewards)) / energy)) if energy else 1.0
        return self.model_copy(update={"reward_scale": scale}), []


def stages(settings: IQLSettings, shapes: Shapes) -> list[Stage]:
    scale: Any = settings.reward_scale  # a number, once resolved
    return [
        in_sample_stage(
            settings, shapes, reward=lambda batch, _: scale * batch.rewards, source="pooled"
        )
    ]


IQL = Method(
    name="iql",
    summary="Implicit Q-learning: offline RL from logged rewards.",
    settings=IQLSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=trained_actor,
)
