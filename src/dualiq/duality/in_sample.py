"""Maximising over the logged actions only, and cloning the best of them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dualiq.duality.divergences import REVERSE_KL, Divergence


def expectile_loss(advantage: Array, expectile: float) -> Array:
    """|τ − 1(Q < V)| (Q − V)² per sample. V's optimum nears the largest Q as τ nears 1."""
    return jnp.where(advantage < 0, 1 - expectile, expectile) * advantage**2


def dual_value_loss(advantage: Array, divergence: Divergence, optimism: float) -> Array:
    """f-DVL's (1 − λ)V + λ f*(max(Q − V, 0)), per sample and up to a term in Q alone.

    The formula for f* is used past its domain, so that total variation stays finite.
    """
    return optimism * divergence.dual(jax.nn.relu(advantage)) - (1 - optimism) * advantage


def gumbel_loss(advantage: Array, temperature: float, clip: float) -> Array:
    """XQL's eᶻ − z − 1 for z = min((Q − V)/τ, clip), divided by the batch's largest eᶻ."""
    z = jnp.minimum(advantage / temperature, clip)
    largest = jax.lax.stop_gradient(jnp.maximum(z.max(), -1))
    return REVERSE_KL.dual(z - largest + 1) - (z + 1) * jnp.exp(-largest)


def advantage_weights(advantage: Array, sharpness: float, cap: float) -> Array:
    """min(exp(β (Q − V)), cap), scaled to mean 1. No gradient flows through them."""
    logits = jnp.minimum(sharpness * jax.lax.stop_gradient(advantage), jnp.log(cap))
    return jax.nn.softmax(logits) * len(logits)
