"""The usual controller: it plans a chunk of actions from recent observations, and plays a part."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from dualiq.data.coding import Coding, Timing
from dualiq.data.spaces import ActionSpace, Discrete
from dualiq.policy.controller import Controller, Percept
from dualiq.policy.forward import Network
from dualiq.policy.heads import Head
from dualiq.policy.search import highest

PLANS = 64  # after this many, the noise repeats


@dataclass(frozen=True, eq=False)
class Planner(Controller):
    """Its state is a count of steps, the earlier observations, and the actions still to play."""

    networks: Sequence[Network]  # a chain: each reads the observations, then what came before it
    head: Head
    timing: Timing = field(default_factory=Timing)
    coding: Coding | None = None
    seed: int = 0
    critic: Network | None = None  # scores the played part of each of so many sampled plans
    candidates: int = 1

    @property
    def reads_past(self) -> bool:
        return self.timing.history > 1

    def state_shape(self, features: int, space: ActionSpace) -> tuple[int, ...] | None:
        history, _, play = self.timing
        if history == play == 1:
            return None
        return (1 + (history - 1) * features + (play - 1) * space.encoded_width,)

    def step(self, percept: Percept, state: Any, space: ActionSpace) -> tuple[Any, Any]:
        xp, width = percept.features.__array_namespace__(), space.encoded_width
        context, count = self._recall(percept, state)
        if state is None:
            return _in_units(self._chunk(percept, context, count, width)[:, :width], space), None
        play, kept = self.timing.play, context.shape[1] - percept.features.shape[1]
        queue, playing = state[:, 1 + kept :], _remainder(count, play) > 0.5
        queue = xp.concat([queue, 0.0 * count + np.zeros(width, np.float32)], axis=1)
        # An exported graph has no branches, and plans at every step.
        if not (isinstance(playing, np.ndarray) and playing.all()):
            planned = self._chunk(percept, context, count, width)[:, : play * width]
            queue = xp.where(playing, queue, planned)
        following = xp.concat([count + 1.0, context[:, :kept], queue[:, width:]], axis=1)
        return _in_units(queue[:, :width], space), following

    def plan(self, percept: Percept, state: Any, space: ActionSpace) -> Any:
        chunk = self._chunk(percept, *self._recall(percept, state), space.encoded_width)
        return _in_units(chunk.reshape(len(chunk), self.timing.chunk, -1), space)

    def _recall(self, percept: Percept, state: Any) -> tuple[Any, Any]:
        """The observations, newest first, and the step's place in the cycle of noise."""
        xp, now = percept.features.__array_namespace__(), percept.features
        if state is None:
            return now, 0.0 * now[:, :1]
        context, count, earlier = now, state[:, :1], self.timing.history - 1
        if earlier:
            # Before an episode's start, its first observation stands in, as in training.
            past = state[:, 1 : 1 + earlier * now.shape[1]]
            past = xp.where(count > 0.5, past, xp.concat([now] * earlier, axis=1))
            context = xp.concat([now, past], axis=1)
        return context, _remainder(count, PLANS * self.timing.play)

    def _chunk(self, percept: Percept, context: Any, count: Any, width: int) -> Any:
        """Encoded actions, step after step in one row."""
        xp, size = context.__array_namespace__(), self.timing.chunk * width
        if self.head.samples:
            coded = self._sampled(context, count, width)
        else:
            network = partial(self._chain, context)
            coded = self.head.mode(network, 0.0 * count + np.zeros(size, np.float32))
        if self.coding is None:
            return coded
        steps = xp.reshape(coded, (-1, self.timing.chunk, width))
        return xp.reshape(self.coding.decode(steps, self.coding.anchors(percept.raw)), (-1, size))

    def _sampled(self, context: Any, count: Any, width: int) -> Any:
        xp, size, tried = context.__array_namespace__(), self.timing.chunk * width, self.candidates
        numbers = (count + 0.5) / self.timing.play + np.arange(tried, dtype=np.float32)
        numbers = xp.astype(xp.reshape(numbers, (-1,)), np.int64)
        noise = xp.take(_noise(self.seed, PLANS + tried, size), numbers, axis=0)
        if self.critic is None:
            return self.head.sample(partial(self._chain, context), noise)
        each = context[:, None] + np.zeros((tried, 1), np.float32)
        each = xp.reshape(each, (-1, context.shape[1]))
        plans = self.head.sample(partial(self._chain, each), noise)
        scores = self.critic(each, plans[:, : self.timing.play * width])
        best = highest(xp.reshape(plans, (-1, tried, size)), xp.reshape(scores, (-1, tried, 1)))
        return xp.reshape(best, (-1, size))

    def _chain(self, context: Any, *inputs: Any) -> Any:
        for network in self.networks:
            inputs = (network(context, *inputs),)
        return inputs[0]


def _in_units(encoded: Any, space: ActionSpace) -> Any:
    return space.decode(encoded) if isinstance(space, Discrete) else space.rescale(encoded)


def _remainder(count: Any, divisor: int) -> Any:
    """Of whole numbers held as floats. The half keeps rounding from moving the floor."""
    return count - divisor * count.__array_namespace__().floor((count + 0.5) / divisor)


@cache
def _noise(seed: int, count: int, size: int) -> np.ndarray:
    # NumPy keeps this generator's stream the same for ever, so saved policies stay as they were.
    return np.random.RandomState(seed).standard_normal((count, size)).astype(np.float32)
