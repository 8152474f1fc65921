"""What every registered method must do."""

from typing import NamedTuple

import numpy as np
import pytest

import dualiq
from dualiq.methods.registry import methods
from dualiq.training import outputs
from dualiq.training.program import advance
from problems import CELLS, HIGH, LOW, corridor_levels, homing_levels, homing_score, small

STEPS = 1_500
ALL = list(methods().values())


class Trained(NamedTuple):
    run: dualiq.Run
    in_memory: list[dualiq.Policy]
    compilations: int
    stages: int


@pytest.fixture(scope="module", params=ALL, ids=lambda method: method.name)
def trained(request, tmp_path_factory):
    method, saved, save = request.param, [], outputs.save_model
    advance.clear_cache()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outputs, "save_model", lambda p, path: (saved.append(p), save(p, path)))
        run = dualiq.train(
            homing_levels(),
            tmp_path_factory.mktemp("run"),
            method=method.name,
            steps=STEPS,
            seeds=2,
            settings=small(method),
        )
    stages = len({row["stage"] for row in run.metrics()})
    return Trained(
        run, [m for m in saved if isinstance(m, dualiq.Policy)], advance._cache_size(), stages
    )


def test_learns_the_known_answer_in_the_users_units(trained):
    assert min(homing_score(trained.run.policy(seed)) for seed in (0, 1)) > 0.8


def test_keeps_actions_in_bounds_far_from_the_data(trained):
    actions = trained.run.policy()(1_000 * np.random.default_rng(0).normal(size=(200, 2)))
    assert ((LOW.astype("f") <= actions) & (actions <= HIGH.astype("f"))).all()


def test_reloads_identically(trained):
    states = np.random.default_rng(0).normal(size=(7, 2))
    reloaded = {trained.run.policy(seed)(states).tobytes() for seed in (0, 1)}
    assert reloaded == {policy(states).tobytes() for policy in trained.in_memory}
    assert len(reloaded) == 2


def test_compiles_each_stage_once_for_all_seeds(trained):
    assert trained.compilations == trained.stages


@pytest.mark.parametrize("method", ALL, ids=lambda method: method.name)
def test_learns_discrete_actions_or_refuses_them_by_name(method, tmp_path):
    def train():
        settings = small(method)
        return dualiq.train(
            corridor_levels(), tmp_path, method=method, steps=STEPS, settings=settings
        )

    if method.needs.accepts_discrete:
        assert train().policy()(CELLS[:, None]).tolist() == (-np.sign(CELLS)).tolist()
    else:
        with pytest.raises(dualiq.DualiqError, match=f"{method.name} does not support discrete"):
            train()
