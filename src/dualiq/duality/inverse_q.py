"""The terms of SubIQ's objective (Hoang, Mai and Varakantham), as losses to minimise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def soft_value(q: Array, temperature: float, log_density: Array | float = 0.0) -> Array:
    """τ log Σ exp(Q/τ) / density over the first axis: exact over all actions, or sampled."""
    return temperature * jax.nn.logsumexp(q / temperature - log_density, axis=0)


def implied_reward_loss(
    reward: Array, *, level_weight: Array, reference: Array, regulariser: float
) -> Array:
    """−w r + r²/2 + α (r − r̄)² per sample, for the implied reward r = Q − γ V′.

    The first term is the data's side of occupancy matching, the second its χ² penalty, and the
    third the pull towards the reference (equation 5). The minimum is at (w + 2α r̄) / (1 + 2α).
    """
    return -level_weight * reward + reward**2 / 2 + regulariser * (reward - reference) ** 2


def ranking_loss(returns: Float[Array, "levels segments"]) -> Array:
    """Bradley–Terry: the mean of −log σ(R − R′) over pairs in which R has the better level."""
    better, worse = jnp.triu_indices(len(returns), k=1)
    return jax.nn.softplus(returns[worse][:, None, :] - returns[better][:, :, None]).mean()
