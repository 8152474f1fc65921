"""`dualiq.LearnedReward`."""

from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from dualiq.errors import DualiqError
from dualiq.files import intact, read_json
from dualiq.policy.storage import RUN_FILE, load_reward
from dualiq.sim.environments import for_policy


class LearnedReward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Pays a run's learned reward, and keeps the environment's as `info["original_reward"]`.

    Where the run reads termination as success, the reference reward is lowered by 1. A positive
    reward would pay for never finishing.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        run: str | PathLike[str],
        kind: str = "reference",
        seed: int | None = None,
    ) -> None:
        # `env.spec` remakes the wrapper from these, also from JSON and in another working folder.
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, run=str(Path(run).absolute()), kind=kind, seed=seed
        )
        gymnasium.Wrapper.__init__(self, env)
        self._reward = load_reward(run, kind, seed)
        if not (described := Path(run, RUN_FILE)).exists():
            raise DualiqError(
                f"give the run's folder, which says what termination means, not {run}."
            )
        with intact(described):
            termination = read_json(described)["settings"].get("termination")
        self._cost = float(kind == "reference" and termination == "success")
        self._state: Any = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._remember(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, original, terminated, truncated, info = self.env.step(action)
        taken = np.ravel(action) if isinstance(self.action_space, gymnasium.spaces.Box) else action
        reward = float(self._reward(self._state, taken)) - self._cost
        self._remember(observation)
        return observation, reward, terminated, truncated, {**info, "original_reward": original}

    def _remember(self, observation: Any) -> None:
        layout = self._reward.layout
        # A copy, because some environments reuse their array.
        self._state = layout.flatten(for_policy(observation, self.env, layout)).copy()
