"""Splitting data sets into levels of quality."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dualiq.data.chaining import SHUFFLED_NOTE
from dualiq.data.dataset import Dataset
from dualiq.data.grading import NO_GRADE, QUANTILES, Grades, Rule, grade
from dualiq.data.limits import MAX_LEVELS
from dualiq.data.recoding import without_ranking_columns
from dualiq.data.splitting import cut_after
from dualiq.errors import DualiqError, about


def rank(
    dataset: Dataset | Sequence[Dataset],
    by: str | Sequence[str] = "return",
    order: Any = None,
    levels: int = 3,
) -> list[Dataset]:
    """Levels, best first, by `return`, `raw-return`, `length`, `success`, `mask` or a column.

    `levels` is the number of quantiles of return or length. `order` lists the masks or the
    column's values, best first; rows with none of them are left out. `by` may carry either, as in
    `return=4` or `operator=A,B`, and may be a list of such rules, of which the first decides first.
    Each of several data sets is split in its place, or stays whole if no rule splits it.
    """
    datasets = [dataset] if isinstance(dataset, Dataset) else list(dataset)
    written = [by] if isinstance(by, str) else list(by)
    if not (datasets and written):
        raise DualiqError("ranking needs a data set and a rule.")
    if order is not None and len(written) > 1:
        raise DualiqError("with several rules, each carries its own order, as in operator=A,B.")
    rules = [Rule.parse(text, order, levels) for text in written]
    for data in datasets:
        if SHUFFLED_NOTE in data.notes and any(rule.by in QUANTILES for rule in rules):
            raise DualiqError(f"{data.name} cannot be ranked by its episodes. {SHUFFLED_NOTE}")
    datasets = [without_ranking_columns(data, [rule.by for rule in rules]) for data in datasets]
    graded = [grade(datasets, rule) for rule in rules]
    parts = []
    for data, *grades in zip(datasets, *graded, strict=True):
        with about(data.name):
            parts.append(_split(data, [each for each in grades if each is not None]))
    names = ", ".join(data.name for data in datasets)
    if all(len(part) == 1 for part in parts):
        which = "all episodes are" if len(datasets) == 1 else "the episodes of each are"
        alike = " and ".join(rule.by for rule in rules)
        raise DualiqError(f"{names}: {which} alike in {alike}, so it gives no ranking.")
    by = rules[0].by if len(rules) == len(datasets) == 1 else ""
    ranked = [replace(level, ranked_by=by) for part in parts for level in part]
    with about(names):
        _require_few(len(ranked))
    return ranked


def rank_as_written(
    datasets: Sequence[Dataset], rules: str | Sequence[str] | None
) -> list[Dataset]:
    """Apply rules such as `success`, `return=4` or `quality=good,bad`, if there are any."""
    return rank(datasets, rules) if rules else list(datasets)


def _split(data: Dataset, rules: list[Grades]) -> list[Dataset]:
    notes = [*data.notes, *(note for grades in rules for note in grades.notes)]
    if not (rules := [grades for grades in rules if grades.names]):
        return [replace(data, notes=(*notes, "No rule splits it, so it stays whole."))]
    starts = np.unique(np.concatenate([data.first_rows, *(grades.starts for grades in rules)]))
    table = np.column_stack([grades.at(starts) for grades in rules])
    table[(table == NO_GRADE).any(axis=1)] = NO_GRADE
    # A piece begins only where its level changes: two values may both be in no level.
    begins = np.isin(starts, data.first_rows) | np.diff(table, axis=0, prepend=table[:1]).any(1)
    pieces, table = cut_after(data, starts[begins][1:] - 1), table[begins]
    if was_cut := pieces.episodes > data.episodes:
        notes.append(
            f"Its {data.episodes:,} episodes were cut into {pieces.episodes:,}, where the level "
            "changes. Each cut is a time-out."
        )
    if (unused := table[:, 0] == NO_GRADE).all():
        raise DualiqError("none of its rows is in a level.")
    if unused.any():
        count = pieces.lengths[unused].sum() if was_cut else unused.sum()
        notes.append(f"{count:,} {'rows' if was_cut else 'episodes'} are in no level.")
    combinations = np.unique(table[~unused], axis=0)  # sorted, with the first rule deciding first
    _require_few(len(combinations))
    return [
        replace(
            pieces.select((table == combination).all(axis=1)),
            name=f"{data.name} [{_named(combination, rules)}]",
            notes=tuple(notes),
        )
        for combination in combinations
    ]


def _named(combination: np.ndarray, rules: list[Grades]) -> str:
    return ", ".join(grades.names[n] for grades, n in zip(rules, combination, strict=True))


def _require_few(count: int) -> None:
    if count > MAX_LEVELS:
        raise DualiqError(f"the ranking gives {count:,} levels, and the limit is {MAX_LEVELS}.")
