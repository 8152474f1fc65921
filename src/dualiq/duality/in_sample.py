"""Maximising over the logged actions only, and cloning the best of them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def expectile_loss(advantage: Array, expectile: float) -> Array:
    """|τ − 1(Q < V)| (Q − V)² per sample. V's optimum nears the largest Q as τ nears 1."""
    return jnp.where(advantage < 0, 1 - expectile, expectile) * advantage**2


def advantage_weights(advantage: Array, sharpness: float, cap: float) -> Array:
    """min(exp(β (Q − V)), cap), scaled to mean 1. No gradient flows through them."""
    logits = jnp.minimum(sharpness * jax.lax.stop_gradient(advantage), jnp.log(cap))
    return jax.nn.softmax(logits) * len(logits)
