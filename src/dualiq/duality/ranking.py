"""Losses that fit a reward to ranked segments. Levels are on the first axis, best first."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dualiq.duality.bellman import masked_mean

Scores = Float[Array, "levels segments steps"]
Valid = Bool[Array, "levels segments steps"]


def bradley_terry_loss(scores: Scores, valid: Valid, smoothness: float) -> Array:
    """SubIQ's equation 10: −log σ(R − R′) where R's level is better, plus each level's spread.

    A segment that its episode's end cuts short is scaled up to the full length.
    """
    levels, _, steps = scores.shape
    returns = steps * masked_mean(scores, valid)
    better, worse = jnp.triu_indices(levels, k=1)
    ranking = jax.nn.softplus(returns[worse][:, None, :] - returns[better][:, :, None]).mean()
    spread = _pairwise_spread(scores.reshape(levels, -1), valid.reshape(levels, -1))
    return ranking + smoothness * spread


def exponential_ranking_loss(scores: Scores, valid: Valid, smoothness: float) -> Array:
    """The loss in the SubIQ authors' code, which settles at finite gaps between levels.

    It is exp(−(R − R′) e^g) over all pairs of segment means, where R is g ≥ 0 levels better,
    plus each segment's spread.
    """
    levels, segments, _ = scores.shape
    means, level = masked_mean(scores, valid).reshape(-1), jnp.repeat(jnp.arange(levels), segments)
    lead = jnp.maximum(level[None, :] - level[:, None], 0)
    ranking = jnp.exp(-(means[:, None] - means[None, :]) * jnp.exp(lead)).mean()
    return ranking + smoothness * _pairwise_spread(scores, valid)


def _pairwise_spread(values: Array, valid: Array) -> Array:
    """The mean of (x − x′)² over pairs along the last axis, which is twice the variance."""
    centred = values - masked_mean(values, valid)[..., None]
    return 2 * masked_mean(jnp.square(centred), valid).mean()
