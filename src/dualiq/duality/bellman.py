"""One-step backups."""

import jax.numpy as jnp
from jaxtyping import Array


def discounted_next_value(
    next_value: Array, *, terminal: Array, terminal_value: Array | float, discount: Array | float
) -> Array:
    """γ V(s′), where a terminal s′ has a fixed worth. A time-out is not terminal."""
    return discount * jnp.where(terminal, terminal_value, next_value)


def masked_mean(values: Array, mask: Array) -> Array:
    """The mean along the last axis of the entries that `mask` keeps; 0 if it keeps none."""
    return jnp.where(mask, values, 0).sum(-1) / jnp.maximum(mask.sum(-1), 1)
