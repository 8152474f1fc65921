"""One offline iteration of relative entropy policy search (Peters, Mülling and Altun).

It is KL dual-V, with the temperature at which the weights stay within a given KL of the data.
"""

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import PositiveFloat

from dualiq.duality.dual import (
    absorbed_rows,
    absorbing_mean,
    bounded_kl_temperature,
    normalised_kl_objective,
)
from dualiq.duality.in_sample import advantage_weights
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Batch, Form, Method, Needs, Stage
from dualiq.methods.parts.dual_v import DualVStageSettings, dual_v_stage
from dualiq.methods.parts.values import RewardScaleSettings
from dualiq.networks.shapes import Shapes


class REPSSettings(DualVStageSettings, RewardScaleSettings):
    kl_bound: PositiveFloat = 0.2


def stages(settings: REPSSettings, shapes: Shapes) -> list[Stage]:
    def objective(flow: Array, residual: Array, batch: Batch) -> tuple[Array, Array]:
        known, idle = batch.has_backup, absorbed_rows(batch.terminals, settings.discount)
        temperature = bounded_kl_temperature(residual, known, settings.kl_bound)
        flow = absorbing_mean(flow, known, idle)
        loss = normalised_kl_objective(flow, residual, known, temperature, idle)
        return loss, advantage_weights(residual / temperature, 1.0, jnp.inf)

    main = dual_v_stage(
        settings,
        shapes,
        objective=objective,
        reward=lambda batch, _: settings.reward_scale * batch.rewards,
        source="pooled",
        restarts=False,
        initial_value=settings.initial_value,
    )
    return [main]


REPS = Method(
    name="reps",
    summary="The best reweighting of the data within a bound on its KL divergence.",
    settings=REPSSettings,
    needs=Needs(rewards=True),
    stages=stages,
    policy=trained_actor,
    form=Form("V", "full", "regularised RL"),
)
