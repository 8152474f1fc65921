"""One action, by squared error."""

from dataclasses import dataclass
from typing import Any

from dualiq.policy.heads import Conditioned, Draws, Head


def squared_error(predicted: Any, actions: Any, mask: Any) -> Any:
    return ((predicted - actions) ** 2 * mask).sum(-1)


@dataclass(frozen=True)
class Mean(Head):
    def loss(self, network: Conditioned, actions: Any, mask: Any, draws: Draws) -> Any:
        return squared_error(self.mode(network, actions), actions, mask)

    def mode(self, network: Conditioned, zeros: Any) -> Any:
        outputs = network()
        return outputs.__array_namespace__().tanh(outputs)
