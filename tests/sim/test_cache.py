import errno
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from dualiq import DualiqError
from dualiq.sim.collection import collect_plan, plan_suite
from dualiq.sim.workers import simulator_pool


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALIQ_CACHE", str(tmp_path))


def collected():
    """The observations, and how many levels had to be simulated."""
    with ThreadPoolExecutor(1) as threads:
        pool = Mock(wraps=threads)
        levels = collect_plan(plan_suite("Hopper-v5", "noisy", [20, 20, 20]), 0, pool)
    return np.concatenate(
        [level.observations for level in levels]
    ).tobytes(), pool.submit.call_count


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_only_a_damaged_entry_is_collected_again(damage, tmp_path):
    first, _ = collected()
    file = next(tmp_path.rglob("*.hdf5"))
    file.write_bytes(damage(file.read_bytes()))
    assert collected() == (first, 1)
    assert collected() == (first, 0)


def test_an_unwritable_cache_gives_the_same_data(tmp_path, monkeypatch):
    first = collected()
    (tmp_path / "file").touch()
    monkeypatch.setenv("DUALIQ_CACHE", str(tmp_path / "file/cache"))
    assert collected() == first


def test_a_full_cache_gives_the_same_data(monkeypatch):
    with monkeypatch.context() as patch:
        full = Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
        patch.setattr("dualiq.sim.cache.write_atomically", full)
        first, _ = collected()
    assert collected()[0] == first


def test_a_killed_simulator_gets_one_line():
    with pytest.raises(DualiqError, match="was killed"), simulator_pool() as pool:
        pool.submit(os._exit, 9).result()
