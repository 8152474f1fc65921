"""Dual-V objectives, in which a state value alone gives the visitation ratio."""

import jax
import jax.numpy as jnp
from jaxtyping import Array


def kl_dual_value(
    initial_value: Array, residual: Array, valid: Array, *, discount: float, temperature: float
) -> Array:
    """(1 − γ) E V(s₀) + τ log E exp(e/τ), for the residual e = r + γV′ − V."""
    log_mean = jax.nn.logsumexp(residual / temperature, where=valid) - jnp.log(valid.sum())
    return (1 - discount) * initial_value.mean() + temperature * log_mean
