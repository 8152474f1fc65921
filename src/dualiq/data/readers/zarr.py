"""Zarr replay buffers, as Diffusion Policy writes them: `data/*` and `meta/episode_ends`."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dualiq.data.assemble import choose_keys, is_image
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.boundaries import ids_from_ends
from dualiq.data.readers.d4rl import SPELLINGS, describe
from dualiq.data.readers.naming import named, short, undecided
from dualiq.data.spaces import PLAIN
from dualiq.data.zarr_store import Stored, list_arrays, read_arrays
from dualiq.errors import DualiqError

ENDS = "meta/episode_ends"
# The options that name one array, and the field of a `Log` that each fills.
SINGLE = {
    "reward": "rewards",
    "terminal": "terminals",
    "timeout": "timeouts",
    "done": "dones",
    "episode": "episode_ids",
}
Arrays = Mapping[str, Stored]  # by path from the store's root


def read_zarr(source: Path, options: ReadOptions) -> Log:
    arrays = _from_root(list_arrays(source))
    steps = {name: array for name, array in arrays.items() if not name.startswith("meta/")}
    single = {
        field: name for role, field in SINGLE.items() if (name := _single(steps, role, options))
    }
    if ENDS in arrays:
        single["ends"] = ENDS
    elif not (single.keys() - {"rewards"} or options.time_limit):
        raise DualiqError(
            f"it has no {ENDS}. Say where episodes end with the option done, episode or time_limit."
        )
    given = options.actions
    actions = named(steps, _usual(steps, "actions", "actions") if given is None else given)
    free = {
        name: steps[name] for name in steps if name not in (*single.values(), *actions.values())
    }
    notes: list[str] = []
    observations = _observations(free, options, notes)
    if given is None and not actions and free.keys() - observations.values():
        raise undecided("actions", free)

    used = [*observations.values(), *actions.values(), *single.values()]
    dense = [arrays[name].path for name in (*observations.values(), *actions.values())]
    by_path = read_arrays(source, [arrays[name] for name in used], dense)
    values = {name: by_path[arrays[name].path] for name in used}
    rows = len(values[used[0]])
    for name in used:
        if name != ENDS and len(values[name]) != rows:
            raise DualiqError(f"{name} has {len(values[name]):,} rows, but {used[0]} has {rows:,}.")

    log = Log(
        observations={key: values[name] for key, name in observations.items()},
        notes=describe(arrays, used, "zarr") + notes,
        options_used=("keys", "observations", "actions", *SINGLE),
    )
    for role, names in (("observations", observations), ("actions", actions)):
        if names:
            log.notes.append(f"Array {role}: {', '.join(names.values())}.")
    if actions:
        parts = [values[name].reshape(rows, -1) for name in actions.values()]
        log.actions = parts[0] if len(parts) == 1 else np.hstack(parts)
        widths = [part.shape[1] for part in parts]
        log.action_columns = tuple(np.repeat(list(actions), widths).tolist())
    if single.pop("ends", None):
        log.episode_ids = ids_from_ends(values[ENDS], rows, ENDS)
    for field, name in single.items():
        setattr(log, field, values[name])
    return log


def _from_root(arrays: Arrays) -> Arrays:
    """Without the folder that a zip may have been made around."""
    if not arrays:
        raise DualiqError("this zarr store holds no arrays.")
    roots = [path.removesuffix(ENDS) for path in arrays if f"/{path}".endswith(f"/{ENDS}")]
    if len(roots) > 1:
        raise DualiqError(f"it holds several zarr stores: {', '.join(roots[:10])}. Name one.")
    common = posixpath.commonpath([posixpath.dirname(path) for path in arrays])
    root = roots[0] if roots else f"{common}/".removesuffix("data/").lstrip("/")
    return {path.removeprefix(root): arrays[path] for path in arrays if path.startswith(root)}


def _usual(arrays: Arrays, field: str, option: str) -> list[str]:
    """The array or group with one of a field's usual names, if there is one."""
    tops = {short(name).partition("/")[0] for name in arrays}
    if len(found := [name for name in SPELLINGS[field] if name in tops]) > 1:
        raise undecided(option, arrays)
    return found


def _single(arrays: Arrays, role: str, options: ReadOptions) -> str | None:
    given = getattr(options, role)
    found = named(arrays, _usual(arrays, SINGLE[role], role) if given is None else given)
    if len(found) > 1:
        raise DualiqError(f"the option {role} takes one array, not {', '.join(found.values())}.")
    return next(iter(found.values()), None)


def _observations(arrays: Arrays, options: ReadOptions, notes: list[str]) -> dict[str, str]:
    """The arrays to observe, by key."""
    unusable = {name: "not numeric" for name, array in arrays.items() if not array.is_numeric}
    unusable |= {name: "an image" for name, array in arrays.items() if is_image(array.shape[1:])}
    patterns, keys = options.observations, options.keys
    if patterns is None and keys and all(short(key) in map(short, arrays) for key in keys):
        patterns, keys = keys, None
    if patterns is None:
        usable = [name for name in arrays if name not in unusable]
        patterns = tuple(_usual(arrays, "observations", "observations") or usable)
        if len(patterns) > 1 and not keys:
            raise undecided("observations", arrays)
        patterns = patterns or tuple(arrays)  # so that the error says why none is usable
    found = named(arrays, patterns)
    # A named array of objects goes on to the store, whose refusal gives the codec.
    asked = {short(pattern) for pattern in patterns}
    reasons = {
        key: unusable[name]
        for key, name in found.items()
        if name in unusable and (key not in asked or unusable[name] == "an image")
    }
    picked = ReadOptions(keys=keys and tuple(map(short, keys)))
    chosen = {key: found[key] for key in choose_keys(found, reasons, picked, notes)}
    (key, name), *others = chosen.items()
    return {PLAIN: name} if not others and key == short(name) else chosen
