"""Learning in an environment, fine-tuning, and collecting from what was learned."""

import gymnasium
import numpy as np
import pytest

import dualiq
from dualiq import Dataset
from dualiq.methods.imitation.bc import BC
from dualiq.methods.registry import methods
from dualiq.training.program import advance
from exporting import check_export
from problems import CELLS, Homing, corridor, from_units, homing, homing_levels, homing_score, small

EXPERT = homing_levels()[0]
STATES_ALONE = Dataset.from_arrays(
    EXPERT.observations, next_observations=EXPERT.next_observations, timeouts=EXPERT.timeouts
)


def trained(data, out, method, env="Homing-v0", steps=2_000, settings=None, **options):
    chosen = small(methods()[method], discount=0.8, **settings or {})
    return dualiq.train(
        data, out, method=method, env=env, episodes=1, steps=steps, settings=chosen, **options
    )


@pytest.fixture(scope="module")
def sac(tmp_path_factory):
    return trained([], tmp_path_factory.mktemp("sac"), "sac")


def test_sac_learns_from_no_data_and_keeps_all_that_it_played(sac):
    assert homing_score(sac.policy()) > 0.9
    check_export(sac.policy(), EXPERT.observations[:7])
    replay = dualiq.load(sac.folder() / "replay")
    assert len(replay) == 200 + 2_000
    moved = np.clip(replay.observations + 0.25 * from_units(replay.actions), -1, 1)
    assert replay.next_observations == pytest.approx(moved, abs=1e-5)
    assert replay.returns[-20:].mean() > replay.returns[:20].mean() + 3
    assert (sac.policy().novelty(replay.observations) < 1).mean() > 0.97


def test_an_interrupted_run_ends_as_an_unbroken_one(sac, tmp_path):
    def interrupt(progress):
        if progress.step == 700:
            raise KeyboardInterrupt

    advance.clear_cache()
    with pytest.raises(KeyboardInterrupt):
        trained([], tmp_path, "sac", callback=interrupt)
    heard = []
    run = trained([], tmp_path, "sac", callback=lambda progress: heard.append(progress.step))
    assert advance._cache_size() == 1, "growing data compiles nothing anew"
    assert heard[0] > 100
    assert np.array_equal(run.policy()(EXPERT.observations), sac.policy()(EXPERT.observations))


def test_a_run_can_be_repeated_in_an_environment_that_ignores_its_seed(tmp_path):
    class Unseeded(Homing):
        def reset(self, seed=None, options=None):
            return super().reset()

    gymnasium.register("Unseeded-v0", Unseeded, max_episode_steps=10)
    first, again = (trained([], tmp_path, "sac", "Unseeded-v0", 11).metrics() for _ in range(2))
    assert first == again
    replay = dualiq.load(tmp_path / "seed-0/replay")
    assert replay.lengths[-1] == 1
    assert first[-1]["metrics"]["episode_return"] == pytest.approx(replay.returns[-2])


@pytest.mark.parametrize(("method", "data"), [("opolo", STATES_ALONE), ("opirl", EXPERT)])
def test_the_classifiers_reward_alone_leads_to_the_expert(method, data, tmp_path):
    run = trained(data, tmp_path, method, steps=3_000, settings={"imitation": 0})
    assert homing_score(run.policy()) > 0.7
    check_export(run.policy(), EXPERT.observations[:7])


@pytest.mark.parametrize("method", ["sac", "logistic-q", "p2il"])
def test_choices_are_learned(method, tmp_path):
    data = [corridor(1.0, 60, 0)] * (method == "p2il")
    policy = trained(data, tmp_path, method, "Corridor-v0").policy()
    assert policy(CELLS[:, None]).tolist() == (-np.sign(CELLS)).tolist()
    check_export(policy, CELLS[:, None])


def test_fine_tuning_starts_from_the_given_policy_and_improves_it(tmp_path):
    slow = homing(lambda x, rng: -0.5 * x + rng.normal(0, 0.1, x.shape), 50, 0)
    offline = dualiq.train(slow, tmp_path / "a", method="bc", steps=300, settings=small(BC))
    tuned = trained(slow, tmp_path / "b", "sac", policy=offline)
    before, after = homing_score(offline.policy()), homing_score(tuned.policy())
    early = dualiq.load_policy(min(tuned.folder().glob("snapshots/*"), key=lambda f: int(f.stem)))
    assert homing_score(early) > before
    assert after > max(0.9, before + 0.2)


def test_collect_takes_a_trained_demonstrator(sac, tmp_path):
    options = {"demonstrator": sac, "sizes": [200, 305], "sigmas": [1.5]}
    best, worse = dualiq.collect("Homing-v0", "noisy", out=tmp_path / "data", **options)
    assert (len(best), len(dualiq.load(tmp_path / "data/level-2"))) == (200, 305)
    assert from_units(best.actions) == pytest.approx(
        from_units(sac.policy()(best.observations)), abs=1e-4
    )
    assert best.returns.mean() > worse.returns.mean() + 1
    with pytest.raises(dualiq.DualiqError, match="does not fit"):
        dualiq.collect("Corridor-v0", "noisy", **options)


@pytest.mark.parametrize(
    ("method", "data", "env", "message"),
    [
        ("sac", [], None, "give env"),
        ("opirl", [], "Homing-v0", "needs data"),
        ("opirl", STATES_ALONE, "Homing-v0", "needs actions"),
        ("logistic-q", [], "Homing-v0", "does not support continuous"),
        ("opolo", STATES_ALONE, "Corridor-v0", "warm-up in Corridor-v0"),
    ],
)
def test_what_cannot_work_is_refused_by_name(method, data, env, message, tmp_path):
    with pytest.raises(dualiq.DualiqError, match=message):
        trained(data, tmp_path, method, env)
