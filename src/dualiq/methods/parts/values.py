"""Settings that methods with value functions share."""

from typing import Annotated, Self

import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array
from pydantic import AfterValidator, Field, PositiveFloat

from dualiq.data.levels import Levels
from dualiq.duality.divergences import find_divergence
from dualiq.errors import DualiqError
from dualiq.methods.contract import AUTO, AutoFloat, AutoPositive, OpenShare, Settings, Widths

MAX_OFFSET = 3.0  # in standard deviations
DivergenceName = Annotated[str, AfterValidator(lambda name: find_divergence(name).name)]


class ValueSettings(Settings):
    critic_hidden: Widths = (128, 128)
    critic_rate: PositiveFloat = 3e-4
    discount: OpenShare = 0.99


class CriticSettings(ValueSettings):
    polyak: OpenShare = 0.01


class RewardScaleSettings(ValueSettings):
    """For methods that read the data's own rewards."""

    reward_scale: AutoPositive = AUTO
    initial_value: AutoFloat = AUTO  # added to the value networks' outputs

    def decide(self, levels: Levels) -> tuple[Self, list[str]]:
        """Scale rewards to a size of 1, and start values at the best constant."""
        rewards = [level.rewards for level in levels if level.rewards is not None]
        count = max(1, sum(map(len, rewards)))
        mean = sum(part.sum(dtype=np.float64) for part in rewards) / count
        spread = np.sqrt(sum(np.square(part - mean).sum() for part in rewards) / count)
        size = np.hypot(mean, spread)
        ending = sum(level.terminals.sum() for level in levels) / sum(map(len, levels))
        if not ending and spread > 1e-6 * size:
            size = min(size, MAX_OFFSET * spread)  # an offset then changes no policy's rank
        settings = self.decided(reward_scale=float(1 / size) if size else 1.0)
        steady = float(settings.reward_scale * mean / (1 - self.discount * (1 - ending)))
        return settings.decided(initial_value=steady), []


class DivergenceSettings(Settings):
    divergence: DivergenceName = "chi-squared"
    max_weight: float = Field(100.0, gt=1)  # at 1 or less, a dual has no minimum

    def require_reachable_start(self, levels: Levels, discount: float) -> None:
        """With the full gradient, the few first steps must carry all the initial flow."""
        needed = (1 - discount) * levels.per_episode("lengths").mean()
        if needed >= self.max_weight:
            raise DualiqError(
                f"on episodes this long, the loss has no minimum unless max_weight > {needed:g}."
            )

    def conjugate(self, y: Array) -> Array:
        return find_divergence(self.divergence).positive_conjugate(y, self.max_weight)

    def ratio(self, y: Array) -> Array:
        return find_divergence(self.divergence).ratio(stop_gradient(y), self.max_weight)
