"""The multilayer perceptron that every network is made of."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from dualiq.policy.forward import Activation, Network


def is_off(setting: Any) -> bool:
    """Whether a setting is a plain zero. A swept setting is traced, and is never zero."""
    return isinstance(setting, int | float) and setting == 0


class MLP(eqx.Module):
    """Each input has its own first-layer matrix, so that zeros can pad any of them.

    A `residual` one has a block for each hidden width, on a trunk as wide as the first.
    """

    input_weights: tuple[Array, ...]
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Activation = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)
    residual: bool = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        inputs: Sequence[int],
        hidden: Sequence[int],
        outputs: int,
        activation: Activation = "relu",
        layer_norm: bool = False,
        residual: bool = False,
    ) -> None:
        # Drawn by NumPy: compiling JAX's generator for each shape would take seconds.
        def uniform(rows: int, columns: int, fan_in: int) -> Any:
            return (rng.uniform(-1, 1, (rows, columns)) / np.sqrt(fan_in)).astype(np.float32)

        if residual:
            hidden = [hidden[0], *(width for inner in hidden for width in (inner, hidden[0]))]
        widths = [*hidden, outputs]
        self.input_weights = tuple(uniform(rows, widths[0], sum(inputs)) for rows in inputs)
        self.weights = tuple(uniform(rows, columns, rows) for rows, columns in pairwise(widths))
        self.biases = jax.tree.map(lambda width: np.zeros(width, np.float32), tuple(widths))
        self.activation, self.layer_norm, self.residual = activation, layer_norm, residual

    @property
    def network(self) -> Network:
        """In the form that is saved, with arrays of the same library."""
        first = self.input_weights[0].__array_namespace__().concat(self.input_weights)
        layers = tuple(zip([first, *self.weights], self.biases, strict=True))
        return Network(layers, self.activation, self.layer_norm, self.residual)

    def holding(self, network: Network) -> Self:
        """With the weights of a saved network of the same shape."""
        (first, *weights), biases = zip(*network.layers, strict=True)
        inputs = np.split(first, np.cumsum([len(each) for each in self.input_weights])[:-1])
        return eqx.tree_at(
            lambda net: (net.input_weights, net.weights, net.biases),
            self,
            (tuple(inputs), tuple(weights), biases),
        )

    def __call__(
        self, *inputs: Array, dropout: float = 0.0, key: PRNGKeyArray | None = None
    ) -> Array:
        """Inputs share their leading axes. Dropout applies only when there is a `key`."""

        def thin(x: Array, depth: int) -> Array:
            if key is None or is_off(dropout):
                return x
            return _dropout(x, dropout, jax.random.fold_in(key, depth))

        joined = jnp.concatenate(inputs, axis=-1)
        outputs = self.network(joined.reshape(-1, joined.shape[-1]), thin=thin)
        return outputs.reshape(*joined.shape[:-1], -1)


def slopes(network: Callable[..., Array], *inputs: Array) -> Array:
    """The norm of each row's gradient with respect to its inputs."""
    gradients = jax.grad(lambda xs: network(*xs).sum())(inputs)
    return jnp.sqrt(sum(jnp.square(gradient).sum(-1) for gradient in gradients) + 1e-8)


def _dropout(x: Array, rate: float, key: PRNGKeyArray) -> Array:
    # Random bits are slow on a CPU, so each unit takes a byte, not a word.
    words = jax.random.bits(key, (-(-x.size // 4),), jnp.uint32)
    draws = jax.lax.bitcast_convert_type(words, jnp.uint8).reshape(-1)[: x.size]
    threshold = jnp.floor(rate * 256 + 0.5)
    return jnp.where(draws.reshape(x.shape) >= threshold, x * (256 / (256 - threshold)), 0.0)
