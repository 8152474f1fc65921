"""Push-T's simulator, with the same results in less time."""

from functools import lru_cache
from typing import Any

from gymnasium.wrappers import TransformAction
from pymunk import Vec2d


def quickened(env: Any) -> Any:
    inner = env.unwrapped
    measure = inner._get_coverage

    # Intersecting polygons takes half of a step, and the block lies still on many steps.
    @lru_cache(maxsize=1)
    def coverage(*_pose: Any) -> float:
        return measure()

    inner._get_coverage = lambda: coverage(inner.block.position, inner.block.angle)
    # The controller mixes the action with Pymunk's vectors, which is slow for a NumPy array.
    return TransformAction(env, lambda action: Vec2d(*map(float, action)), None)
