"""Drawing batches on the device: first which rows, which needs no data, and then their values."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from dualiq.data.coding import Coding, Timing
from dualiq.methods.contract import Batch, Decision, Draw
from dualiq.networks.shapes import Shapes
from dualiq.training.table import Bounds, Table


def draw_rows(table: Table, bounds: Bounds, pool: Any, draw: Draw, key: PRNGKeyArray) -> Array:
    if draw.source.startswith("weighted"):
        groups, rows_each = pool.shape
        places = jax.random.randint(key, (groups, max(1, draw.size // groups)), 0, rows_each)
        return jnp.take_along_axis(pool, places, axis=1).reshape(-1)
    last = len(bounds) - 1
    cuts = {
        "equal": range(last + 1),
        "halves": (0, 1, last),
        "pooled": (0, last),
        "best": (0, 1),
        "rest": (1, last),
    }
    edges = bounds[np.array(cuts[draw.source]), None]
    start, stop = edges[:-1], edges[1:]
    if draw.levels:
        start, stop = start[np.array(draw.levels)], stop[np.array(draw.levels)]
    if draw.recent:
        start = jnp.maximum(start, stop - draw.recent)
    rows = jax.random.randint(key, (len(start), max(1, draw.size // len(start))), start, stop)
    if draw.initial:
        # The start of the following episode: that of the row's own would favour long episodes.
        following = table.episode_ends[rows] + 1
        rows = jnp.where(following < stop, following, start)
    rows = rows.reshape(-1)
    if not draw.goals:
        return rows
    # Log-uniform in the steps to the goal, so that near and far ones suit any episode length.
    share = jax.random.uniform(jax.random.fold_in(key, 1), rows.shape)
    left = table.episode_ends[rows] - rows
    return jnp.stack([rows, rows + jnp.minimum(((left + 2) ** share).astype(int) - 1, left)])


def gather(
    table: Table,
    bounds: Bounds,
    draw: Draw,
    rows: Array,
    shapes: Shapes,
    coding: Coding | None = None,
) -> Batch:
    as_read = partial(_as_read, shapes)
    more: dict[str, Any] = {}
    if draw.goals:
        rows, later = rows
        more["goals"] = table.observations[table.next_rows[later]]
    in_episode = jnp.ones(rows.shape, bool)
    if draw.window:
        ends, rows = table.episode_ends[rows, None], rows[:, None] + jnp.arange(draw.window)
        in_episode, rows = rows <= ends, jnp.minimum(rows, ends)
    next_rows, terminals = table.next_rows[rows], table.terminals[rows]
    if table.proposed is not None:
        more["proposed"] = as_read(table.proposed[rows])
        more["next_proposed"] = as_read(table.proposed[next_rows])
    levels = (rows[..., None] >= bounds[1:-1]).sum(-1)
    first_rows = jnp.searchsorted(table.episode_ends, table.episode_ends[rows])
    if not draw.window and (coding is not None or shapes.timing != Timing()):
        more["longer"] = _decision(table, rows, first_rows, shapes, coding)
    return Batch(
        observations=table.observations[rows],
        actions=as_read(table.actions[rows]),
        next_observations=table.observations[next_rows],
        rewards=table.rewards[rows],
        terminals=terminals,
        has_backup=terminals | (next_rows != rows),
        levels=levels,
        ranks=1 - levels / max(1, shapes.levels - 1),
        in_episode=in_episode,
        times=rows - first_rows,
        returns_to_go=table.returns_to_go[rows],
        episode_returns=table.returns_to_go[first_rows],
        ends=rows == table.episode_ends[rows],
        extras={name: values[rows] for name, values in table.extras.items()},
        **more,
    )


def _decision(
    table: Table, rows: Array, first_rows: Array, shapes: Shapes, coding: Coding | None
) -> Decision:
    (history, chunk, play), count = shapes.timing, len(rows)

    def seen(newest: Array, before: Array) -> Array:
        earlier = jnp.maximum(before[:, None] - jnp.arange(history - 1), first_rows[:, None])
        return table.observations[jnp.column_stack([newest, earlier])].reshape(count, -1)

    ends, wanted = table.episode_ends[rows, None], rows[:, None] + jnp.arange(chunk)
    future = jnp.minimum(wanted, ends)
    plan = _as_read(shapes, table.actions[future])
    if coding is not None:
        plan = coding.encode(plan, table.anchors[rows])
    last = future[:, play - 1]
    next_rows, terminals = table.next_rows[last], table.terminals[last]
    return Decision(
        observations=seen(rows, rows - 1),
        plan=plan.reshape(count, -1),
        actions=plan[:, :play].reshape(count, -1),
        rewards=table.rewards[future[:, :play]],
        next_observations=seen(next_rows, last),
        terminals=terminals,
        has_backup=terminals | (next_rows != last),
        inside=wanted <= ends,
        ends=last == ends[:, 0],
    )


def _as_read(shapes: Shapes, actions: Array) -> Array:
    return jax.nn.one_hot(actions, shapes.actions) if shapes.discrete else actions
