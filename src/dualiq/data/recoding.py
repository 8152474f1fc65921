"""Data sets that were read apart, brought to the same categories and offsets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dualiq.data.names import plain
from dualiq.data.readings import Readings, one_hot, spelling
from dualiq.data.spaces import Layout
from dualiq.data.transitions import Transitions
from dualiq.errors import DualiqError, about

Data = TypeVar("Data", bound=Transitions)


def in_common(datasets: Sequence[Data]) -> list[Data]:
    """With the categories of all, and the offsets of the first that has any."""
    if not (found := [data.layout.readings for data in datasets if data.layout.readings]):
        return list(datasets)
    words: dict[str, dict[str, str]] = {}
    for readings in reversed(found):
        for key, categories in readings.categories.items():
            words.setdefault(plain(key), {}).update({spelling(w): w for w in categories})
    joint = replace(
        found[0],
        categories={key: tuple(each[w] for w in sorted(each)) for key, each in words.items()},
        offsets={key: at for each in reversed(found) for key, at in each.offsets.items()},
    )
    return [recoded(data, joint) for data in datasets]


def recoded(data: Data, wanted: Readings | None) -> Data:
    """As if it had been read with these categories and offsets. Keys match in any letter case."""
    layout = data.layout
    own, wanted = layout.readings or Readings(), wanted or Readings()
    categories, offsets = _respelled(wanted.categories, layout), _respelled(wanted.offsets, layout)
    had = (_respelled(own.categories, layout), _respelled(own.offsets, layout))
    if (categories, offsets) == had:
        return data
    target = replace(own, categories=categories, offsets=offsets)

    def converted(key: str, values: np.ndarray) -> np.ndarray:
        if key in categories and key in own.categories:
            present, places = np.unique(values.argmax(axis=1), return_inverse=True)
            codes = target.codes(key, np.take(own.categories[key], present))
            return one_hot(codes[places], len(categories[key]))
        if key in categories and values.shape[1] == 1:  # all its words happened to be numbers
            present, places = np.unique(values[:, 0], return_inverse=True)
            return one_hot(target.codes(key, present)[places], len(categories[key]))
        if key in categories or key in own.categories:
            raise DualiqError(f"column {key!r} holds text in one place, and numbers in another.")
        if len(offsets.get(key, ())) not in (0, values.shape[1]):
            raise DualiqError(f"it has {values.shape[1]} values, not {len(offsets[key])}.")
        return values + np.subtract(own.offsets.get(key, 0.0), offsets.get(key, 0.0))

    def table(rows: np.ndarray) -> np.ndarray:
        parts = [converted(key, rows[:, at]) for key, at in layout.columns.items()]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    with about(data.name):
        rows, extra = table(data.observations), table(data.extra_observations)
        usual = {
            key: tuple(converted(key, np.array([values]))[0].tolist())
            for key, values in own.usual.items()
            if key in layout.shapes
        }
    shapes = layout.shapes | {key: (len(words),) for key, words in categories.items()}
    names = layout.names | {key: category_names(key, words) for key, words in categories.items()}
    layout = Layout(shapes, names, replace(target, usual=usual))
    return replace(data, layout=layout, observations=rows, extra_observations=extra)


def without_ranking_columns(data: Data, ranked_by: Sequence[str]) -> Data:
    """A column that became an observation by default stops being one when it gives the levels."""
    if not (data.layout.readings and data.layout.readings.unnamed):
        return data
    # The file has these as columns to rank by; other rules, such as `length`, name no column.
    columns = set(map(plain, ranked_by)) & set(map(plain, [*data.labels, *data.extras]))
    leaking = [key for key in data.layout.shapes if plain(key) in columns]
    if not 0 < len(leaking) < len(data.layout.shapes):
        return data
    note = f"Not observed, since it gives the levels: {', '.join(leaking)}."
    kept = data.with_keys([key for key in data.layout.shapes if key not in leaking])
    return replace(kept, notes=(*data.notes, note))


def category_names(key: str, words: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{key}={each}" for each in words)


def _respelled(values: dict[str, tuple], layout: Layout) -> dict[str, tuple]:
    found = {plain(key): value for key, value in values.items()}
    return {key: found[plain(key)] for key in layout.shapes if plain(key) in found}
