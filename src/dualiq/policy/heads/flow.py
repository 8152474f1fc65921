"""Flow matching (Lipman et al.): a velocity that carries noise to actions, so modes stay apart.

On the line x = (1 − t)z + ty from noise z to a logged action y, the network learns y − z. Acting
follows it by Euler steps, from noise that is scaled down towards the likelier actions.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dualiq.policy.heads import Conditioned, Draws, Head
from dualiq.policy.heads.mean import squared_error

FREQUENCIES = (np.pi * np.array([0.5, 0.5, 2, 2])).astype(np.float32)
PHASES = (np.pi * np.array([0, 0.5, 0, 0.5])).astype(np.float32)


@dataclass(frozen=True)
class Flow(Head):
    flow_steps: int = 5
    flow_noise: float = 0.7

    standardised: ClassVar[bool] = True
    samples: ClassVar[bool] = True

    def widths(self, width: int) -> tuple[list[int], int]:
        return [width, len(FREQUENCIES)], width

    def loss(self, network: Conditioned, actions: Any, mask: Any, draws: Draws) -> Any:
        noise, time = draws(actions.shape, "normal"), draws((*actions.shape[:-1], 1), "uniform")
        velocity = network((1 - time) * noise + time * actions, _clock(time))
        return squared_error(velocity, actions - noise, mask)

    def mode(self, network: Conditioned, zeros: Any) -> Any:
        return self.sample(network, zeros)

    def sample(self, network: Conditioned, noise: Any) -> Any:
        x, start = self.flow_noise * noise, 0.0 * noise[..., :1]
        for step in range(self.flow_steps):
            x = x + network(x, _clock(start + step / self.flow_steps)) / self.flow_steps
        return x


def _clock(time: Any) -> Any:
    return time.__array_namespace__().sin(time * FREQUENCIES + PHASES)
