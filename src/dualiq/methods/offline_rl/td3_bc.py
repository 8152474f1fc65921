"""TD3+BC (Fujimoto and Gu), and two imitation methods that the SMODICE paper builds on it:
ORIL (Zolna et al.) and RCE (Eysenbach et al.).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array
from optax import sigmoid_binary_cross_entropy
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.methods.cloning import (
    CloningSettings,
    actor_optimiser,
    new_actor,
    trained_actor,
    weighted_mean,
)
from dualiq.methods.contract import (
    Batch,
    Draw,
    Method,
    Metrics,
    Needs,
    OpenShare,
    Results,
    Share,
    Source,
    Stage,
    Step,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.discriminator import Discriminator, DiscriminatorSettings
from dualiq.methods.parts.values import CriticSettings, RewardScaleSettings
from dualiq.networks.critics import Critics
from dualiq.networks.shapes import Shapes, noise
from dualiq.policy.heads.mean import squared_error

NOISE_CLIP = 0.5
MAX_ODDS = 10.0

# From the networks, Q(s, a), the target's Q(s′, π), the batch and the expert's batch.
CriticLoss = Callable[[Networks, Array, Array, Batch, Batch, Step], Array]


class DeterministicSettings(CriticSettings, CloningSettings):
    final_phase: Share = 0.0
    critic_rate: PositiveFloat = 5e-4
    layer_norm: bool = True
    alpha: NonNegativeFloat = 2.5
    target_noise: NonNegativeFloat = 0.2


class TD3BCSettings(DeterministicSettings, RewardScaleSettings):
    pass


class ORILSettings(DeterministicSettings, DiscriminatorSettings):
    eta: OpenShare = 0.5


class RCESettings(DeterministicSettings):
    alpha: NonNegativeFloat = 0.5


def deterministic_stage(
    settings: DeterministicSettings,
    shapes: Shapes,
    critic_loss: CriticLoss,
    source: Source,
    initial_value: float = 0.0,
    logarithmic: bool = False,
) -> Stage:
    """The actor maximises α Q/mean|Q| less its mean squared distance from the logged action.

    With `logarithmic`, the critics give log Q.
    """

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        critics = Critics(rng, shapes, settings.critic_hidden, settings.layer_norm)
        return {"q": critics, "actor": new_actor(rng, settings, shapes)}

    def loss(
        nets: Networks, targets: Networks, batches: tuple[Batch, Batch], step: Step
    ) -> tuple[Array, Metrics]:
        (batch, expert), mask = batches, step.action_mask
        jitter = settings.target_noise * noise(step.stream("target"), batch.actions.shape)
        planned = targets["actor"].mode(batch.next_observations, mask)
        planned = (planned + jitter.clip(-NOISE_CLIP, NOISE_CLIP)).clip(-1, 1) * mask
        next_q = initial_value + targets["q"](batch.next_observations, planned).min(0)
        q = initial_value + nets["q"](batch.observations, batch.actions)
        q_loss = critic_loss(nets, q, next_q, batch, expert, step)

        chosen = nets["actor"].mode(
            batch.observations, mask, dropout=settings.dropout, key=step.stream("dropout")
        )
        first = stop_gradient(nets["q"]).members[0]
        own = initial_value + first(batch.observations, chosen)
        own = jnp.exp(own - stop_gradient(own.max())) if logarithmic else own
        gain = settings.alpha * own.mean() / (stop_gradient(jnp.abs(own).mean()) + 1e-6)
        errors = squared_error(chosen, batch.actions, mask) / mask.sum()
        error = weighted_mean(errors, 1.0, batch, step, settings)
        actor_loss = error - gain
        return q_loss + actor_loss, {"q_loss": q_loss, "actor_loss": actor_loss, "q": q.mean()}

    return descent(
        "policy",
        draw=(Draw(settings.batch_size, source), Draw(settings.batch_size, "best")),
        networks=networks,
        loss=loss,
        optimisers={"q": Adam(settings.critic_rate), "actor": actor_optimiser(settings)},
        polyak=dict.fromkeys(("q", "actor"), settings.polyak),
    )


def _temporal_difference(reward: Callable[[Batch, Step], Array], discount: float) -> CriticLoss:
    def loss(_: Networks, q: Array, next_q: Array, batch: Batch, __: Batch, step: Step) -> Array:
        backup = reward(batch, step) + discounted_next_value(
            next_q, terminal=batch.terminals, terminal_value=0.0, discount=discount
        )
        return masked_mean(jnp.square(q - backup), batch.has_backup).sum()

    return loss


def td3_bc_stages(settings: TD3BCSettings, shapes: Shapes) -> list[Stage]:
    loss = _temporal_difference(lambda b, _: settings.reward_scale * b.rewards, settings.discount)
    return [deterministic_stage(settings, shapes, loss, "pooled", settings.initial_value)]


def oril_stages(settings: ORILSettings, shapes: Shapes) -> list[Stage]:
    """The reward is the probability that a state is the expert's."""
    judge = Discriminator(settings, "state", "rest", prior=settings.eta)
    loss = _temporal_difference(lambda *at: jax.nn.sigmoid(judge.log_ratio(*at)), settings.discount)
    first = judge.stage(shapes, settings.discriminator_steps)
    return [first, deterministic_stage(settings, shapes, loss, "rest")]


def rce_stages(settings: DeterministicSettings, shapes: Shapes) -> list[Stage]:
    """The critics are logits, whose odds are the discounted chance of an expert's state."""

    def loss(
        nets: Networks, q: Array, next_q: Array, batch: Batch, expert: Batch, step: Step
    ) -> Array:
        # Any action counts there. The actor's own, being one point, would only reinforce itself.
        arrived = jax.nn.softplus(-nets["q"](expert.observations, batch.actions)).mean(-1)
        odds = discounted_next_value(
            jnp.exp(jnp.minimum(next_q, jnp.log(MAX_ODDS))),
            terminal=batch.terminals,
            terminal_value=0.0,
            discount=settings.discount,
        )
        on_the_way = (1 + odds) * sigmoid_binary_cross_entropy(q, odds / (1 + odds))
        return ((1 - settings.discount) * arrived + masked_mean(on_the_way, batch.has_backup)).sum()

    return [deterministic_stage(settings, shapes, loss, "rest", logarithmic=True)]


_FROM_STATES = Needs(levels=2, expert_actions=False, accepts_discrete=False)
TD3_BC = Method(
    name="td3-bc",
    summary="TD3 with a cloning term, from logged rewards.",
    settings=TD3BCSettings,
    needs=Needs(rewards=True, accepts_discrete=False),
    stages=td3_bc_stages,
    policy=trained_actor,
)
ORIL = Method(
    name="oril",
    summary="td3-bc on a positive-unlabelled classifier of the expert's states.",
    settings=ORILSettings,
    needs=_FROM_STATES,
    stages=oril_stages,
    policy=trained_actor,
)
RCE = Method(
    name="rce",
    summary="td3-bc on a recursive classifier of whether the expert's states will be reached.",
    settings=RCESettings,
    needs=_FROM_STATES,
    stages=rce_stages,
    policy=trained_actor,
)
