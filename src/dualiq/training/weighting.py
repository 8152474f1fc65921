"""Rows drawn in proportion to a stage's weights.

Where most weights are near 0, a weighted batch wastes most of its rows. So the weights are worked
out once, and turned into a pool of row numbers from which batches are drawn uniformly.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from dualiq.errors import DualiqError
from dualiq.methods.contract import Draw, Results
from dualiq.training.population import Population
from dualiq.training.program import Program, Traits
from dualiq.training.sampling import gather
from dualiq.training.table import Table

POOL_ROWS = 2**20
BLOCK_ROWS = 2**12


def weighted_pools(population: Population, stage: int, earlier: Results) -> Any:
    """Each member's pool, stacked: one row of it, or a row per level.

    It follows from the earlier stages' results alone.
    """
    draw = population.members[0].recipe.stages()[stage].draw
    program, traits = population.program(stage, BLOCK_ROWS), population.traits
    bounds = population.unstack(traits.bounds)
    blocks = [
        population.unstack(_weigh(program, earlier, traits, population.table, np.int32(offset)))
        for offset in range(0, max(own[-1] - own[0] for own in bounds), BLOCK_ROWS)
    ]
    pools = []
    for own, parts in zip(bounds, zip(*blocks, strict=True), strict=True):
        edges = own if draw.source == "weighted-equal" else own[[0, -1]]
        groups = np.split(np.concatenate(parts), edges[1:] - own[0])[:-1]
        drawn = draw.levels or range(len(groups))
        rows = [edges[n] + _resample(groups[n], POOL_ROWS // len(drawn)) for n in drawn]
        pools.append(np.stack(rows))
    return population.stack(pools)


@partial(jax.jit, static_argnames="program")
def _weigh(
    program: Program, earlier: Results, traits: Traits, table: Table, offset: Array
) -> Array:
    def one_member(earlier: Results, traits: Traits) -> Array:
        log_weights = program.stage_for(traits).log_weights
        assert log_weights is not None
        rows = jnp.minimum(
            traits.bounds[0] + offset + jnp.arange(BLOCK_ROWS), traits.bounds[-1] - 1
        )
        batch = gather(table, traits.bounds, Draw(BLOCK_ROWS), rows, program.shapes, traits.coding)
        return log_weights(batch, earlier)

    return (jax.vmap(one_member) if program.vectorised else one_member)(earlier, traits)


def _resample(log_weights: np.ndarray, count: int) -> np.ndarray:
    """Systematic resampling: each row's count is within 1 of its share of the pool."""
    if np.isneginf(log_weights).all():
        raise DualiqError("the method gives no row any weight.")
    totals = np.cumsum(np.exp(log_weights - log_weights.max()), dtype=np.float64)
    marks = (np.arange(count) + 0.5) * (totals[-1] / count)
    return np.searchsorted(totals[:-1], marks).astype(np.int32)
