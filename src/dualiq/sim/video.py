"""Filming an episode."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from ctypes.util import find_library
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from dualiq.errors import DualiqError
from dualiq.files import write_atomically
from dualiq.policy.models import Policy
from dualiq.sim.environments import make_environment, name_of
from dualiq.sim.evaluation import FIRST_SEED, Trial, play

MAX_FPS = 30
MAX_FRAMES = 1_000
ADVICE = "With no display, MuJoCo needs OSMesa (Debian's libosmesa6), or EGL and MUJOCO_GL=egl."


def check_video(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise DualiqError(f"a video's name must end in .gif or .mp4, and is {path}.")
    if path.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise DualiqError("an .mp4 needs dualiq's extra 'video'. A .gif does not.")


def film(pool: Executor, trial: Trial, policy: Policy, path: Path) -> None:
    """The trial's first episode, in real time, up to `MAX_FRAMES` frames."""
    try:
        write_atomically(path, pool.submit(_encode, trial, policy, path.suffix.lower()).result())
    except BrokenExecutor as error:
        raise DualiqError(f"rendering {name_of(trial.env)} crashed. {ADVICE}") from error


def choose_renderer() -> dict[str, str]:
    """MuJoCo picks its renderer on import, so this goes into the workers' environment."""
    headless = sys.platform == "linux" and not {"DISPLAY", "MUJOCO_GL"} & os.environ.keys()
    return {"MUJOCO_GL": "osmesa"} if headless and find_library("OSMesa") else {}


def _encode(trial: Trial, policy: Policy, extension: str) -> bytes:
    import imageio.v3 as imageio

    with make_environment(
        trial.env, trial.max_steps, render_mode="rgb_array", **trial.options
    ) as env:
        rate = env.metadata.get("render_fps", MAX_FPS)
        every = -(-rate // MAX_FPS)
        try:
            frames = list(_frames(env, trial, policy, int(every)))
        except Exception as error:  # a renderer can raise anything
            raise DualiqError(f"cannot render {name_of(trial.env)}: {error} {ADVICE}") from error
    timing = (
        {"duration": 1_000 * every / rate, "loop": 0}
        if extension == ".gif"
        else {"fps": rate / every}
    )
    return imageio.imwrite("<bytes>", frames, extension=extension, **timing)


def _frames(env: Any, trial: Trial, policy: Policy, every: int) -> Iterator[Any]:
    for _ in islice(play(env, trial, policy, FIRST_SEED), 0, every * MAX_FRAMES, every):
        yield env.render()
