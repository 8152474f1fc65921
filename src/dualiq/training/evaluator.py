"""Evaluating members' policies while training goes on."""

import threading
import zlib
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from dualiq.errors import DualiqError
from dualiq.files import read_json, write_json
from dualiq.policy.storage import POLICY_FILE, load_policy
from dualiq.sim.evaluation import Trial
from dualiq.training.loop import snapshot_steps
from dualiq.training.member import Member
from dualiq.training.metrics import write_events

WAITING_THREADS = 64
FIGURES = ("mean_return", "score", "success_rate")


class Evaluator:
    """Keeps a file under `evaluations` for each policy and trial, and never repeats one.

    A member's `last` policies get the whole trial, and earlier ones a shorter one.
    """

    def __init__(self, simulators: Executor, last: int) -> None:
        self._simulators, self._last = simulators, last
        self._waiters = ThreadPoolExecutor(WAITING_THREADS)
        self._requested: dict[Member, dict[int, Future]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)

    def request(self, member: Member, trial: Trial) -> None:
        steps = snapshot_steps(member.recipe.steps, member.snapshots)
        files = {step: member.folder / "snapshots" / f"{step}.safetensors" for step in steps}
        files[member.recipe.steps] = member.folder / POLICY_FILE
        scored = sorted(files)[-self._last :]
        with self._lock:
            requested = self._requested.setdefault(member, {})
            for step, file in files.items():
                if step not in requested and file.exists():
                    own = trial if step in scored else trial.shortened()
                    requested[step] = self._waiters.submit(self._run, member, own, step, file)

    def finish(self, member: Member, trial: Trial) -> list[dict[str, Any]]:
        """Wait for a member's evaluations, in order of step, and give them to TensorBoard."""
        self.request(member, trial)
        paths = [job.result() for _, job in sorted(self._requested[member].items())]
        results, rows = list(map(read_json, paths)), []
        for path, result in zip(paths, results, strict=True):
            metrics = {key: result[key] for key in FIGURES}
            row = {"stage": "evaluation", "step": result["step"], "time": path.stat().st_mtime}
            rows.append(row | {"metrics": metrics})
        if rows:
            write_events(member.folder / "evaluations", rows)
        return results

    def _run(self, member: Member, trial: Trial, step: int, policy_file: Path) -> Path:
        mark = zlib.crc32(repr(trial.description()).encode())
        path = member.folder / "evaluations" / f"{step}-{mark:08x}.json"
        if not _is_whole(path):
            result = trial.run(self._simulators, load_policy(policy_file))
            write_json(path, {"step": step, "final": step == member.recipe.steps} | result)
        return path


def _is_whole(path: Path) -> bool:
    try:
        stored = read_json(path)
    except (FileNotFoundError, DualiqError):
        return False
    return isinstance(stored, dict) and stored.keys() >= {"step", "final", *FIGURES}
