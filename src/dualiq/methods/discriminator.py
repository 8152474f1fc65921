"""A reward from a classifier of expert against other steps: the logit is a log density ratio."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveInt

from dualiq.methods.cloning import CloningSettings
from dualiq.methods.contract import Batch, Draw, Metrics, Source, Stage, Step
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.values import ValueSettings
from dualiq.networks.mlp import MLP, is_off, slopes
from dualiq.networks.shapes import Shapes

MAX_LOG_RATIO = 7.0  # about where DemoDICE's smoothing of the classifier caps it
Reads = Literal["state", "state-action", "transition"]


class DiscriminatorSettings(ValueSettings, CloningSettings):
    discriminator_steps: PositiveInt = 1_000
    discriminator_penalty: NonNegativeFloat = 0.1


@dataclass(frozen=True)
class Discriminator:
    """`prior` is the share of the others that is taken to be expert (positive-unlabelled)."""

    settings: DiscriminatorSettings
    reads: Reads
    others: Source
    prior: float = 0.0

    def stage(self, shapes: Shapes) -> Stage:
        settings, size = self.settings, self.settings.batch_size

        def loss(
            nets: Networks, _: Networks, batches: tuple[Batch, Batch], step: Step
        ) -> tuple[Array, Metrics]:
            logit, (expert, other) = nets["discriminator"], map(self._inputs, batches)
            on_expert = logit(*expert)
            missed, accepted = (
                jax.nn.softplus(-on_expert).mean(),
                jax.nn.softplus(logit(*other)).mean(),
            )
            if not is_off(self.prior):
                missed *= self.prior
                accepted = jax.nn.relu(accepted - self.prior * jax.nn.softplus(on_expert).mean())
            share = jax.random.uniform(step.stream("mixing"), (size, 1))
            between = jax.tree.map(lambda a, b: share * a + (1 - share) * b, expert, other)
            penalty = jnp.square(slopes(logit, *between) - 1).mean()
            total = missed + accepted + settings.discriminator_penalty * penalty
            return total, {"discriminator_loss": total}

        more = {"state": [], "state-action": [shapes.actions], "transition": [shapes.observations]}
        inputs = [shapes.observations, *more[self.reads]]
        return descent(
            "discriminator",
            draw=(Draw(size, "best"), Draw(size, self.others)),
            networks=lambda rng, _: {"discriminator": MLP(rng, inputs, settings.critic_hidden, 1)},
            loss=loss,
            optimisers={"discriminator": Adam(settings.critic_rate)},
            steps=settings.discriminator_steps,
        )

    def log_ratio(self, batch: Batch, step: Step) -> Array:
        logit = step.earlier["discriminator"]["discriminator"](*self._inputs(batch))
        return logit[:, 0].clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)

    def _inputs(self, batch: Batch) -> list[Array]:
        more = {
            "state": [],
            "state-action": [batch.actions],
            "transition": [batch.next_observations],
        }
        return [batch.observations, *more[self.reads]]
