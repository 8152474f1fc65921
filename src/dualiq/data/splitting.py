"""Setting parts of a data set aside: whole episodes, or blocks where there is only one."""

import hashlib
from dataclasses import replace

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.errors import DualiqError

BLOCKS = 20  # of a lone episode


def in_blocks(dataset: Dataset) -> Dataset:
    """A lone episode as consecutive short ones. Several episodes stay as they are."""
    if dataset.episodes > 1:
        return dataset
    timeouts = dataset.timeouts.copy()
    timeouts[:-1] = np.diff(block_numbers(len(dataset))) > 0
    extra_rows = np.union1d(dataset.extra_rows, np.flatnonzero(timeouts[:-1]))
    following = dataset.next_observations[extra_rows]
    return replace(
        dataset,
        timeouts=timeouts,
        extra_rows=extra_rows,
        extra_observations=following,
        labels={},
        origins=None,
    )


def block_numbers(length: int) -> np.ndarray:
    return np.arange(length) * min(BLOCKS, length) // length


def hold_out(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """The rest, and about `share` of the episodes or blocks, evenly spread."""
    parts = in_blocks(dataset)
    if parts.episodes < 2:
        raise DualiqError(f"{dataset.name} is too small to hold any of it out.")
    count = min(max(1, round(share * parts.episodes)), parts.episodes - 1)
    held = np.zeros(parts.episodes, bool)
    held[((np.arange(count) + 0.5) * parts.episodes / count).astype(int)] = True
    return parts.select(~held), parts.select(held)


def thinned(dataset: Dataset, rows: int) -> Dataset:
    """Every k-th episode or block, so that about `rows` are left."""
    if len(dataset) <= rows:
        return dataset
    return in_blocks(dataset).select(slice(None, None, -(-len(dataset) // rows)))


def episode_marks(dataset: Dataset) -> np.ndarray:
    """A hash of each episode's observations, by which it is known in any file."""
    episodes = np.split(np.ascontiguousarray(dataset.observations), dataset.first_rows[1:])
    digests = b"".join(hashlib.sha256(rows.data).digest()[:8] for rows in episodes)
    return np.frombuffer(digests, "<u8")
