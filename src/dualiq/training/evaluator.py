"""Evaluating members' policies while training goes on."""

import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from dualiq.files import read_json, write_json
from dualiq.policy.storage import POLICY_FILE, load_policy
from dualiq.sim.evaluation import Trial
from dualiq.training.member import Member
from dualiq.training.metrics import write_events

WAITING_THREADS = 64


class Evaluator:
    """Writes `evaluations/STEP.json` for each policy of a member that lacks one for the trial."""

    def __init__(self, simulators: Executor) -> None:
        self._simulators = simulators
        self._waiters = ThreadPoolExecutor(WAITING_THREADS)
        self._requested: dict[Member, dict[int, Future]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)

    def request(self, member: Member, trial: Trial) -> None:
        files = {int(file.stem): file for file in member.folder.glob("snapshots/*.safetensors")}
        if (member.folder / POLICY_FILE).exists():
            files[member.recipe.steps] = member.folder / POLICY_FILE
        with self._lock:
            requested = self._requested.setdefault(member, {})
            for step in files.keys() - requested.keys():
                requested[step] = self._waiters.submit(self._run, member, trial, step, files[step])

    def finish(self, member: Member, trial: Trial) -> None:
        """Wait for all of a member's evaluations, and give them to TensorBoard."""
        self.request(member, trial)
        paths = [job.result() for _, job in sorted(self._requested[member].items())]
        rows = []
        for path in paths:
            result = read_json(path)
            metrics = {key: result[key] for key in ("mean_return", "score", "success_rate")}
            row = {"stage": "evaluation", "step": result["step"], "time": path.stat().st_mtime}
            rows.append(row | {"metrics": metrics})
        if rows:
            write_events(member.folder / "evaluations", rows)

    def _run(self, member: Member, trial: Trial, step: int, policy_file: Path) -> Path:
        final = step == member.recipe.steps
        trial = trial if final else trial.shortened()
        path = member.folder / "evaluations" / f"{step}.json"
        if not (path.exists() and trial.description().items() <= read_json(path).items()):
            result = trial.run(self._simulators, load_policy(policy_file))
            write_json(path, {"step": step, "final": final} | result)
        return path
