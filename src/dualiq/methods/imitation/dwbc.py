"""Discriminator-weighted behaviour cloning (Xu, Zhan, Yin and Qin)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array
from pydantic import Field, PositiveFloat

from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.cloning import actor_optimiser, cloned, new_actor, trained_actor
from dualiq.methods.contract import (
    Batch,
    Draw,
    Method,
    Metrics,
    Needs,
    Results,
    Share,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.heads.categorical import hide_padding

FIT_WIDTH = 0.1  # of the Gaussian that turns the actor's error into a likelihood


class DWBCSettings(ActorSettings):
    final_phase: Share = 0.0
    critic_hidden: Widths = (128, 128)
    critic_rate: PositiveFloat = 1e-5
    alpha: float = Field(7.5, gt=1)
    eta: PositiveFloat = 0.5


def stages(settings: DWBCSettings, shapes: Shapes) -> list[Stage]:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        inputs = [shapes.seen, shapes.planned, shapes.planned]
        discriminator = MLP(rng, inputs, settings.critic_hidden, 1)
        return {"discriminator": discriminator, "actor": new_actor(rng, settings, shapes)}

    def loss(
        nets: Networks, _: Networks, halves: tuple[Batch, Batch], step: Step
    ) -> tuple[Array, Metrics]:
        batch = jax.tree.map(lambda *parts: jnp.concatenate(parts), *halves)
        seen, plan = batch.decision.observations, batch.decision.plan
        mask = jnp.tile(step.action_mask, settings.chunk)
        own = nets["actor"].mode(seen, mask, dropout=settings.dropout, key=step.stream("dropout"))
        if shapes.discrete:
            fit = plan * jax.nn.softmax(hide_padding(own, mask))
        else:
            fit = jnp.exp(-(((own - plan) / FIT_WIDTH) ** 2) / 2) * mask
        logits = nets["discriminator"](seen, plan, stop_gradient(fit))
        expert, other = jnp.split(jax.nn.sigmoid(logits[:, 0]).clip(0.1, 0.9), 2)
        # Positive-unlabelled learning: a share η of the other data is taken to be expert.
        odds = (jnp.log1p(-expert) - jnp.log(expert)).mean()
        discriminator_loss = odds - jnp.log1p(-other).mean() / settings.eta

        on_expert = jnp.maximum(settings.alpha - 1 - settings.eta / (expert * (1 - expert)), 1e-3)
        on_other = jnp.where(other >= 0.5, other / (1 - other), 0)
        weights = stop_gradient(jnp.concatenate([on_expert, on_other]))
        actor_loss = cloned(nets["actor"], weights, batch, step, settings)
        metrics = {"discriminator_loss": discriminator_loss, "actor_loss": actor_loss}
        return discriminator_loss + actor_loss, metrics

    half = max(1, settings.batch_size // 2)
    return [
        descent(
            "policy",
            draw=(Draw(half, "best"), Draw(half, "rest")),
            networks=networks,
            loss=loss,
            optimisers={
                "discriminator": Adam(settings.critic_rate),
                "actor": actor_optimiser(settings),
            },
        )
    ]


DWBC = Method(
    name="dwbc",
    summary="Cloning of the best level, and of other steps that a discriminator mistakes for it.",
    settings=DWBCSettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=trained_actor,
)
