"""Reading HDF5 without following a link out of the file or running out of memory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from dualiq.data.limits import free_memory, require_memory
from dualiq.data.spaces import MAX_NESTING
from dualiq.errors import DualiqError

Key = TypeVar("Key")
UNCHECKED_BYTES = 2**28


class Hdf5:
    """A file or one of its groups. It uses h5py's low-level calls, which cost far less."""

    def __init__(self, group: h5py.h5g.GroupID, path: str = "") -> None:
        self.id = group
        self._path = path

    def names(self) -> list[str]:
        names: list[bytes] = []
        self.id.links.iterate(names.append)
        return [name.decode() for name in names]

    def __contains__(self, name: Any) -> bool:
        parent, _, child = name.partition("/")
        if child:
            return self.is_group(parent) and child in self.group(parent)
        return self.id.links.exists(name.encode())

    @property
    def attributes(self) -> h5py.AttributeManager:
        return h5py.Group(self.id).attrs

    def is_group(self, name: str) -> bool:
        return name in self and isinstance(self._open(name), h5py.h5g.GroupID)

    def group(self, name: str) -> "Hdf5":
        found = self._open(name)
        if not isinstance(found, h5py.h5g.GroupID):
            raise DualiqError(f"{self._path}{name} should be a group.")
        return Hdf5(found, f"{self._path}{name}/")

    def dataset(self, name: str) -> h5py.h5d.DatasetID:
        found = self._open(name)
        if not isinstance(found, h5py.h5d.DatasetID):
            raise DualiqError(f"{self._path}{name} should be an array.")
        properties = found.get_create_plist()
        if properties.get_external_count() or properties.get_layout() == h5py.h5d.VIRTUAL:
            raise DualiqError(f"{self._path}{name} is stored in another file, which is not read.")
        return found

    def leaves(self, name: str) -> dict[str, h5py.h5d.DatasetID]:
        """The arrays under `name` by their path from it; the path is empty if it is one itself."""
        if not self.is_group(name):
            return {"": self.dataset(name)}
        if self._path.count("/") > MAX_NESTING:
            raise DualiqError(f"{self._path} is nested more than {MAX_NESTING} deep.")
        group = self.group(name)
        return {
            f"{key}/{path}".rstrip("/"): leaf
            for key in sorted(group.names())
            for path, leaf in group.leaves(key).items()
        }

    def arrays(self) -> dict[str, h5py.h5d.DatasetID]:
        """Every array in this group and below it, by path, to choose from. Links are left out."""
        if self._path.count("/") > MAX_NESTING:
            raise DualiqError(f"{self._path} is nested more than {MAX_NESTING} deep.")
        found: dict[str, h5py.h5d.DatasetID] = {}
        for name in sorted(self.names()):
            if self.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
                continue
            if isinstance(child := self._open(name), h5py.h5g.GroupID):
                found |= {
                    f"{name}/{path}": leaf for path, leaf in self.group(name).arrays().items()
                }
            elif isinstance(child, h5py.h5d.DatasetID):
                found[name] = child
        return found

    def texts(self, name: str) -> list[str]:
        dataset = h5py.Dataset(self.dataset(name))
        require_memory(dataset.nbytes, f"{self._path}{name}")
        return np.ravel(dataset.asstr()[()]).tolist() if dataset.size else []

    def _open(self, name: str) -> object:
        if "/" in name:
            parent, _, child = name.partition("/")
            return self.group(parent)._open(child)
        if name not in self:
            raise DualiqError(f"{self._path}{name} is missing.")
        # A soft link's path may pass through an external one.
        if self.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise DualiqError(f"{self._path}{name} is a link, and links are not followed.")
        return h5py.h5o.open(self.id, name.encode())


@contextmanager
def open_hdf5(path: Path) -> Iterator[Hdf5]:
    with h5py.File(path, "r", locking=False) as file:
        yield Hdf5(h5py.h5g.open(file.id, b"/"))


def read_groups(
    parent: Hdf5, requests: Sequence[tuple[str, Mapping[Key, str]]]
) -> list[dict[Key, np.ndarray]]:
    """Read arrays by their paths in each named group; an empty name is `parent` itself."""

    def opened(name: str, paths: Mapping[Key, str]) -> dict[Key, h5py.h5d.DatasetID]:
        group = parent.group(name) if name else parent
        return {key: group.dataset(path) for key, path in paths.items()}

    # Sizing everything first takes a second pass. A file that fits in memory is spared it for as
    # long as it declares little more than it stores.
    stored = 2 * h5py.h5i.get_file_id(parent.id).get_filesize()
    unchecked = max(UNCHECKED_BYTES, stored if stored < free_memory() else 0)
    results, seen, checked = [], 0, False
    for number, request in enumerate(requests):
        datasets = opened(*request)
        seen += _declared_bytes(datasets.values())
        if seen > unchecked and not checked:
            sizes = (_declared_bytes(opened(*later).values()) for later in requests[number:])
            require_memory(sum(sizes), "the data that it declares")
            checked = True
        results.append({key: _read(dataset) for key, dataset in datasets.items()})
    return results


def _declared_bytes(datasets: Iterable[h5py.h5d.DatasetID]) -> int:
    return sum(4 * math.prod(dataset.shape or ()) for dataset in datasets)


def _read(dataset: h5py.h5d.DatasetID) -> np.ndarray:
    """Numbers only. Floats arrive as float32, so that a float64 copy never exists."""
    shape, dtype = dataset.shape, dataset.dtype
    if dtype.kind not in "biuf" or shape is None:
        raise DualiqError(f"{h5py.h5i.get_name(dataset).decode()} must be an array of numbers.")
    array = np.empty(shape, np.float32 if dtype.kind == "f" else dtype)
    if array.size:
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array
