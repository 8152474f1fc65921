"""The duals of regularised RL, as losses per sample. The Q and the V form differ only in inputs.

`residual` is r + γV(s′) − V(s), or r + γQ(s′, π) − Q(s, a). `flow` is (1 − γ) E V(s₀), or
V(s) − γV(s′), which has the same mean over any policy's visitation.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dualiq.duality.divergences import Elementwise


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
    flow: Array, residual: Array, valid: Array, temperature: float | Array
) -> Array:
    """flow + α log E exp(e/α): the KL dual for a d that must sum to 1. It is one number."""
    scaled = jnp.where(valid, residual / temperature, -1e9)
    return flow + temperature * (jax.nn.logsumexp(scaled) - jnp.log(jnp.maximum(valid.sum(), 1)))
