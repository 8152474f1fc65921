"""Options that name a file's arrays."""

import math
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from dualiq.data.assemble import choose_keys, is_image
from dualiq.data.log import ReadOptions
from dualiq.data.spaces import PLAIN
from dualiq.errors import DualiqError, unknown

# The options that name arrays, and the field that each fills.
NAMING = {
    "observations": "observations",
    "next_observations": "next_observations",
    "actions": "actions",
    "reward": "rewards",
    "terminal": "terminals",
    "timeout": "timeouts",
    "done": "dones",
    "episode": "episode_ids",
    "start": "starts",
}
MIN_JPEG_BYTES = 512
# For each field, the path of its array in a group, or such paths by observation key.
Paths = Mapping[str, str | Mapping[str, str]]


class Header(NamedTuple):
    """What is known of an array before it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def why_unusable(key: str, header: Header, leading: int = 1) -> str | None:
    """Why an array cannot be observed, if it cannot. `leading` of its axes count steps."""
    step = header.shape[leading:]
    # ALOHA pads each frame's JPEG out to a row of bytes.
    packed = header.dtype == np.uint8 and math.prod(step) >= MIN_JPEG_BYTES
    if is_image(step) or (packed and re.search("image|rgb|depth|cam", key)):
        return "an image"
    return None if header.dtype.kind in "biuf" else "not numeric"


def short(name: str) -> str:
    return name.removeprefix("data/")


def named(arrays: Iterable[str], patterns: Iterable[str]) -> dict[str, str]:
    """The arrays that names, patterns or groups stand for, by their keys in an observation."""
    arrays, found = list(arrays), dict[str, str]()
    for pattern in patterns:
        wanted = short(pattern.strip("/"))
        matches = {short(n): n for n in arrays if fnmatchcase(short(n), wanted)} or {
            short(n).removeprefix(f"{wanted}/"): n
            for n in arrays
            if short(n).startswith(f"{wanted}/")
        }
        if not matches:
            raise unknown("array", pattern, arrays)
        if any(found.get(key, name) != name for key, name in matches.items()):
            raise DualiqError(f"{pattern} repeats a key of another group; name the arrays.")
        found |= matches
    return found


def undecided(option: str, arrays: Mapping[str, Any]) -> DualiqError:
    listing = ", ".join(f"{name} {list(array.shape)}" for name, array in list(arrays.items())[:40])
    return DualiqError(
        f"cannot tell which of its arrays are the {option}: {listing or 'it has none'}. "
        f"Name them with the option {option}, as in --read {option}=NAME."
    )


def names_any(options: ReadOptions) -> bool:
    return any(getattr(options, role) is not None for role in NAMING)


def sources(paths: Paths) -> list[str]:
    return [p for at in paths.values() for p in ([at] if isinstance(at, str) else at.values())]


def with_named(
    usual: Paths, arrays: Mapping[str, Header], options: ReadOptions, notes: list[str]
) -> dict[str, Any]:
    """The usual paths, except where the options name others. An empty option means none."""
    given: dict[str, Any] = {}
    overridden = {field for role, field in NAMING.items() if getattr(options, role) is not None}
    for role, field in NAMING.items():
        if not (found := named(arrays, getattr(options, role) or ())):
            continue
        if role == "observations":
            given[field] = _observations(found, arrays, options, notes)
        elif role == "next_observations":
            given[field] = _twins(found, (dict(usual) | given).get("observations", {}))
        elif len(found) == 1:
            (given[field],) = found.values()
        elif role == "actions":
            given[field] = found
        else:
            raise DualiqError(f"the option {role} takes one array, not {', '.join(found)}.")
        notes.append(f"Array {role}: {', '.join(sources({field: given[field]}))}.")
    if "observations" in given and given["observations"] not in (
        *(usual.get("observations"), {PLAIN: usual.get("observations")}),
    ):
        overridden.add("next_observations")  # the usual ones follow other observations
    taken = set(sources(given))
    paths = {
        field: at
        for field, at in usual.items()
        if field not in overridden and not (isinstance(at, str) and at in taken)
    } | given
    if "observations" not in paths:
        raise undecided("observations", arrays)
    return paths


def joined_actions(fields: dict[str, Any]) -> tuple[str, ...]:
    """Lay several arrays of actions side by side, and give the array's name for each column."""
    if not isinstance(actions := fields.get("actions"), dict):
        return ()
    parts = [array.reshape(len(array), -1) for array in actions.values()]
    fields["actions"] = np.hstack(parts)
    return tuple(np.repeat(list(actions), [part.shape[1] for part in parts]).tolist())


def _observations(
    found: dict[str, str], arrays: Mapping[str, Header], options: ReadOptions, notes: list[str]
) -> dict[str, str]:
    reasons = {key: why for key, at in found.items() if (why := why_unusable(key, arrays[at]))}
    chosen = {key: found[key] for key in choose_keys(found, reasons, options, notes)}
    (key, name), *others = chosen.items()
    return {PLAIN: name} if not others and key == short(name) and not options.keys else chosen


def _twins(found: dict[str, str], observations: str | Mapping[str, str]) -> dict[str, str]:
    """Next observations under the observations' keys: by key, or else in the order given."""
    keys = [PLAIN] if isinstance(observations, str) else list(observations)
    if found.keys() >= set(keys):
        return {key: found[key] for key in keys}
    if len(found) != len(keys):
        raise DualiqError(f"next_observations names {len(found)} arrays, for {len(keys)} observed.")
    return dict(zip(keys, found.values(), strict=True))
