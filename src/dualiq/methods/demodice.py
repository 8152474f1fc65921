"""DemoDICE (Kim et al.): a discriminator's reward, KL dual-V, and cloning weighted by its ratio."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.dual_v import kl_dual_value
from dualiq.duality.in_sample import advantage_weights
from dualiq.methods.cloning import (
    CloningSettings,
    actor_optimiser,
    actor_outputs,
    new_actor,
    trained_actor,
    weighted_cloning,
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
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes

MAX_LOG_RATIO = 7.0  # about where the authors' smoothing of the classifier caps it
Batches = tuple[Batch, Batch]


class DemoDICESettings(CloningSettings):
    final_phase: Share = 0.0
    discriminator_steps: PositiveInt = 1_000
    critic_hidden: Widths = (128, 128)
    critic_rate: PositiveFloat = 3e-4
    discount: OpenShare = 0.99
    alpha: NonNegativeFloat = 1.0
    discriminator_penalty: NonNegativeFloat = 0.1
    value_penalty: NonNegativeFloat = 1e-4


def slopes(network: Callable[..., Array], *inputs: Array) -> Array:
    """The norm of each row's gradient with respect to its inputs."""
    gradients = jax.grad(lambda xs: network(*xs).sum())(inputs)
    return jnp.sqrt(sum(jnp.square(gradient).sum(-1) for gradient in gradients) + 1e-8)


def stages(settings: DemoDICESettings, shapes: Shapes) -> list[Stage]:
    hidden, critic = settings.critic_hidden, Adam(settings.critic_rate)

    def classify(
        nets: Networks, _: Networks, batches: Batches, step: Step
    ) -> tuple[Array, Metrics]:
        """Expert against all data, so that the logit is the log ratio of their densities."""
        expert, union = ((batch.observations, batch.actions) for batch in batches)
        logit = nets["discriminator"]
        error = jax.nn.softplus(-logit(*expert)).mean() + jax.nn.softplus(logit(*union)).mean()
        share = jax.random.uniform(step.stream("mixing"), (settings.batch_size, 1))
        between = jax.tree.map(lambda a, b: share * a + (1 - share) * b, expert, union)
        penalty = jnp.square(slopes(logit, *between) - 1).mean()
        loss = error + settings.discriminator_penalty * penalty
        return loss, {"discriminator_loss": loss}

    def improve(nets: Networks, _: Networks, batches: Batches, step: Step) -> tuple[Array, Metrics]:
        (batch, initial), value, temperature = batches, nets["v"], 1 + settings.alpha
        logit = step.earlier["discriminator"]["discriminator"](batch.observations, batch.actions)
        reward = logit.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)
        start = value(initial.observations)[:, 0]
        # A termination restarts. Left as a dead end, it would get no weight even as a success.
        following = discounted_next_value(
            value(batch.next_observations)[:, 0],
            terminal=batch.terminals,
            terminal_value=start.mean(),
            discount=settings.discount,
        )
        residual = reward[:, 0] + following - value(batch.observations)[:, 0]
        value_loss = (
            kl_dual_value(
                start,
                residual,
                batch.has_backup,
                discount=settings.discount,
                temperature=temperature,
            )
            + settings.value_penalty * jnp.square(slopes(value, batch.observations)).mean()
        )
        known = jnp.where(batch.has_backup, residual, masked_mean(residual, batch.has_backup))
        weights = advantage_weights(known, 1 / temperature, jnp.inf)
        outputs = actor_outputs(nets["actor"], batch, step, settings)
        actor_loss = weighted_cloning(outputs, weights, batch, step, settings, shapes)
        return value_loss + actor_loss, {"value_loss": value_loss, "actor_loss": actor_loss}

    def policy_networks(rng: np.random.Generator, _: Results) -> Networks:
        value = MLP(rng, [shapes.observations], hidden, 1)
        return {"v": value, "actor": new_actor(rng, settings, shapes)}

    size, inputs = settings.batch_size, [shapes.observations, shapes.actions]
    return [
        descent(
            "discriminator",
            draw=(Draw(size, "best"), Draw(size, "pooled")),
            networks=lambda rng, _: {"discriminator": MLP(rng, inputs, hidden, 1)},
            loss=classify,
            optimisers={"discriminator": critic},
            steps=settings.discriminator_steps,
        ),
        descent(
            "policy",
            draw=(Draw(size, "pooled"), Draw(size, "pooled", initial=True)),
            networks=policy_networks,
            loss=improve,
            optimisers={"v": critic, "actor": actor_optimiser(settings)},
        ),
    ]


DEMODICE = Method(
    name="demodice",
    summary="Cloning weighted by a visitation ratio towards the best level.",
    settings=DemoDICESettings,
    needs=Needs(levels=2),
    stages=stages,
    policy=trained_actor,
)
