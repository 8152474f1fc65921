"""The widths of a problem, and noise that padding does not change."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
from jaxtyping import Array, PRNGKeyArray


@dataclass(frozen=True)
class Shapes:
    observations: int
    actions: int  # for discrete actions, the number of choices
    discrete: bool
    levels: int
    goal_columns: tuple[range, range] | None = None  # achieved, then desired


def noise(
    key: PRNGKeyArray, shape: tuple[int, ...], draw: Callable[..., Array] = jax.random.normal
) -> Array:
    """Random values whose first columns stay the same when more columns are added."""
    # JAX numbers its draws in memory order, so the padded axis has to come first.
    return draw(key, shape[::-1]).T
