"""f-divergences, D(d ‖ d°) = E_d°[f(d/d°)], and what duality derives from each."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array

from dualiq.errors import DualiqError, unknown

Elementwise = Callable[[Array], Array]
NEAR_ZERO = 1e-30  # f′(0) is often −∞


@dataclass(frozen=True)
class Divergence:
    """`f` is convex with f(1) = 0. `dual` is f*(y) = sup_x [xy − f(x)] for y within `domain`."""

    name: str
    f: Elementwise
    dual: Elementwise
    domain: tuple[float, float] = (-math.inf, math.inf)

    def conjugate(self, y: Array) -> Array:
        """f*(y), which is infinite outside the domain."""
        low, high = self.domain
        inside = (low <= y) & (y <= high)
        return jnp.where(inside, self.dual(jnp.where(inside, y, 0.0)), jnp.inf)

    def positive_conjugate(self, y: Array, cap: float | None = None) -> Array:
        """f*_p(y), the supremum over x ≥ 0 alone. With x ≤ `cap` too, it is finite everywhere."""
        slope = jax.grad(self.f)
        floor = slope(NEAR_ZERO)
        y = jnp.where(y < floor, floor, y)
        if cap is None:
            return self.conjugate(y)
        ceiling = slope(1.0 * cap)
        beyond = y > ceiling
        return self.dual(jnp.where(beyond, ceiling, y)) + jnp.where(beyond, cap * (y - ceiling), 0)

    def ratio(self, y: Array, cap: float | None = None) -> Array:
        """The x = d/d° that attains f*_p(y), which is its slope."""
        return jax.grad(lambda y: self.positive_conjugate(y, cap).sum())(jnp.asarray(y, float))


CHI_SQUARED = Divergence("chi-squared", lambda x: (x - 1) ** 2, lambda y: y + y**2 / 4)
TOTAL_VARIATION = Divergence(
    "total-variation", lambda x: jnp.abs(x - 1) / 2, lambda y: y, domain=(-0.5, 0.5)
)
# The Dual RL paper's name. The DICE papers call the same f plain KL.
REVERSE_KL = Divergence("reverse-kl", lambda x: xlogy(x, x), lambda y: jnp.exp(y - 1))
JENSEN_SHANNON = Divergence(
    "jensen-shannon",
    lambda x: xlogy(x, x) - (x + 1) * jnp.log((x + 1) / 2),
    lambda y: -jnp.log(2 - jnp.exp(y)),
    domain=(-math.inf, math.log(2)),
)
SQUARED_HELLINGER = Divergence(
    "squared-hellinger",
    lambda x: (jnp.sqrt(x) - 1) ** 2,
    lambda y: y / (1 - y),
    domain=(-math.inf, 1.0),
)
# OptiDICE's: like KL below 1, so that no ratio is exactly 0, and like χ² above, so none explodes.
SOFT_CHI_SQUARED = Divergence(
    "soft-chi-squared",
    lambda x: jnp.where(x < 1, xlogy(x, x) - x + 1, (x - 1) ** 2 / 2),
    lambda y: jnp.where(y < 0, jnp.expm1(jnp.minimum(y, 0)), y + y**2 / 2),
)
DIVERGENCES = {
    divergence.name: divergence
    for divergence in (
        *(CHI_SQUARED, TOTAL_VARIATION, REVERSE_KL),
        *(JENSEN_SHANNON, SQUARED_HELLINGER, SOFT_CHI_SQUARED),
    )
}


def add_divergence(divergence: Divergence) -> None:
    """Make it a value of the setting `divergence`, in this process."""
    if DIVERGENCES.setdefault(divergence.name, divergence) is not divergence:
        raise DualiqError(f"there is a divergence named {divergence.name!r} already.")


def find_divergence(name: str) -> Divergence:
    if name not in DIVERGENCES:
        raise unknown("divergence", name, DIVERGENCES)
    return DIVERGENCES[name]
