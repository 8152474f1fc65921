"""A short training that needs no folder, for the models that judge data."""

import jax
import numpy as np

from dualiq.methods.contract import Results
from dualiq.training.local import cache_compilations
from dualiq.training.loop import updates_per_call
from dualiq.training.member import Member
from dualiq.training.population import Population
from dualiq.training.program import advance


def fit(member: Member) -> Results:
    """Train a method that has one stage."""
    cache_compilations()
    (stage,), steps, population = member.recipe.stages(), member.recipe.steps, Population([member])
    state, updates = population.stack([member.initial_state(0, {})]), updates_per_call(steps)
    for start in range(0, steps, updates):
        program = population.program(0, min(updates, steps - start))
        arguments = (population.traits, population.table, np.int32(start), np.int32(steps))
        state, _ = jax.block_until_ready(advance(program, state, {}, *arguments))
    return {stage.name: stage.result(population.unstack(state)[0])}
