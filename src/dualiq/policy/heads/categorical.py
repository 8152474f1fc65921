"""One of several choices, by cross-entropy. Logged actions are one-hot."""

from dataclasses import dataclass
from typing import Any

from dualiq.policy.heads import Conditioned, Draws, Head


def hide_padding(logits: Any, mask: Any) -> Any:
    return logits.__array_namespace__().where(mask, logits, -1e9)


@dataclass(frozen=True)
class Categorical(Head):
    def loss(self, network: Conditioned, actions: Any, mask: Any, draws: Draws) -> Any:
        return -self.log_prob(network, actions, mask)

    def mode(self, network: Conditioned, zeros: Any) -> Any:
        """The logits: the action space takes the largest."""
        return network()

    def log_prob(self, network: Conditioned, actions: Any, mask: Any) -> Any:
        logits = hide_padding(network(), mask)
        xp = logits.__array_namespace__()
        shifted = logits - xp.max(logits, axis=-1, keepdims=True)
        return (actions * shifted).sum(-1) - xp.log(xp.exp(shifted).sum(-1))
