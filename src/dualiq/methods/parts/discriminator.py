"""A reward from a classifier of expert against other steps: the logit is a log density ratio."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import softplus
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveInt

from dualiq.methods.cloning import CloningSettings
from dualiq.methods.contract import Batch, Draw, Metrics, Source, Stage, Step
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.values import ValueSettings
from dualiq.networks.mlp import MLP, is_off, slopes
from dualiq.networks.shapes import Shapes

MAX_LOG_RATIO = 7.0  # about where DemoDICE's smoothing of the classifier caps it
# `shaped` is AIRL's: g(s, a) + γh(s′) − h(s), so that g need not explain what a potential can.
Reads = Literal["state", "state-action", "transition", "shaped"]


class ClassifierSettings(ValueSettings, CloningSettings):
    discriminator_penalty: NonNegativeFloat = 0.1


class DiscriminatorSettings(ClassifierSettings):
    discriminator_steps: PositiveInt = 1_000


@dataclass(frozen=True)
class Discriminator:
    """`prior` is the share of the others that is taken to be expert (positive-unlabelled)."""

    settings: ClassifierSettings
    reads: Reads
    others: Source
    prior: float = 0.0

    def networks(self, rng: np.random.Generator, shapes: Shapes) -> Networks:
        states, hidden = shapes.observations, self.settings.critic_hidden
        more = {"state": [], "transition": [states]}.get(self.reads, [shapes.actions])
        nets = {"discriminator": MLP(rng, [states, *more], hidden, 1)}
        return nets | (
            {"potential": MLP(rng, [states], hidden, 1)} if self.reads == "shaped" else {}
        )

    @property
    def optimisers(self) -> dict[str, Adam]:
        return dict.fromkeys(("discriminator", "potential"), Adam(self.settings.critic_rate))

    def loss(self, nets: Networks, expert: Batch, other: Batch, step: Step) -> Array:
        logit, ours, theirs = partial(self._logit, nets), self._inputs(expert), self._inputs(other)
        on_expert = logit(*ours)
        missed, accepted = softplus(-on_expert).mean(), softplus(logit(*theirs)).mean()
        if not is_off(self.prior):
            missed *= self.prior
            accepted = jax.nn.relu(accepted - self.prior * softplus(on_expert).mean())
        count = min(len(ours[0]), len(theirs[0]))
        share = jax.random.uniform(step.stream("mixing"), (count, 1))
        between = jax.tree.map(
            lambda a, b: share * a[:count] + (1 - share) * b[:count], ours, theirs
        )
        penalty = jnp.square(slopes(logit, *between) - 1).mean()
        return missed + accepted + self.settings.discriminator_penalty * penalty

    def stage(self, shapes: Shapes, steps: int) -> Stage:
        def loss(
            nets: Networks, _: Networks, batches: tuple[Batch, Batch], step: Step
        ) -> tuple[Array, Metrics]:
            total = self.loss(nets, *batches, step)
            return total, {"discriminator_loss": total}

        size = self.settings.batch_size
        return descent(
            "discriminator",
            draw=(Draw(size, "best"), Draw(size, self.others)),
            networks=lambda rng, _: self.networks(rng, shapes),
            loss=loss,
            optimisers=self.optimisers,
            steps=steps,
        )

    def log_ratio(self, batch: Batch, step: Step) -> Array:
        """By the networks that `stage` trained."""
        return self.log_ratio_by(step.earlier["discriminator"], batch)

    def log_ratio_by(self, nets: Networks, batch: Batch) -> Array:
        return self._logit(nets, *self._inputs(batch))[:, 0].clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)

    def _logit(self, nets: Networks, *inputs: Array) -> Array:
        if self.reads != "shaped":
            return nets["discriminator"](*inputs)
        states, actions, following = inputs
        shaping = self.settings.discount * nets["potential"](following) - nets["potential"](states)
        return nets["discriminator"](states, actions) + shaping

    def _inputs(self, batch: Batch) -> list[Array]:
        more = {
            "state": [],
            "state-action": [batch.actions],
            "transition": [batch.next_observations],
            "shaped": [batch.actions, batch.next_observations],
        }
        return [batch.observations, *more[self.reads]]
