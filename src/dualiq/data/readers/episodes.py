"""A list of episodes, each a dict of arrays. Readers of per-episode formats end here too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dualiq.data.log import Log
from dualiq.data.spaces import by_key
from dualiq.errors import DualiqError, about, unknown

PER_STEP = ("actions", "rewards", "terminals", "timeouts", "dones")
FIELDS = ("observations", "next_observations", *PER_STEP, "terminated", "labels", "extras")
ALIASES = {"terminations": "terminals", "truncations": "timeouts", "truncated": "timeouts"}


def read_episodes(episodes: Sequence[Mapping[str, Any]]) -> Log:
    """`terminated` is one flag for the episode, and `labels` a dict of values for it.

    `extras` is a dict of columns with a value per step.
    """
    if not episodes:
        raise DualiqError("there are no episodes.")
    parts = []
    for number, episode in enumerate(episodes):
        with about(f"episode {number}"):
            parts.append(_fields(episode))
            if differing := sorted(parts[-1].keys() ^ parts[0].keys()):
                names = ", ".join("/".join(filter(None, name)) for name in differing)
                raise DualiqError(f"only one of it and episode 0 has {names}.")
    observed = [name for name in parts[0] if name[0] == "observations"]
    stepped = [name for name in parts[0] if name[0] in (*PER_STEP, "next_observations")]
    extras = [name for name in parts[0] if name[0] == "extras"]
    lengths = np.array([len(part[(stepped or observed)[0]]) for part in parts])
    has_final = np.array([len(part[observed[0]]) for part in parts]) > lengths
    for name in (*stepped, *observed, *extras):
        expected = lengths + has_final if name in observed else lengths
        if len(wrong := np.flatnonzero([len(part[name]) for part in parts] != expected)):
            raise DualiqError(
                f"episode {wrong[0]} has {lengths[wrong[0]]} steps, "
                f"but {len(parts[wrong[0]][name])} rows of {name[0]}."
            )
    kept = np.flatnonzero(lengths)
    notes = [f"Skipped {len(parts) - len(kept)} empty episodes."] if len(kept) < len(parts) else []
    if not len(kept):
        raise DualiqError("every episode is empty.")
    parts, lengths, has_final = [parts[number] for number in kept], lengths[kept], has_final[kept]

    fields: dict[str, Any] = {"final_observations": {}, "labels": {}}
    for name in list(parts[0]):
        field, key = name
        # Popping frees each episode's array as soon as it is joined.
        arrays = [part.pop(name) for part in parts]
        if field == "terminated":
            fields["terminals"] = np.zeros(lengths.sum(), bool)
            fields["terminals"][np.cumsum(lengths) - 1] = np.ravel(arrays)
        elif field == "labels":
            fields["labels"][key] = np.array(arrays)
        elif field in PER_STEP:
            fields[field] = _join(arrays, field)
        else:
            pairs = list(zip(arrays, lengths, strict=True))
            fields.setdefault(field, {})[key] = _join([a[:n] for a, n in pairs], field)
            if field == "observations":
                fields["final_observations"][key] = _join([a[n:] for a, n in pairs], field)
    ids = np.repeat(np.arange(len(parts), dtype=np.int32), lengths)
    return Log(**fields, episode_ids=ids, episode_names=kept, has_final=has_final, notes=notes)


def _fields(episode: Mapping[str, Any]) -> dict[tuple[str, str], np.ndarray]:
    if not isinstance(episode, Mapping) or episode.get("observations") is None:
        raise DualiqError("expected a dict with observations.")
    found = {}
    for given, value in episode.items():
        field = ALIASES.get(given, given)
        if given == "terminated" and np.ndim(value) > 0:
            field = "terminals"
        if field in ("info", "infos") or (field == "timeouts" and np.ndim(value) == 0):
            continue  # an episode that did not terminate counts as timed out anyway
        if field not in FIELDS:
            raise unknown("field", given, FIELDS)
        if field in PER_STEP and isinstance(value, Mapping):
            raise DualiqError(f"{field} must be one array, not a dict.")
        if field == "extras" and not isinstance(value, Mapping | None):
            raise DualiqError("extras must be a dict of columns.")
        for key, part in ({} if value is None else by_key(value)).items():
            try:
                found[field, key] = np.asarray(part)
            except ValueError as error:
                raise DualiqError(f"the rows of {field} differ in shape.") from error
            if found[field, key].ndim == 0 and field not in ("terminated", "labels"):
                raise DualiqError(f"{field} must have a row per step.")
    return found


def _join(arrays: list[np.ndarray], field: str) -> np.ndarray:
    for number, array in enumerate(arrays):
        if array.shape[1:] != arrays[0].shape[1:]:
            raise DualiqError(
                f"{field} has rows of shape {arrays[0].shape[1:]} in episode 0, "
                f"but {array.shape[1:]} in episode {number}."
            )
    return np.concatenate(arrays)
