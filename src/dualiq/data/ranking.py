"""Splitting one data set into levels of quality."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.limits import MAX_LEVELS
from dualiq.data.validation import split_commas
from dualiq.errors import DualiqError, about, unknown

QUALITY_MASKS = ("better", "okay", "worse")
# Labels whose order needs no telling, best first.
SCALES = (
    QUALITY_MASKS,
    ("expert", "good", "medium", "bad", "random"),
    ("expert", "good", "okay", "ok", "poor", "bad"),
    ("high", "medium", "low"),
)

Groups = dict[str, np.ndarray]  # a mask over episodes for each level, best first


def rank(dataset: Dataset, by: str = "return", order: Any = None, levels: int = 3) -> list[Dataset]:
    """Levels, best first, by `return`, `length` (shortest first), `success`, `mask` or a label.

    `levels` is the number of quantiles of return or length. `order` lists the masks or the
    label's values, best first; episodes with none of them are left out.
    """
    order = split_commas(order)
    with about(dataset.name):
        if by in ("return", "length"):
            groups = _quantiles(dataset, by, levels)
        elif by == "mask":
            groups = {name: _label(dataset, f"mask/{name}") for name in order or QUALITY_MASKS}
        else:
            groups = _by_label(by, _label(dataset, by), order)
        counts = np.sum(list(groups.values()), axis=0)
        if counts.max() > 1:
            raise DualiqError(f"episode {counts.argmax()} is in more than one of the levels.")
        groups = {name: chosen for name, chosen in groups.items() if chosen.any()}
        if len(groups) < 2:
            raise DualiqError(f"all episodes are alike in {by}, so it gives no ranking.")
    unused = int((counts == 0).sum())
    notes = (*dataset.notes, *([f"{unused:,} episodes are in no level."] if unused else []))
    return [
        replace(dataset.select(chosen), name=f"{dataset.name} [{name}]", notes=notes)
        for name, chosen in groups.items()
    ]


def rank_as_written(datasets: Sequence[Dataset], rule: str | None) -> list[Dataset]:
    """Apply a rule such as `success`, `return=4` or `quality=good,bad`, if there is one."""
    if rule is None:
        return list(datasets)
    if len(datasets) != 1:
        raise DualiqError(f"ranking splits one data set, and there are {len(datasets)}.")
    by, _, detail = rule.partition("=")
    if by in ("return", "length") and detail:
        if not detail.isdecimal():
            raise DualiqError(f"{by}= takes a number of levels, not {detail!r}.")
        return rank(datasets[0], by, levels=int(detail))
    return rank(datasets[0], by, order=detail or None)


def _quantiles(dataset: Dataset, by: str, levels: int) -> Groups:
    if not 2 <= levels <= MAX_LEVELS:
        raise DualiqError(f"the number of levels must be from 2 to {MAX_LEVELS}, not {levels}.")
    values = dataset.returns if by == "return" else dataset.lengths
    if values is None:
        raise DualiqError("it has no rewards, so it cannot be ranked by return.")
    badness = -values if by == "return" else values
    # Equal episodes share the level of their middle place, so a tie is never split.
    ordered = np.sort(badness)
    places = np.searchsorted(ordered, badness) + np.searchsorted(ordered, badness, "right")
    level = places * levels // (2 * len(values))
    return {
        f"{by} {values[level == n].min():g} to {values[level == n].max():g}": level == n
        for n in np.unique(level)
    }


def _label(dataset: Dataset, name: str) -> np.ndarray:
    for label, values in dataset.labels.items():
        if label.lower() == name.lower():
            return values
    raise unknown("per-episode label", name, ["return", "length", *dataset.labels])


def _by_label(name: str, values: np.ndarray, order: Sequence[Any] | None) -> Groups:
    words = np.array([_word(value) for value in values])
    present = sorted(set(words.tolist()))
    if order is None and name.lower() == "success" and set(present) <= {"0", "1"}:
        return {"successful": words == "1", "unsuccessful": words == "0"}
    if order is None:
        order = next((scale for scale in SCALES if set(present) <= set(scale)), None)
        if order is None:
            raise DualiqError(f"list the values of {name} best first: {', '.join(present[:20])}.")
    elif absent := [value for value in order if _word(value) not in present]:
        raise unknown(f"value of {name}", absent[0], present)
    return {f"{name} {value}": words == _word(value) for value in order}


def _word(value: Any) -> str:
    """One spelling for `1`, `1.0` and `True`, and for `Good` and `good`."""
    text = str(value).strip().lower()
    with suppress(ValueError):
        return f"{float(text):.15g}"
    return {"true": "1", "false": "0"}.get(text, text)
