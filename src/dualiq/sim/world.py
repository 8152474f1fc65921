"""An environment as a source of data, for online methods and for users' own demonstrators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dualiq.data.dataset import Dataset
from dualiq.data.spaces import Discrete, Layout, Mixed
from dualiq.errors import DualiqError, about
from dualiq.policy.models import Policy
from dualiq.sim.environments import action_space_of, make_environment, name_of
from dualiq.sim.evaluation import Trial
from dualiq.sim.recording import Player, record

Act = Callable[[np.ndarray], Any]  # from a flat observation to an action, in the user's units


@dataclass(frozen=True)
class World:
    trial: Trial
    layout: Layout | None = None  # what to observe, if not all

    @property
    def mark(self) -> str:
        return repr(replace(self.trial, episodes=1).description())

    def open(self) -> "OpenWorld":
        return OpenWorld(self)

    def demonstrate(
        self, policy: Act | None, sigma: float, transitions: int, seed: list[int]
    ) -> Dataset:
        """A policy with noise in ±1 units, or its choices with a share `sigma` made at random.

        With no policy, every action is random.
        """
        rng, world = np.random.default_rng(seed), self.open()
        space = action_space_of(world.env)
        player = (
            Player(policy, policy.reset)
            if isinstance(policy, Policy)
            else Player(lambda flat, _: policy(flat) if policy else None)
        )

        def act(flat: np.ndarray, reward: float) -> Any:
            # It is asked even where chance overrules it, so that its memory keeps in step.
            meant = player.act(flat, reward)
            if isinstance(space, Discrete):
                return meant if policy and rng.random() >= sigma else rng.choice(space.values)
            if policy is None or (isinstance(space, Mixed) and rng.random() < sigma):
                return space.rescale(rng.uniform(-1, 1, space.encoded_width).astype(np.float32))
            if isinstance(space, Mixed):  # an environment's has no numbers to disturb
                return meant
            noise = sigma * rng.standard_normal(space.width, np.float32)
            return space.rescale(space.encode(meant) + noise)

        with world.env:
            return world.record(Player(act, player.reset), rng, transitions, transitions)


class OpenWorld:
    def __init__(self, world: World) -> None:
        from gymnasium import spaces, wrappers

        trial, self._layout, self._options = world.trial, world.layout, world.trial.reset_options
        env: Any = make_environment(trial.env, trial.max_steps, **trial.options)
        with about(name_of(trial.env)):
            action_space_of(env)
            if env.spec is None or env.spec.max_episode_steps is None:
                raise DualiqError("it has no time limit; give max_steps.")
            keyed = isinstance(env.observation_space, spaces.Dict)
            if not (keyed or isinstance(env.observation_space, spaces.Box)):
                raise DualiqError(f"it must observe a box or a dict, not {env.observation_space}.")
        flat = keyed and self._layout and not self._layout.has_keys
        self.env = wrappers.FlattenObservation(env) if flat else env

    def play(self, act: Act, rng: np.random.Generator, at_least: int, at_most: int) -> Dataset:
        return self.record(Player(lambda flat, _: act(flat)), rng, at_least, at_most)

    def record(
        self, player: Player, rng: np.random.Generator, at_least: int, at_most: int
    ) -> Dataset:
        played = record(self.env, self.seated(player), rng, at_least, at_most, self._options)
        return self.laid_out(played)

    def seated(self, player: Player) -> Player:
        """A player of flat observations, given the environment's own."""
        if (layout := self._layout) is None:
            return player
        return Player(lambda seen, reward: player.act(layout.flatten(seen), reward), player.reset)

    def laid_out(self, played: Dataset) -> Dataset:
        if (layout := self._layout) is None:
            return played
        played = played.with_keys(list(layout.shapes)) if played.layout.has_keys else played
        return replace(played, layout=layout)

    def close(self) -> None:
        self.env.close()
