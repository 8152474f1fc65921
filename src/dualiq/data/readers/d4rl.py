"""Flat arrays with a row per transition, as D4RL keeps them, in HDF5 or npz."""

from collections.abc import Container, Mapping
from typing import Any

from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.grouped import observation_paths, read_fields, renamed

# Each field of a `Log`, and the names that files give it.
SPELLINGS = {
    "observations": ("observations", "obs"),
    "next_observations": ("next_observations", "next_obs"),
    "actions": ("actions",),
    "rewards": ("rewards",),
    "terminals": ("terminals", "terminations"),
    "timeouts": ("timeouts", "truncations"),
    "dones": ("dones",),
    "episode_ids": ("episode_ids",),
}
FORMAT_NOTE = "Format: D4RL."


def present_fields(names: Container[str]) -> dict[str, str]:
    """The name under which a file holds each field that it has."""
    return {
        field: name
        for field, spellings in SPELLINGS.items()
        for name in reversed(spellings)
        if name in names
    }


def from_mapping(arrays: Mapping[str, Any]) -> Log:
    return Log(**{field: arrays[name] for field, name in present_fields(arrays).items()})


def read_d4rl(file: Hdf5, options: ReadOptions) -> Log:
    names, notes = present_fields(file), [FORMAT_NOTE]
    observations = observation_paths(file, names["observations"], options, notes)
    keyed = {"observations": observations}
    if following := names.get("next_observations"):
        keyed["next_observations"] = renamed(observations, names["observations"], following)
    return Log(**read_fields(file, [("", names | keyed)])[0], notes=notes)
