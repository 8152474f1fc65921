"""Dual-V objectives, in which a state value alone gives the visitation ratio."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def kl_dual_value(
    initial_value: Array, residual: Array, valid: Array, *, discount: float, temperature: float
) -> Array:
    """(1 − γ) E V(s₀) + τ log E exp(e/τ), for the residual e = r + γV′ − V."""
    scaled = jnp.where(valid, residual / temperature, -1e9)
    log_mean = jax.nn.logsumexp(scaled) - jnp.log(jnp.maximum(valid.sum(), 1))
    return (1 - discount) * initial_value.mean() + temperature * log_mean
