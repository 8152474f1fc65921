"""Setting parts of a data set aside: whole episodes, or blocks where there is only one."""

import hashlib
from dataclasses import replace

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.errors import DualiqError

BLOCKS = 20  # of a lone episode


def block_numbers(length: int) -> np.ndarray:
    return np.arange(length) * min(BLOCKS, length) // length


def hold_out(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """The rest, and about `share` of the episodes or blocks, evenly spread."""
    if (parts := _parts(dataset)) < 2:
        raise DualiqError(f"{dataset.name} is too small to hold any of it out.")
    count = min(max(1, round(share * parts)), parts - 1)
    held = np.zeros(parts, bool)
    held[((np.arange(count) + 0.5) * parts / count).astype(int)] = True
    return _taken(dataset, ~held), _taken(dataset, held)


def thinned(dataset: Dataset, rows: int) -> Dataset:
    """A fixed random choice of episodes or blocks, so that about `rows` are left."""
    if len(dataset) <= rows:
        return dataset
    parts = _parts(dataset)
    return _taken(
        dataset, np.random.default_rng(0).permutation(parts) < parts * rows / len(dataset)
    )


def _parts(dataset: Dataset) -> int:
    return dataset.episodes if dataset.episodes > 1 else min(BLOCKS, len(dataset))


def _taken(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    """The chosen episodes. Of a lone one, each run of chosen blocks becomes an episode."""
    if dataset.episodes > 1:
        return dataset.select(chosen)
    wanted = chosen[block_numbers(len(dataset))]
    cut = cut_after(dataset, np.flatnonzero(wanted[1:] != wanted[:-1]))
    return replace(cut, labels={}, origins=None).select(wanted[cut.last_rows])


def cut_after(dataset: Dataset, rows: np.ndarray) -> Dataset:
    """With a time-out on each of these rows, which keeps its next observation.

    Each piece has the labels and the id of the episode that it came from.
    """
    if not len(rows := np.setdiff1d(rows, dataset.last_rows)):
        return dataset
    timeouts = dataset.timeouts.copy()
    timeouts[rows] = True
    extra_rows = np.union1d(dataset.extra_rows, rows)
    following = dataset.observations.take(extra_rows + 1, axis=0, mode="clip")
    following[np.searchsorted(extra_rows, dataset.extra_rows)] = dataset.extra_observations
    sources = np.searchsorted(dataset.last_rows, np.union1d(dataset.last_rows, rows))
    return replace(
        dataset,
        timeouts=timeouts,
        extra_rows=extra_rows,
        extra_observations=following,
        labels={name: values[sources] for name, values in dataset.labels.items()},
        origins=dataset.episode_names[sources],
    )


def episode_marks(dataset: Dataset) -> np.ndarray:
    """A hash of each episode's observations and actions, by which it is known in any file."""
    assert dataset.actions is not None
    digests = []
    for first, last in zip(dataset.first_rows, dataset.last_rows, strict=True):
        parts = (dataset.observations[first : last + 1], dataset.actions[first : last + 1])
        content = b"".join(part.astype(np.float32, copy=False).tobytes() for part in parts)
        digests.append(hashlib.sha256(content).digest()[:8])
    return np.frombuffer(b"".join(digests), "<u8")
