"""The stage that most methods are: several networks descending one summed loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from dualiq.methods.contract import Metrics, Results, Stage, Step

Networks = dict[str, Any]
Loss = Callable[[Networks, Networks, Any, Step], tuple[Array, Metrics]]


@dataclass(frozen=True)
class Adam:
    rate: float
    weight_decay: float = 0.0  # decoupled, as in AdamW
    l2: float = 0.0  # added to the gradient
    cosine: bool = False  # whether the rate falls to zero over the stage
    momentum: float = 0.9

    def at(self, progress: Array | float) -> optax.GradientTransformation:
        fall = (1 + jnp.cos(jnp.pi * progress)) / 2 if self.cosine else 1.0
        return optax.chain(
            optax.add_decayed_weights(self.l2),
            optax.adamw(self.rate * fall, self.momentum, weight_decay=self.weight_decay),
        )

    def initial_moments(self, network: Any) -> Any:
        shapes = jax.eval_shape(lambda: self.at(0.0).init(network))
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


class Learner(NamedTuple):
    networks: Networks
    targets: Networks
    moments: dict[str, Any]


def descent(
    name: str,
    *,
    draw: Any,
    networks: Callable[[np.random.Generator, Results], Networks],
    loss: Loss,
    optimisers: Mapping[str, Adam],
    polyak: Mapping[str, float] | None = None,
    steps: int | None = None,
) -> Stage:
    """All networks step together on `loss(networks, targets, batch, step)`.

    The loss must stop the gradients that one network's term should not send to another. Networks
    named in `polyak` get a target copy that follows at that rate. The result is the networks.
    """
    rates = polyak or {}

    def init(rng: np.random.Generator, earlier: Results) -> Learner:
        nets = networks(rng, earlier)
        return Learner(
            networks=nets,
            targets={key: jax.tree.map(np.copy, nets[key]) for key in rates},
            moments={key: optimisers[key].initial_moments(net) for key, net in nets.items()},
        )

    def update(learner: Learner, batch: Any, step: Step) -> tuple[Learner, Metrics]:
        gradients, metrics = jax.grad(loss, has_aux=True)(
            learner.networks, learner.targets, batch, step
        )
        nets, moments = {}, {}
        for key, net in learner.networks.items():
            optimiser = optimisers[key].at(step.progress)
            change, moments[key] = optimiser.update(gradients[key], learner.moments[key], net)
            nets[key] = optax.apply_updates(net, change)
        targets = {
            key: optax.incremental_update(nets[key], learner.targets[key], rate)
            for key, rate in rates.items()
        }
        return Learner(nets, targets, moments), metrics

    return Stage(name, draw, init, update, lambda learner: learner.networks, steps)
