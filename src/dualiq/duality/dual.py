"""The duals of regularised RL, as losses per sample. The Q and the V form differ only in inputs.

`residual` is r + γV(s′) − V(s), or r + γQ(s′, π) − Q(s, a). `flow` is (1 − γ) E V(s₀), or
V(s) − γV(s′), which has the same mean over any policy's visitation.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dualiq.duality.divergences import Elementwise

TEMPERATURES, BISECTIONS = (1e-3, 1e3), 12


def dual_objective(
    flow: Array, residual: Array, conjugate: Elementwise, temperature: float
) -> Array:
    """flow + α f*(e/α): the dual of max E_d[r] − α D(d ‖ d°), to be averaged over d°."""
    return flow + temperature * conjugate(residual / temperature)


def mixture_objective(
    flow: Array, residual: Array, conjugate: Elementwise, *, beta: float, unranked: Array
) -> Array:
    """ReCOIL: the dual of min D(βd + (1 − β)dˢ ‖ mix), to be averaged over mix = βdᴱ + (1 − β)dˢ.

    `unranked` is (1 − β)dˢ/mix. For samples, that is 1 on the unranked data and 0 on the expert's.
    """
    return dual_objective(beta * flow, residual, conjugate, 1.0) - unranked * residual


def mixture_visitation(ratio: Array, *, beta: float, unranked: Array) -> Array:
    """d/mix, from the ratio f*′(residual) at the optimum of `mixture_objective`."""
    return (ratio - unranked) / beta


def normalised_kl_objective(
    flow: Array, residual: Array, valid: Array, temperature: float | Array, idle: Array | int = 0
) -> Array:
    """flow + α log E exp(e/α): the KL dual for a d that must sum to 1. It is one number.

    `idle` more rows lie in an absorbing state, where e is 0.
    """
    scaled = jnp.append(jnp.where(valid, residual / temperature, -1e9), _log(idle))
    return flow + temperature * (
        jax.nn.logsumexp(scaled) - _log(jnp.maximum(valid.sum() + idle, 1))
    )


def absorbed_rows(terminals: Array, discount: float) -> Array:
    """The discounted time after these rows' terminations. Without it, no d could sum to 1."""
    return terminals.sum() * discount / (1 - discount)


def absorbing_mean(values: Array, valid: Array, idle: Array) -> Array:
    """The mean over the valid rows and `idle` absorbed ones, where the value is 0."""
    return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum() + idle, 1)


def bounded_kl_temperature(residual: Array, valid: Array, bound: float) -> Array:
    """The α that minimises αε + α log E exp(e/α), at which weights exp(e/α) have a KL of ε."""
    values, log_prior = jax.lax.stop_gradient(residual), _log(valid / jnp.maximum(valid.sum(), 1))

    def halve(_: Array, ends: Array) -> Array:
        middle = ends.mean()
        log_weights = jax.nn.log_softmax(log_prior + values / jnp.exp(middle))
        sharp = (jnp.exp(log_weights) * (log_weights - log_prior)).sum() > bound
        return ends.at[jnp.where(sharp, 0, 1)].set(middle)

    return jnp.exp(jax.lax.fori_loop(0, BISECTIONS, halve, jnp.log(jnp.array(TEMPERATURES))).mean())


def _log(count: Array | int) -> Array:
    return jnp.where(count > 0, jnp.log(count), -1e9)
