"""Implicit behaviour cloning (Florence et al.): score actions, and act by searching the scores.

It is dual-Q imitation with no Bellman term. Unlike a regression, it can keep two modes apart.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field, PositiveFloat

from dualiq.methods.cloning import CloningSettings, actor_optimiser, trained_actor, weighted_mean
from dualiq.methods.contract import (
    Batch,
    Draw,
    Dropout,
    Form,
    Method,
    Metrics,
    Needs,
    Results,
    Size,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Networks, descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes, noise
from dualiq.policy.search import Search

WIDEST_SPREAD = 1.5


class IBCSettings(CloningSettings):
    batch_size: Size = 128
    actor_hidden: Widths = (128, 128)
    actor_rate: PositiveFloat = 5e-3
    dropout: Dropout = 0.0
    negatives: int = Field(7, ge=1, le=1_024)
    finest_spread: PositiveFloat = 0.1
    candidates: int = Field(64, ge=2, le=4_096)
    rounds: int = Field(8, ge=1, le=32)


def stages(settings: IBCSettings, shapes: Shapes) -> list[Stage]:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        inputs = [shapes.observations, shapes.actions]
        return {"actor": MLP(rng, inputs, settings.actor_hidden, 1, settings.activation)}

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        """InfoNCE. The logged action and the negatives scatter alike about one centre, so only the
        data's density can tell them apart, and the scores learn its logarithm.
        """
        share = jax.random.uniform(step.stream("spread"), (len(batch.actions), 1))
        spread = settings.finest_spread**share * WIDEST_SPREAD ** (1 - share)
        scatter = noise(step.stream("negatives"), (1 + settings.negatives, *batch.actions.shape))
        actions = batch.actions + spread * (scatter - scatter[0]) * step.action_mask
        states = jnp.broadcast_to(batch.observations, (len(actions), *batch.observations.shape))
        scores = nets["actor"](
            states, actions, dropout=settings.dropout, key=step.stream("dropout")
        )
        error = weighted_mean(
            -jax.nn.log_softmax(scores[..., 0], axis=0)[0], 1.0, batch, step, settings
        )
        return error, {"actor_loss": error}

    main = descent(
        "policy",
        draw=Draw(settings.batch_size),
        networks=networks,
        loss=loss,
        optimisers={"actor": actor_optimiser(settings)},
    )
    return [main]


IBC = Method(
    name="ibc",
    summary="Cloning by an energy, for demonstrators who disagree.",
    settings=IBCSettings,
    needs=Needs(accepts_discrete=False),
    stages=stages,
    policy=trained_actor,
    controller=lambda settings, chain: Search(chain[0], settings.candidates, settings.rounds),
    form=Form("Q", "semi", "match the expert"),
)
