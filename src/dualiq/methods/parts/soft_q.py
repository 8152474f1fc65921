"""A conservative soft actor-critic. The method supplies the critic's objective."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PRNGKeyArray
from pydantic import NonNegativeFloat, PositiveFloat

from dualiq.duality.bellman import discounted_next_value, masked_mean
from dualiq.duality.inverse_q import squared_regulariser
from dualiq.methods.cloning import (
    actor_optimiser,
)
from dualiq.methods.contract import (
    Batch,
    Draw,
    Dropout,
    Metrics,
    Results,
    Share,
    Stage,
    Step,
    Widths,
)
from dualiq.methods.descent import Adam, Loss, Networks, descent
from dualiq.methods.parts.soft_agents import Agent, SoftQSettings, soft_agent
from dualiq.networks.critics import Critics
from dualiq.networks.mlp import MLP, is_off
from dualiq.networks.shapes import Shapes
from dualiq.policy.forward import Activation


class PureSoftQSettings(SoftQSettings):
    """With no cloning term, the critic alone has to hold the actor to the data, and soon."""

    conservatism: NonNegativeFloat = 10.0
    critic_rate: PositiveFloat = 1e-3
    critic_l2: NonNegativeFloat = 0.0
    actor_hidden: Widths = (256, 256)
    activation: Activation = "relu"
    dropout: Dropout = 0.0
    actor_rate: PositiveFloat = 1e-3
    final_phase: Share = 0.0


WITHOUT_CLONING = {"cloning": 0.0} | {
    name: value for name, value in PureSoftQSettings() if value != getattr(SoftQSettings(), name)
}


class Values(NamedTuple):
    """Per sample. The compiler drops those that an objective does not use."""

    q: Array  # Q(s, a), a row per critic
    value: Array  # V(s)
    own_value: Array  # V(s) by each critic alone. Lowering only their minimum would part them.
    next_value: Array  # γ V(s′), with a gradient
    next_target: Array  # γ V(s′) from the target critics, capped


Objective = Callable[[Values, Batch, Step], Array]


def bellman_error(reward_scale: float) -> Objective:
    def objective(values: Values, batch: Batch, step: Step) -> Array:
        return squared_regulariser(values.q, values.next_target, reward_scale * batch.rewards)

    return objective


class Problem(NamedTuple):
    """What `descent` is given."""

    draw: Any
    networks: Callable[[np.random.Generator, Results], Networks]
    loss: Loss
    optimisers: Mapping[str, Adam]


@dataclass(frozen=True)
class Partner:
    """More networks, which learn beside the critics on a second batch."""

    draw: Draw
    networks: Callable[[np.random.Generator], Networks]
    optimisers: Mapping[str, Adam]
    loss: Callable[[Networks, Batch, Batch, Step], Metrics]  # its terms, from both batches
    reward: Callable[[Networks, Batch], Array] | None = None  # in place of the data's

    def beside(self, main: Problem) -> Problem:
        def loss(
            nets: Networks, targets: Networks, drawn: Any, step: Step
        ) -> tuple[Array, Metrics]:
            batch, second = drawn
            terms = self.loss(nets, batch, second, step)
            if self.reward:
                batch = batch._replace(rewards=stop_gradient(self.reward(nets, batch)))
            total, metrics = main.loss(nets, targets, batch, step)
            return sum(terms.values(), total), terms | metrics

        return Problem(
            (main.draw, self.draw),
            lambda rng, earlier: main.networks(rng, earlier) | self.networks(rng),
            loss,
            {**main.optimisers, **self.optimisers},
        )


def soft_q_stage(
    settings: SoftQSettings,
    shapes: Shapes,
    *,
    objective: Objective,
    draw: Draw,
    terminal_value: float = 0.0,
    positive: bool = False,
    partner: Partner | None = None,
    entropy: float | None = None,
    after: str | None = None,
) -> Stage:
    """`objective` gives the critics' loss per sample. `positive` keeps Q above zero.

    With an `entropy` per column, an actor's temperature is learned to keep it. `after` names an
    earlier stage whose networks this one takes over.
    """
    agent = soft_agent(settings, shapes.discrete, entropy)

    def networks(rng: np.random.Generator, earlier: Results) -> Networks:
        critics = Critics(rng, shapes, settings.critic_hidden, positive=positive)
        return {"q": critics, **agent.networks(rng, shapes)}

    optimisers = {
        "actor": actor_optimiser(settings, l2=settings.actor_l2),
        "q": Adam(settings.critic_rate, l2=settings.critic_l2),
        "log_temperature": Adam(settings.critic_rate),
    }
    problem = Problem(draw, networks, _loss(agent, objective, terminal_value), optimisers)
    if partner:
        problem = partner.beside(problem)
    if after:
        problem = problem._replace(networks=lambda _, earlier: earlier[after])
    return descent("policy", **problem._asdict(), polyak={"q": settings.polyak})


def _loss(agent: Agent, objective: Objective, terminal_value: float) -> Loss:
    settings = agent.settings

    def loss(nets: Networks, targets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        values = soft_values(agent, nets, targets["q"], batch, step, terminal_value)
        total = masked_mean(objective(values, batch, step), batch.has_backup).mean()
        metrics = {"q_loss": total, "q": values.q.mean()}
        if not is_off(settings.conservatism):
            q = values.q - settings.initial_value
            metrics["conservative"] = agent.conservative(nets, q, batch, step)
            total += settings.conservatism * metrics["conservative"]
        own_loss, own_metrics = agent.loss(nets, batch, step)
        return total + own_loss, metrics | own_metrics

    return loss


def soft_values(
    agent: Agent, nets: Networks, target: Critics, batch: Batch, step: Step, terminal_value: float
) -> Values:
    settings, offset = agent.settings, agent.settings.initial_value
    here, there = jax.random.split(step.stream("values"))

    def value(
        critics: Critics, observations: Array, key: PRNGKeyArray, each: bool = False
    ) -> Array:
        return offset + agent.value(nets, critics, observations, key, step, each)

    def discounted(next_value: Array) -> Array:
        return discounted_next_value(
            next_value,
            terminal=batch.terminals,
            terminal_value=terminal_value,
            discount=settings.discount,
        )

    cap = settings.value_cap
    return Values(
        q=offset + nets["q"](batch.observations, batch.actions),
        value=value(nets["q"], batch.observations, here),
        own_value=value(nets["q"], batch.observations, here, each=True),
        next_value=discounted(value(nets["q"], batch.next_observations, there)),
        next_target=discounted(value(target, batch.next_observations, there).clip(-cap, cap)),
    )


def implied_reward(
    settings: SoftQSettings, terminal_value: float, batch: Batch, step: Step
) -> Array:
    """Q − γV(s′), from the trained networks."""
    trained = step.earlier["policy"]
    agent = soft_agent(settings, discrete="actor" not in trained)
    values = soft_values(agent, trained, trained["q"], batch, step, terminal_value)
    return values.q.mean(0) - values.next_value


def soft_policy(results: Results) -> list[MLP]:
    """The actor, or for discrete actions the first critic, whose largest output wins."""
    nets = results["policy"]
    return [nets["actor"] if "actor" in nets else nets["q"].members[0]]
