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
from dualiq.data.levels import Levels
from dualiq.files import intact, write_atomically
from dualiq.training.member import Member
from dualiq.training.table import Bounds, Table, TableWriter

REPLAY_FOLDER, PARTS_FOLDER, WARM_UP_FILE = "replay", "episodes", "warm-up.safetensors"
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
        self.metrics: dict[str, Any] = {}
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
            write_played(_part_file(self._member, begin), part)
            self._append(part)
            self._table = self._writer.on_device()
        return self._table, self._writer.bounds[0].copy()

    def close(self) -> None:
        self._env.close()

    def _append(self, part: Dataset) -> None:
        self._writer.append(part, self._levels)
        self._played += len(part)
        # The episode that fills the table was probably cut short.
        whole = np.asarray(part.returns)[: -1 if self._played == self._capacity else None]
        if len(whole):
            self.metrics = {"episode_return": whole.mean()}


@contextmanager
def replay_saved(member: Member) -> Iterator[Member]:
    """Save all that was played as one data set, and give the member with that among its data.

    The parts go only once the member has finished.
    """
    *given, warm_up = levels = member.recipe.levels
    played = concatenate([warm_up, *_parts(member)], REPLAY_FOLDER)
    if not (folder := member.folder / REPLAY_FOLDER).exists():
        played.save(folder)
    grown = Levels([*given, played]).scaled_by(levels.standardiser)
    yield replace(member, recipe=replace(member.recipe, levels=grown))
    shutil.rmtree(member.folder / PARTS_FOLDER)


def write_played(path: Path, played: Dataset) -> None:
    arrays = {field: np.ascontiguousarray(getattr(played, field)) for field in FIELDS}
    write_atomically(path, save(arrays))


def read_played(path: Path, like: Dataset) -> Dataset:
    with intact(path):
        arrays: dict[str, Any] = load_file(path)
        return replace(like, origins=None, **{field: arrays[field] for field in FIELDS})


def _part_file(member: Member, update: int) -> Path:
    return member.folder / PARTS_FOLDER / f"{update:010}.safetensors"


def _part_files(member: Member) -> list[Path]:
    return sorted(member.folder.glob(f"{PARTS_FOLDER}/*.safetensors"))


def _parts(member: Member) -> Iterator[Dataset]:
    warm_up = member.recipe.levels.datasets[-1]
    return (read_played(path, like=warm_up) for path in _part_files(member))
