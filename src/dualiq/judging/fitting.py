"""Bringing new data into the shape that a model was trained on."""

from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.loading import load
from dualiq.data.names import plain, spellings, without_stem
from dualiq.data.readers.roles import NO_OBSERVATIONS
from dualiq.data.readings import Readings
from dualiq.data.recoding import recoded
from dualiq.data.spaces import Continuous, Discrete, Layout
from dualiq.errors import DualiqError
from dualiq.policy.models import Model


def load_for(model: Model, source: Any, **options: Any) -> Dataset:
    """A table whose columns do not explain themselves gets the names that the model knows."""
    layout = model.layout
    readings = layout.readings or Readings()
    clock = readings.clock
    try:
        data = load(source, **options)
        if data is source or not (clock and data.layout.readings):
            return data
    except DualiqError as error:
        if not (clock or (layout.raw_names and NO_OBSERVATIONS in str(error))):
            raise
    known: dict[str, Any] = {"observations": layout.raw_names}
    if actions := readings.actions or model.action_names:
        known["actions"] = actions
    if clock:
        known["time"], known["time_of_day"] = clock.column, clock.column in layout.raw_names
        known["observations"] = [name for name in layout.raw_names if name != clock.column]
    return load(source, **(known | options))


def fitted_to(dataset: Dataset, model: Model) -> Dataset:
    """The data with its columns in the model's order, or an error that says how they differ."""
    if dataset.actions is None:
        raise DualiqError(
            f"{dataset.name} has no actions to judge. A table's can be named by actions=."
        )
    if dataset.layout.has_keys and model.layout.has_keys:
        dataset = dataset.with_keys(
            _matched(list(model.layout.shapes), list(dataset.layout.shapes), dataset)
        )
    dataset = recoded(_in_order(dataset, model.layout), model.layout.readings)
    # A flat row may stand for a dict, as it may for a policy.
    shapes = [list(each.layout.shapes.values()) for each in (dataset, model)]
    if dataset.layout.width != model.layout.width or (
        dataset.layout.has_keys and (shapes[0] != shapes[1] or not model.layout.has_keys)
    ):
        ours, theirs = _described(model.layout), _described(dataset.layout)
        raise DualiqError(f"the run observes {ours}, and {dataset.name} has {theirs}.")

    actions: Any = dataset.actions
    if isinstance(space := model.action_space, Continuous):
        actions = actions.reshape(len(actions), -1).astype(np.float32, copy=False)
        if actions.shape[1] != space.width:
            raise DualiqError(
                f"{dataset.name} has {actions.shape[1]} action columns, not {space.width}."
            )
        if (
            dataset.action_names
            and model.action_names
            and dataset.action_names != model.action_names
        ):
            names = list(dataset.action_names)
            actions = actions[
                :,
                [names.index(name) for name in _matched(list(model.action_names), names, dataset)],
            ]
    elif actions.ndim > 1 or not np.isin(actions, space.values).all():
        raise DualiqError(
            f"the run chooses among {space.values}, and {dataset.name} has other actions."
        )
    return replace(
        dataset,
        layout=model.layout,
        actions=actions,
        action_space=space,
        action_names=model.action_names,
    )


def require_fit(policy: Model, levels: Levels) -> None:
    """Refuse a policy that would misread these levels' rows, or they its actions."""
    ours, theirs = policy.layout, levels.layout
    keyed = ours.has_keys and theirs.has_keys
    if ours.names and theirs.names:
        alike = _columns(ours) == _columns(theirs)
    else:
        keys = [[(plain(k), shape) for k, shape in each.shapes.items()] for each in (ours, theirs)]
        alike = not keyed or keys[0] == keys[1]
    if ours.width != theirs.width or not alike:
        raise DualiqError(
            f"the given policy observes {_described(ours)}, and the data has {_described(theirs)}."
        )
    if _offsets(ours) != _offsets(theirs):
        raise DualiqError("the given policy's columns have other offsets than the data's.")
    own, space = policy.action_space, levels.action_space
    if isinstance(own, Continuous):
        names = {policy.action_names, levels.action_names} - {()}
        fits = isinstance(space, Continuous) and space.width == own.width and len(names) < 2
    else:
        fits = isinstance(space, Discrete) and {*own.values} <= {*space.values}
    if not fits:
        raise DualiqError("the given policy's actions are not those of the data, in their order.")


def _in_order(dataset: Dataset, wanted: Layout) -> Dataset:
    """With the values inside each key in the wanted order, where both sides name them."""
    layout, order = dataset.layout, np.arange(dataset.layout.width)
    readings = layout.readings or Readings()
    offsets = dict(readings.offsets)
    for (key, at), other in zip(layout.columns.items(), wanted.shapes, strict=False):
        own, names = layout.names.get(key), wanted.names.get(other)
        if own and names and len(own) == len(names) and key not in readings.categories:
            short = dict(zip(map(without_stem, own), range(len(own)), strict=True))
            if len(short) == len(own) and short.keys() == set(map(without_stem, names)):
                places = [short[without_stem(name)] for name in names]
            else:
                places = [own.index(name) for name in _matched(list(names), list(own), dataset)]
            order[at] = order[at][places]
            if key in offsets:
                offsets[key] = tuple(offsets[key][place] for place in places)
    if (np.diff(order) == 1).all():
        return dataset
    return replace(
        dataset,
        layout=replace(layout, readings=replace(readings, offsets=offsets)),
        observations=dataset.observations[:, order],
        extra_observations=dataset.extra_observations[:, order],
    )


def _columns(layout: Layout) -> list[str]:
    return [without_stem(layout.column_name(column)) for column in range(layout.width)]


def _offsets(layout: Layout) -> list[float]:
    readings = layout.readings or Readings()
    return readings.per_column(readings.offsets, layout.columns).tolist()


def _matched(wanted: list[str], present: list[str], dataset: Dataset) -> list[str]:
    """The data's own spelling of each wanted name."""
    found = spellings(wanted, present)
    if None in found:
        raise DualiqError(
            f"{dataset.name} lacks {wanted[found.index(None)]!r}; it has {', '.join(present[:20])}."
        )
    return list(filter(None, found))


def _described(layout: Layout) -> str:
    return f"{layout.width} values" + f" ({', '.join(list(layout.shapes)[:20])})" * layout.has_keys
