"""The unranked suites: large data sets that mix several policies' episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dualiq.data.dataset import Dataset, concatenate
from dualiq.errors import DualiqError, unknown
from dualiq.sim.suites import MAZES, find_task

MILLION, EPISODE = 1_000_000, 1_000
CHUNK = 50_000  # transitions that one worker collects at a time; mixtures share them
# With the values that a transition holds.
LOCOMOTION = {"HalfCheetah-v5": 24, "Ant-v5": 114, "Walker2d-v5": 24, "Hopper-v5": 15}
MAZE_VALUES = 11
# Transitions from each policy. In `hidden-expert`, the expert's stand for whole episodes.
MIXTURES: dict[str, dict[str, dict[str, int]]] = {
    "hidden-expert": {
        f"{skill}+{name}": {skill: MILLION, "expert": episodes * EPISODE}
        for name, episodes in (("expert", 200), ("few-expert", 30))
        for skill in ("random", "medium")
    },
    "rewarded": {
        "medium": {"medium": MILLION},
        "medium-expert": {"medium": MILLION, "expert": MILLION},
    },
    "maze": {"roaming": {"roaming": MILLION}},
}


@dataclass(frozen=True)
class Chunk:
    task: str
    skill: str
    index: int
    transitions: int


@dataclass(frozen=True)
class Mixture:
    task: str
    suite: str
    sizes: dict[str, int]

    @staticmethod
    def find(task: str, suite: str, name: str | None, scale: float = 1.0) -> "Mixture":
        """By default the suite's first mixture. `scale` multiplies its sizes."""
        known = MIXTURES[suite]
        if (name := name or next(iter(known))) not in known:
            raise unknown(f"mixture of {suite}", name, known)
        if not 0 < scale <= 100:
            raise DualiqError(f"scale must be above 0 and at most 100, not {scale}.")
        sizes = {
            k: max(1, round(scale * size / EPISODE)) * EPISODE for k, size in known[name].items()
        }
        return Mixture(find_task(task, MAZES if suite == "maze" else LOCOMOTION), suite, sizes)

    @property
    def chunks(self) -> list[Chunk]:
        return [
            Chunk(self.task, skill, start // CHUNK, min(CHUNK, size - start))
            for skill, size in self.sizes.items()
            for start in range(0, size, CHUNK)
        ]

    @property
    def memory(self) -> int:
        return 4 * LOCOMOTION.get(self.task, MAZE_VALUES) * sum(self.sizes.values())

    def assemble(self, collected: Sequence[Dataset]) -> list[Dataset]:
        """The suite's data sets, best first, from the data of `chunks`."""
        if self.suite != "hidden-expert":
            return [concatenate(collected, "rewarded")]
        count = sum(chunk.skill != "expert" for chunk in self.chunks)
        experts = concatenate(collected[count:], "expert")
        return hide_experts(experts, collected[:count], self.sizes["expert"] // EPISODE)


def hide_experts(experts: Dataset, others: Sequence[Dataset], episodes: int) -> list[Dataset]:
    """ReCOIL's protocol: one labelled episode, and the first `episodes` mixed into the others."""
    if episodes > experts.episodes:
        raise DualiqError(f"{experts.name} has {experts.episodes} episodes, not {episodes}.")
    hidden = [experts.select(slice(episodes))] if episodes else []
    pile = concatenate([*others, *hidden], "unranked")
    order = np.random.default_rng(0).permutation(pile.episodes)
    return [replace(experts.select(0), name="expert"), pile.select(order)]
