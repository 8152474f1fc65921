"""HDF5 files of robomimic, LIBERO and Isaac Lab."""

from typing import Any

import numpy as np

from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.episodes import PER_STEP, read_episodes
from dualiq.data.readers.grouped import headers, numbered, observation_paths, read_fields, renamed
from dualiq.data.readers.naming import NAMING, joined_actions, names_any, with_named
from dualiq.errors import DualiqError


def read_robomimic(file: Hdf5, options: ReadOptions) -> Log:
    data = file.group("data")
    listed = numbered(data.names(), "demo_")
    is_isaac = "initial_state" in data.group(listed[0])
    is_libero = "bddl_file_name" in data.attributes
    notes = [f"Format: {'Isaac Lab' if is_isaac else 'LIBERO' if is_libero else 'robomimic'}."]
    # Isaac Lab exports a reset with no step after it as a demonstration.
    names = [name for name in listed if set(data.group(name).names()) - {"initial_state"}]
    if not names:
        raise DualiqError("every episode is empty.")
    if len(names) < len(listed):
        notes.append(f"Skipped {len(listed) - len(names)} empty episodes.")
    first = data.group(names[0])
    source = "obs" if "obs" in first else "states"
    usual = options.observations is None and source in first
    if usual and source == "states":
        notes.append("There is no obs group, so the simulator's states are the observations.")
    paths: dict[str, Any] = {
        name: name for name in ("actions", "rewards", "dones") if name in first
    }
    if usual:
        paths["observations"] = observation_paths(first, source, options, notes)
        if source == "obs" and "next_obs" in first:
            paths["next_observations"] = renamed(paths["observations"], "obs", "next_obs")
    if names_any(options) or not usual:
        paths = with_named(paths, headers(first), options, notes)
    episodes = read_fields(data, [(name, paths) for name in names])
    # LIBERO stores with each action the observation that it led to.
    late = is_libero and all(path.startswith("obs/") for path in paths["observations"].values())
    if late:
        notes.append("Observations follow their actions, so each is paired with the next action.")

    masks = file.group("mask").names() if "mask" in file else []
    members = {f"mask/{mask}": set(file.texts(f"mask/{mask}")) for mask in masks}
    for name, episode in zip(names, episodes, strict=True):
        episode["labels"] = {label: name in held for label, held in members.items()}
        if "success" in first.attributes:
            episode["labels"]["success"] = bool(data.group(name).attributes["success"])
        if "dones" in episode:
            episode["dones"][:-1] = 0  # it can be set on every successful step
        joined_actions(episode)
        following = episode.pop("next_observations", None)
        if late:
            steps = [field for field in PER_STEP if field in episode]
            episode |= {field: episode[field][1:] for field in steps}
        elif following:
            _append_last_observation(episode["observations"], following)
        # In Isaac Lab, success is one of the conditions that terminate an episode.
        if "success" in episode["labels"] and not episode.keys() & {"dones", "terminals"}:
            episode["terminated"] = episode["labels"]["success"]

    log = read_episodes(episodes)
    for key, values in list(log.observations.items()):
        if options.keys is None and key and np.array_equal(values, log.actions):
            del log.observations[key]
            notes.append(f"Left out {key!r}: it is the action that is to be predicted.")
    log.episode_names, log.notes = np.array(names)[log.episode_names], notes + log.notes
    log.options_used = tuple(role for role in NAMING if role not in ("episode", "start"))
    return log


def _append_last_observation(observations: dict[str, Any], following: dict[str, Any]) -> None:
    # Files converted from D4RL repeat the last observation where they lack the next.
    if not all(np.array_equal(observations[key][-1:], following[key][-1:]) for key in following):
        for key, values in following.items():
            observations[key] = np.concatenate([observations[key], values[-1:]])
