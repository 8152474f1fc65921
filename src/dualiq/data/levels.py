"""Data sets ranked best first, checked to fit together."""

import hashlib
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from dualiq.data.clocks import find_clocks
from dualiq.data.coding import Coding
from dualiq.data.dataset import Dataset
from dualiq.data.ends import reconciled
from dualiq.data.familiarity import Familiarity
from dualiq.data.limits import MAX_LEVELS
from dualiq.data.matching import matched, require_same_actions
from dualiq.data.recoding import in_common
from dualiq.data.scaling import Standardiser
from dualiq.data.spaces import joint_space
from dualiq.errors import DualiqError


class Guide(Protocol):
    """A given policy."""

    @property
    def mark(self) -> str:
        """A hash of it."""

    def __call__(self, observation: np.ndarray) -> np.ndarray: ...


class Levels:
    """What a method trains on, with the scaling that all levels share."""

    def __init__(
        self, datasets: Sequence[Dataset], guide: Guide | None = None, columns: Sequence[str] = ()
    ) -> None:
        """`columns` names those of the data's extra columns that batches are to carry."""
        if not 0 < len(datasets) <= MAX_LEVELS:
            raise DualiqError(f"give 1 to {MAX_LEVELS} data sets, not {len(datasets)}.")
        self.datasets = reconciled(matched(in_common(datasets)))
        require_same_actions(self.datasets)
        self.action_names = next((d.action_names for d in self if d.actions is not None), ())
        self.layout, self.guide, self.columns = self.datasets[0].layout, guide, columns
        self.action_space = joint_space([dataset.action_space for dataset in self])
        self.coding: Coding | None = None

    def __len__(self) -> int:
        return len(self.datasets)

    def __iter__(self) -> Iterator[Dataset]:
        return iter(self.datasets)

    @cached_property
    def standardiser(self) -> Standardiser:
        scaling = Standardiser.fit([dataset.observations for dataset in self])
        return scaling.ignoring(find_clocks(self.datasets))

    def scaled_by(self, standardiser: Standardiser) -> "Levels":
        scaled = copy(self)
        scaled.standardiser = standardiser
        vars(scaled).pop("familiarity", None)
        return scaled

    def coded_by(self, coding: Coding) -> "Levels":
        coded = self.scaled_by(self.standardiser)
        coded.coding = coding
        return coded

    def holding(self, parts: Sequence[Dataset]) -> "Levels":
        """With a part of each level in its place. The scaling and the fingerprint stay."""
        smaller = self.scaled_by(self.standardiser)
        smaller.fingerprint, smaller.datasets = self.fingerprint, list(parts)
        return smaller

    @property
    def best_acting(self) -> Dataset:
        return next(level for level in self if level.actions is not None)

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity.fit([dataset.observations for dataset in self], self.standardiser)

    def per_episode(self, field: Literal["returns", "lengths"]) -> np.ndarray:
        return np.concatenate([getattr(dataset, field) for dataset in self])

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """A hash per level of everything that training reads."""
        marks = {f"level {n}": _fingerprint(dataset) for n, dataset in enumerate(self, 1)}
        if self.guide:
            marks["the given policy"] = self.guide.mark
        return marks


def _fingerprint(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr((dataset.layout.shapes, dataset.action_space)).encode())
    for array in (
        dataset.observations,
        dataset.actions,
        dataset.rewards,
        dataset.terminals,
        dataset.timeouts,
        dataset.extra_rows,
        dataset.extra_observations,
    ):
        digest.update(b"-" if array is None else np.ravel(array).data)
    return digest.hexdigest()[:32]
