"""Training on this machine: a thread per population, and a clean stop on Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import jax
from filelock import FileLock

from dualiq.files import cache_folder
from dualiq.training.folder import read_status
from dualiq.training.loop import train_population
from dualiq.training.member import Member, Observer
from dualiq.training.packing import Hardware, pack

COMPILATION_CACHE_BYTES = 2**30
SIGNAL_SECONDS = 0.05
Trainer = Callable[[Sequence[Member], Observer, threading.Event], None]


def unfinished(members: Sequence[Member]) -> list[Member]:
    return [member for member in members if read_status(member.folder)["state"] == "unfinished"]


def train_members(
    members: Sequence[Member],
    observer: Observer,
    hardware: Hardware | None = None,
    trainer: Trainer = train_population,
) -> None:
    """Train those that have not ended. On any error or interruption, the rest save and stop."""
    cache_compilations()
    hardware, stop = hardware or Hardware.detect(), threading.Event()
    with ThreadPoolExecutor(hardware.threads) as threads:
        try:
            populations = pack(unfinished(members), hardware)
            jobs = {threads.submit(trainer, each, observer, stop) for each in populations}
            while jobs:
                # A signal that lands in another thread is handled only once this one wakes.
                done, jobs = wait(jobs, SIGNAL_SECONDS, FIRST_EXCEPTION)
                for job in done:
                    job.result()
        finally:
            stop.set()
            threads.shutdown(cancel_futures=True)


def cache_compilations() -> None:
    """Keep compiled programs between processes, unless the user has set up JAX's cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_folder() / "compiled"
        # JAX writes an entry, then its time. One cut off in between would block all later ones.
        with FileLock(folder / ".lockfile"):
            for entry in folder.glob("*-cache"):
                if not entry.with_name(entry.name.replace("-cache", "-atime")).exists():
                    entry.unlink()
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", COMPILATION_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
