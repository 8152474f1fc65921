"""Recovering the reward that trained soft critics imply."""

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import PositiveInt

from dualiq.duality.bellman import masked_mean
from dualiq.methods.contract import Batch, Draw, Metrics, Results, Stage, Step, Widths
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.soft_q import SoftQSettings, soft_values
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes


class RecoverySettings(SoftQSettings):
    recovery_steps: PositiveInt = 500
    recovery_hidden: Widths = (128, 128)


def recovery_stage(
    settings: RecoverySettings, shapes: Shapes, draw: Draw, terminal_value: float = 0.0
) -> Stage:
    """Regress on Q − γV(s′), which gives its expectation over s′: a reward of (s, a) alone."""

    def loss(nets: Networks, _: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        trained = step.earlier["policy"]
        values = soft_values(trained, trained["q"], batch, step, settings, terminal_value)
        reward = nets["recovered"](batch.observations, batch.actions)[:, 0]
        implied = values.q.mean(0) - values.next_value
        error = masked_mean(jnp.square(reward - implied), batch.has_backup)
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
