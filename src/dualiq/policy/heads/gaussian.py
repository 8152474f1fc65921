"""A Gaussian squashed by tanh, by maximum likelihood."""

import math
from dataclasses import dataclass
from typing import Any

from dualiq.policy.heads import Conditioned, Draws, Head

LOG_STD_RANGE = (-5.0, 2.0)
INSIDE = 0.999  # an action at a bound would be infinitely far before the tanh


@dataclass(frozen=True)
class Gaussian(Head):
    def widths(self, width: int) -> tuple[list[int], int]:
        return [], 2 * width

    def loss(self, network: Conditioned, actions: Any, mask: Any, draws: Draws) -> Any:
        return -self.log_prob(network, actions, mask)

    def mode(self, network: Conditioned, zeros: Any) -> Any:
        mean, _ = _parameters(network)
        return mean.__array_namespace__().tanh(mean)

    def sample(self, network: Conditioned, noise: Any) -> Any:
        xp, (mean, log_std) = noise.__array_namespace__(), _parameters(network)
        return xp.tanh(mean + xp.exp(log_std) * noise)

    def sample_with_log_prob(self, network: Conditioned, noise: Any, mask: Any) -> tuple[Any, Any]:
        """Exact at the bounds too, where `log_prob` cannot undo the tanh."""
        xp, (mean, log_std) = noise.__array_namespace__(), _parameters(network)
        raw = mean + xp.exp(log_std) * noise
        return xp.tanh(raw) * mask, _log_density(raw, noise, log_std, mask)

    def log_prob(self, network: Conditioned, actions: Any, mask: Any) -> Any:
        xp, (mean, log_std) = actions.__array_namespace__(), _parameters(network)
        raw = xp.atanh(xp.clip(actions, -INSIDE, INSIDE))
        return _log_density(raw, (raw - mean) * xp.exp(-log_std), log_std, mask)


def _parameters(network: Conditioned) -> tuple[Any, Any]:
    """Means and spreads alternate, so that padding adds columns only at the end."""
    outputs, (low, high) = network(), LOG_STD_RANGE
    share = (1 + outputs.__array_namespace__().tanh(outputs[..., 1::2])) / 2
    return outputs[..., 0::2], low + (high - low) * share


def _log_density(raw: Any, noise: Any, log_std: Any, mask: Any) -> Any:
    log_slope = 2 * (math.log(2) - raw - raw.__array_namespace__().logaddexp(0.0, -2 * raw))
    return ((-(noise**2 + math.log(2 * math.pi)) / 2 - log_std - log_slope) * mask).sum(-1)
