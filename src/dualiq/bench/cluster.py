"""Running a bench's jobs on Dask. Data and results travel with them, so no folder is shared."""

import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dualiq.errors import DualiqError
from dualiq.files import write_atomically
from dualiq.training.folder import STATUS_FILE
from dualiq.training.local import cache_compilations
from dualiq.training.loop import train_population
from dualiq.training.member import Member, Observer
from dualiq.training.packing import Hardware

CONNECT_SECONDS = 10
JOBS_IN_FLIGHT = 256  # more than there are workers now, because others may join
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Cluster:
    client: Any
    simulators: Executor
    hardware: Hardware
    accelerated: list[str]  # the workers that should do the training, if any stand out

    def train(self, members: Sequence[Member], observer: Observer, stop: threading.Event) -> None:
        """If its worker dies, Dask starts the job again on another."""
        future = self.client.submit(
            _train_remotely,
            members,
            pure=False,
            workers=self.accelerated or None,
            allow_other_workers=bool(self.accelerated),
        )
        while not stop.is_set():
            with suppress(TimeoutError):
                return _store(members, future.result(timeout=POLL_SECONDS), observer)
        return future.cancel()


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
        # Data scattered beforehand would be lost with its worker; data in a job is not.
        warnings.filterwarnings("ignore", "Sending large graph")
        client.wait_for_workers(1)
        found: dict[str, Hardware] = client.run(Hardware.detect)
        accelerated = [worker for worker, hardware in found.items() if hardware.vectorise]
        smallest = min((found[worker] for worker in accelerated or found), key=lambda h: h.memory)
        hardware = replace(smallest, threads=JOBS_IN_FLIGHT)
        try:
            yield Cluster(client, client.get_executor(pure=False), hardware, accelerated)
        except distributed.KilledWorker as error:
            raise DualiqError(f"a job kept killing its workers: {error}") from error


def _train_remotely(members: Sequence[Member]) -> list[dict[str, bytes]]:
    """Each member's files, by their path in its folder."""
    cache_compilations()
    with tempfile.TemporaryDirectory() as scratch:
        local = [replace(member, folder=Path(scratch, str(n))) for n, member in enumerate(members)]
        train_population(local, Observer(), threading.Event())
        return [
            {
                path.relative_to(member.folder).as_posix(): path.read_bytes()
                for path in member.folder.rglob("*")
                if path.is_file() and path.parent.name != "checkpoints"
            }
            for member in local
        ]


def _store(members: Sequence[Member], outputs: list[dict[str, bytes]], observer: Observer) -> None:
    for member, files in zip(members, outputs, strict=True):
        for name in sorted(files, key=lambda name: name == STATUS_FILE):
            write_atomically(member.folder / name, files[name])
        observer.advanced(member, member.recipe.steps)
        observer.saved_policy(member)
