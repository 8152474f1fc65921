"""Q and V learned from logged actions alone. The method supplies the reward and V's loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.in_sample import advantage_weights
from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.cloning import actor_optimiser, cloned, new_actor
from dualiq.methods.contract import Batch, Draw, Metrics, Results, Stage, Step
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.values import CriticSettings
from dualiq.networks.critics import Critics
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes


class InSampleSettings(CriticSettings, ActorSettings):
    layer_norm: bool = True
    critic_rate: PositiveFloat = 5e-4
    critic_decay: NonNegativeFloat = 0.1
    sharpness: NonNegativeFloat = 1.0
    max_weight: PositiveFloat = 100.0


@dataclass(frozen=True)
class InSampleValues:
    """V maximises the target Q over logged actions through `maximiser`, and Q fits r + γV′.

    An action is all that one decision plays, so r is a discounted sum and γ a power.
    """

    settings: InSampleSettings
    shapes: Shapes
    maximiser: Callable[[Array], Array]  # V's loss per sample, from Q − V
    reward: Callable[[Batch, Step], Array | float]
    terminal_value: float = 0.0
    value_range: tuple[float | None, float | None] = (None, None)
    initial_value: float = 0.0

    def networks(self, rng: np.random.Generator) -> Networks:
        hidden, layer_norm = self.settings.critic_hidden, self.settings.layer_norm
        return {
            "q": Critics(rng, self.shapes.played, hidden, layer_norm),
            "v": MLP(rng, [self.shapes.seen], hidden, 1, layer_norm=layer_norm),
        }

    @property
    def optimisers(self) -> dict[str, Adam]:
        return dict.fromkeys("qv", Adam(self.settings.critic_rate, self.settings.critic_decay))

    def q(self, nets: Networks, batch: Batch) -> Array:
        return self.initial_value + nets["q"](batch.decision.observations, batch.decision.actions)

    def value(self, nets: Networks, observations: Array) -> Array:
        return self.initial_value + nets["v"](observations)[:, 0]

    def following(self, nets: Networks, batch: Batch) -> Array:
        """γV(s′), with no gradient."""
        decision = batch.decision
        next_value = self.value(jax.lax.stop_gradient(nets), decision.next_observations)
        return discounted_next_value(
            jnp.clip(next_value, *self.value_range),
            terminal=decision.terminals,
            terminal_value=self.terminal_value,
            discount=decision.discount(self.settings.discount),
        )

    def loss(
        self, nets: Networks, targets: Networks, batch: Batch, step: Step, pin: float | None = None
    ) -> tuple[Array, Metrics, Array]:
        """The loss, its parts, and Q − V. With `pin`, the best level's Q is regressed to that."""
        decision = batch.decision
        advantage = self.q(targets, batch).min(0) - self.value(nets, decision.observations)
        earned = decision.total(self.reward(batch, step), self.settings.discount)
        backup, known = earned + self.following(nets, batch), decision.has_backup
        if pin is not None:
            backup, known = jnp.where(batch.levels == 0, pin, backup), known | (batch.levels == 0)
        q = self.q(nets, batch)
        value_loss = masked_mean(self.maximiser(jnp.where(known, advantage, 0)), known)
        q_loss = masked_mean(jnp.square(q - backup), known).sum()
        metrics = {"value_loss": value_loss, "q_loss": q_loss, "q": q.mean()}
        return value_loss + q_loss, metrics, advantage

    def stage(self, draw: Draw, steps: int, pin: float | None = None) -> Stage:
        """The values alone, for a later stage to weigh its rows by."""
        return descent(
            "values",
            draw=draw,
            networks=lambda rng, _: self.networks(rng),
            loss=lambda nets, targets, batch, step: self.loss(nets, targets, batch, step, pin)[:2],
            optimisers=self.optimisers,
            polyak={"q": self.settings.polyak},
            steps=steps,
        )


def in_sample_stage(values: InSampleValues, source: Literal["equal", "pooled"]) -> Stage:
    """The values, and an actor that clones with weights exp(β(Q − V)), for Q − V per step."""
    settings, shapes = values.settings, values.shapes

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        return {"actor": new_actor(rng, settings, shapes), **values.networks(rng)}

    def loss(nets: Networks, targets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        critic_loss, metrics, advantage = values.loss(nets, targets, batch, step)
        weights = advantage_weights(
            advantage / settings.play, settings.sharpness, settings.max_weight
        )
        actor_loss = cloned(nets["actor"], weights, batch, step, settings)
        return critic_loss + actor_loss, metrics | {"actor_loss": actor_loss}

    return descent(
        "policy",
        draw=Draw(settings.batch_size, source),
        networks=networks,
        loss=loss,
        optimisers={"actor": actor_optimiser(settings), **values.optimisers},
        polyak={"q": settings.polyak},
    )
