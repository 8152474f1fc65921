"""npz archives: D4RL's layout, `imitation`'s and stable-baselines'."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from dualiq.data.limits import require_memory
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.d4rl import read_flat
from dualiq.data.readers.diagnosis import NO_PICKLES
from dualiq.data.readers.imitation import from_trajectories
from dualiq.data.readers.naming import Header
from dualiq.errors import DualiqError


def read_npz(path: Path, options: ReadOptions) -> Log:
    with ZipFile(path) as archive:
        members = archive.namelist()
        if "[Content_Types].xml" in members:
            raise DualiqError("it is an Office file; save the sheet as CSV.")
        if any(name.endswith("data.pkl") for name in members):
            raise DualiqError(f"it is a PyTorch file, which holds a pickle. {NO_PICKLES}")
        names = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
        if not names:
            raise DualiqError(f"it is a zip archive of {', '.join(members[:5])}; unpack it first.")
        if {"obs", "acts", "indices"} <= set(names) and options.observations is None:
            wanted = [n for n in ("obs", "acts", "indices", "terminal", "rews") if n in names]
            return _imitation(_read(archive, wanted))
        headers = {name: _header(archive, name) for name in names}
        kind = "stable-baselines" if "episode_starts" in names else "D4RL"
        return read_flat(headers, partial(_read, archive), options, kind)


def _imitation(arrays: dict[str, np.ndarray]) -> Log:
    cuts = arrays["indices"]
    return from_trajectories(
        # Each episode has one more observation than actions.
        observations=np.split(arrays["obs"], cuts + np.arange(len(cuts)) + 1),
        actions=np.split(arrays["acts"], cuts),
        rewards=np.split(arrays["rews"], cuts) if "rews" in arrays else None,
        done=arrays["terminal"],
    )


def _header(archive: ZipFile, name: str) -> Header:
    with archive.open(f"{name}.npy") as member:
        old = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
    return Header(shape, dtype)


def _read(archive: ZipFile, names: Iterable[str]) -> dict[str, np.ndarray]:
    names, declared, arrays = list(names), 0, {}
    for name in names:
        shape, dtype = _header(archive, name)
        if dtype.hasobject:
            raise DualiqError(
                f"{name} holds pickled objects, which are never read. Save it as plain numbers."
            )
        declared += math.prod(shape) * dtype.itemsize
    require_memory(declared, "the data that it declares")
    for name in names:
        with archive.open(f"{name}.npy") as member:
            arrays[name] = npy.read_array(member, allow_pickle=False)
    return arrays
