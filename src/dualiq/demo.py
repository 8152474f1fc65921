"""The demonstration: ranked data, two kinds of plain cloning, and the default method."""

from pathlib import Path

from dualiq.data.dataset import Dataset
from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.files import write_atomically
from dualiq.judging.assessment import assess
from dualiq.methods.imitation.bc import BC
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.plots import plot_scores
from dualiq.sim.collection import collect_plan
from dualiq.sim.evaluation import Trial
from dualiq.sim.suites import normalised_score, suite_levels
from dualiq.sim.workers import simulator_pool
from dualiq.training.execution import enrol, train_and_evaluate
from dualiq.training.folder import RUN_FILE, locked
from dualiq.training.member import Recipe, seed_list

TASK, SUITE = "Ant-v5", "noisy"
PLOT_FILE = "demo.png"


def run_demo(out: Path, seed: int, steps: int | None) -> dict[str, dict[str, float]]:
    """The scores of the data and of the policies. `out` becomes the default method's run."""
    seeds = seed_list([seed])
    contenders = {
        "ranked-dvl (the default)": (RANKED_DVL, {}, out),
        "cloning, expert only": (BC, {"preset": "plain", "source": "best"}, out / "bc-expert"),
        "cloning, all data pooled": (BC, {"preset": "plain"}, out / "bc-pooled"),
    }
    with locked(out, RUN_FILE), simulator_pool() as simulators:
        levels = Levels(collect_plan(suite_levels(TASK, SUITE), seed, simulators))
        members = [
            member
            for method, settings, folder in contenders.values()
            for member in enrol(Recipe.checked(method, settings, levels, steps), seeds, folder)
        ]
        outcomes = train_and_evaluate(dict.fromkeys(members, Trial(TASK)), simulators)
        for name, outcome in zip(contenders, outcomes.values(), strict=True):
            if outcome.status["state"] == "failed":
                raise DualiqError(f"{name} failed: {outcome.status['reason']}")
        scores = {
            "data": {
                f"level {number}, {len(level):,} steps": _data_score(level)
                for number, level in enumerate(levels, 1)
            },
            "policies": {
                name: outcome.evaluations[-1]["score"]
                for name, outcome in reversed([*zip(contenders, outcomes.values(), strict=True)])
            },
        }
        write_atomically(out / PLOT_FILE, plot_scores(f"{TASK}, {SUITE} demonstrations", scores))
        assess(out, levels, "auto", len(levels))
    return scores


def _data_score(level: Dataset) -> float:
    assert level.returns is not None
    # The last episode was cut to the level's size, unless it is the only one.
    whole = level.returns[: max(1, level.episodes - 1)]
    return normalised_score(TASK, whole.mean()) or 0.0
