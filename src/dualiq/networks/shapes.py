"""The widths of a problem, and noise that padding does not change."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
from jaxtyping import Array, PRNGKeyArray

from dualiq.data.coding import Timing


@dataclass(frozen=True)
class Shapes:
    observations: int  # the features of one step
    actions: int  # as encoded; for discrete actions, the number of choices
    discrete: bool
    levels: int
    goal_columns: tuple[range, range] | None = None  # achieved, then desired
    timing: Timing = Timing()  # noqa: RUF009

    @property
    def seen(self) -> int:
        """The width of the observations that one decision reads."""
        return self.timing.history * self.observations

    @property
    def planned(self) -> int:
        return self.timing.chunk * self.actions

    @property
    def played(self) -> "Shapes":
        """The problem in which one step is all that a decision plays."""
        return Shapes(self.seen, self.timing.play * self.actions, self.discrete, self.levels)


def noise(
    key: PRNGKeyArray, shape: tuple[int, ...], draw: Callable[..., Array] = jax.random.normal
) -> Array:
    """Random values whose first columns stay the same when more columns are added."""
    # JAX numbers its draws in memory order, so the padded axis has to come first.
    return draw(key, shape[::-1]).T
