"""A bench's results, read back from its run folders."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualiq.bench.planning import Job
from dualiq.training.folder import Run


@dataclass(frozen=True)
class Result:
    """One seed of one method on one task. Figures are None if it failed or has no simulator."""

    task: str
    method: str
    seed: int
    state: str
    steps: int
    score: float | None  # None too where the task has no reference returns
    mean_return: float | None
    success_rate: float | None
    seconds: float | None
    reason: str
    curve: dict[int, float]  # the score, or else the return, by update

    @property
    def value(self) -> float | None:
        return self.mean_return if self.score is None else self.score


def read_result(job: Job, last: int) -> Result:
    """The figures are the mean of the `last` evaluations."""
    run, task = Run(job.member.folder.parent), job.task
    status = run.status()
    evaluations = run.evaluations() if job.trial else []
    if task.random_return is not None and task.expert_return is not None:
        for each in evaluations:
            gain = each["mean_return"] - task.random_return
            each["score"] = 100 * gain / (task.expert_return - task.random_return)

    def recent(key: str) -> Any:
        values = [each[key] for each in evaluations[-last:] if each[key] is not None]
        return float(np.mean(values)) if values and status["state"] == "finished" else None

    return Result(
        task=task.name,
        method=job.method,
        seed=job.member.seed,
        state=status["state"],
        steps=job.member.recipe.steps,
        score=recent("score"),
        mean_return=recent("mean_return"),
        success_rate=recent("success_rate"),
        seconds=status.get("seconds"),
        reason=status.get("reason", ""),
        curve={
            each["step"]: each["mean_return"] if each["score"] is None else each["score"]
            for each in evaluations
        },
    )
