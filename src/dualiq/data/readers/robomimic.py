"""HDF5 files of robomimic and Isaac Lab."""

from typing import Any

import numpy as np

from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.episodes import read_episodes
from dualiq.data.readers.grouped import numbered, observation_paths, read_fields, renamed


def read_robomimic(file: Hdf5, options: ReadOptions) -> Log:
    data, notes = file.group("data"), ["Format: robomimic."]
    names = numbered(data.names(), "demo_")
    first = data.group(names[0])
    source = "obs" if "obs" in first else "states"
    if source == "states":
        notes.append("There is no obs group, so the simulator's states are the observations.")
    paths: dict[str, Any] = {
        name: name for name in ("actions", "rewards", "dones") if name in first
    }
    paths["observations"] = observation_paths(first, source, options, notes)
    if source == "obs" and "next_obs" in first:
        paths["following"] = renamed(paths["observations"], "obs", "next_obs")
    episodes = read_fields(data, [(name, paths) for name in names])

    masks = file.group("mask").names() if "mask" in file else []
    members = {f"mask/{mask}": set(file.texts(f"mask/{mask}")) for mask in masks}
    for name, episode in zip(names, episodes, strict=True):
        episode["labels"] = {label: name in listed for label, listed in members.items()}
        if "success" in first.attributes:
            episode["labels"]["success"] = bool(data.group(name).attributes["success"])
        if "dones" in episode:
            episode["dones"][:-1] = 0  # it can be set on every successful step
        if following := episode.pop("following", None):
            _append_last_observation(episode["observations"], following)

    log = read_episodes(episodes)
    for key, values in list(log.observations.items()):
        if options.keys is None and key and np.array_equal(values, log.actions):
            del log.observations[key]
            notes.append(f"Left out {key!r}: it is the action that is to be predicted.")
    log.episode_names, log.notes = np.array(names)[log.episode_names], notes + log.notes
    return log


def _append_last_observation(observations: dict[str, Any], following: dict[str, Any]) -> None:
    # Files converted from D4RL repeat the last observation where they lack the next.
    if not all(np.array_equal(observations[key][-1:], following[key][-1:]) for key in following):
        for key, values in following.items():
            observations[key] = np.concatenate([observations[key], values[-1:]])
