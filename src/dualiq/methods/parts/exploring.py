"""What the online methods share: how fast their data grows, and how they act to make it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from dualiq.methods.contract import Settings, Stage, Widths
from dualiq.methods.descent import Networks
from dualiq.methods.parts.soft_q import PureSoftQSettings
from dualiq.networks.critics import Critics


class OnlineSettings(Settings):
    warm_up: int = Field(1_000, ge=10, le=10_000_000)
    steps_per_update: PositiveFloat = 1.0


class OnlineSoftQSettings(PureSoftQSettings, OnlineSettings):
    """Trying an action corrects its value, so nothing needs to be conservative."""

    conservatism: NonNegativeFloat = 0.0
    value_cap: PositiveFloat = 1e9
    actor_hidden: Widths = (128, 128)
    actor_decay: NonNegativeFloat = 0.0
    temperature: PositiveFloat = 0.1
    entropy: float = Field(-1.0, lt=0.69)  # log 2, that of uniform actions, is the most there is


def exploring(stage: Stage, temperature: float) -> Stage:
    """The stage, playing its actor's Gaussian, or else the softmax of its first Q network."""

    def explore(nets: Networks, rng: np.random.Generator) -> Callable[[np.ndarray], Any]:
        own = nets.get("actor") or nets["q"]
        network = (own.members[0] if isinstance(own, Critics) else own).network

        def act(state: np.ndarray) -> Any:
            outputs = np.nan_to_num(network(state))  # the loop reports a divergence, with its cause
            if "actor" not in nets:
                return np.argmax(outputs / temperature + rng.gumbel(size=outputs.shape))
            return own.head.sample(lambda: outputs, rng.standard_normal(len(outputs) // 2, "f"))

        return act

    return replace(stage, explore=explore)
