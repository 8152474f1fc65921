"""One rule of ranking: the grade that it gives to each row of a data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from dualiq.data.circumstances import find_luck
from dualiq.data.dataset import Dataset
from dualiq.data.labelling import BLANK, MAX_VALUES, is_intervention, runs, word
from dualiq.data.limits import MAX_LEVELS
from dualiq.data.names import plain
from dualiq.data.validation import split_commas
from dualiq.errors import DualiqError, about, unknown

NO_GRADE = -1
QUANTILES = ("return", "raw-return", "length")
QUALITY_MASKS = ("better", "okay", "worse")
# Labels whose order needs no telling, best first.
SCALES = (
    QUALITY_MASKS,
    ("expert", "good", "medium", "bad", "random"),
    ("expert", "good", "okay", "ok", "poor", "bad"),
    ("high", "medium", "low"),
    ("success", "successful", "pass", "partial", "fail", "failed", "failure"),
)


@dataclass(frozen=True)
class Rule:
    by: str
    order: Sequence[Any] | None
    levels: int

    @staticmethod
    def parse(text: str, order: Any, levels: int) -> "Rule":
        """From `success`, `return=4` or `quality=good,bad`."""
        by, _, detail = text.partition("=") if order is None else (text, "", "")
        if by not in QUANTILES:
            return Rule(by, split_commas(detail or order), levels)
        if detail and not detail.isdecimal():
            raise DualiqError(f"{by}= takes a number of levels, not {detail!r}.")
        if not 2 <= (levels := int(detail or levels)) <= MAX_LEVELS:
            raise DualiqError(f"the number of levels must be from 2 to {MAX_LEVELS}, not {levels}.")
        return Rule(by, None, levels)


@dataclass(frozen=True)
class Grades:
    """From row `starts[k]` on, the grade is `names[numbers[k]]`. With no names, all are alike."""

    starts: np.ndarray
    numbers: np.ndarray
    names: list[str]
    notes: tuple[str, ...] = ()

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self.numbers[np.searchsorted(self.starts, rows, "right") - 1]


@dataclass(frozen=True)
class _Column:
    """A label or an extra column: from row `starts[k]` on, it holds `words[k]`."""

    name: str
    starts: np.ndarray
    words: np.ndarray

    @property
    def present(self) -> set[str]:
        return set(self.words.tolist()) - {BLANK}


def grade(datasets: Sequence[Dataset], rule: Rule) -> list[Grades | None]:
    """The grades of each data set, or None where it lacks what the rule needs. One must have it."""
    with about(", ".join(data.name for data in datasets)):
        if rule.by in QUANTILES:
            graded = [_by_quantiles(data, rule) for data in datasets]
            if not any(graded):
                raise DualiqError("it has no rewards, so it cannot be ranked by return.")
            return graded
        if rule.by == "mask":
            masks = [f"mask/{name}" for name in rule.order or QUALITY_MASKS]
            for mask in masks:
                _columns(datasets, mask)
            return [_by_masks(data, masks) for data in datasets]
        columns = _columns(datasets, rule.by)
        present = set().union(*(column.present for column in columns if column))
        order = list(map(word, () if rule.order is None else rule.order))
        if absent := [value for value in order if value not in present]:
            raise unknown(f"value of {rule.by}", absent[0], sorted(present))
        if len(set(order)) < len(order):
            raise DualiqError(f"a value of {rule.by} is in more than one of the levels.")
        return [_by_column(column, rule.order) if column else None for column in columns]


def _alike(by: str) -> Grades:
    return Grades(np.zeros(1, int), np.zeros(1, int), [], (f"All of it is alike in {by}.",))


def _by_quantiles(data: Dataset, rule: Rule) -> Grades | None:
    title, notes = rule.by.removeprefix("raw-"), []
    if (values := data.lengths if title == "length" else data.returns) is None:
        return None
    if rule.by == "return" and (luck := find_luck(data)):
        title, values = "return beyond circumstances", luck.surplus
        means = ", ".join(map(data.layout.column_name, luck.columns[:8].tolist()))
        more = " and more" if len(luck.columns) > 8 else ""
        known = f"the first observation, and the means of {means}{more}" if means else "the start"
        notes.append(
            f"Circumstances ({known}) predict {luck.share:.0%} of the returns' variance, so "
            "episodes are ranked by the rest. To rank by the returns as they are, use raw-return."
        )
    if np.ptp(values) == 0:
        return _alike(rule.by)
    badness = values if title == "length" else -values
    # Equal episodes share the level of their middle place, so a tie is never split.
    ordered = np.sort(badness)
    places = np.searchsorted(ordered, badness) + np.searchsorted(ordered, badness, "right")
    filled, numbers = np.unique(places * rule.levels // (2 * len(values)), return_inverse=True)
    groups = (values[numbers == n] for n in range(len(filled)))
    names = [f"{title} {group.min():g} to {group.max():g}" for group in groups]
    return Grades(data.first_rows, numbers, names, tuple(notes))


def _by_masks(data: Dataset, masks: list[str]) -> Grades | None:
    columns = [_column(data, mask) for mask in masks]
    if not any(columns):
        return None
    members = np.array([c.words == "1" if c else np.zeros(data.episodes, bool) for c in columns])
    if (counts := members.sum(axis=0)).max() > 1:
        raise DualiqError(f"episode {counts.argmax()} is in more than one of the levels.")
    names = [mask.removeprefix("mask/") for mask in masks]
    return Grades(data.first_rows, np.where(counts, members.argmax(axis=0), NO_GRADE), names)


def _by_column(column: _Column, order: Sequence[Any] | None) -> Grades:
    name, words, present = column.name, column.words, column.present
    if is_intervention(name):
        words = np.where(words == BLANK, "0", words)
        present = set(words.tolist())
    if len(present) < 2:
        return _alike(name)
    if order is None and present == {"0", "1"} and name.lower() == "success":
        names = {"1": "successful", "0": "unsuccessful"}
    elif order is None and present == {"0", "1"} and is_intervention(name):
        names = {"1": "interventions", "0": "no intervention"}
    else:
        if order is None:
            order = next((scale for scale in SCALES if present <= set(scale)), None)
        if order is None:
            shown = ", ".join(sorted(present)[:20])
            raise DualiqError(f"list the values of {name} best first: {shown}.")
        names = {word(value): f"{name} {value}" for value in order}
    numbers = np.full(len(words), NO_GRADE)
    for number, value in enumerate(names):
        numbers[words == value] = number
    notes = []
    if others := sorted(present - names.keys()):  # often misspellings
        notes.append(f"Values of {name} that are not listed: {', '.join(map(repr, others[:20]))}.")
    return Grades(column.starts, numbers, list(names.values()), tuple(notes))


def _columns(datasets: Sequence[Dataset], name: str) -> list[_Column | None]:
    columns = [_column(data, name) for data in datasets]
    if not any(columns):
        known = dict.fromkeys(key for data in datasets for key in (*data.labels, *data.extras))
        error = unknown("label or column", name, [*QUANTILES, *known])
        raise DualiqError(f"{error} A table's column must have at most {MAX_VALUES} values.")
    return columns


def _column(data: Dataset, name: str) -> _Column | None:
    found = _find(name, [*data.labels, *data.extras])
    if found in data.labels:
        return _Column(found, data.first_rows, _words(data.labels[found]))
    wanted = plain(found or name)
    for key in data.layout.shapes:
        stems = ("", "obs_", "observation_", "observations_", "state_")
        flag = is_intervention(wanted) and is_intervention(key)
        if flag or plain(key) in [stem + wanted for stem in stems]:
            raise DualiqError(
                f"{key!r} is among the observations, where it would tell the policy each row's "
                "level. Leave it out with the option observations or keys."
            )
    if found is None:
        return None
    values, lengths = runs(data.extras[found])
    return _Column(found, np.cumsum(lengths) - lengths, _words(values))


def _find(name: str, known: list[str]) -> str | None:
    """The column of this name, or else of another spelling of it."""
    for matching in (
        [key for key in known if key == name],
        [key for key in known if key.lower() == name.lower()],
        [key for key in known if plain(key) == plain(name)],
        [key for key in known if is_intervention(key) and is_intervention(name)],
    ):
        if len(set(matching)) > 1:
            raise DualiqError(f"{name} may be any of {', '.join(matching)}; name one.")
        if matching:
            return matching[0]
    return None


def _words(values: np.ndarray) -> np.ndarray:
    return np.array(list(map(cache(word), map(str, values))), object)
