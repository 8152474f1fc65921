"""Writing a data set in Minari's HDF5 layout."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dualiq.data.labelling import runs
from dualiq.data.readers.minari import minari_root
from dualiq.data.spaces import PLAIN, ActionSpace, Continuous, Layout, Mixed
from dualiq.data.transitions import Transitions
from dualiq.errors import DualiqError
from dualiq.files import new_folder, write_atomically, write_json

MINARI_VERSION = "0.5.3"


def write_minari(dataset: Transitions, folder: str | PathLike[str], **metadata: Any) -> None:
    """Minari requires rewards and last observations. Fillers for them are marked as such."""
    if dataset.actions is None or dataset.action_space is None:
        raise DualiqError(f"Minari needs actions, and {dataset.name} has none.")
    if not np.isin(dataset.extra_rows, dataset.last_rows).all():
        raise DualiqError(f"Minari needs whole episodes, and {dataset.name}'s rows do not chain.")
    for key in filter(None, dataset.layout.shapes):
        inside = any(other.startswith(f"{key}/") for other in dataset.layout.shapes)
        if inside or any(re.fullmatch(r"\.?|_index_\d+", part) for part in key.split("/")):
            raise DualiqError(
                f"Minari cannot hold the key {key!r}, where / means nesting; rename it."
            )
    with _writing(folder), new_folder(Path(folder)) as scratch:
        # Built in memory, because HDF5 crashes the process when a write fails.
        image = io.BytesIO()
        with h5py.File(image, "w", track_order=True) as file:
            _write_episodes(dataset, dataset.actions, file)
        content = image.getvalue()
        write_atomically(scratch / "data/main_data.hdf5", content)
        write_json(
            scratch / "data/metadata.json",
            {
                "dataset_id": _dataset_id(Path(folder)),
                "dataset_size": round(len(content) / 1e6, 1),
                "minari_version": MINARI_VERSION,
                "data_format": "hdf5",
                "total_episodes": dataset.episodes,
                "total_steps": len(dataset),
                "observation_space": json.dumps(_observation_space(dataset.layout)),
                "action_space": json.dumps(_action_space(dataset.action_space)),
                "dualiq": {
                    "format": 1,
                    "episodes": dataset.episodes,
                    "has_rewards": dataset.rewards is not None,
                    "without_last_observation": np.flatnonzero(
                        ~dataset.has_next[dataset.last_rows]
                    ).tolist(),
                    "keys": list(dataset.layout.shapes),
                    "names": dataset.layout.names,
                    "readings": dataset.layout.readings and asdict(dataset.layout.readings),
                    "rate": dataset.rate,
                    "action_names": dataset.action_names,
                    "labels": {key: values.tolist() for key, values in dataset.labels.items()},
                    "extras": {key: _as_runs(values) for key, values in dataset.extras.items()},
                },
            }
            | metadata,
        )


@contextmanager
def _writing(folder: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DualiqError(f"cannot write {folder}: {error.strerror or error}.") from error


def _dataset_id(folder: Path) -> str:
    """Minari lists a data set only if its id is its path under Minari's root."""
    path, root = folder.resolve(), minari_root().resolve()
    if path.is_relative_to(root) and re.fullmatch(r"[\w-]+-v\d+", path.name):
        return path.relative_to(root).as_posix()
    name = re.sub(r"[^\w-]", "", path.name) or "data"
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"


def _as_runs(column: np.ndarray) -> dict[str, list[Any]]:
    values, lengths = runs(column)
    return {"values": values.tolist(), "lengths": lengths.tolist()}


def _write_episodes(dataset: Transitions, actions: np.ndarray, file: h5py.File) -> None:
    finals = dict(zip(dataset.extra_rows.tolist(), dataset.extra_observations, strict=True))
    rewards = np.zeros(len(dataset), np.float32) if dataset.rewards is None else dataset.rewards
    for number, (first, last) in enumerate(zip(dataset.first_rows, dataset.last_rows, strict=True)):
        rows, group = slice(first, last + 1), file.create_group(f"episode_{number}")
        group.attrs.update(id=number, total_steps=last + 1 - first)
        final = finals.get(last, dataset.observations[last])
        observations = np.vstack([dataset.observations[rows], final])
        for key, shape in dataset.layout.shapes.items():
            values = observations[:, dataset.layout.columns[key]].reshape(-1, *shape)
            group[f"observations/{key}".rstrip("/")] = values
        group["actions"] = actions[rows]
        group["rewards"] = rewards[rows]
        group["terminations"] = dataset.terminals[rows]
        group["truncations"] = dataset.timeouts[rows]


def _box(low: np.ndarray, high: np.ndarray) -> dict[str, Any]:
    bounds = {"low": low.tolist(), "high": high.tolist()}
    return {"type": "Box", "dtype": "float32", "shape": low.shape, **bounds}


def _observation_space(layout: Layout) -> dict[str, Any]:
    root: dict[str, Any] = {"type": "Dict", "subspaces": {}}
    for key, shape in layout.shapes.items():
        box = _box(np.full(shape, -np.inf), np.full(shape, np.inf))
        if key == PLAIN:
            return box
        *parents, leaf = key.split("/")
        space = root
        for parent in parents:
            space = space["subspaces"].setdefault(parent, {"type": "Dict", "subspaces": {}})
        space["subspaces"][leaf] = box
    return root


def _action_space(space: ActionSpace) -> dict[str, Any]:
    if isinstance(space, Continuous):
        box = _box(np.array(space.low), np.array(space.high))
        # Minari has no flat space that mixes kinds, and ignores this key.
        return box | ({"choices": space.choices} if isinstance(space, Mixed) else {})
    start, stop = space.values[0], space.values[-1] + 1
    discrete = {"type": "Discrete", "dtype": "int64", "start": start, "n": stop - start}
    # Minari has no sets with gaps, and ignores this key.
    return discrete | ({"values": space.values} if stop - start > space.width else {})
