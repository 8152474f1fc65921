"""Minari data sets. Nothing is asked of Minari itself, which imports what a file names."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.assemble import choose_keys, is_image
from dualiq.data.hdf5 import Hdf5, open_hdf5
from dualiq.data.joining import filled
from dualiq.data.limits import MAX_CHOICES, MAX_WIDTH
from dualiq.data.log import Log, ReadOptions
from dualiq.data.readers.episodes import read_episodes
from dualiq.data.readers.grouped import numbered, observation_paths, read_fields
from dualiq.data.readings import Clock, Readings
from dualiq.data.spaces import ActionSpace, Continuous, Discrete, Mixed
from dualiq.errors import DualiqError
from dualiq.files import read_json, require_format

HDF5_FILE = "main_data.hdf5"
METADATA_FILE = "metadata.json"
STEP_FIELDS = ("actions", "rewards", "terminations", "truncations")
SUCCESS = ("infos/success", "infos/is_success")
SUPPORTED = "only Box, Discrete, MultiBinary and MultiDiscrete are supported."


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets")


def reference_returns(source: str) -> tuple[float, float]:
    """The returns that score 0 and 100, as a Minari data set's folder or id states them."""
    folder = Path(source).expanduser()
    file = (folder if folder.exists() else minari_root() / folder) / "data" / METADATA_FILE
    metadata = read_json(file) if file.exists() else {}
    low, high = (metadata.get(f"ref_{end}_score") for end in ("min", "max"))
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
        raise DualiqError(f"{source} is not a Minari data set with reference scores.")
    return low, high


def read_minari(folder: Path, options: ReadOptions) -> Log:
    """`folder` is a data set's `data` folder."""
    metadata = read_json(folder / METADATA_FILE) if (folder / METADATA_FILE).exists() else None
    if metadata is not None and metadata.get("data_format", "hdf5") != "hdf5":
        return _read_arrow(folder, options, metadata)
    with open_hdf5(folder / HDF5_FILE) as file:
        return read_minari_hdf5(file, options, metadata)


def read_minari_hdf5(file: Hdf5, options: ReadOptions, metadata: dict[str, Any] | None) -> Log:
    metadata = dict(file.attributes) if metadata is None else metadata  # as old versions kept it
    names = numbered(file.names(), "episode_")
    notes: list[str] = []
    first = file.group(names[0])
    if first.is_group("actions"):
        raise DualiqError(f"its actions are a Dict or Tuple; {SUPPORTED}")
    paths: dict[str, Any] = {field: field for field in STEP_FIELDS}
    paths["observations"] = observation_paths(
        first, "observations", options, notes, _images(metadata)
    )
    if options.keys is None:
        paths["observations"] = _as_declared(paths["observations"], metadata)
    paths["labels"] = {path: path for path in SUCCESS if path in first}
    episodes = read_fields(file, [(name, paths) for name in names])
    return _finish(episodes, names, metadata, options, notes)


def _as_declared(paths: dict[str, str], metadata: dict[str, Any]) -> dict[str, str]:
    """In the order of the observation space, which is that of a flattened observation."""
    declared = [key for key, _ in _observation_spaces(metadata) if key in paths]
    return {key: paths[key] for key in (*declared, *paths)}


def _read_arrow(folder: Path, options: ReadOptions, metadata: dict[str, Any]) -> Log:
    from dualiq.data.readers.arrow import read_table, struct_leaves, to_array

    shapes = {key: _shape(space) for key, space in _observation_spaces(metadata)}
    kinds = {key: space.get("type") for key, space in _observation_spaces(metadata)}
    unusable = {key: "not numeric" for key, kind in kinds.items() if kind == "Text"}
    notes: list[str] = []
    unusable |= dict.fromkeys(sorted(_images(metadata)), "an image")
    keys = choose_keys(shapes, unusable, options, notes)
    episodes, names = [], numbered((child.name for child in folder.iterdir()), "")
    for name in names:
        columns = struct_leaves(read_table(sorted((folder / name).glob("part-*"))))
        # Every column has the observations' length, and ends in a row of padding.
        episode: dict[str, Any] = {field: to_array(columns[field])[:-1] for field in STEP_FIELDS}
        arrays = {key: to_array(columns[f"observations/{key}".rstrip("/")]) for key in keys}
        episode["observations"] = {
            key: array.reshape(-1, *shapes[key]) for key, array in arrays.items()
        }
        flags = {path: to_array(columns[path]) for path in SUCCESS if path in columns}
        episodes.append(episode | {"labels": flags})
    return _finish(episodes, names, metadata, options, notes)


def _finish(
    episodes: list[Any],
    names: list[str],
    metadata: dict[str, Any],
    options: ReadOptions,
    notes: list[str],
) -> Log:
    if (declared := metadata.get("total_episodes", 0)) > len(episodes):
        raise DualiqError(f"it declares {declared} episodes and holds {len(episodes)}.")
    for episode in episodes:
        if flags := episode.pop("labels", None):
            episode["labels"] = {"success": any(map(np.any, flags.values()))}
    log = read_episodes(episodes)
    log.episode_names = [int(names[n].removeprefix("episode_")) for n in log.episode_names]
    log.notes = ["Format: Minari.", *notes, *log.notes]
    log.action_space = _action_space(_space(metadata, "action_space"))
    if ours := metadata.get("dualiq"):
        require_format(ours["format"], 1, Path(METADATA_FILE))
        log.has_final[ours["without_last_observation"]] = False
        keys = options.keys or ours["keys"]
        log.observations = {key: log.observations[key] for key in keys}
        log.final_observations = {key: log.final_observations[key][log.has_final] for key in keys}
        log.rewards = log.rewards if ours["has_rewards"] or log.rewards.any() else None
        log.action_names, log.rate = tuple(ours["action_names"]), ours.get("rate")
        log.column_names = {key: tuple(each) for key, each in ours.get("names", {}).items()}
        log.readings = ours.get("readings") and _readings(**ours["readings"])
        _restore_labels(log, ours, ours.get("episodes"))
    return log


def _readings(**fields: Any) -> Readings:
    """JSON has turned its tuples into lists, and its clock into a dict."""
    clock = fields.pop("clock")
    for name, value in fields.items():
        if isinstance(value, dict):
            fields[name] = {key: tuple(each) for key, each in value.items()}
        elif isinstance(value, list):
            fields[name] = tuple(value)
    return Readings(**fields, clock=clock and Clock(**clock))


def _restore_labels(log: Log, ours: dict[str, Any], saved: int | None) -> None:
    """Minari may have added episodes since, of which our metadata knows nothing."""
    lengths = np.bincount(log.episode_ids)
    saved = saved or min(map(len, ours["labels"].values()), default=len(lengths))
    if (added := len(lengths) - saved) < 0:
        raise DualiqError(f"it was saved with {saved} episodes and holds {len(lengths)}.")
    rows = lengths[:saved].sum()
    labels = {name: np.asarray(values) for name, values in ours["labels"].items()}
    log.labels = {name: filled([values, added]) for name, values in labels.items()}
    log.extras = {
        name: filled([_expanded(**each, rows=rows), int(lengths[saved:].sum())])
        for name, each in ours.get("extras", {}).items()
    }
    if added:
        log.notes.append(f"{added} episodes were added after saving, and have no labels.")


def _expanded(values: list[Any], lengths: list[int], rows: int) -> np.ndarray:
    if sum(lengths) != rows:
        raise DualiqError(f"an extra column has {sum(lengths):,} rows, and the data {rows:,}.")
    return np.repeat(values, lengths)


def _space(metadata: dict[str, Any], name: str) -> dict[str, Any]:
    """Spaces are JSON text inside the JSON."""
    return json.loads(metadata.get(name) or "{}")


def _action_space(space: dict[str, Any]) -> ActionSpace | None:
    kind = space.get("type")
    if kind == "Box":
        low, high = (tuple(np.ravel(space[side]).tolist()) for side in ("low", "high"))
        if "choices" not in space:
            return Continuous(low, high)
        if len(space["choices"]) != len(low):
            raise DualiqError("its action space's choices and bounds differ in number.")
        return Mixed(low, high, tuple(tuple(sorted(map(float, v))) for v in space["choices"]))
    if kind == "MultiBinary":
        return Mixed.of_counts(np.full(_shape(space), 2))
    if kind == "MultiDiscrete":
        return Mixed.of_counts(space["nvec"], space.get("start", 0))
    if kind == "Discrete" and space["n"] <= MAX_CHOICES:
        start = space.get("start", 0)
        return Discrete(tuple(space.get("values") or range(start, start + space["n"])))
    if kind not in (None, "Discrete"):
        raise DualiqError(f"its actions are {kind}; {SUPPORTED}")
    return None


def _shape(space: dict[str, Any]) -> tuple[int, ...]:
    if space.get("type") == "MultiBinary":
        shape = tuple(np.ravel(space["n"]).tolist())
        if (count := math.prod(shape)) > MAX_WIDTH:
            raise DualiqError(f"it declares {count:,} switches; the limit is {MAX_WIDTH:,}.")
        return shape
    return np.shape(space["nvec"]) if "nvec" in space else tuple(space.get("shape", ()))


def _leaf_spaces(space: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    parts = space.get("subspaces")
    if parts is None:
        yield path, space
        return
    for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        yield from _leaf_spaces(part, f"{path}/{key}".lstrip("/"))


def _observation_spaces(metadata: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    return _leaf_spaces(_space(metadata, "observation_space"))


def _images(metadata: dict[str, Any]) -> set[str]:
    """Images are stored as JPEG bytes, so only the space reveals them."""
    leaves = _observation_spaces(metadata)
    return {key for key, space in leaves if is_image(tuple(space.get("shape", ())))}
