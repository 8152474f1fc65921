"""What every registered method must do."""

import numpy as np
import pytest

import dualiq
from dualiq.methods.registry import methods
from dualiq.training import outputs
from dualiq.training.program import advance
from exporting import check_export
from problems import CELLS, HIGH, LOW, corridor_levels, homing_levels, homing_score, small

STEPS = 1_500
# The others need goals or an environment, or give no policy. Each has its own file.
ALL = [m for m in methods().values() if m.policy and not (m.needs.environment or m.needs.goals)]
each_method = pytest.mark.parametrize("method", ALL, ids=lambda method: method.name)


@each_method
def test_learns_the_known_answer_and_keeps_the_contract(method, tmp_path, monkeypatch):
    saved, save = [], outputs.save_model
    monkeypatch.setattr(outputs, "save_model", lambda p, path: (saved.append(p), save(p, path)))
    advance.clear_cache()
    run = dualiq.train(
        homing_levels(), tmp_path, method=method.name, steps=STEPS, seeds=2, settings=small(method)
    )
    assert min(homing_score(run.policy(seed)) for seed in (0, 1)) > 0.8

    stages = {row["stage"] for row in run.metrics()}
    assert advance._cache_size() == len(stages), "each stage compiles once for all seeds"

    far = run.policy()(1_000 * np.random.default_rng(0).normal(size=(200, 2)))
    assert ((LOW.astype("f") <= far) & (far <= HIGH.astype("f"))).all()

    states = np.random.default_rng(0).normal(size=(7, 2))
    reloaded = {run.policy(seed)(states).tobytes() for seed in (0, 1)}
    assert reloaded == {m(states).tobytes() for m in saved if isinstance(m, dualiq.Policy)}
    assert len(reloaded) == 2
    check_export(run.policy(), states)


@each_method
def test_learns_discrete_actions_or_refuses_them_by_name(method, tmp_path):
    def train():
        settings = small(method)
        return dualiq.train(
            corridor_levels(), tmp_path, method=method, steps=STEPS, settings=settings
        )

    if method.needs.accepts_discrete:
        policy = train().policy()
        assert policy(CELLS[:, None]).tolist() == (-np.sign(CELLS)).tolist()
        check_export(policy, CELLS[:, None])
    else:
        with pytest.raises(dualiq.DualiqError, match=f"{method.name} does not support discrete"):
            train()
