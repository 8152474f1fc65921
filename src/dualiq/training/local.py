"""Training on this machine: a thread per population, and a clean stop on Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from dualiq.training.compilation import cache_compilations
from dualiq.training.folder import read_status
from dualiq.training.loop import train_population
from dualiq.training.member import Member, Observer
from dualiq.training.packing import Hardware, pack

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
