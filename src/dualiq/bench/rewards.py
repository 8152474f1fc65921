"""The distribution of the reference reward within each level."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dualiq.bench.planning import Job
from dualiq.data.dataset import Dataset
from dualiq.files import write_atomically, write_csv
from dualiq.judging.findings import PERCENTILES
from dualiq.plots import plot_boxes
from dualiq.policy.models import Reward
from dualiq.policy.storage import load_reward, model_file

SAMPLED_ROWS = 5_000


def write_reference_rewards(out: Path, jobs: Sequence[Job]) -> None:
    """Percentiles on the training data for each run, and a plot with the seeds pooled."""
    rows = []
    panels: dict[str, dict[str, list[float]]] = {}
    for job in jobs:
        if not (job.member.folder / model_file("reference")).exists():
            continue
        reward = load_reward(job.member.folder, "reference")
        panel = panels.setdefault(f"{job.task.name}, {job.method}", {})
        for number, level in enumerate(job.member.recipe.levels, 1):
            scores = _scores(reward, level)
            panel.setdefault(f"level {number}", []).extend(scores.tolist())
            percentiles = np.percentile(scores, PERCENTILES).round(4)
            rows.append([job.task.name, job.method, job.member.seed, number, *percentiles])
    if rows:
        header = ["task", "method", "seed", "level", *(f"p{p}" for p in PERCENTILES)]
        write_csv(out / "reference-reward.csv", header, rows)
        write_atomically(out / "reference-reward.png", plot_boxes(panels))


def _scores(reward: Reward, level: Dataset) -> np.ndarray:
    assert level.actions is not None
    rows = slice(None, None, -(-len(level) // SAMPLED_ROWS))
    return reward(level.observations[rows], level.actions[rows])
