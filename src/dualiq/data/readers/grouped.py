"""What the HDF5 formats have in common: choosing observation keys, and reading episodes."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from dualiq.data.assemble import choose_keys
from dualiq.data.hdf5 import Hdf5, read_groups
from dualiq.data.log import ReadOptions
from dualiq.data.readers.naming import Header, Paths, why_unusable
from dualiq.errors import DualiqError


def numbered(names: Iterable[str], prefix: str) -> list[str]:
    """The names that are `prefix` and a number, in numeric order."""
    matching = [name for name in names if re.fullmatch(rf"{prefix}\d+", name)]
    if not matching:
        raise DualiqError("there are no episodes.")
    return sorted(matching, key=lambda name: int(name.removeprefix(prefix)))


def observation_paths(
    group: Hdf5,
    name: str,
    options: ReadOptions,
    notes: list[str],
    images: Collection[str] = (),
    leading: int = 1,
) -> dict[str, str]:
    """The paths of the usable observations under `name`, by key. Images are never read.

    `leading` is the number of axes that count steps.
    """
    paths, unusable = {}, {}
    for path, leaf in group.leaves(name).items():
        key = re.sub(
            r"(?<![^/])_index_(\d+)(?![^/])", r"\1", path
        )  # Minari's names for a tuple's parts
        paths[key] = f"{name}/{path}".rstrip("/")
        if reason := "an image" if key in images else why_unusable(key, header(leaf), leading):
            unusable[key] = reason
    return {key: paths[key] for key in choose_keys(paths, unusable, options, notes)}


def header(array: Any) -> Header:
    return Header(array.shape or (), array.dtype)


def headers(group: Hdf5) -> dict[str, Header]:
    return {path: header(array) for path, array in group.arrays().items()}


def renamed(paths: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    return {key: new + path.removeprefix(old) for key, path in paths.items()}


def read_fields(parent: Hdf5, requests: Sequence[tuple[str, Paths]]) -> list[dict[str, Any]]:
    """For each named group, its arrays in the structure of its `Paths`."""
    flat = [(name, _flattened(paths)) for name, paths in requests]
    results: list[dict[str, Any]] = []
    for arrays in read_groups(parent, flat):
        results.append({})
        for (field, key), array in arrays.items():
            if key is None:
                results[-1][field] = array
            else:
                results[-1].setdefault(field, {})[key] = array
    return results


def _flattened(paths: Paths) -> dict[tuple[str, str | None], str]:
    flat: dict[tuple[str, str | None], str] = {}
    for field, entry in paths.items():
        if isinstance(entry, str):
            flat[field, None] = entry
        else:
            flat |= {(field, key): path for key, path in entry.items()}
    return flat
