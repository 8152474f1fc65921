"""Data sets, one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.ends import Kind, reconciled
from dualiq.data.labelling import BLANK
from dualiq.data.matching import matched
from dualiq.data.recoding import in_common
from dualiq.data.spaces import Discrete, joint_space
from dualiq.data.transitions import Transitions
from dualiq.errors import DualiqError


def stacked(datasets: Sequence[Kind], name: str) -> Kind:
    """The rows of data sets of one shape, without labels, extras or notes."""

    def joined(field: str) -> Any:
        parts = [getattr(dataset, field) for dataset in datasets]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    fields = ("observations", "actions", "rewards", "terminals", "timeouts", "extra_observations")
    starts = np.cumsum([0, *map(len, datasets)])
    guessed = any(dataset.guesses is not None for dataset in datasets)
    return replace(
        datasets[0],
        name=name,
        action_space=joint_space([dataset.action_space for dataset in datasets]),
        extra_rows=np.concatenate([d.extra_rows + starts[n] for n, d in enumerate(datasets)]),
        guesses=np.concatenate([dataset.row_guesses for dataset in datasets]) if guessed else None,
        labels={},
        extras={},
        notes=(),
        origins=None,
        **{field: joined(field) for field in fields},
    )


def join_datasets(datasets: Sequence[Kind], name: str | None) -> Kind:
    if not datasets or not all(isinstance(each, Transitions) for each in datasets):
        raise DualiqError("give one or more data sets to concatenate, as `load` returns them.")
    for dataset in datasets:
        _require_alike(dataset, datasets[0])
    parts = reconciled(matched(in_common(datasets)))
    sources = [part.name for part in parts]
    if len(set(sources)) < len(sources):
        sources = [str(number) for number in range(len(parts))]
    named = any(part.origins is not None for part in parts)
    return replace(
        stacked(parts, name or parts[0].name + (" and others" if len(parts) > 1 else "")),
        labels=joined_columns([part.labels for part in parts], [part.episodes for part in parts]),
        extras=joined_columns([part.extras for part in parts], list(map(len, parts))),
        origins=distinct_names(sources, [part.episode_names for part in parts]) if named else None,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        ranked_by="",
    )


def joined_columns(parts: Sequence[Mapping[str, Any]], sizes: Sequence[int]) -> dict[str, Any]:
    """Every column that any part has, left empty in the others."""
    names = dict.fromkeys(name for part in parts for name in part)
    pairs = list(zip(parts, sizes, strict=True))
    return {
        name: filled([np.ravel(part[name]) if name in part else size for part, size in pairs])
        for name in names
    }


def filled(parts: Sequence[np.ndarray | int]) -> np.ndarray:
    """Arrays joined, where a number stands for so many empty cells."""
    given = [part for part in parts if isinstance(part, np.ndarray)]
    parts = [part for part in parts if isinstance(part, np.ndarray) or part]
    blank = np.nan if all(part.dtype.kind in "biuf" for part in given) else BLANK
    arrays = [part if isinstance(part, np.ndarray) else np.full(part, blank) for part in parts]
    return np.concatenate(arrays)


def distinct_names(sources: Sequence[str], names: Sequence[Any]) -> np.ndarray:
    """The episodes' own names if no two sources share one, or else names that tell the source."""
    each = [np.ravel(part).tolist() for part in names]
    if len(set().union(*each)) == sum(len(set(part)) for part in each):
        return np.array([name for part in each for name in part])
    if all(len(part) == 1 for part in each):
        return np.array(sources)
    return np.array([f"{at}/{n}" for at, part in zip(sources, each, strict=True) for n in part])


def _require_alike(data: Transitions, first: Transitions) -> None:
    """Levels may differ in these, but the parts of one data set may not."""
    for what, (ours, theirs) in {
        "actions": (_actions(data), _actions(first)),
        "rewards": tuple("absent" if d.rewards is None else "given" for d in (data, first)),
    }.items():
        if ours != theirs:
            raise DualiqError(f"{data.name}'s {what} are {ours}, but {first.name}'s are {theirs}.")


def _actions(data: Transitions) -> str:
    if (space := data.action_space) is None:
        return "absent"
    return "discrete" if isinstance(space, Discrete) else f"{space.width} wide"
