"""Gymnasium-Robotics on today's MuJoCo."""

from types import SimpleNamespace

import mujoco
from gymnasium_robotics.utils import mujoco_utils


def mend_joint_types() -> None:
    """Let Fetch, the Shadow hand and the kitchen be made.

    Gymnasium-Robotics 1.4.2 asserts that a joint's type, a NumPy integer, is among MuJoCo's
    enumerators, which since MuJoCo 3.12 do not equal one. That module alone gets plain integers.
    """
    numbers = {name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()}
    mujoco_utils.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": SimpleNamespace(**numbers)})
