import os
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualiq
from dualiq import Dataset
from dualiq.data.levels import Levels
from dualiq.methods.imitation.bc import BC
from dualiq.methods.imitation.recoil import RECOIL
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from dualiq.methods.ranked.subiq import SUBIQ
from dualiq.training.execution import enrol
from dualiq.training.local import train_members
from dualiq.training.member import Observer, Recipe
from dualiq.training.packing import Hardware, pack
from problems import homing_levels, python, small

TOGETHER = Hardware(vectorise=True, threads=1, memory=2**32)


def random_levels(observations, actions, discrete=False):
    rng = np.random.default_rng(observations)

    def level(rows):
        moves = np.arange(rows) % actions if discrete else rng.uniform(-1, 1, (rows, actions))
        return Dataset.from_arrays(rng.normal(size=(rows, observations)), moves)

    return Levels([level(20 * observations), level(90)])


def member(method, levels, out, seed=0, **settings):
    stages = {name: 10 for name in method.settings.model_fields if name.endswith("_steps")}
    settings = small(method, **settings) | stages
    return enrol(Recipe.checked(method, settings, levels, 10), [seed], out)[0]


def last_layer(member):
    return dualiq.load_policy(member.folder).controller.networks[0].layers[-1][0]


@pytest.mark.parametrize(
    ("method", "discrete"), [(RANKED_DVL, False), (SUBIQ, False), (SUBIQ, True), (RECOIL, False)]
)
def test_a_member_learns_the_same_alone_and_padded_among_others(method, discrete, tmp_path):
    narrow, wide = random_levels(3, 2, discrete), random_levels(6, 4, discrete)
    population = [
        member(method, wide, tmp_path / "a", seed=1, critic_rate=1e-3),
        member(method, narrow, tmp_path / "b", seed=2),
        member(method, narrow, tmp_path / "c", seed=3),
    ]
    alone = member(method, narrow, tmp_path / "alone", seed=2)
    assert len(pack(population, TOGETHER)) == 1
    train_members(population, Observer(), TOGETHER)
    train_members([alone], Observer())
    assert_allclose(last_layer(population[1]), last_layer(alone), atol=2e-5)
    assert not np.allclose(last_layer(population[2]), last_layer(alone), atol=1e-2)


def test_a_diverging_member_does_not_harm_its_population(tmp_path):
    levels = random_levels(3, 2)
    population = [member(BC, levels, tmp_path / str(r), actor_rate=r) for r in (1e-3, 1e20)]
    train_members(population, Observer(), TOGETHER)
    states = [dualiq.Run(each.folder.parent).status()["state"] for each in population]
    assert states == ["finished", "failed"]


def test_packing_respects_structure_width_and_memory(tmp_path):
    narrow = random_levels(3, 2)
    alike = [member(BC, narrow, tmp_path / str(seed), seed) for seed in range(4)]
    others = [
        member(BC, narrow, tmp_path / "no dropout", dropout=0),
        member(BC, random_levels(300, 2), tmp_path / "wide"),
    ]
    assert list(map(len, pack(alike + others, TOGETHER))) == [4, 1, 1]
    assert list(map(len, pack(alike, replace(TOGETHER, memory=200_000)))) == [2, 2]


def test_a_population_is_sharded_over_devices(tmp_path):
    homing_levels()[0].save(tmp_path / "data")
    options = {"method": "bc", "steps": 10, "seeds": 3, "settings": small(BC), "quiet": True}
    code = f"""
import dualiq, jax, sys
from dualiq.training import loop
advance = loop.advance
def spy(*arguments):
    result = advance(*arguments)
    print({{len(leaf.addressable_shards[0].data) for leaf in jax.tree.leaves(result)}})
    return result
loop.advance = spy
dualiq.train(sys.argv[1] + "/data", sys.argv[1] + "/sharded", assess=False, **{options})
"""
    members_per_device = python(code, tmp_path, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
    assert members_per_device.strip() == "{2}"
    plain = dualiq.train(tmp_path / "data", tmp_path / "plain", **options)
    for seed in range(3):
        sharded = dualiq.load_policy(tmp_path / "sharded", seed)
        assert_allclose(
            sharded.controller.networks[0].layers[-1][0],
            plain.policy(seed).controller.networks[0].layers[-1][0],
            atol=2e-5,
        )
