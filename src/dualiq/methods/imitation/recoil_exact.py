"""ReCOIL-Q and ReCOIL-V: the duals of matching βd + (1 − β)dˢ to βdᴱ + (1 − β)dˢ."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array
from pydantic import NonNegativeFloat

from dualiq.data.levels import Levels
from dualiq.duality.bellman import masked_mean
from dualiq.duality.dual import mixture_objective, mixture_visitation
from dualiq.methods.cloning import trained_actor
from dualiq.methods.contract import Batch, Draw, Form, Method, Needs, OpenShare, Stage, Step
from dualiq.methods.parts.dual_v import DualVStageSettings, dual_v_stage
from dualiq.methods.parts.recovery import RecoverySettings, recovered_reward, recovery_stage
from dualiq.methods.parts.soft_q import (
    PureSoftQSettings,
    Values,
    implied_reward,
    soft_policy,
    soft_q_stage,
)
from dualiq.methods.parts.values import DivergenceSettings
from dualiq.networks.shapes import Shapes


class MixtureSettings(DivergenceSettings):
    beta: OpenShare = 0.5


class ReCOILQSettings(RecoverySettings, MixtureSettings, PureSoftQSettings):
    conservatism: NonNegativeFloat = 0.0


class ReCOILVSettings(MixtureSettings, DualVStageSettings):
    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        self.require_reachable_start(levels, self.discount)
        return self, []


def _share(settings: MixtureSettings, batch: Batch) -> Array:
    """Turns a mean over two equal halves into one over the mixture."""
    return 2 * jnp.where(batch.levels == 0, settings.beta, 1 - settings.beta)


def _objective(settings: MixtureSettings, flow: Array, residual: Array, batch: Batch) -> Array:
    return _share(settings, batch) * mixture_objective(
        flow, residual, settings.conjugate, beta=settings.beta, unranked=batch.levels > 0
    )


def q_stages(settings: ReCOILQSettings, shapes: Shapes) -> list[Stage]:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        # Every logged state counts as an initial one, and a termination leads to one.
        restart = settings.discount * values.value.mean()
        residual = jnp.where(batch.terminals, restart, values.next_value) - values.q
        flow = (1 - settings.discount) * values.own_value
        return _objective(settings, flow, residual, batch)

    draw = Draw(settings.batch_size, "halves")
    return [
        soft_q_stage(settings, shapes, objective=objective, draw=draw),
        recovery_stage(settings, shapes, draw, partial(implied_reward, settings, 0.0)),
    ]


def v_stages(settings: ReCOILVSettings, shapes: Shapes) -> list[Stage]:
    def objective(flow: Array, residual: Array, batch: Batch) -> tuple[Array, Array]:
        # The ratio alone is 1 at the optimum, and would clone the whole mixture.
        visitation = mixture_visitation(
            settings.ratio(residual), beta=settings.beta, unranked=batch.levels > 0
        )
        loss = masked_mean(_objective(settings, flow, residual, batch), batch.has_backup)
        return loss, _share(settings, batch) * jax.nn.relu(visitation)

    return [
        dual_v_stage(
            settings,
            shapes,
            objective=objective,
            reward=lambda *_: 0.0,
            source="halves",
            restarts=True,
        )
    ]


RECOIL_Q = Method(
    name="recoil-q",
    summary="ReCOIL's exact two-player objective over Q and a policy.",
    settings=ReCOILQSettings,
    needs=Needs(levels=2),
    stages=q_stages,
    policy=soft_policy,
    outputs=recovered_reward,
    form=Form("Q", "full", "match mixtures with the expert"),
)
RECOIL_V = Method(
    name="recoil-v",
    summary="ReCOIL's exact objective over V, with cloning weighted by its visitation.",
    settings=ReCOILVSettings,
    needs=Needs(levels=2),
    stages=v_stages,
    policy=trained_actor,
    form=Form("V", "full", "match mixtures with the expert"),
)
