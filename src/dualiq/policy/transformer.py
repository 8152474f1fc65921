"""A causal transformer over recent steps, against the array API. A step is one token."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualiq.data.spaces import ActionSpace
from dualiq.policy.controller import Controller, Percept
from dualiq.policy.forward import ArrayT, Network, normalise

HEAD_WIDTH = 32
FREQUENCIES = (1.0 / 3.0 ** np.arange(8)).astype(np.float32)  # periods of 6 to 14,000 steps
CLOCK_WIDTH = 1 + 2 * len(FREQUENCIES)
Layer = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Transformer(Controller):
    """Its state has a row per step: 1, its time, the return so far, its observation and action."""

    networks: Sequence[Network]
    context: int  # steps that the policy sees, the present one included
    target_return: float
    return_unit: float
    usual_reward: float

    @property
    def reads_reward(self) -> float:
        return self.usual_reward

    @property
    def reads_past(self) -> bool:
        return True

    def state_shape(self, features: int, space: ActionSpace) -> tuple[int, ...]:
        return self.context, 3 + features + space.encoded_width

    def step(self, percept: Percept, state: Any, space: ActionSpace) -> tuple[Any, Any]:
        xp, split = percept.features.__array_namespace__(), 3 + percept.features.shape[1]
        begun, time, earned = (state[:, -1:, column : column + 1] for column in range(3))
        earned = earned + begun * xp.reshape(percept.reward, (-1, 1, 1))
        now = [0.0 * begun + 1.0, time + begun, earned, percept.features[:, None]]
        undecided = xp.concat([*now, 0.0 * state[:, -1:, split:]], axis=-1)
        window = xp.concat([state[:, 1:], undecided], axis=1)
        outputs = transform(
            self.networks,
            observations=window[:, :, 3:split],
            actions=window[:, :, split:],
            returns_to_go=(self.target_return - window[:, :, 2:3]) / self.return_unit,
            times=window[:, :, 1:2],
            present=window[:, :, 0:1],
        )[:, -1:]
        decided = xp.concat([*now, space.squash(outputs)], axis=-1)
        actions = space.decode(xp.reshape(outputs, (-1, space.encoded_width)))
        return actions, xp.concat([state[:, 1:], decided], axis=1)


def transform(
    networks: Sequence[Layer],
    observations: ArrayT,
    actions: ArrayT,
    returns_to_go: ArrayT,
    times: ArrayT,
    present: ArrayT,
) -> ArrayT:
    """An output per step, from arrays of shape (batch, steps, columns).

    A step sees its own observation, the action before it, and the earlier steps whose `present`
    is 1. `networks` are the embedding, then three for each block, then the head.
    """
    xp = observations.__array_namespace__()
    earlier = xp.concat([0.0 * actions[:, :1], actions[:, :-1]], axis=1)
    angles = times * FREQUENCIES
    parts = [observations, earlier, returns_to_go, xp.sin(angles), xp.cos(angles)]
    embed, *blocks, head = networks
    x, steps = embed(xp.concat(parts, axis=-1)), observations.shape[1]
    visible = xp.permute_dims(present, (0, 2, 1)) * np.tri(steps, dtype=np.float32)
    for project, merge, feed in zip(blocks[0::3], blocks[1::3], blocks[2::3], strict=True):
        x = x + merge(_attend(project(normalise(x)), visible))
        x = x + feed(normalise(x))
    return head(normalise(x))


def _attend(projected: ArrayT, visible: ArrayT) -> ArrayT:
    xp, (_, steps, width) = projected.__array_namespace__(), projected.shape
    split = xp.reshape(projected, (-1, steps, width // HEAD_WIDTH, HEAD_WIDTH))
    split = xp.permute_dims(split, (0, 2, 1, 3))
    queries, keys, values = (split[:, part::3] for part in range(3))
    scores = queries @ xp.permute_dims(keys, (0, 1, 3, 2)) / math.sqrt(HEAD_WIDTH)
    scores = scores + 1e9 * (xp.reshape(visible, (-1, 1, steps, steps)) - 1.0)
    weights = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
    mixed = (weights / xp.sum(weights, axis=-1, keepdims=True)) @ values
    return xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), (-1, steps, width // 3))
