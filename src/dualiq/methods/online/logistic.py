"""Logistic Q-learning (Bas-Serrano, Curi, Krause and Neu) and P2IL (Viano et al.).

Both minimise the logistic Bellman error on the newest episodes, and multiply the policy by
exp(Q/τ). The network holds the product, τ log π_old + Q, and its target copy stands for π_old.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from dualiq.data.levels import Levels
from dualiq.duality.bellman import discounted_next_value
from dualiq.duality.dual import absorbed_rows, absorbing_mean, normalised_kl_objective
from dualiq.duality.inverse_q import soft_value
from dualiq.errors import DualiqError
from dualiq.methods.contract import (
    Batch,
    Draw,
    Form,
    Method,
    Metrics,
    Needs,
    OpenShare,
    Results,
    Size,
    Stage,
    Step,
)
from dualiq.methods.descent import Adam, Loss, Networks, descent
from dualiq.methods.parts.exploring import OnlineSettings, exploring
from dualiq.methods.parts.values import CriticSettings, RewardScaleSettings
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes

MIN_LOG_POLICY = -5.0  # or an action that was once bad could never come back


class LogisticSettings(CriticSettings, OnlineSettings):
    batch_size: Size = 256
    critic_rate: PositiveFloat = 1e-3
    polyak: OpenShare = 0.003
    temperature: PositiveFloat = 1.0
    recent: PositiveInt = 2_000


class LogisticQSettings(LogisticSettings, RewardScaleSettings):
    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        if len(levels) > 1:
            raise DualiqError("logistic-q learns from its own episodes alone; give no data.")
        return self, []


class P2ILSettings(LogisticSettings):
    critic_rate: PositiveFloat = 3e-3
    reward_penalty: NonNegativeFloat = 0.2

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        if len(levels) > 2:
            raise DualiqError("p2il learns from an expert and its own episodes; give one data set.")
        return self, []


def logistic_error(
    nets: Networks, targets: Networks, batch: Batch, settings: LogisticSettings, offset: float = 0.0
) -> Array:
    """τ log E exp((r + γV′ − Q)/τ) + E[V − γV′], where V is Q's soft maximum under π_old."""
    tau, states = settings.temperature, jnp.stack([batch.observations, batch.next_observations])
    product = offset + nets["q"](states)
    here, following = soft_value(jnp.moveaxis(product, -1, 0), tau)
    following = discounted_next_value(
        following, terminal=batch.terminals, terminal_value=0.0, discount=settings.discount
    )
    log_old = jax.nn.log_softmax(targets["q"](batch.observations) / tau).clip(MIN_LOG_POLICY)
    q = ((product[0] - tau * log_old) * batch.actions).sum(-1)
    known, idle = batch.has_backup, absorbed_rows(batch.terminals, settings.discount)
    flow = absorbing_mean(here - following, known, idle)
    return normalised_kl_objective(flow, batch.rewards + following - q, known, tau, idle)


def _stages(
    settings: LogisticSettings, shapes: Shapes, loss: Loss, learns_reward: bool
) -> list[Stage]:
    states, hidden, size = shapes.observations, settings.critic_hidden, settings.batch_size

    def networks(rng: np.random.Generator, _: Results) -> Networks:
        nets = {"q": MLP(rng, [states], hidden, shapes.actions)}
        return nets | (
            {"reward": MLP(rng, [states, shapes.actions], hidden, 1)} if learns_reward else {}
        )

    stage = descent(
        "policy",
        draw=(
            Draw(size, "pooled" if shapes.levels == 1 else "rest", recent=settings.recent),
            Draw(size, "best"),
        ),
        networks=networks,
        loss=loss,
        optimisers=dict.fromkeys(("q", "reward"), Adam(settings.critic_rate, cosine=True)),
        polyak={"q": settings.polyak},
    )
    return [exploring(stage, settings.temperature)]


def logistic_q_stages(settings: LogisticQSettings, shapes: Shapes) -> list[Stage]:
    def loss(
        nets: Networks, targets: Networks, batches: tuple[Batch, Batch], step: Step
    ) -> tuple[Array, Metrics]:
        batch = batches[0]._replace(rewards=settings.reward_scale * batches[0].rewards)
        error = logistic_error(nets, targets, batch, settings, settings.initial_value)
        return error, {"q_loss": error}

    return _stages(settings, shapes, loss, learns_reward=False)


def p2il_stages(settings: P2ILSettings, shapes: Shapes) -> list[Stage]:
    def loss(
        nets: Networks, targets: Networks, batches: tuple[Batch, Batch], step: Step
    ) -> tuple[Array, Metrics]:
        """The reward is that under which the expert most outdoes the policy's next step."""
        (batch, expert), idle = batches, absorbed_rows(batches[1].terminals, settings.discount)
        ours, theirs = (nets["reward"](b.observations, b.actions)[:, 0] for b in batches)
        error = logistic_error(nets, targets, batch._replace(rewards=ours), settings)
        earned = absorbing_mean(theirs, expert.has_backup, idle)
        # Measured from the last bias, which is what any step earns over having terminated.
        (usual,) = nets["reward"].biases[-1]
        sizes = usual**2 + (ours - usual) ** 2 + (theirs - usual) ** 2
        penalty = settings.reward_penalty * sizes.mean()
        return error - earned + penalty, {"q_loss": error, "expert_reward": earned}

    return _stages(settings, shapes, loss, learns_reward=True)


LOGISTIC_Q = Method(
    name="logistic-q",
    summary="On-policy RL by a convex Bellman error.",
    settings=LogisticQSettings,
    needs=Needs(levels=0, rewards=True, accepts_continuous=False, environment=True),
    stages=logistic_q_stages,
    policy=lambda results: [results["policy"]["q"]],
    form=Form("Q and V", "full", "regularised RL"),
)
P2IL = Method(
    name="p2il",
    summary="On-policy imitation: logistic-q, with the reward learned in the same loss.",
    settings=P2ILSettings,
    needs=Needs(accepts_continuous=False, environment=True),
    stages=p2il_stages,
    policy=LOGISTIC_Q.policy,
    outputs=lambda results: {"recovered": results["policy"]["reward"]},
    form=Form("Q and V", "full", "match the expert's cost"),
)
