"""Bringing new data into the shape that a model was trained on."""

from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.data.loading import load
from dualiq.data.names import plain
from dualiq.data.readers.roles import NO_OBSERVATIONS
from dualiq.data.spaces import Continuous, Discrete, Layout
from dualiq.errors import DualiqError
from dualiq.policy.models import Model


def load_for(model: Model, source: Any, **options: Any) -> Dataset:
    """A table whose columns do not explain themselves gets the names that the model knows."""
    try:
        return load(source, **options)
    except DualiqError as error:
        if not (model.layout.has_keys and NO_OBSERVATIONS in str(error)):
            raise
        known: dict[str, Any] = {"observations": list(model.layout.shapes)}
        known |= {"actions": model.action_names} if model.action_names else {}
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
    if ours.width != theirs.width or (keyed and [*ours.shapes.items()] != [*theirs.shapes.items()]):
        raise DualiqError(
            f"the given policy observes {_described(ours)}, and the data has {_described(theirs)}."
        )
    own, space = policy.action_space, levels.action_space
    if isinstance(own, Continuous):
        names = {policy.action_names, levels.action_names} - {()}
        fits = isinstance(space, Continuous) and space.width == own.width and len(names) < 2
    else:
        fits = isinstance(space, Discrete) and {*own.values} <= {*space.values}
    if not fits:
        raise DualiqError("the given policy's actions are not those of the data, in their order.")


def _matched(wanted: list[str], present: list[str], dataset: Dataset) -> list[str]:
    """The data's own spelling of each wanted name."""
    spellings = {plain(name): name for name in present} | {name: name for name in present}
    found = [spellings.get(name) or spellings.get(plain(name)) for name in wanted]
    if None in found:
        raise DualiqError(
            f"{dataset.name} lacks {wanted[found.index(None)]!r}; it has {', '.join(present[:20])}."
        )
    return list(filter(None, found))


def _described(layout: Layout) -> str:
    return f"{layout.width} values" + f" ({', '.join(list(layout.shapes)[:20])})" * layout.has_keys
