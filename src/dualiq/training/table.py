"""The scaled data, laid out for the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.limits import MAX_ROWS, blocks, require_memory
from dualiq.data.spaces import Continuous
from dualiq.errors import DualiqError
from dualiq.networks.shapes import Shapes

GUIDE_WIDTH = 4_096  # a guess at the values that a given policy holds per row as it acts


class Table(NamedTuple):
    """The scaled rows of a whole population. Each member samples within its own `Bounds`.

    Next observations are not stored twice: `next_rows` points into `observations`, which holds
    episodes' last observations after the transitions.
    """

    observations: Any
    actions: Any
    rewards: Any
    terminals: Any
    next_rows: Any  # a row's own number where it has no next observation
    episode_ends: Any  # the last row of each row's episode; it never falls
    returns_to_go: Any
    proposed: Any  # a given policy's action for each of `observations`, or None
    anchors: Any  # those of each row's actions, or None where actions are not coded
    extras: dict[str, Any]


Bounds = Any  # int32[levels + 1]: the first row of each level, then the end of the last


def build_table(data: Sequence[Levels], shapes: Shapes) -> tuple[Table, list[Bounds]]:
    writer = TableWriter(data, shapes)
    return writer.on_device(), writer.bounds


class TableWriter:
    """A table on the host. Its last level has room for `spare` more rows."""

    def __init__(self, data: Sequence[Levels], shapes: Shapes, spare: int = 0) -> None:
        rows = spare + sum(len(dataset) for levels in data for dataset in levels)
        extras = spare + sum(len(dataset.extra_rows) for levels in data for dataset in levels)
        self._table = _allocate(rows, extras, shapes, like=data[0])
        self._start, self._extra_start = 0, rows
        self.bounds: list[Bounds] = []
        for levels in data:
            self.bounds.append(np.full(len(levels) + 1, self._start, np.int32))
            for number, dataset in enumerate(levels, 1):
                self.append(dataset, levels)
                self.bounds[-1][number] = self._start

    def append(self, dataset: Dataset, levels: Levels) -> None:
        """The device may share this memory, so it must be idle."""
        _fill(self._table, dataset, levels, self._start, self._extra_start)
        self._start += len(dataset)
        self._extra_start += len(dataset.extra_rows)
        self.bounds[-1][-1] = self._start

    def on_device(self) -> Table:
        return jax.device_put(self._table, may_alias=True)


def _allocate(rows: int, extras: int, shapes: Shapes, like: Levels) -> Table:
    if rows > MAX_ROWS:
        raise DualiqError(f"the data has {rows:,} transitions; the limit is {MAX_ROWS:,}.")
    capacity, observed = _capacity(rows), _capacity(rows + extras)
    action_shape = () if shapes.discrete else (shapes.actions,)
    action_type = np.int32 if shapes.discrete else np.float32
    guided, coded = like.guide is not None, like.coding is not None
    action_values = (1 + guided + coded) * rows * int(np.prod(action_shape))
    require_memory(
        4 * ((rows + extras) * shapes.observations + action_values + 5 * rows), "training"
    )
    table = Table(
        observations=_zeros((observed, shapes.observations), np.float32),
        actions=_zeros((capacity, *action_shape), action_type),
        rewards=_zeros((capacity,), np.float32),
        terminals=_zeros((capacity,), np.bool_),
        next_rows=_zeros((capacity,), np.int32),
        episode_ends=_zeros((capacity,), np.int32),
        returns_to_go=_zeros((capacity,), np.float32),
        proposed=_zeros((observed, *action_shape), action_type) if guided else None,
        anchors=_zeros((capacity, *action_shape), np.float32) if coded else None,
        extras={name: _zeros((capacity,), np.float32) for name in like.columns},
    )
    table.episode_ends[:] = rows
    return table


def _capacity(rows: int) -> int:
    """Round up, so that data of nearly the same size shares a compiled program."""
    unit = 1 << max(rows.bit_length() - 4, 12)
    return -(-rows // unit) * unit


def _zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Aligned to 64 bytes, which lets JAX on a CPU use the memory without copying it."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


def _fill(table: Table, dataset: Dataset, levels: Levels, start: int, extra_start: int) -> None:
    width, rows = levels.standardiser.width, slice(start, start + len(dataset))
    space = levels.action_space
    columns = (slice(space.encoded_width),) if isinstance(space, Continuous) else ()
    for first, source in ((start, dataset.observations), (extra_start, dataset.extra_observations)):
        for block in blocks(len(source), max(width, GUIDE_WIDTH if levels.guide else 0)):
            table.observations[first:][block, :width] = levels.standardiser(source[block])
            if levels.guide and space:
                table.proposed[first:][block, *columns] = space.encode(levels.guide(source[block]))
    if dataset.actions is not None and space:
        for block in blocks(len(dataset), space.encoded_width):
            table.actions[rows][block, *columns] = space.encode(dataset.actions[block])
    if levels.coding:
        for block in blocks(len(dataset), width):
            table.anchors[rows][block] = levels.coding.anchors(dataset.observations[block])
    for name, values in table.extras.items():
        values[rows] = dataset.extras[name]
    if dataset.rewards is not None:
        table.rewards[rows] = dataset.rewards
        _fill_returns(table.returns_to_go[rows], dataset)
    table.terminals[rows] = dataset.terminals
    next_rows = table.next_rows[rows]
    next_rows[:] = np.arange(start + 1, rows.stop + 1, dtype=np.int32)
    next_rows[dataset.last_rows] -= 1
    next_rows[dataset.extra_rows] = extra_start + np.arange(len(dataset.extra_rows))
    last_rows = (start + dataset.last_rows).astype(np.int32)
    table.episode_ends[rows] = np.repeat(last_rows, dataset.lengths)


def _fill_returns(returns_to_go: np.ndarray, dataset: Dataset) -> None:
    rewards: Any = dataset.rewards
    to_end = np.cumsum(rewards[::-1], dtype=np.float64)[::-1]
    after_episode = np.append(to_end[dataset.first_rows[1:]], 0.0)
    for block in blocks(len(dataset), 1):
        episodes = np.searchsorted(dataset.last_rows, np.arange(block.start, block.stop))
        returns_to_go[block] = to_end[block] - after_episode[episodes]
    returns_to_go[dataset.first_rows] = dataset.returns  # to the last bit, for thresholds on them
