import errno
import os
import random
import signal
import subprocess
import sys
import time

import pytest

import dualiq
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.training import checkpoints, loop
from problems import dualiq_cli, homing_levels, set_flags, small

SETTINGS, STEPS = small(RANKED_DVL), 4_000
# The command line, saving at every call, so that a kill can land in a write.
EAGER = "from dualiq.training import loop; loop.CHECKPOINT_SECONDS = 0; import dualiq.__main__"
# The command line, as a terminal starts it. A background job's children inherit SIGINT as ignored.
IN_FOREGROUND = (
    "import signal as s; s.signal(s.SIGINT, s.default_int_handler); "
    "s.pthread_sigmask(s.SIG_UNBLOCK, [s.SIGINT]); import dualiq.__main__"
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("level") for _ in range(2)]
    for level, folder in zip(homing_levels(), folders, strict=True):
        level.save(folder)
    return folders


def train(data, out, **options):
    return dualiq.train(data, out, steps=STEPS, settings=SETTINGS, **options)


def words(data, out):
    return ["train", *data, "--out", out, "--steps", STEPS, "--no-assess", *set_flags(SETTINGS)]


def outcome(run):
    rows = [(row["stage"], row["step"], row["metrics"]) for row in run.metrics()]
    return (run.folder() / "policy.safetensors").read_bytes(), rows


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    return outcome(train(data, tmp_path_factory.mktemp("unbroken")))


def wait_for_rows(process, out, count):
    metrics, deadline = out / "seed-0/metrics.jsonl", time.time() + 200
    while not (metrics.exists() and metrics.read_text().count("\n") >= count):
        assert process.poll() is None and time.time() < deadline
        time.sleep(0.002)


def test_killed_at_random_moments_it_ends_bit_for_bit_the_same(data, unbroken, tmp_path):
    rng = random.Random(0)
    for rows in (1, rng.randint(6, 20)):  # in the first stage, then in the second
        process = subprocess.Popen([sys.executable, "-c", EAGER, *map(str, words(data, tmp_path))])
        wait_for_rows(process, tmp_path, rows)
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.wait()
    heard = []
    assert outcome(train(data, tmp_path, callback=heard.append)) == unbroken
    assert (heard[0].stage, heard[0].step > 100) == ("policy", True)


def test_ctrl_c_saves_and_a_second_process_is_refused(data, unbroken, tmp_path):
    line = [sys.executable, "-c", IN_FOREGROUND, *map(str, words(data, tmp_path))]
    process = subprocess.Popen(line, stderr=subprocess.PIPE, text=True)
    wait_for_rows(process, tmp_path, 5)
    process.send_signal(signal.SIGSTOP)
    second = dualiq_cli(*words(data, tmp_path))
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    assert "in use by another process" in second.stderr
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert (1, 200) <= checkpoints.latest_checkpoint(tmp_path / "seed-0").position < (1, STEPS)
    assert outcome(train(data, tmp_path)) == unbroken


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"corrupted"])
def test_a_full_disk_and_a_damaged_checkpoint_lose_nothing_older(
    damage, data, unbroken, tmp_path, monkeypatch
):
    def fill_disk(progress):
        def full(_):
            raise OSError(errno.ENOSPC, "No space left on device")

        if progress.step == 1_000:
            monkeypatch.setattr(os, "fsync", full)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(OSError, match="No space"):
        train(data, tmp_path, callback=fill_disk)
    monkeypatch.undo()
    _, newest = sorted(tmp_path.glob("seed-0/checkpoints/*"))
    newest.write_bytes(damage(newest.read_bytes()))
    assert checkpoints.latest_checkpoint(tmp_path / "seed-0").position == (1, 800)
    assert outcome(train(data, tmp_path)) == unbroken
