"""d3rlpy's HDF5 files, versions 1 and 2."""

import numpy as np

from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.episodes import read_episodes
from dualiq.data.readers.grouped import numbered, observation_paths, read_fields


def read_d3rlpy_1(file: Hdf5, options: ReadOptions) -> Log:
    notes = ["Format: d3rlpy 1."]
    names = ("actions", "rewards", "terminals", "episode_terminals", "discrete_action")
    observations = observation_paths(file, "observations", options, notes)
    (arrays,) = read_fields(file, [("", {n: n for n in names} | {"observations": observations})])
    # Only `episode_terminals` divides episodes: `terminals` can be set on two rows running.
    last = arrays.pop("episode_terminals").ravel() != 0
    arrays["terminals"] = (arrays["terminals"].ravel() != 0) & last
    arrays["actions"] = arrays["actions"].astype(
        np.int64 if arrays.pop("discrete_action") else np.float32, copy=False
    )
    return Log(**arrays, episode_ids=np.cumsum(last) - last, notes=notes)


def read_d3rlpy_2(file: Hdf5, options: ReadOptions) -> Log:
    names, notes = file.names(), ["Format: d3rlpy 2."]
    numbers = [name.removeprefix("actions_") for name in numbered(names, "actions_")]
    suffixes = {"": ""}
    if "observations_0" in file:
        observation_paths(file, "observations_0", options, notes)  # refuses images unread
    else:  # a tuple, stored as observations_EPISODE_PART
        parts = range(len(numbered(names, "observations_0_")))
        suffixes = {str(part): f"_{part}" for part in parts}
    requests = [
        {field: f"{field}_{number}" for field in ("actions", "rewards", "terminated")}
        | {"observations": {key: f"observations_{number}{end}" for key, end in suffixes.items()}}
        for number in numbers
    ]
    log = read_episodes(read_fields(file, [("", paths) for paths in requests]))
    log.notes = notes + log.notes
    return log
