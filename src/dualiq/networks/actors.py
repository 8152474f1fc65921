"""What an actor's outputs mean: tanh gives a continuous action, softmax a discrete one.

`mask` is false on the action columns that are only padding.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from dualiq.networks.shapes import noise

LOG_STD_RANGE = (-5.0, 2.0)


def hide_padding(logits: Array, mask: Array) -> Array:
    return jnp.where(mask, logits, -1e9)


def cloning_loss(outputs: Array, actions: Array, *, mask: Array, discrete: bool) -> Array:
    """Per sample: cross-entropy, or squared error summed over the action's dimensions."""
    if discrete:
        return -(actions * jax.nn.log_softmax(hide_padding(outputs, mask))).sum(-1)
    return (jnp.square(jnp.tanh(outputs) - actions) * mask).sum(-1)


def log_deviation(spread: Any) -> Any:
    """For any array library."""
    low, high = LOG_STD_RANGE
    return low + (high - low) * (1 + spread.__array_namespace__().tanh(spread)) / 2


def sample_squashed(
    key: PRNGKeyArray, mean: Array, spread: Array, *, mask: Array, count: int
) -> tuple[Array, Array]:
    """`count` draws from a tanh-Gaussian, on a new first axis, and their log densities."""
    log_std, draws = log_deviation(spread), noise(key, (count, *mean.shape))
    raw = mean + jnp.exp(log_std) * draws
    log_slope = 2 * (jnp.log(2.0) - raw - jax.nn.softplus(-2 * raw))
    log_density = -(draws**2 + jnp.log(2 * jnp.pi)) / 2 - log_std - log_slope
    return jnp.tanh(raw) * mask, (log_density * mask).sum(-1)


def sample_uniform(
    key: PRNGKeyArray, shape: tuple[int, ...], *, mask: Array
) -> tuple[Array, Array]:
    """Uniform actions in ±1, and their log densities."""
    actions = (2 * noise(key, shape, jax.random.uniform) - 1) * mask
    return actions, jnp.full(shape[:-1], -jnp.log(2.0) * mask.sum())
