"""The compiled part of training: a run of updates of one stage."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dualiq.methods.contract import Method, Metrics, Results, Settings, Stage, Step
from dualiq.networks.shapes import Shapes
from dualiq.training.sampling import draw_rows, gather
from dualiq.training.table import Bounds, Table

GPU_UNROLL = 8


@dataclass(frozen=True)
class Program:
    """Everything that a compilation depends on, besides array shapes."""

    method: Method
    settings: Settings
    shapes: Shapes
    stage: int
    updates: int  # per call
    vectorised: bool

    def stage_for(self, traits: "Traits") -> Stage:
        settings = self.settings.model_copy(update=traits.swept)
        return self.method.stages(settings, self.shapes)[self.stage]


class Traits(NamedTuple):
    """How the members of one program differ."""

    seed: Any
    bounds: Bounds
    action_mask: Any
    swept: dict[str, Any]  # the float settings on which members disagree
    coding: Any = None
    pool: Any = None  # rows for `weighted` draws


@partial(jax.jit, static_argnames="program", donate_argnames="state")
def advance(
    program: Program,
    state: Any,
    earlier: Results,
    traits: Traits,
    table: Table,
    start: Array,
    total: Array,
) -> tuple[Any, Metrics]:
    """Make updates `start` onwards of `total`. Returns the state and the mean metrics."""

    def one_member(state: Any, earlier: Results, traits: Traits) -> tuple[Any, Metrics]:
        stage = program.stage_for(traits)
        draws, structure = jax.tree.flatten(stage.draw)
        stage_key = jax.random.fold_in(jax.random.key(traits.seed), program.stage)

        def plan(number: Array) -> tuple[Array, Array, list[Array]]:
            # Keyed by the update's number, so resuming and chunking leave the stream as it is.
            key, *keys = jax.random.split(jax.random.fold_in(stage_key, number), 1 + len(draws))
            rows = [
                draw_rows(table, traits.bounds, traits.pool, d, k)
                for d, k in zip(draws, keys, strict=True)
            ]
            return key, number / total, rows

        def update(state: Any, planned: tuple[Array, Array, list[Array]]) -> tuple[Any, Metrics]:
            key, progress, rows = planned
            batches = [
                gather(table, traits.bounds, draw, drawn, program.shapes, traits.coding)
                for draw, drawn in zip(draws, rows, strict=True)
            ]
            step = Step(key, progress, traits.action_mask, earlier)
            return stage.update(state, jax.tree.unflatten(structure, batches), step)

        plans = jax.vmap(plan)(start + jnp.arange(program.updates))
        unroll = 1 if jax.default_backend() == "cpu" else GPU_UNROLL
        state, metrics = jax.lax.scan(update, state, plans, unroll=unroll)
        return state, jax.tree.map(jnp.mean, metrics)

    return (jax.vmap(one_member) if program.vectorised else one_member)(state, earlier, traits)
