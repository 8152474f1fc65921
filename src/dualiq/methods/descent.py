"""The stage that most methods are: several networks descending one summed loss."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from dualiq.methods.contract import Metrics, Results, Stage, Step

Networks = dict[str, Any]
Loss = Callable[[Networks, Networks, Any, Step], tuple[Array, Metrics]]
# An Optax optimiser, or a function that gives one for the stage's progress from 0 to 1.
Optimiser: TypeAlias = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]


@dataclass(frozen=True)
class Adam:
    rate: float
    weight_decay: float = 0.0  # decoupled, as in AdamW
    l2: float = 0.0  # added to the gradient
    cosine: bool = False  # whether the rate falls to zero over the stage
    momentum: float = 0.9
    second_momentum: float = 0.999
    warm_up: float = 0.0  # the share of the stage in which the rate rises

    def __call__(self, progress: Array | float) -> optax.GradientTransformation:
        rate = self.rate * ((1 + jnp.cos(jnp.pi * progress)) / 2 if self.cosine else 1.0)
        if self.warm_up:
            rate *= jnp.clip(progress / self.warm_up, 0.01, 1)
        return optax.chain(
            optax.add_decayed_weights(self.l2),
            optax.adamw(rate, self.momentum, self.second_momentum, weight_decay=self.weight_decay),
        )


def _at(optimiser: Optimiser, progress: Array | float) -> optax.GradientTransformation:
    return optimiser(progress) if callable(optimiser) else optimiser


def _initial_moments(optimiser: Optimiser, network: Any) -> Any:
    if not isinstance(optimiser, Adam):
        return jax.tree.map(np.asarray, _at(optimiser, 0.0).init(network))
    # Adam starts from zeros, and JAX would compile a program for each shape of them.
    shapes = jax.eval_shape(lambda: optimiser(0.0).init(network))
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
    optimisers: Mapping[str, Optimiser],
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
            moments={key: _initial_moments(optimisers[key], net) for key, net in nets.items()},
        )

    def update(learner: Learner, batch: Any, step: Step) -> tuple[Learner, Metrics]:
        gradients, metrics = jax.grad(loss, has_aux=True)(
            learner.networks, learner.targets, batch, step
        )
        nets, moments = {}, {}
        for key, net in learner.networks.items():
            optimiser = _at(optimisers[key], step.progress)
            change, moments[key] = optimiser.update(gradients[key], learner.moments[key], net)
            nets[key] = optax.apply_updates(net, change)
        targets = {
            key: optax.incremental_update(nets[key], learner.targets[key], rate)
            for key, rate in rates.items()
        }
        return Learner(nets, targets, moments), metrics

    return Stage(name, draw, init, update, lambda learner: learner.networks, steps)
