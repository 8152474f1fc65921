"""The actor: a network, and a head that says what its outputs mean.

`mask` is false on the action columns that are only padding.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import noise
from dualiq.policy.forward import Activation
from dualiq.policy.heads import Conditioned, Draws, Head
from dualiq.policy.heads.categorical import Categorical
from dualiq.policy.heads.mean import Mean


class Actor(MLP):
    """Called like any `MLP`, it gives its network's raw outputs."""

    head: Head = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        head: Head,
        observations: int,
        actions: int,
        hidden: Sequence[int],
        activation: Activation = "relu",
        residual: bool = False,
    ) -> None:
        inputs, outputs = head.widths(actions)
        super().__init__(
            rng, [observations, *inputs], hidden, outputs, activation, residual=residual
        )
        self.head = head

    def at(self, observations: Array, **thinning: Any) -> Conditioned:
        """The network as its head calls it. `thinning` is `dropout` and its `key`."""
        return partial(self, observations, **thinning)

    def loss(
        self, observations: Array, actions: Array, mask: Array, key: PRNGKeyArray, dropout: float
    ) -> Array:
        """The cloning loss of each row."""
        network = self.at(observations, dropout=dropout, key=key)
        return self.head.loss(network, actions, mask, _draws(jax.random.fold_in(key, 2**16)))

    def mode(self, observations: Array, mask: Array, **thinning: Any) -> Array:
        zeros = jnp.zeros((*observations.shape[:-1], len(mask)))
        return self.head.mode(self.at(observations, **thinning), zeros) * mask

    def sample(self, observations: Array, mask: Array, key: PRNGKeyArray) -> Array:
        draws = noise(key, (*observations.shape[:-1], len(mask)))
        return self.head.sample(self.at(observations), draws) * mask

    def log_prob(self, observations: Array, actions: Array, mask: Array) -> Array:
        return self.head.log_prob(self.at(observations), actions, mask)


def plain_head(discrete: bool) -> Head:
    return Categorical() if discrete else Mean()


def cloning_loss(outputs: Array, actions: Array, *, mask: Array, discrete: bool) -> Array:
    """Per row, that of the plain head on any network's `outputs`."""
    no_draws: Any = None
    return plain_head(discrete).loss(lambda: outputs, actions, mask, no_draws)


def sample_uniform(
    key: PRNGKeyArray, shape: tuple[int, ...], *, mask: Array
) -> tuple[Array, Array]:
    """Uniform actions in ±1, and their log densities."""
    actions = (2 * noise(key, shape, jax.random.uniform) - 1) * mask
    return actions, jnp.full(shape[:-1], -jnp.log(2.0) * mask.sum())


def _draws(key: PRNGKeyArray) -> Draws:
    numbers = count()
    return lambda shape, kind: noise(
        jax.random.fold_in(key, next(numbers)), shape, getattr(jax.random, kind)
    )
