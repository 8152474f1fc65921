"""A run's assessment, read back, and the warnings that follow from it. Imports no JAX."""

from itertools import pairwise
from typing import Any

from dualiq.files import intact, read_json, require_format
from dualiq.training.folder import Run

ASSESSMENT_FILE, ASSESSMENT_FORMAT = "assessment.json", 1
PERCENTILES = (5, 25, 50, 75, 95)
MIN_GAP = 0.02  # between the mean step scores of neighbouring levels
FEW_ROWS = 2_000


def read_assessment(run: Run) -> dict[str, Any] | None:
    if not (path := run.path / ASSESSMENT_FILE).exists():
        return None
    assessment = read_json(path)
    with intact(path):
        require_format(assessment["format"], ASSESSMENT_FORMAT, path)
        data_warnings(assessment)  # reads most of it
    return assessment


def data_warnings(assessment: dict[str, Any]) -> list[str]:
    data = assessment["data"]
    found = [f"{level['name']}: {warning}" for level in data for warning in level["warnings"]]
    if (rows := sum(level["transitions"] for level in data)) < FEW_ROWS:
        found.append(f"There are only {rows:,} steps of data. The policy may not generalise.")
    return found + ranking_warnings(assessment)


def ranking_warnings(assessment: dict[str, Any]) -> list[str]:
    found = [
        f"On episodes that the judges did not see, {better['name']} scores no better than "
        f"{worse['name']}. These two are too alike, or too small, for their order to teach much."
        for better, worse in pairwise(assessment["judged"])
        if better["mean"] < worse["mean"] + MIN_GAP
    ]
    return found + [
        f"Over a quarter of the episodes of {name} act like another level's. Either it is mixed, "
        "or it is too small or too like the others to check."
        for name in assessment["unclear"]
    ]


def run_warnings(run: Run) -> list[str]:
    found = []
    for seed in run.seeds:
        status = run.status(seed)
        if status["state"] == "failed":
            found.append(f"Seed {seed} failed, and has no policy: {status['reason']}.")
        elif status["state"] != "finished":
            found.append(f"Seed {seed} has not finished. Repeat the command to resume it.")
    if not any(run.evaluations(seed) for seed in run.seeds):
        found.append(
            "No policy was tried in a simulator during training. Nothing on this page shows that "
            "one does the task, so try it with care."
        )
    return found
