"""Members side by side in one program: padded to common widths, stacked and sharded."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dualiq.data.levels import Levels
from dualiq.networks.shapes import Shapes
from dualiq.training.member import Member
from dualiq.training.program import Program, Traits
from dualiq.training.table import Bounds, Table, build_table


@dataclass
class _Shared:
    table: Table
    bounds: dict[Levels, Bounds]


# Populations that train at once on the same data use one copy of it.
_tables: WeakValueDictionary[Any, _Shared] = WeakValueDictionary()
_tables_lock = threading.Lock()


class Population:
    """Members may differ in seed, data, widths and float settings. One alone is not stacked."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        recipes = [member.recipe for member in members]
        self.shapes = replace(
            recipes[0].shapes,
            observations=max(recipe.shapes.observations for recipe in recipes),
            actions=max(recipe.shapes.actions for recipe in recipes),
        )
        devices = jax.local_devices()[: len(members)]
        self._mesh = Mesh(np.array(devices), ("members",)) if len(devices) > 1 else None
        self._fillers = -len(members) % len(devices)  # so that each device gets as many

        data = tuple(dict.fromkeys(recipe.levels for recipe in recipes))
        self._shared = _shared_table(data, self.shapes)
        self.table = self._shared.table
        if self._mesh:
            self.table = jax.device_put(self.table, NamedSharding(self._mesh, PartitionSpec()))

        settings = [dict(recipe.settings) for recipe in recipes]
        swept = [name for name in settings[0] if len({each[name] for each in settings}) > 1]
        self.traits = self.stack(
            [
                Traits(
                    seed=np.uint32(member.seed),
                    bounds=self._shared.bounds[member.recipe.levels],
                    action_mask=np.ones(member.recipe.shapes.actions, bool),
                    swept={name: np.float32(own[name]) for name in swept},
                    coding=member.recipe.levels.coding,
                )
                for member, own in zip(members, settings, strict=True)
            ]
        )

    def program(self, stage: int, updates: int) -> Program:
        recipe, vectorised = self.members[0].recipe, len(self.members) > 1
        return Program(recipe.method, recipe.settings, self.shapes, stage, updates, vectorised)

    def stack(self, trees: Sequence[Any]) -> Any:
        """One tree on the device, from a tree per member."""
        if len(trees) == 1:
            return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)), trees[0])
        stacked = jax.tree.map(_pad_and_stack, *trees, *[trees[-1]] * self._fillers)
        sharding = NamedSharding(self._mesh, PartitionSpec("members")) if self._mesh else None
        return jax.device_put(stacked, sharding)

    def unstack(self, stacked: Any, like: Sequence[Any] | None = None) -> list[Any]:
        """A NumPy tree per member, cut to the shapes of its tree in `like`."""
        # A copy, because the next call to the program reuses the device's memory.
        host = jax.tree.map(np.array, stacked)
        if len(self.members) == 1:
            return [host]
        trees = [jax.tree.map(lambda x, n=n: x[n], host) for n in range(len(self.members))]
        if like is None:
            return trees
        return [jax.tree.map(_crop, tree, own) for tree, own in zip(trees, like, strict=True)]


def _shared_table(data: tuple[Levels, ...], shapes: Shapes) -> _Shared:
    with _tables_lock:
        shared = _tables.get((data, shapes))
        if shared is None:
            table, bounds = build_table(data, shapes)
            shared = _tables[data, shapes] = _Shared(table, dict(zip(data, bounds, strict=True)))
        return shared


def _pad_and_stack(*leaves: np.ndarray) -> np.ndarray:
    widest = tuple(map(max, zip(*(leaf.shape for leaf in leaves), strict=True)))
    stacked = np.zeros((len(leaves), *widest), leaves[0].dtype)
    for number, leaf in enumerate(leaves):
        _crop(stacked[number, ...], leaf)[...] = leaf
    return stacked


def _crop(leaf: np.ndarray, like: np.ndarray) -> np.ndarray:
    corner: Any = (*map(slice, like.shape), ...)
    return leaf[corner]
