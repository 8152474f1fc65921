"""A given policy, asked what it would do in rows that are in no order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualiq.errors import DualiqError
from dualiq.policy.models import Policy
from dualiq.policy.storage import mark


@dataclass(frozen=True, eq=False)
class Guide:
    policy: Policy

    def __post_init__(self) -> None:
        if self.policy.controller.reads_past:
            raise DualiqError("the given policy must have no memory of earlier observations.")

    @cached_property
    def mark(self) -> str:
        return mark(self.policy)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        return self.policy.plan(observation).take(0, axis=np.ndim(observation) - 1)
