"""An online member's growing data.

It plays whole episodes between calls, and keeps them on disk. So resuming needs no simulator state.
"""

import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from dualiq.data.dataset import Dataset, concatenate
from dualiq.files import intact, write_atomically
from dualiq.training.member import Member
from dualiq.training.table import Bounds, Table, TableWriter

REPLAY_FOLDER, PARTS_FOLDER = "replay", "episodes"
FIELDS = (
    *("observations", "actions", "rewards", "terminals", "timeouts"),
    *("extra_rows", "extra_observations"),
)
Explore = Callable[[np.random.Generator], Callable[[np.ndarray], Any]]


class Replay:
    def __init__(self, member: Member, start: int) -> None:
        """With the episodes that were played before update `start`."""
        recipe = member.recipe
        assert recipe.world is not None
        self._member, self._levels, self._env = member, recipe.levels, recipe.world.open()
        self._pace = dict(recipe.settings)["steps_per_update"]
        self._capacity, self._played = math.ceil(self._pace * recipe.steps), 0
        self._writer = TableWriter([recipe.levels], recipe.shapes, self._capacity)
        for path in _part_files(member):
            if path >= _part_file(member, start):  # played after the checkpoint
                path.unlink()
        for part in _parts(member):
            self._append(part)
        self._table = self._writer.on_device()

    def grown(self, begin: int, end: int, explore: Explore) -> tuple[Table, Bounds]:
        """The data for updates `begin` to `end`. `explore` must wait for the device."""
        if (due := math.ceil(self._pace * end) - self._played) > 0:
            rng, levels = np.random.default_rng([self._member.seed, begin, 1]), self._levels
            act, space = explore(rng), levels.action_space
            assert space is not None
            part = self._env.play(
                lambda flat: space.rescale(act(levels.standardiser(flat))),
                rng,
                at_least=due,
                at_most=self._capacity - self._played,
            )
            arrays = {field: np.ascontiguousarray(getattr(part, field)) for field in FIELDS}
            write_atomically(_part_file(self._member, begin), save(arrays))
            self._append(part)
            self._table = self._writer.on_device()
        return self._table, self._writer.bounds[0].copy()

    def close(self) -> None:
        self._env.close()

    def _append(self, part: Dataset) -> None:
        self._writer.append(part, self._levels)
        self._played += len(part)
        self.last_return = np.asarray(part.returns).mean()


@contextmanager
def replay_saved(member: Member) -> Iterator[None]:
    """Save all that was played as one data set. Its parts go only once the member has finished."""
    if not (folder := member.folder / REPLAY_FOLDER).exists():
        concatenate([member.recipe.levels.datasets[-1], *_parts(member)], "replay").save(folder)
    yield
    shutil.rmtree(member.folder / PARTS_FOLDER)


def _part_file(member: Member, update: int) -> Path:
    return member.folder / PARTS_FOLDER / f"{update:010}.safetensors"


def _part_files(member: Member) -> list[Path]:
    return sorted(member.folder.glob(f"{PARTS_FOLDER}/*.safetensors"))


def _parts(member: Member) -> Iterator[Dataset]:
    for path in _part_files(member):
        with intact(path):
            arrays: dict[str, Any] = load_file(path)
        yield replace(member.recipe.levels.datasets[-1], origins=None, **arrays)
