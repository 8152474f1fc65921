"""GoFAR (Ma et al.): χ² dual-V for reaching goals, which hindsight supplies."""

from typing import ClassVar

import jax.numpy as jnp
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.methods.actor_settings import ONE_STEP
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Batch, Form, Method, Needs, OpenShare, Stage
from dualiq.methods.parts.dual_v import DualVStageSettings, dual_v_stage, pointwise
from dualiq.methods.parts.values import DivergenceSettings
from dualiq.networks.shapes import Shapes


class GoFARSettings(DualVStageSettings, DivergenceSettings):
    alpha: PositiveFloat = 0.1
    discount: OpenShare = 0.98
    critic_rate: PositiveFloat = 1e-3
    tolerance: NonNegativeFloat = 0.05

    cannot_use: ClassVar[dict[str, str]] = dict.fromkeys(
        ONE_STEP, "gofar gives each single step a goal of its own"
    )


def stages(settings: GoFARSettings, shapes: Shapes) -> list[Stage]:
    assert shapes.goal_columns is not None
    achieved, desired = (slice(columns.start, columns.stop) for columns in shapes.goal_columns)

    def hindsight(batch: Batch) -> Batch:
        """The episode ends at the new goal, and nowhere else."""
        goals = batch.goals[:, achieved]
        missed_by = jnp.abs(batch.next_observations[:, achieved] - goals).max(-1)
        return batch._replace(
            observations=batch.observations.at[:, desired].set(goals),
            next_observations=batch.next_observations.at[:, desired].set(goals),
            terminals=missed_by <= settings.tolerance,
        )

    main = dual_v_stage(
        settings,
        shapes,
        objective=pointwise(settings, settings.alpha),
        reward=lambda *_: -1.0,
        source="pooled",
        restarts=False,
        full_gradient=False,
        hindsight=hindsight,
    )
    return [main]


GOFAR = Method(
    name="gofar",
    summary="Reaching any goal, from logs that happened to pass it.",
    settings=GoFARSettings,
    needs=Needs(goals=True),
    stages=stages,
    policy=trained_actor,
    form=Form("V", "semi", "regularised RL, for goals"),
)
