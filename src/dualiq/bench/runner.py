"""`dualiq.run_bench`."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from dualiq.bench.cluster import connect
from dualiq.bench.planning import checked_methods, plan_jobs
from dualiq.bench.results import Result, make_result
from dualiq.bench.rewards import write_reference_rewards
from dualiq.bench.spec import read_spec
from dualiq.bench.tables import write_tables
from dualiq.errors import DualiqError
from dualiq.files import read_json, write_json
from dualiq.sim.workers import simulator_pool
from dualiq.training.execution import train_and_evaluate
from dualiq.training.folder import locked
from dualiq.training.local import unfinished
from dualiq.training.member import Progress, seed_list

BENCH_FILE, BENCH_MARK = "bench.json", {"dualiq_bench": 1}
FIRST_SEED = 1  # seed 0 is kept for tuning
CURVE_POINTS = 3
MAX_CURVE_POINTS = 1_000


def run_bench(
    suite: str | PathLike[str],
    out: str | PathLike[str],
    *,
    tasks: Sequence[str] = (),
    methods: Sequence[str] = (),
    seeds: int | Iterable[int] | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, list[Any]] | None = None,
    curve: int = CURVE_POINTS,
    last: int = 1,
    scheduler: str | None = None,
    callback: Callable[[Progress], None] | None = None,
    quiet: bool = False,
) -> list[Result]:
    """Train and evaluate tasks × methods × seeds, and write the tables. Repeat it to resume.

    `suite` is a built-in name or a TOML file, and the other arguments replace its values. `curve`
    is the number of evaluations before the final one; the score is the mean of the `last` ones.
    """
    spec = read_spec(Path(suite))
    spec = spec.with_tasks(tasks) if tasks else spec
    spec = spec.with_methods(methods) if methods else spec
    spec = spec.with_settings(settings or {}, sweep or {}, steps)
    variants, folder = checked_methods(spec, remote=bool(scheduler)), Path(out)
    seeds = seed_list(spec.seeds if seeds is None else seeds, FIRST_SEED)
    if not (0 <= curve <= MAX_CURVE_POINTS and 1 <= last <= curve + 1):
        raise DualiqError(f"curve must be 0 to {MAX_CURVE_POINTS:,}, and last 1 to curve + 1.")

    with locked(folder, BENCH_FILE), ExitStack() as stack:
        _claim(folder / BENCH_FILE)
        cluster = stack.enter_context(connect(scheduler)) if scheduler else None
        simulators = cluster.simulators if cluster else stack.enter_context(simulator_pool())
        remote: dict[str, Any] = (
            {"hardware": cluster.hardware, "trainer": cluster.train} if cluster else {}
        )
        jobs, skipped = plan_jobs(spec, variants, seeds, curve, folder, simulators)
        trials = {job.member: job.trial for job in jobs}
        outcomes = train_and_evaluate(
            trials, simulators, quiet=quiet, callback=callback, last=last, **remote
        )
        # Only resuming needs checkpoints, and a table's worth takes gigabytes.
        for member in trials.keys() - unfinished(list(trials)):
            shutil.rmtree(member.folder / "checkpoints", ignore_errors=True)
        results = [make_result(job, outcomes[job.member], last) for job in jobs]
        results += [
            Result(task, method.name, seed, "not run", reason=reason)
            for task, reason in skipped.items()
            for method in variants
            for seed in seeds
        ]
        write_tables(folder, results)
        if spec.reference_rewards:
            write_reference_rewards(folder, jobs)
    return results


def _claim(marker: Path) -> None:
    if not marker.exists():
        write_json(marker, BENCH_MARK)
    elif read_json(marker) != BENCH_MARK:
        raise DualiqError(f"{marker.parent} already holds other files; choose a new folder.")
