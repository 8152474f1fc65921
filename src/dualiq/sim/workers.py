"""The processes in which simulators run."""

import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import loky
from loky.process_executor import TerminatedWorkerError

from dualiq.errors import DualiqError

# Policies are small, and each core has its own process.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
IDLE_SECONDS = 120  # after which a worker exits, even if its parent was killed


@contextmanager
def simulator_pool(**variables: str) -> Iterator[Executor]:
    """Loky, unlike multiprocessing, does not run the user's script again in each worker."""
    pool = loky.ProcessPoolExecutor(
        timeout=IDLE_SECONDS, initializer=_prepare_worker, env=ONE_THREAD | variables
    )
    try:
        yield pool
    except TerminatedWorkerError as error:
        raise DualiqError(
            "a simulator's process crashed, or was killed, as happens when memory runs out. "
            "Repeat the command to go on; LOKY_MAX_CPU_COUNT limits the number of processes."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    # PyBullet and others print from C, which would corrupt `--json` and the progress bar.
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(silence, stream.fileno())
