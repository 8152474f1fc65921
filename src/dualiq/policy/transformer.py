"""A causal transformer over recent steps, against the array API. A step is one token."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualiq.policy.forward import ArrayT, normalise

HEAD_WIDTH = 32
FREQUENCIES = (1.0 / 3.0 ** np.arange(8)).astype(np.float32)  # periods of 6 to 14,000 steps
CLOCK_WIDTH = 1 + 2 * len(FREQUENCIES)
Network = Callable[[Any], Any]


def transform(
    networks: Sequence[Network],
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
