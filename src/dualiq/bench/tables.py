"""Results as CSV, Markdown and learning curves."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dualiq.bench.results import Result
from dualiq.bench.statistics import bootstrap_interval, interquartile_mean
from dualiq.files import write_atomically, write_csv
from dualiq.plots import plot_curves

COLUMNS = (
    *("task", "method", "seed", "state", "steps"),
    *("score", "mean_return", "success_rate", "seconds", "reason", "own_score"),
)


def write_tables(out: Path, results: Sequence[Result]) -> None:
    rows = [[getattr(result, column) for column in COLUMNS] for result in results]
    write_csv(out / "results.csv", COLUMNS, rows)
    write_atomically(out / "results.md", markdown(results).encode(errors="backslashreplace"))
    points = [(r.task, r.method, r.seed, *point) for r in results for point in r.curve.items()]
    write_csv(out / "curves.csv", ("task", "method", "seed", "step", "value"), points)
    panels: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for task, method, _, step, value in points:
        panels[task][method][step].append(value)
    (out / "curves.png").unlink(missing_ok=True)
    if panels:
        write_atomically(out / "curves.png", plot_curves(panels))


def summary_rows(results: Sequence[Result]) -> list[list[str]]:
    """A header, then a row per method: mean ± standard deviation per task, and overall."""
    cells: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cells[result.method][result.task].append(result)
    tasks = list(dict.fromkeys(result.task for result in results))
    kinds = {r.task: " (own score)" for r in results if r.own_score} | {
        r.task: " (raw return)" for r in results if r.score is None and r.mean_return is not None
    }
    scored = list(dict.fromkeys(result.task for result in results if result.scored))

    header = ["method", *(task + kinds.get(task, "") for task in tasks)]
    rows = [header + (["mean", "IQM (95% interval)"] if scored else [])]
    for method, by_task in cells.items():
        summary = _overall([by_task[task] for task in scored]) if scored else []
        rows.append([method, *(_cell(by_task[task]) for task in tasks), *summary])
    return rows


def markdown(results: Sequence[Result]) -> str:
    header, *rows = ([_text(cell) for cell in row] for row in summary_rows(results))
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    if failed := [result for result in results if result.state == "failed"]:
        lines += ["", "Failed runs, which score 0 in the mean and the IQM:", ""]
        lines += [
            f"- {_text(f'{r.method} on {r.task}, seed {r.seed}: {r.reason}')}" for r in failed
        ]
    if skipped := {r.task: r.reason for r in results if r.state == "not run"}:
        lines += ["", "Not run, and left out of the mean and the IQM:", ""]
        lines += [f"- {_text(f'{task}: {reason}')}" for task, reason in skipped.items()]
    return "\n".join(lines) + "\n"


def _cell(results: Sequence[Result]) -> str:
    values = [result.value for result in results if result.value is not None]
    failed = sum(result.state == "failed" for result in results)
    if failed == len(results) or results[0].state == "not run":
        return results[0].state
    digits = 3 if results[0].own_score else 1
    text = f"{np.mean(values):.{digits}f}" if values else "not evaluated"
    text += f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    if rates := [r.success_rate for r in results if r.own_score and r.success_rate is not None]:
        text += f", {np.mean(rates):.0%} success"
    return text + (f" ({failed} of {len(results)} failed)" if failed else "")


def _overall(cells: Sequence[Sequence[Result]]) -> list[str]:
    by_task = [[result.score or 0.0 for result in cell] for cell in cells]
    scores = np.concatenate(by_task)
    # One seed says nothing of the spread.
    interval = " ({:.1f} to {:.1f})".format(*bootstrap_interval(by_task)) * (len(by_task[0]) > 1)
    return [f"{scores.mean():.1f}", f"{interquartile_mean(scores):.1f}{interval}"]


def _text(name: str) -> str:
    """Users' names must not become markup."""
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(name.split()))
