"""Deciding which members share a program."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import loky

from dualiq.data.coding import Timing
from dualiq.data.limits import free_memory
from dualiq.methods.cloning import CloningSettings
from dualiq.training.member import Member
from dualiq.training.weighting import POOL_ROWS

MAX_POPULATION = 256
ACCELERATOR_THREADS = 4  # so that some programs compile while another runs


@dataclass(frozen=True)
class Hardware:
    vectorise: bool  # on one CPU device, members in threads are faster than `vmap`
    threads: int  # populations that train at once
    memory: int  # bytes for each of them, per device
    devices: int = 1

    @staticmethod
    def detect(threads: int | None = None) -> "Hardware":
        devices = jax.local_devices()
        stats = devices[0].memory_stats() or {}
        memory = stats.get("bytes_limit", free_memory() // len(devices))
        vectorise = len(devices) > 1 or devices[0].platform != "cpu"
        threads = threads or (ACCELERATOR_THREADS if vectorise else loky.cpu_count())
        return Hardware(vectorise, threads, memory // threads, len(devices))


def pack(members: Sequence[Member], hardware: Hardware) -> list[list[Member]]:
    if not hardware.vectorise:
        return [[member] for member in members]
    groups = defaultdict(list)
    for member in members:
        groups[_program_key(member)].append(member)
    return [population for group in groups.values() for population in _fit(group, hardware)]


def _program_key(member: Member) -> Hashable:
    recipe, shapes = member.recipe, member.recipe.shapes
    # A float can be traced, unless it is a zero that switches code off.
    fixed = tuple(value == 0 if isinstance(value, float) else value for _, value in recipe.settings)
    # Below 64 columns, padding costs little beside the hidden layers.
    width = math.ceil(math.log2(max(64, shapes.observations + shapes.actions)))
    kind: Hashable = (shapes.discrete, shapes.levels, shapes.goal_columns, width)
    if (coded := recipe.levels.coding is not None) or shapes.timing != Timing():
        kind = shapes, coded  # padding would fall between a chunk's steps
    settings = recipe.settings  # a head's floats are part of the actor's structure
    head = settings.new_head(shapes) if isinstance(settings, CloningSettings) else None
    if recipe.world:  # its data is its own
        return member
    return recipe.method, fixed, recipe.steps, member.snapshots, kind, head


def _fit(group: Sequence[Member], hardware: Hardware) -> list[list[Member]]:
    """Split a group where its data and working memory would no longer fit."""
    working = _working_bytes(group[0]) / hardware.devices
    populations: list[list[Member]] = [[]]
    for member in group:
        trial = [*populations[-1], member]
        rows = sum(sum(map(len, levels)) for levels in {each.recipe.levels for each in trial})
        width = max(each.recipe.shapes.observations + each.recipe.shapes.actions for each in trial)
        fits = 4 * rows * (width + 5) + working * len(trial) <= hardware.memory
        if len(trial) > 1 and (not fits or len(trial) > MAX_POPULATION):
            populations.append([])
        populations[-1].append(member)
    return populations


def _working_bytes(member: Member) -> float:
    """A generous guess: gradients, temporaries and activations as multiples of the state."""
    earlier: dict[str, Any] = {}
    largest = 0.0
    for index, stage in enumerate(member.recipe.stages()):
        state = member.initial_state(index, earlier)
        earlier[stage.name] = stage.result(state)
        rows = sum(draw.size * (draw.window or 1) for draw in jax.tree.leaves(stage.draw))
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
        size += POOL_ROWS * (stage.log_weights is not None)
        largest = max(largest, size * (4 + rows / 64))
    return largest
