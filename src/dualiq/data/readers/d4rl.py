"""Flat arrays with a row per transition, as D4RL keeps them, in HDF5 or npz."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import numpy as np

from dualiq.data.assemble import choose_keys
from dualiq.data.axes import step_axes
from dualiq.data.hdf5 import Hdf5
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.boundaries import CLUES, flat_log
from dualiq.data.readers.grouped import header, headers, observation_paths, read_fields, renamed
from dualiq.data.readers.naming import (
    NAMING,
    Header,
    joined_actions,
    named,
    names_any,
    sources,
    undecided,
    why_unusable,
    with_named,
)

# Each field of a `Log`, and the names that files give it.
SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "next_observations": (
        "next_observations",
        "next_observation",
        "next_obs",
        "next_states",
        "next_state",
        "obs_next",
        "new_obs",
        "obs2",
    ),
    "actions": ("actions", "action", "acts", "act", "acs"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "terminals": (
        "terminals",
        "terminal",
        "terminations",
        "terminated",
        "terminateds",
        "is_terminal",
    ),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated", "truncateds", "time_outs"),
    "dones": ("dones", "done", "is_last", "dones_float", "episode_terminals"),
    "episode_ids": ("episode_ids", "episode_id", "episode_index", "episode", "eps_id", "traj_id"),
}


def present_fields(names: Container[str]) -> dict[str, str]:
    """The name under which a file holds each field that it has."""
    return {
        field: name
        for field, spellings in (SPELLINGS | CLUES).items()
        for name in reversed(spellings)
        if name in names
    }


def describe(names: Iterable[str], read: Container[str], kind: str = "D4RL") -> list[str]:
    unread = [str(name) for name in names if name not in read]
    return [f"Format: {kind}.", *([f"Not read: {', '.join(unread[:40])}."] if unread else [])]


def from_mapping(arrays: Mapping[str, Any], options: ReadOptions) -> Log:
    names = present_fields(arrays)
    notes = describe(arrays, [*names.values(), "extras"], "arrays")
    log = flat_log({field: arrays[name] for field, name in names.items()}, notes, options)
    log.extras = dict(arrays.get("extras", {}))
    return log


def read_flat(
    arrays: Mapping[str, Header],
    read: Callable[[Iterable[str]], dict[str, np.ndarray]],
    options: ReadOptions,
    kind: str,
) -> Log:
    """Arrays with these names and headers, of which `read` fetches those in use."""
    notes: list[str] = []
    paths: dict[str, Any] = present_fields(arrays)
    paths = {f: name for f, name in paths.items() if f not in CLUES or _is_clue(arrays[name])}
    groups = present_fields({name.partition("/")[0] for name in arrays if "/" in name})
    if "observations" in groups and "observations" not in paths and options.observations is None:
        found = named(arrays, [groups["observations"]])
        reasons = {key: why for key, at in found.items() if (why := why_unusable(key, arrays[at]))}
        keys = choose_keys(found, reasons, options, notes)
        paths["observations"] = {key: found[key] for key in keys}
        if following := groups.get("next_observations"):
            paths["next_observations"] = {key: f"{following}/{key}" for key in keys}
    paths = with_named(paths, arrays, options, notes)
    values = read(sources(paths))
    fields = {
        field: values[at] if isinstance(at, str) else {key: values[at[key]] for key in at}
        for field, at in paths.items()
    }
    return _finished(fields, describe(arrays, values, kind) + notes, options)


def read_d4rl(file: Hdf5, options: ReadOptions) -> Log:
    """Also ACT's and ALOHA's files, which hold one episode each."""
    notes: list[str] = []
    paths = usual_paths(file, options, notes)
    if names_any(options) or "observations" not in paths:
        paths = with_named(paths, headers(file), options, notes)
    tops = {path.partition("/")[0] for path in sources(paths)}
    kind = "ACT" if "observations/qpos" in file and "action" in file else "D4RL"
    (fields,) = read_fields(file, [("", paths)])
    return _finished(fields, describe(file.names(), tops, kind) + notes, options)


def usual_paths(group: Hdf5, options: ReadOptions, notes: list[str]) -> dict[str, Any]:
    """Where a group keeps each field, going by the names alone."""
    paths: dict[str, Any] = present_fields(group)
    paths = {
        f: name
        for f, name in paths.items()
        if f not in CLUES or (not group.is_group(name) and _is_clue(header(group.dataset(name))))
    }
    if options.actions is None and "actions" in paths and group.is_group(paths["actions"]):
        raise undecided("actions", headers(group))
    if options.observations is None and (name := paths.get("observations")):
        shapes = {
            field: group.dataset(at).shape or ()
            for field, at in paths.items()
            if field in ("observations", "actions", "rewards") and not group.is_group(at)
        }
        leading = step_axes(shapes.pop("observations", ()), shapes)
        paths["observations"] = observation_paths(group, name, options, notes, leading=leading)
        if following := paths.get("next_observations"):
            paths["next_observations"] = renamed(paths["observations"], name, following)
    return paths


def _is_clue(array: Header) -> bool:
    """Such names as `masks` also serve for other things."""
    return array.dtype.kind in "biuf" and 1 <= len(array.shape) <= 2


def _finished(fields: dict[str, Any], notes: list[str], options: ReadOptions) -> Log:
    columns = joined_actions(fields)
    log = flat_log(fields, notes, options)
    log.action_columns, log.options_used = columns, tuple(NAMING)
    return log
