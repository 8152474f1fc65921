"""Cloning through a model of who acted.

Level k acts clip(π(s) + hₖ(s) + σₖ ε). The habit hₖ is a small network, and 0 for the best level.
Where the levels' states overlap, that tells a habit from the policy, which is left without it.
The noise σₖ then sets how strongly the policy and the habits are regularised.
"""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.nn import sigmoid
from jax.scipy.special import log_ndtr
from jaxtyping import Array

from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.cloning import actor_inputs, actor_optimiser, new_actor, weighted_mean
from dualiq.methods.contract import (
    AUTO,
    AutoNonNegative,
    Batch,
    Draw,
    Metrics,
    Results,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes

LOG_SPREADS = (-3.0, 1.0)  # a column that is always at a bound would push σ up for ever
AT_BOUND = 1 - 1e-6
MAX_RISK = 0.2
GATE_PENALTY = 0.03  # per unit of risk
OPEN_GATES = 24  # more inputs than this start turned down, or they would swamp the first layer
SLIGHT_HABIT = 0.003  # a mean square


class OperatorSettings(ActorSettings):
    habit_hidden: Widths = (32,)
    habit_penalty: AutoNonNegative = AUTO
    caution: AutoNonNegative = AUTO


def censored_likelihood(actions: Array, mean: Array, log_spread: Array) -> Array:
    """−log p of a Gaussian clipped to ±1, less log σ where the action is inside.

    An action at a bound says only "at least this far".
    """
    z = (actions - mean) * jnp.exp(-log_spread)
    beyond = -log_ndtr(-jnp.sign(actions) * z)
    return jnp.where(jnp.abs(actions) >= AT_BOUND, beyond, z**2 / 2)


def operators_stage(
    settings: OperatorSettings,
    shapes: Shapes,
    draw: Draw,
    copies: Sequence[int],
    level_weights: Sequence[float],
) -> Stage:
    """For a one-step mean. `draw` gives equal shares of its levels. `copies` have habits."""
    assert draw.levels is not None
    states, actions, drawn = shapes.seen, shapes.planned, draw.levels

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        return {
            "actor": new_actor(rng, settings, shapes),
            "gates": np.full(states, min(1, OPEN_GATES / states) ** 0.5, np.float32),
            "habits": [MLP(rng, [states], settings.habit_hidden, actions, "silu") for _ in copies],
            "spreads": np.zeros((shapes.levels, actions), np.float32),
        }

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        mask, (low, high) = step.action_mask, LOG_SPREADS
        seen, plan = actor_inputs(batch, step, settings), batch.decision.plan
        log_spreads = low + (high - low) * sigmoid(nets["spreads"])
        # Past σ = 1 the actions are mostly at a bound, so a row counts less.
        variances = stop_gradient(jnp.exp(2 * jnp.minimum(log_spreads, 0)))
        noise = variances.mean(-1, where=mask)
        risk = jnp.minimum(settings.caution * noise[np.array(copies)].mean(), MAX_RISK)

        own = nets["actor"].mode(
            seen * nets["gates"],
            mask,
            dropout=settings.dropout + (1 - settings.dropout) * risk,
            key=step.stream("dropout"),
        )
        parts = dict(zip(drawn, jnp.split(seen, len(drawn)), strict=True))
        shown = {n: habit(parts[n]) for n, habit in zip(copies, nets["habits"], strict=True)}
        none = jnp.zeros_like(shown[copies[0]])
        habits = jnp.stack([shown.get(number, none) for number in drawn]) * mask
        mean = own + habits.reshape(-1, actions)

        # Times 2σ², it is the squared error wherever no bound is met.
        log_spread = log_spreads[batch.levels]
        misfit = censored_likelihood(plan, mean, stop_gradient(log_spread))
        errors = (2 * variances[batch.levels] * misfit * mask).sum(-1)
        # A habit that is slight beside the noise is probably that noise, and is shrunk away.
        sizes = stop_gradient(jnp.square(habits).mean((1, 2), where=mask))
        shrinkage = settings.habit_penalty * noise[np.array(drawn)] / (sizes + SLIGHT_HABIT)
        errors += (shrinkage[:, None] * jnp.square(habits).sum(-1)).reshape(-1)
        weights = jnp.asarray(level_weights)[batch.levels]
        actor_loss = weighted_mean(errors, weights, batch, step, settings)

        noise_fit = censored_likelihood(plan, stop_gradient(mean), log_spread)
        noise_fit += jnp.where(jnp.abs(plan) >= AT_BOUND, 0, log_spread)
        openness = GATE_PENALTY * risk * jnp.abs(nets["gates"]).sum()
        total = actor_loss + openness + (noise_fit * mask).sum(-1).mean()
        return total, {"actor_loss": actor_loss, "risk": risk}

    optimisers = {
        "actor": actor_optimiser(settings),
        "gates": Adam(1e-2, 0.1, cosine=True),
        "habits": Adam(3e-3, 0.1, cosine=True),
        "spreads": Adam(2e-2),
    }
    return descent("policy", draw=draw, networks=networks, loss=loss, optimisers=optimisers)


def gated_actor(results: Results) -> list[MLP]:
    """The actor, with any gates folded into its first layer."""
    actor, gates = results["policy"]["actor"], results["policy"].get("gates")
    if gates is None:
        return [actor]
    first = actor.input_weights[0] * gates[:, None]
    return [eqx.tree_at(lambda net: net.input_weights[0], actor, first)]
