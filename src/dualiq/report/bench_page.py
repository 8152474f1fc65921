"""The report of a bench, from the tables in its folder."""

import csv
import re
from pathlib import Path

from dualiq.bench.results import Result
from dualiq.bench.tables import summary_rows
from dualiq.errors import DualiqError
from dualiq.report.page import Section, write_page


def write_bench_page(folder: Path, path: Path) -> None:
    results = _read_results(folder / "results.csv")
    header, *rows = summary_rows(results)
    seeds = len({result.seed for result in results})
    warnings = list(
        dict.fromkeys(
            f"{r.task} was not run: {r.reason}"
            if r.state == "not run"
            else f"{r.method} on {r.task} failed with seed {r.seed}, and scores 0: {r.reason}"
            for r in results
            if r.state != "finished"
        )
    )
    if seeds < 3:
        warnings.append("With fewer than three seeds, differences of several points can be chance.")
    text = (
        "A score is 0 for random actions and 100 for the expert. Cells are the mean ± standard "
        "deviation over seeds, and IQM is the interquartile mean."
    )
    if any(result.own_score for result in results):
        text += " A task's own score runs from 0 to 1, and stays out of the overall figures."
    sections = [Section("Results", [text], header, rows)]
    if (curves := folder / "curves.png").exists():
        sections.append(Section("Learning curves", image=curves.read_bytes()))
    write_page(path, f"{len(results):,} runs, with {seeds:,} per cell", warnings, sections)


def _read_results(path: Path) -> list[Result]:
    if not path.exists():
        raise DualiqError(f"{path.parent} has no results yet; repeat the bench to finish it.")
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = [
                {k: re.sub(r"^'(?=\s*[=+@-])", "", v) for k, v in row.items()}
                for row in csv.DictReader(file)
            ]
        own = {row["task"] for row in rows if row.get("own_score") == "True"}
        scored = {row["task"] for row in rows if row["score"]} - own
        return [
            Result(
                row["task"],
                row["method"],
                int(row["seed"]),
                row["state"],
                score=float(row["score"]) if row["score"] else None,
                mean_return=float(row["mean_return"]) if row["mean_return"] else None,
                success_rate=float(row["success_rate"]) if row["success_rate"] else None,
                reason=row["reason"],
                scored=row["task"] in scored,
                own_score=row["task"] in own,
            )
            for row in rows
        ]
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise DualiqError(
            f"{path} is not as the bench wrote it; repeat the bench to restore it."
        ) from error
