"""npz archives: D4RL's layout, `imitation`'s and stable-baselines'."""

import math
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from dualiq.data.limits import require_memory
from dualiq.data.log import Log
from dualiq.data.readers.d4rl import describe, from_mapping, present_fields
from dualiq.data.readers.imitation import from_trajectories
from dualiq.errors import DualiqError


def read_npz(path: Path) -> Log:
    with ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if {"obs", "acts", "indices"} <= set(names):
            wanted = [n for n in ("obs", "acts", "indices", "terminal", "rews") if n in names]
            return _imitation(_read(archive, wanted))
        if "[Content_Types].xml" in names:
            raise DualiqError("it is an Office file; save the sheet as CSV.")
        fields = present_fields(names)
        if "observations" not in fields:
            raise DualiqError(f"it has no observations, only: {', '.join(names[:20])}.")
        starts = ["episode_starts"] if "episode_starts" in names else []
        arrays = _read(archive, [*fields.values(), *starts])
    log = from_mapping(arrays)
    log.notes = describe(names, arrays, "stable-baselines" if starts else "D4RL")
    if starts:
        log.episode_ids = np.cumsum(arrays["episode_starts"] != 0)
    return log


def _imitation(arrays: dict[str, np.ndarray]) -> Log:
    cuts = arrays["indices"]
    return from_trajectories(
        # Each episode has one more observation than actions.
        observations=np.split(arrays["obs"], cuts + np.arange(len(cuts)) + 1),
        actions=np.split(arrays["acts"], cuts),
        rewards=np.split(arrays["rews"], cuts) if "rews" in arrays else None,
        done=arrays["terminal"],
    )


def _read(archive: ZipFile, names: Iterable[str]) -> dict[str, np.ndarray]:
    names, declared, arrays = list(names), 0, {}
    for name in names:
        with archive.open(f"{name}.npy") as member:
            old = npy.read_magic(member) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
                member
            )
        if dtype.hasobject:
            raise DualiqError(f"{name} holds pickled objects, which are never read.")
        declared += math.prod(shape) * dtype.itemsize
    require_memory(declared, "the data that it declares")
    for name in names:
        with archive.open(f"{name}.npy") as member:
            arrays[name] = npy.read_array(member, allow_pickle=False)
    return arrays
