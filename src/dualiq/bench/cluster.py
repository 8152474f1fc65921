"""Running a bench's jobs on Dask. Data and files travel with them, so no folder is shared."""

import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dualiq.data.levels import Levels
from dualiq.errors import DualiqError
from dualiq.files import write_atomically
from dualiq.training.folder import STATUS_FILE
from dualiq.training.local import cache_compilations, unfinished
from dualiq.training.loop import train_population
from dualiq.training.member import Member, Observer, Progress
from dualiq.training.packing import Hardware

CONNECT_SECONDS = 10
SLICE_SECONDS = 120.0  # the most training that a lost worker or client can waste
MAX_JOBS = 256
POLL_SECONDS = 0.5
WATCH_SECONDS = 2.0
GPU = "GPU"  # the Dask resource that workers with an accelerator declare

Files = dict[str, bytes]  # by their path in a member's folder


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.simulators = client.get_executor(pure=False)
        accelerated = any(client.run(_gpu_slots).values())
        self._where = {"resources": {GPU: 1}} if accelerated else {}
        found = client.submit(_worker_hardware, pure=False, **self._where).result()
        self.hardware = replace(found, threads=MAX_JOBS)
        self._data: dict[Levels, Any] = {}
        self._running: set[int] = set()
        self._entry = threading.Lock()

    def train(self, members: Sequence[Member], observer: Observer, stop: threading.Event) -> None:
        """Train in slices, each from the checkpoints that the one before sent back."""
        with self._entry:
            # Jobs wait here, since Dask blames a worker's death on all that are queued on it.
            while not stop.is_set() and len(self._running) >= sum(self._client.nthreads().values()):
                stop.wait(POLL_SECONDS)
            self._running.add(id(members))
            data = [self._send(member.recipe.levels) for member in members]
        try:
            while (left := unfinished(members)) and not stop.is_set():
                parts = [(member, data[members.index(member)]) for member in left]
                self._train_slice(parts, observer, stop)
        finally:
            self._running.remove(id(members))

    def watch(self, done: threading.Event) -> None:
        """Say when no worker can train, for Dask then waits in silence until one joins."""
        had_workers = True
        while not done.wait(WATCH_SECONDS):
            # A lost scheduler fails the jobs, which report it.
            with suppress(OSError, RuntimeError, CancelledError):
                has_workers = self._client.run_on_scheduler(_can_train, gpu=bool(self._where))
                if had_workers and not has_workers:
                    print(
                        "The cluster has no workers left to train on. Waiting for one to join; or "
                        "stop with Ctrl-C, and repeat the command later to resume.",
                        file=sys.stderr,
                        flush=True,
                    )
                had_workers = has_workers

    def _send(self, levels: Levels) -> Any:
        """Once, and as a task: unlike scattered data, that outlives the worker that holds it."""
        if levels not in self._data:
            self._data[levels] = self._client.submit(_keep, levels, pure=False)
        return self._data[levels]

    def _train_slice(
        self, parts: list[tuple[Member, Any]], observer: Observer, stop: threading.Event
    ) -> None:
        nothing: Any = None
        future = self._client.submit(
            _train_remotely,
            [replace(member, recipe=replace(member.recipe, levels=nothing)) for member, _ in parts],
            [data for _, data in parts],
            [_collect(member.folder, "checkpoints/*", "metrics.jsonl") for member, _ in parts],
            SLICE_SECONDS,
            pure=False,
            **self._where,
        )
        while not stop.is_set():
            with suppress(TimeoutError):
                outcomes = future.result(POLL_SECONDS)
                for (member, _), (files, rows, step) in zip(parts, outcomes, strict=True):
                    _receive(member, files, rows, step, observer)
                return
        future.cancel()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError as error:
        raise DualiqError("a scheduler needs dualiq's extra 'cluster'.") from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DualiqError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}...", file=sys.stderr)
            client.wait_for_workers(1)
        done = threading.Event()
        try:
            cluster = Cluster(client)
            threading.Thread(target=cluster.watch, args=[done], daemon=True).start()
            yield cluster
        except ImportError as error:
            raise DualiqError(f"the scheduler and every worker need dualiq: {error}") from error
        except (distributed.KilledWorker, CancelledError) as error:
            raise DualiqError(
                f"the cluster failed; repeat the command to resume: {error}"
            ) from error
        finally:
            done.set()


def _can_train(dask_scheduler: Any, gpu: bool) -> bool:
    return any(not gpu or each.resources.get(GPU) for each in dask_scheduler.workers.values())


def _gpu_slots(dask_worker: Any) -> int:
    return int(dask_worker.state.total_resources.get(GPU, 0))


def _worker_hardware() -> Hardware:
    from distributed import get_worker

    return Hardware.detect(threads=_gpu_slots(get_worker()) or get_worker().state.nthreads)


def _keep(levels: Levels) -> Levels:
    return levels


class _Recorder(Observer):
    def __init__(self) -> None:
        self.rows: list[tuple[Member, Progress]] = []
        self.steps: dict[Member, int] = {}

    def advanced(self, member: Member, step: int) -> None:
        self.steps[member] = step

    def logged(self, member: Member, progress: Progress) -> None:
        self.rows.append((member, progress))


def _train_remotely(
    members: list[Member], data: list[Levels], files: list[Files], seconds: float
) -> list[tuple[Files, list[Progress], int | None]]:
    cache_compilations()
    recorder, stop = _Recorder(), threading.Event()
    timer = threading.Timer(seconds, stop.set)
    with tempfile.TemporaryDirectory() as scratch:
        local = [
            replace(
                member, recipe=replace(member.recipe, levels=levels), folder=Path(scratch, str(n))
            )
            for n, (member, levels) in enumerate(zip(members, data, strict=True))
        ]
        for member, own in zip(local, files, strict=True):
            _store(member.folder, own)
        timer.start()
        try:
            train_population(local, recorder, stop)
        finally:
            timer.cancel()
        return [
            (
                # A member that has ended needs no checkpoint.
                _collect(
                    member.folder,
                    "*",
                    "snapshots/*",
                    *["checkpoints/*"] * len(unfinished([member])),
                ),
                [row for whose, row in recorder.rows if whose is member],
                recorder.steps.get(member),
            )
            for member in local
        ]


def _receive(
    member: Member, files: Files, rows: list[Progress], step: int | None, observer: Observer
) -> None:
    _store(member.folder, files)
    for old in member.folder.glob("checkpoints/*"):
        if f"checkpoints/{old.name}" not in files:
            old.unlink()
    for row in rows:
        observer.logged(member, replace(row, folder=member.folder))
    if step is not None:
        observer.advanced(member, step)
    observer.saved_policy(member)


def _collect(folder: Path, *patterns: str) -> Files:
    paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _store(folder: Path, files: Files) -> None:
    for name in sorted(files, key=lambda name: name == STATUS_FILE):
        write_atomically(folder / name, files[name])
