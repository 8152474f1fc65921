"""Cloning through a model of who acted.

Level k acts clip(π(s) + hₖ(s) + σₖ ε). The habit hₖ is a small network, and 0 for the best level.
Where the levels' states overlap, that tells a habit from the policy, which is left without it.
The noise σₖ then sets how strongly the policy and the habits are regularised.
"""

from typing import TYPE_CHECKING, Annotated, Literal, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.nn import sigmoid
from jax.scipy.special import log_ndtr
from jaxtyping import Array
from pydantic import BeforeValidator, Field, PositiveFloat

from dualiq.data.conduct import is_aimless, persistence
from dualiq.data.levels import Levels
from dualiq.data.spaces import Continuous
from dualiq.data.validation import split_commas
from dualiq.errors import DualiqError
from dualiq.methods.cloning import (
    ActorSettings,
    actor_inputs,
    plan_mask,
    actor_optimiser,
    new_actor,
    weighted_mean,
)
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
CAUTION_ROWS = 3_500  # `caution` is this over the number of rows
MAX_RISK = 0.2
GATE_PENALTY = 0.03  # per unit of risk
OPEN_GATES = 24  # more inputs than this start turned down, or they would swamp the first layer
HABIT_PENALTY = 0.01  # per step of `persistence`
SELF_SUFFICIENT_ROWS, FINAL_PHASE = 5_000, 0.3  # a best level this large gets the last word
SLIGHT_HABIT = 0.003  # a mean square
if TYPE_CHECKING:
    LevelNumbers = tuple[int, ...]
else:
    LevelNumbers = (
        Literal["auto"]
        | Annotated[tuple[Annotated[int, Field(ge=2)], ...], BeforeValidator(split_commas)]
    )


class OperatorSettings(ActorSettings):
    operators: bool = True
    ignored_levels: LevelNumbers = AUTO
    habit_hidden: Widths = (32,)
    habit_penalty: AutoNonNegative = AUTO
    expert_weight: PositiveFloat = 1.0
    caution: AutoNonNegative = AUTO

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        settings = self
        notes: list[str] = []
        space = levels.action_space
        if not (self.operators and self.head == "mean" and isinstance(space, Continuous)):
            return settings.model_copy(update={"operators": False}).decided(
                caution=0.0, habit_penalty=0.0, ignored_levels=()
            ), notes
        best, *lower = levels
        if max(() if self.ignored_levels == AUTO else self.ignored_levels, default=0) > len(levels):
            raise DualiqError(f"ignored_levels names a level past the last, {len(levels)}.")
        if self.ignored_levels == AUTO:
            aimless = [n for n, level in enumerate(lower, 2) if is_aimless(level, levels)]
            notes += [f"Level {n} acts at random, so it is not cloned." for n in aimless]
            settings = settings.decided(ignored_levels=tuple(aimless))
        if len(best) >= SELF_SUFFICIENT_ROWS:
            settings = settings.decided(final_phase=FINAL_PHASE)
        penalty = HABIT_PENALTY * persistence(lower, space)
        return settings.decided(
            caution=CAUTION_ROWS / sum(map(len, levels)), habit_penalty=penalty
        ), notes


def censored_likelihood(actions: Array, mean: Array, log_spread: Array) -> Array:
    """−log p of a Gaussian clipped to ±1, less log σ where the action is inside.

    An action at a bound says only "at least this far".
    """
    z = (actions - mean) * jnp.exp(-log_spread)
    beyond = -log_ndtr(-jnp.sign(actions) * z)
    return jnp.where(jnp.abs(actions) >= AT_BOUND, beyond, z**2 / 2)


def operators_stage(settings: OperatorSettings, shapes: Shapes, draw: Draw) -> Stage:
    """For continuous actions. `draw` must give an equal share of each level, in order."""
    states, actions, levels = shapes.seen, shapes.planned, shapes.levels
    cloned = np.array([number not in settings.ignored_levels for number in range(1, levels + 1)])
    noisy = np.flatnonzero(cloned)[1:] if cloned[1:].any() else np.array([0])

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        return {
            "actor": new_actor(rng, settings, shapes),
            "gates": np.full(states, min(1, OPEN_GATES / states) ** 0.5, np.float32),
            "habits": [
                MLP(rng, [states], settings.habit_hidden, actions, "silu")
                for _ in range(levels - 1)
            ],
            "spreads": np.zeros((levels, actions), np.float32),
        }

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        mask, (low, high) = jnp.tile(step.action_mask, settings.chunk), LOG_SPREADS
        seen, plan = actor_inputs(batch, step, settings), batch.decision.plan
        log_spreads = low + (high - low) * sigmoid(nets["spreads"])
        # Past σ = 1 the actions are mostly at a bound, so a row counts less.
        variances = stop_gradient(jnp.exp(2 * jnp.minimum(log_spreads, 0)))
        noise = variances.mean(-1, where=mask)
        risk = jnp.minimum(settings.caution * noise[noisy].mean(), MAX_RISK)

        own = nets["actor"].mode(
            seen * nets["gates"],
            mask,
            dropout=settings.dropout + (1 - settings.dropout) * risk,
            key=step.stream("dropout"),
        )
        best, *lower = jnp.split(seen, levels)
        shown = [habit(rows) for habit, rows in zip(nets["habits"], lower, strict=True)]
        habits = jnp.stack([jnp.zeros((len(best), actions)), *shown]) * mask
        mean = own + habits.reshape(-1, actions)

        # Times 2σ², it is the squared error wherever no bound is met.
        log_spread = log_spreads[batch.levels]
        surprise = censored_likelihood(plan, mean, stop_gradient(log_spread))
        errors = (2 * variances[batch.levels] * surprise * plan_mask(batch, step)).sum(-1)
        # A habit that is slight beside the noise is probably that noise, and is shrunk away.
        sizes = stop_gradient(jnp.square(habits).mean((1, 2), where=mask))
        shrinkage = settings.habit_penalty * noise / (sizes + SLIGHT_HABIT)
        errors += (shrinkage[:, None] * jnp.square(habits).sum(-1)).reshape(-1)
        weights = jnp.where(
            batch.levels == 0, settings.expert_weight, jnp.asarray(cloned)[batch.levels]
        )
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
