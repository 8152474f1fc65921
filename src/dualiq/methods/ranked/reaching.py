"""Values from ranks alone: the discounted chance of reaching what the best level reaches.

Q and V are logits, fitted by cross-entropy. So they stay as sharp far from the goal, where the
chance is small, as near it. V is an expectile of Q over the logged actions, as in IQL.
"""

from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.nn import sigmoid
from jaxtyping import Array
from optax import sigmoid_binary_cross_entropy as cross_entropy
from pydantic import PositiveInt

from dualiq.duality.bellman import masked_mean
from dualiq.methods.contract import Batch, Draw, Metrics, OpenShare, Results, Stage, Step
from dualiq.methods.descent import Adam, Networks, descent
from dualiq.methods.parts.in_sample import InSampleSettings
from dualiq.methods.parts.termination import TerminationSettings
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes, noise

BLUR = 0.1  # in standard deviations. It keeps the classifier from memorising a small best level.


class ReachingSettings(InSampleSettings, TerminationSettings):
    goal: Literal["auto", "finish", "stay"] = "auto"
    critic_steps: PositiveInt = 12_000
    expectile: OpenShare = 0.9


def reaching_stage(settings: ReachingSettings, shapes: Shapes) -> Stage:
    def networks(rng: np.random.Generator, _: Results) -> Networks:
        def network(*inputs: int) -> MLP:
            return MLP(rng, inputs, settings.critic_hidden, 1, "silu", settings.layer_norm)

        nets = {"q": network(shapes.seen, shapes.played.actions), "v": network(shapes.seen)}
        return nets | ({"likeness": network(shapes.seen)} if settings.goal == "stay" else {})

    def loss(nets: Networks, targets: Networks, batch: Batch, step: Step) -> tuple[Array, Metrics]:
        decision, metrics = batch.decision, {}
        onward = sigmoid(nets["v"](decision.next_observations)[:, 0])
        if settings.goal == "stay":
            reward, metrics["likeness_loss"] = _likeness(nets["likeness"], batch, step)
            target, known = _staying(settings, batch, reward, onward), decision.has_backup
        else:
            target, known = _finishing(settings, batch, onward), decision.has_backup | decision.ends
        q, slow = (n["q"](decision.observations, decision.actions)[:, 0] for n in (nets, targets))
        value = nets["v"](decision.observations)[:, 0]
        side = jnp.where(slow > value, settings.expectile, 1 - settings.expectile)
        metrics["value_loss"] = masked_mean(side * cross_entropy(value, sigmoid(slow)), known)
        metrics["q_loss"] = masked_mean(cross_entropy(q, stop_gradient(target)), known)
        return sum(metrics.values(), jnp.zeros(())), metrics | {"q": sigmoid(q).mean()}

    adam = Adam(settings.critic_rate, settings.critic_decay, cosine=True)
    return descent(
        "values",
        draw=Draw(settings.batch_size),
        networks=networks,
        loss=loss,
        optimisers=dict.fromkeys(("q", "v", "likeness"), adam),
        polyak={"q": settings.polyak},
        steps=settings.critic_steps,
    )


def advantage(nets: Networks, batch: Batch) -> Array:
    """Q − V, as logits."""
    seen = batch.decision.observations
    return (nets["q"](seen, batch.decision.actions) - nets["v"](seen))[:, 0]


def _finishing(settings: ReachingSettings, batch: Batch, onward: Array) -> Array:
    """An episode's end is worth its rank, unless a termination says how it went."""
    decision = batch.decision
    worth = jnp.where(decision.terminals, float(settings.termination == "success"), batch.ranks)
    return decision.discount(settings.discount) * jnp.where(decision.ends, worth, onward)


def _staying(settings: ReachingSettings, batch: Batch, reward: Array, onward: Array) -> Array:
    discount = batch.decision.discount(settings.discount)
    return (1 - discount) * reward + discount * jnp.where(batch.decision.terminals, 0, onward)


def _likeness(classifier: MLP, batch: Batch, step: Step) -> tuple[Array, Array]:
    """A reward of ½ for a state as typical of the best level as its own are, and the loss.

    At even odds instead, passing through the expert's path would pay as well as arriving.
    """
    states = batch.decision.next_observations
    blurred = classifier(states + BLUR * noise(step.stream("blur"), states.shape))[:, 0]
    logits = stop_gradient(classifier(states))[:, 0]
    reward = sigmoid(logits - masked_mean(logits, batch.levels == 0))
    return reward, cross_entropy(blurred, batch.ranks).mean()
