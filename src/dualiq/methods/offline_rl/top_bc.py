"""10%BC: cloning of the episodes with the highest returns."""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field

from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.cloning import cloning_stage, trained_actor
from dualiq.methods.contract import (
    AUTO,
    AutoFloat,
    Batch,
    Draw,
    Method,
    Needs,
    Results,
    Share,
    Stage,
)
from dualiq.networks.shapes import Shapes


class TopBCSettings(ActorSettings):
    final_phase: Share = 0.0
    top: float = Field(0.1, gt=0, le=1)
    min_return: AutoFloat = AUTO

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        """The best episodes that hold a share `top` of the transitions, and any that tie."""
        returns = levels.per_episode("returns").astype(np.float32)
        lengths = levels.per_episode("lengths")
        least = -np.quantile(-returns, self.top, weights=lengths, method="inverted_cdf")
        settings = self.decided(min_return=float(least))
        if not (kept := int((returns >= np.float32(settings.min_return)).sum())):
            raise DualiqError(f"no episode has a return of {settings.min_return:g} or more.")
        return settings, [f"It clones {kept:,} of {len(returns):,} episodes."]


def stages(settings: TopBCSettings, shapes: Shapes) -> list[Stage]:
    def log_weights(batch: Batch, _: Results) -> Array:
        return jnp.where(batch.episode_returns >= settings.min_return, 0.0, -jnp.inf)

    cloning = cloning_stage(settings, shapes, Draw(settings.batch_size, "weighted"))
    return [replace(cloning, log_weights=log_weights)]


TOP_BC = Method(
    name="top-bc",
    summary="Cloning of the tenth of the data with the highest returns.",
    settings=TopBCSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=trained_actor,
)
