"""Recovering the reward that trained values imply."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import PositiveInt

from dualiq.duality.bellman import masked_mean
from dualiq.methods.contract import Batch, Draw, Metrics, Results, Settings, Stage, Step, Widths
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes


class RecoverySettings(Settings):
    recovery_steps: PositiveInt = 500
    recovery_hidden: Widths = (128, 128)


def recovery_stage(
    settings: RecoverySettings, shapes: Shapes, draw: Draw, implied: Callable[[Batch, Step], Array]
) -> Stage:
    """Regress on Q − γV(s′), which gives its expectation over s′: a reward of (s, a) alone."""

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        reward = nets["recovered"](batch.observations, batch.actions)[:, 0]
        error = masked_mean(jnp.square(reward - implied(batch, step)), batch.has_backup)
        return error, {"recovery_loss": error}

    inputs = [shapes.observations, shapes.actions]
    return descent(
        "recovery",
        draw=draw,
        networks=lambda rng, _: {"recovered": MLP(rng, inputs, settings.recovery_hidden, 1)},
        loss=loss,
        optimisers={"recovered": Adam(3e-3, cosine=True)},
        steps=settings.recovery_steps,
    )


def recovered_reward(results: Results) -> dict[str, MLP]:
    return results["recovery"]
