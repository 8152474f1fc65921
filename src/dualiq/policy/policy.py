"""A trained policy, ready to act."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import ActionSpace, Layout
from dualiq.errors import DualiqError
from dualiq.policy.forward import Activation, activate, forward


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Maps an observation, or a batch of them, to actions. Both are in the user's units."""

    layout: Layout
    standardiser: Standardiser
    layers: list[tuple[np.ndarray, np.ndarray]]
    activation: Activation
    action_space: ActionSpace
    action_names: tuple[str, ...] = ()

    def __call__(self, observation: Any) -> np.ndarray:
        flat = self.layout.flatten(observation)
        if not np.isfinite(flat).all():
            raise DualiqError("the observation holds NaN or infinity.")
        outputs = forward(
            self.layers, self.standardiser(flat), lambda x, _: activate(x, self.activation)
        )
        return self.action_space.decode(outputs)

    def reset(self) -> None:
        """Call at the start of each episode. A feed-forward policy has nothing to forget."""
