"""Decision Transformer (Chen et al.): cloning, conditioned on the return that is still to come."""

from functools import partial
from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field, NonNegativeFloat, PositiveFloat

from dualiq.data.levels import Levels
from dualiq.duality.bellman import masked_mean
from dualiq.methods.contract import (
    AUTO,
    AutoFloat,
    AutoPositive,
    Batch,
    Draw,
    Dropout,
    Method,
    Metrics,
    Needs,
    Results,
    Settings,
    Size,
    Stage,
    Step,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.actors import cloning_loss
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.transformer import CLOCK_WIDTH, HEAD_WIDTH, Layer, Transformer, transform


class TransformerSettings(Settings):
    batch_size: Size = 32  # windows
    context: Annotated[int, Field(ge=1, le=256)] = 8
    width: Annotated[int, Field(ge=HEAD_WIDTH, le=2_048, multiple_of=HEAD_WIDTH)] = 128
    blocks: Annotated[int, Field(ge=1, le=32)] = 2
    dropout: Dropout = 0.1
    actor_rate: PositiveFloat = 1e-3
    actor_decay: NonNegativeFloat = 0.1
    target_return: AutoFloat = AUTO
    return_unit: AutoPositive = AUTO
    usual_reward: AutoFloat = AUTO

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        returns = levels.per_episode("returns")
        largest = float(np.abs(returns).max()) or 1.0
        settings = self.decided(target_return=float(returns.max()), return_unit=largest)
        length = levels.per_episode("lengths")[returns.argmax()]
        settings = settings.decided(usual_reward=settings.target_return / int(length))
        return settings, [f"The policy aims for a return of {settings.target_return:g}."]


def stages(settings: TransformerSettings, shapes: Shapes) -> list[Stage]:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        width = settings.width
        chain = [MLP(rng, [shapes.observations, shapes.actions, CLOCK_WIDTH], (), width)]
        for _block in range(settings.blocks):
            attention = [MLP(rng, [width], (), 3 * width), MLP(rng, [width], (), width)]
            chain += [*attention, MLP(rng, [width], (2 * width,), width)]
        return {"chain": [*chain, MLP(rng, [width], (), shapes.actions)]}

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        keys = jax.random.split(step.stream("dropout"), len(nets["chain"]))
        chain: list[Layer] = [
            partial(network, dropout=settings.dropout, key=key)
            for network, key in zip(nets["chain"], keys, strict=True)
        ]
        columns = (batch.returns_to_go / settings.return_unit, batch.times, batch.in_episode)
        outputs = transform(
            chain, batch.observations, batch.actions, *(jnp.float32(c)[..., None] for c in columns)
        )
        errors = cloning_loss(
            outputs, batch.actions, mask=step.action_mask, discrete=shapes.discrete
        )
        error = masked_mean(errors.ravel(), batch.in_episode.ravel())
        return error, {"actor_loss": error}

    return [
        descent(
            "policy",
            draw=Draw(settings.batch_size, "pooled", window=settings.context),
            networks=networks,
            loss=loss,
            optimisers={"chain": Adam(settings.actor_rate, settings.actor_decay, cosine=True)},
        )
    ]


DECISION_TRANSFORMER = Method(
    name="decision-transformer",
    summary="A transformer that clones, conditioned on the return to come. It has memory.",
    settings=TransformerSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=lambda results: results["policy"]["chain"],
    controller=lambda s, chain: Transformer(
        chain, s.context, s.target_return, s.return_unit, s.usual_reward
    ),
)
