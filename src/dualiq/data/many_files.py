"""Many files as one source. They are joined unassembled, so that all is decided over all rows."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.data.arrays import numeric
from dualiq.data.assemble import is_image
from dualiq.data.axes import unfolded
from dualiq.data.ends import id_ends
from dualiq.data.joining import distinct_names, joined_columns
from dualiq.data.log import Log
from dualiq.data.names import plain
from dualiq.data.spaces import Continuous, by_key, joint_space
from dualiq.errors import DualiqError, about

# A folder's files are picked by their endings; the content still decides how each is read.
KINDS = {
    **dict.fromkeys((".hdf5", ".h5", ".hdf"), "HDF5"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".arrow", ".feather"), "Arrow"),
    **dict.fromkeys((".csv", ".tsv"), "CSV"),
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    ".npz": "npz",
    ".zarr": "zarr",
}
# These count only where there is nothing else, since they usually lie beside the data.
LAST_RESORT = (".json", ".zip", ".pkl", ".pickle", ".pt", ".pth", ".npy", ".gz")
OBSERVED = ("observations", "next_observations", "final_observations")
FLAGS = ("terminals", "timeouts", "dones")


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """With `episode_2` before `episode_10`."""

    def key(path: Path) -> tuple[list[Any], str]:
        parts = re.split(r"(\d+)", str(path).lower())
        return [int(part) if n % 2 else part for n, part in enumerate(parts)], str(path)

    return sorted(paths, key=key)


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each path from the folder that holds them all."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    return [path.absolute().relative_to(root).as_posix() for path in paths]


def data_files(folder: Path) -> tuple[list[Path], list[str]]:
    """A folder's data files, or else those a level down, and the names of its other files."""
    for pattern in ("*", "*/*", "*/*/*"):
        visible = [
            path
            for path in in_natural_order(folder.glob(pattern))
            if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        ]
        files = [path for path in visible if path.suffix.lower() in KINDS]
        if len(kinds := Counter(KINDS[path.suffix.lower()] for path in files)) > 1:
            held = " and ".join(f"{count} {kind}" for kind, count in kinds.items())
            raise DualiqError(
                f"the folder holds {held} files. Choose with a quoted glob, as in "
                f"'{folder / pattern}{files[0].suffix}'."
            )
        if files:
            others = {*visible} - {*files}
            return files, [path.name for path in visible if path in others]
    if files := [path for path in folder.iterdir() if path.suffix.lower() in LAST_RESORT]:
        return in_natural_order(files), []
    raise DualiqError(
        "the folder is not a Minari, LeRobot, zarr or imitation data set, and holds no "
        f"{', '.join(dict.fromkeys(KINDS.values()))} file. A quoted glob takes files of any name."
    )


def join_logs(logs: Mapping[str, Log]) -> Log:
    """One log of several, given by the names of their files."""
    names = list(logs)
    if len(logs) == 1:
        return logs[names[0]]
    parts: list[Log] = []
    for name, log in logs.items():
        with about(name):
            log = _checked(unfolded(log))
            parts.append(_fitted(log, parts[0], names[0]) if parts else log)
    rows = [_rows(part) for part in parts]
    stems = [name.removesuffix(Path(name).suffix) for name in names]
    stems = stems if len(set(stems)) == len(stems) else names

    notes = Counter(note for part in parts for note in dict.fromkeys(part.notes))
    joined = replace(
        parts[0],
        files=dict(zip(stems, rows, strict=True)),
        extras=joined_columns([part.extras for part in parts], rows),
        action_space=joint_space([part.action_space for part in parts]),
        notes=[f"Joined {len(parts):,} files, from {names[0]} to {names[-1]}.", *[*notes][:40]],
    )
    for field in OBSERVED:
        given = [getattr(part, field) for part in parts if getattr(part, field) is not None]
        arrays = {
            key: np.concatenate([each[key] for each in given]) for key in next(iter(given), ())
        }
        setattr(joined, field, arrays or None)
    for field in ("actions", "rewards"):
        if getattr(joined, field) is not None:
            setattr(joined, field, np.concatenate([getattr(part, field) for part in parts]))
    for field in FLAGS:
        flags = [getattr(part, field) for part in parts]
        if any(each is not None for each in flags):
            pairs = zip(flags, rows, strict=True)
            down = [np.zeros(count, bool) if each is None else each for each, count in pairs]
            setattr(joined, field, np.concatenate(down))
    if any(part.episode_ids is not None for part in parts):
        _join_episodes(joined, parts, stems)
    return joined


def _rows(log: Log) -> int:
    return len(next(iter(log.observations.values())))


def _checked(log: Log) -> Log:
    """Checked now, while an error can still name the file and the row in it."""
    log, rows = replace(log), None
    for field in OBSERVED:
        if (given := getattr(log, field)) is None:
            continue
        arrays = by_key(given)
        setattr(log, field, arrays)
        for key, array in arrays.items():
            if field != "final_observations" and not is_image(np.shape(array)[1:]):
                rows = len(numeric(array, f"{field}[{key!r}]" if key else field, rows))
    if not _rows(log):
        raise DualiqError("it has no rows; remove it.")
    for field in ("actions", "rewards", *FLAGS):
        if getattr(log, field) is not None:
            array = numeric(getattr(log, field), field, rows)
            setattr(log, field, array.ravel() if array.shape[1:] == (1,) else array)
    return log


def _fitted(log: Log, first: Log, name: str) -> Log:
    """`log` with its named columns in the order of `first`. Any other difference is refused."""
    spelled = {plain(key): key for key in first.observations}
    if log.observations.keys() != first.observations.keys():
        for field in OBSERVED:
            if arrays := getattr(log, field):
                setattr(log, field, {spelled.get(plain(k), k): v for k, v in arrays.items()})
    ours, theirs = _outline(log), _outline(first)
    for what in ours:
        if ours[what] != theirs[what]:
            raise DualiqError(
                f"its {what} are {ours[what]}, but those of {name} are {theirs[what]}."
            )
    for key, wanted in first.column_names.items():
        if (names := log.column_names.get(key, wanted)) != wanted:
            order = _order_of(names, wanted, key or "observations", name)
            for arrays in filter(None, (getattr(log, field) for field in OBSERVED)):
                arrays[key] = arrays[key][:, order]
    if log.action_names and first.action_names and log.action_names != first.action_names:
        order = _order_of(log.action_names, first.action_names, "actions", name)
        log.actions = log.actions[:, order]
        if isinstance(log.action_space, Continuous):
            log.action_space = log.action_space.reordered(order)
    return log


def _order_of(names: Sequence[str], wanted: Sequence[str], what: str, first: str) -> list[int]:
    """Where each wanted name is among `names`, which must be the same ones in any letter case."""
    ours, theirs = ([*map(plain, each)] for each in (names, wanted))
    if sorted(ours) != sorted(theirs):
        raise DualiqError(
            f"its {what} are {', '.join(names)}, but {first} has {', '.join(wanted)}."
        )
    return [names.index(n) if n in names else ours.index(plain(n)) for n in wanted]


def _outline(log: Log) -> dict[str, Any]:
    """What files must agree in."""
    return {
        "observations": {key or "shape": np.shape(v)[1:] for key, v in log.observations.items()},
        "next observations": "absent" if log.next_observations is None else "given",
        "actions": "absent" if log.actions is None else f"of shape {log.actions.shape[1:] or (1,)}",
        "rewards": "absent" if log.rewards is None else "given",
        "steps a second": log.rate and float(f"{log.rate:.2g}"),
        "readings of text and gaps": log.readings,
    }


def _join_episodes(joined: Log, parts: Sequence[Log], stems: Sequence[str]) -> None:
    lengths, names, finals = [], [], []
    for part in parts:
        ids = np.zeros(_rows(part), int) if part.episode_ids is None else part.episode_ids
        last = np.flatnonzero(id_ends(ids, _rows(part)))
        lengths.append(np.diff(last, prepend=-1))
        names.append(np.ravel(ids)[last] if part.episode_names is None else part.episode_names)
        every = np.full(len(last), part.final_observations is not None)
        finals.append(every if part.has_final is None else part.has_final)

    closes = ~_continued(parts, names, finals)
    counts = np.concatenate(lengths)
    numbers = np.cumsum(closes) - closes
    joined.episode_ids = np.repeat(numbers, counts)
    joined.has_final = np.concatenate(finals)[closes]
    sizes = list(map(len, lengths))
    labels = joined_columns([part.labels for part in parts], sizes)
    joined.labels = {name: values[closes] for name, values in labels.items()}
    if closes.all():
        joined.episode_names = distinct_names(stems, names)
    else:
        joined.episode_names = np.concatenate(names)[closes]


def _continued(parts: Sequence[Log], names: list[Any], finals: list[np.ndarray]) -> np.ndarray:
    """For each file's episodes, whether they go on in the next file, as shards' may."""
    listed = [name for each in names for name in np.ravel(each).tolist()]
    continued = np.zeros(len(listed), bool)
    stops = np.cumsum(list(map(len, names)))[:-1]
    for part, final, stop in zip(parts, finals, stops, strict=False):
        flags = [getattr(part, field) for field in FLAGS]
        ended = final[-1] or any(each is not None and each[-1] for each in flags)
        # Only a table's own column can name one episode in two files.
        named = part.episode_names is not None and "step" in part.options_used
        continued[stop - 1] = named and not ended and listed[stop - 1] == listed[stop]
    # Where ids start afresh in each file, equal ones are no sign of one episode.
    afresh = not 1 < len(set(listed)) == len(listed) - continued.sum()
    return np.zeros_like(continued) if afresh else continued
