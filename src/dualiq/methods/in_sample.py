"""Q, V and a cloned actor, learned from logged actions alone. The method supplies the reward."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.in_sample import advantage_weights, expectile_loss
from dualiq.methods.cloning import (
    CloningSettings,
    actor_optimiser,
    actor_outputs,
    new_actor,
    weighted_cloning,
)
from dualiq.methods.contract import (
    Batch,
    Draw,
    Metrics,
    OpenShare,
    Results,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.critics import Critics
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes


class InSampleSettings(CloningSettings):
    critic_hidden: Widths = (128, 128)
    layer_norm: bool = True
    critic_rate: PositiveFloat = 5e-4
    critic_decay: NonNegativeFloat = 0.1
    polyak: OpenShare = 0.01
    discount: OpenShare = 0.99
    expectile: OpenShare = 0.9
    sharpness: NonNegativeFloat = 1.0
    max_weight: PositiveFloat = 100.0


def in_sample_stage(
    settings: InSampleSettings,
    shapes: Shapes,
    *,
    reward: Callable[[Batch, Step], Array],
    source: Literal["equal", "pooled"],
    terminal_value: float = 0.0,
    value_range: tuple[float | None, float | None] = (None, None),
) -> Stage:
    """V fits an expectile of the target Q, Q fits r + γ V′, and exp(Q − V) weights the cloning."""

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        hidden, layer_norm = settings.critic_hidden, settings.layer_norm
        return {
            "actor": new_actor(rng, settings, shapes),
            "q": Critics(rng, shapes, hidden, layer_norm),
            "v": MLP(rng, [shapes.observations], hidden, 1, layer_norm=layer_norm),
        }

    def loss(nets: Networks, targets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        value = nets["v"](batch.observations)[:, 0]
        advantage = targets["q"](batch.observations, batch.actions).min(0) - value
        value_loss = masked_mean(expectile_loss(advantage, settings.expectile), batch.has_backup)

        next_value = jax.lax.stop_gradient(nets["v"])(batch.next_observations)[:, 0]
        backup = reward(batch, step) + discounted_next_value(
            jnp.clip(next_value, *value_range),
            terminal=batch.terminals,
            terminal_value=terminal_value,
            discount=settings.discount,
        )
        q = nets["q"](batch.observations, batch.actions)
        q_loss = masked_mean(jnp.square(q - backup), batch.has_backup).sum()

        weights = advantage_weights(advantage, settings.sharpness, settings.max_weight)
        outputs = actor_outputs(nets["actor"], batch, step, settings)
        actor_loss = weighted_cloning(outputs, weights, batch, step, settings, shapes)
        metrics = {"value_loss": value_loss, "q_loss": q_loss, "actor_loss": actor_loss}
        return value_loss + q_loss + actor_loss, metrics | {"q": q.mean()}

    critic = Adam(settings.critic_rate, settings.critic_decay)
    return descent(
        "policy",
        draw=Draw(settings.batch_size, source),
        networks=networks,
        loss=loss,
        optimisers={"actor": actor_optimiser(settings), "q": critic, "v": critic},
        polyak={"q": settings.polyak},
    )
