"""Flat arrays with a row per transition, as D4RL keeps them, in HDF5 or npz."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.grouped import observation_paths, read_fields, renamed

# Each field of a `Log`, and the names that files give it.
SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "next_observations": (
        "next_observations",
        "next_observation",
        "next_obs",
        "next_states",
        "next_state",
    ),
    "actions": ("actions", "action", "acts"),
    "rewards": ("rewards", "reward", "rews"),
    "terminals": ("terminals", "terminal", "terminations", "terminated"),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated"),
    "dones": ("dones", "done"),
    "episode_ids": ("episode_ids", "episode_id", "episode_index", "episode"),
}


def present_fields(names: Container[str]) -> dict[str, str]:
    """The name under which a file holds each field that it has."""
    return {
        field: name
        for field, spellings in SPELLINGS.items()
        for name in reversed(spellings)
        if name in names
    }


def describe(names: Iterable[str], read: Container[str], kind: str = "D4RL") -> list[str]:
    unread = [str(name) for name in names if name not in read]
    return [f"Format: {kind}.", *([f"Not read: {', '.join(unread[:40])}."] if unread else [])]


def from_mapping(arrays: Mapping[str, Any]) -> Log:
    names = present_fields(arrays)
    notes = describe(arrays, [*names.values(), "extras"], "arrays")
    fields = {field: arrays[name] for field, name in names.items()}
    return Log(**fields, extras=dict(arrays.get("extras", {})), notes=notes)


def read_d4rl(file: Hdf5, options: ReadOptions) -> Log:
    names = present_fields(file)
    notes = describe(file.names(), names.values())
    observations = observation_paths(file, names["observations"], options, notes)
    keyed = {"observations": observations}
    if following := names.get("next_observations"):
        keyed["next_observations"] = renamed(observations, names["observations"], following)
    return Log(**read_fields(file, [("", names | keyed)])[0], notes=notes)
