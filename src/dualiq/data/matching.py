"""Making data sets fit together: their columns by name, their rates and their units."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dualiq.data.names import plain, without_stem
from dualiq.data.spaces import Continuous, Layout
from dualiq.data.transitions import Transitions
from dualiq.errors import DualiqError

Data = TypeVar("Data", bound=Transitions)
RATE_TOLERANCE = 0.05


def matched(datasets: Sequence[Data]) -> list[Data]:
    """Each with its named columns in the order, and the spelling, of the first that has them."""
    acting = next((each for each in datasets if each.actions is not None), datasets[0])
    timed = [each for each in datasets if each.rate]
    for each in timed[1:]:
        if not math.isclose(each.rate or 0, timed[0].rate or 0, rel_tol=RATE_TOLERANCE):
            ours, theirs = (f"{level.rate:.4g} steps a second" for level in (timed[0], each))
            raise _mismatch("rates", timed[0], each, ours, theirs, "Resample one of them.")
    return [_acting_like(_observing_like(each, datasets[0]), acting) for each in datasets]


def _observing_like(dataset: Data, best: Transitions) -> Data:
    ours, theirs = best.layout, dataset.layout
    if (ours.shapes, ours.names, [*ours.shapes]) == (theirs.shapes, theirs.names, [*theirs.shapes]):
        return dataset
    named = {plain(key) for key in ours.names} & {plain(key) for key in theirs.names}
    shapes = [{plain(key): shape for key, shape in each.shapes.items()} for each in (ours, theirs)]
    if shapes[0] == shapes[1]:
        order = _order(_labels(ours, named), _labels(theirs, named))
    else:  # one may have a key for each column that the other names within one key
        order = _order(*([*map(each.column_name, range(each.width))] for each in (ours, theirs)))
        order = order if ours.names or theirs.names else None
    if order is None:
        raise _mismatch("observations", best, dataset, _described(ours), _described(theirs))
    if order == list(range(ours.width)):
        return replace(dataset, layout=ours)
    return replace(
        dataset,
        layout=ours,
        observations=dataset.observations[:, order],
        extra_observations=dataset.extra_observations[:, order],
    )


def _labels(layout: Layout, named: set[str]) -> list[str]:
    return [
        f"{key} column {without_stem(str(name))}"
        for key, shape in layout.shapes.items()
        for name in (layout.names[key] if plain(key) in named else range(math.prod(shape)))
    ]


def _acting_like(dataset: Data, acting: Transitions) -> Data:
    names, wanted, space = dataset.action_names, acting.action_names, dataset.action_space
    if names == wanted or not (names and wanted and isinstance(space, Continuous)):
        return dataset
    if (order := _order(wanted, names)) is None:
        raise _mismatch("action columns", acting, dataset, ", ".join(wanted), ", ".join(names))
    assert dataset.actions is not None
    return replace(
        dataset,
        actions=dataset.actions[:, order],
        action_space=space.reordered(order),
        action_names=wanted,
    )


def _order(wanted: Sequence[str], present: Sequence[str]) -> list[int] | None:
    """Where each wanted name is among those present, if they are the same names."""
    for spelled in (str, plain):
        places = {spelled(name): place for place, name in enumerate(present)}
        if len(places) == len(present) == len(wanted) and places.keys() == {*map(spelled, wanted)}:
            return [places[spelled(name)] for name in wanted]
    return None


def _described(layout: Layout) -> str:
    parts = [
        ", ".join(layout.names[key][:20]) if key in layout.names else f"{key or 'shape'} {shape}"
        for key, shape in layout.shapes.items()
    ]
    return f"width {layout.width} ({', '.join(parts)})"


def _mismatch(
    what: str, first: Transitions, second: Transitions, ours: str, theirs: str, remedy: str = ""
) -> DualiqError:
    said = f"the levels' {what} differ: {first.name} has {ours}, but {second.name} has {theirs}."
    return DualiqError(f"{said} {remedy}".strip())


def require_same_actions(datasets: Sequence[Transitions]) -> None:
    def described(dataset: Transitions) -> str:
        space = dataset.action_space
        return f"width {space.width}" if isinstance(space, Continuous) else "discrete ones"

    acting = [dataset for dataset in datasets if dataset.action_space is not None]
    for other in acting[1:]:
        if described(other) != described(acting[0]):
            raise _mismatch("actions", acting[0], other, described(acting[0]), described(other))
