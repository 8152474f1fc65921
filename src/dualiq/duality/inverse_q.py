"""The terms of inverse soft Q-learning, as losses to minimise.

Equation numbers are those of the SubIQ paper. `next_value` always includes its discount.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dualiq.duality.divergences import CHI_SQUARED


def soft_value(q: Array, temperature: Array | float, log_density: Array | float = 0.0) -> Array:
    """τ log Σ exp(Q/τ) / density over the first axis: exact over all actions, or sampled."""
    return temperature * jax.nn.logsumexp(q / temperature - log_density, axis=0)


def squared_regulariser(q: Array, next_value: Array, reference: Array) -> Array:
    """(Q − γV′ − r̄)²: the implied reward's distance from the reference (equation 6)."""
    return jnp.square(q - next_value - reference)


def bounded_regulariser(q: Array, next_value: Array, reference: Array) -> Array:
    """Δ of equation 9, with γ restored. For V′ ≥ 0 it is convex, and no less than the square."""
    return (q - reference) ** 2 + next_value**2 + 2 * jax.nn.relu(reference - q) * next_value


def occupancy_gap(q: Array, value: Array) -> Array:
    """(V − γV′) − (Q − γV′): the policy's implied reward less the data's (equations 8 and 9)."""
    return value - q


def chi_squared_gain(reward: Array, weight: Array | float, alpha: float = 0.5) -> Array:
    """−w r + r²/(4α): the data's side of occupancy matching under a χ² divergence."""
    return alpha * CHI_SQUARED.dual(-reward / alpha) + (1 - weight) * reward


def linear_conservatism(q: Array, density: Array | float) -> Array:
    """Σ μ Q (equation 11), for actions with the probabilities `density`."""
    return (density * q).sum()
