"""Each part of the actor solves a problem that fails without it."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.methods.actor_settings import ActorSettings
from dualiq.methods.registry import methods
from dualiq.policy.export import to_onnx
from exporting import check_export
from problems import corridor_levels, homing_levels, homing_score, python, small

SMALL = {"actor_hidden": (48, 48), "batch_size": 128, "dropout": 0.0}
OFFLINE = [m for m in methods().values() if m.policy and not (m.needs.environment or m.needs.goals)]


def train(data, folder, steps=1_500, method="bc", **settings):
    return dualiq.train(data, folder, method=method, steps=steps, settings=SMALL | settings)


def late_signal(episodes, seed):
    """The right action is what was observed three steps ago."""
    signals = np.random.default_rng(seed).uniform(-1, 1, (episodes, 30, 1))
    return signals, signals[:, np.maximum(np.arange(30) - 3, 0)]


def as_data(observations, actions, **more):
    pairs = zip(observations, actions, strict=True)
    return Dataset.from_episodes([{"observations": o, "actions": a} | more for o, a in pairs])


def test_a_hidden_delay_is_solved_with_history_and_not_without(tmp_path):
    def error(run):
        policy, (signals, right) = run.policy(), late_signal(20, 1)
        actions = np.stack([policy(signals[:, step]) for step in range(30)], axis=1)
        return np.square(actions - right).mean() / right.var()

    data = as_data(*late_signal(60, 0))
    run = train(data, tmp_path / "auto")
    assert (run.settings["history"], run.settings["chunk"]) == (4, 1)
    assert error(run) < 0.02
    assert error(train(data, tmp_path / "without", history=1)) > 0.8
    check_export(run.policy(), np.array([[0.3], [-0.5]]))


def detours(episodes=120, seed=0):
    """Position targets from x = 0 to 1, round an obstacle at (0.5, 0) on either side."""
    rng = np.random.default_rng(seed)
    x = np.minimum(np.linspace(0, 1, 61) * rng.uniform(1, 2, (episodes, 1)), 1)
    sides = rng.choice([-1, 1], episodes) * rng.uniform(0.4, 0.6, episodes)
    y = sides[:, None] * np.sin(np.pi * x) + rng.normal(0, 0.05, (episodes, 1))
    paths = np.stack([x, y], axis=-1)
    return as_data(paths, paths[:, 1:], rewards=np.ones(60))


def drive(policy, starts, steps):
    policy.reset()
    path = [np.asarray(starts, np.float32)]
    for _ in range(steps):
        path.append(policy(path[-1]))
    return np.stack(path, axis=1)


@pytest.fixture(scope="module")
def detouring(tmp_path_factory):
    return train(detours(), tmp_path_factory.mktemp("run"), steps=3_000)


def test_smooth_demonstrators_who_disagree_get_chunks_of_offsets_from_a_flow(detouring):
    chosen = [detouring.settings[name] for name in ("head", "chunk", "play", "history")]
    assert chosen == ["flow", 16, 8, 1]
    assert any(
        "2 action columns are learned as offsets" in n for n in detouring.description["notes"]
    )
    path = drive(detouring.policy(), np.c_[np.zeros(21), np.linspace(-0.05, 0.05, 21)], 60)
    assert np.mean(np.abs(path[:, :, 1]).max(1) > 0.25) > 0.8
    assert_allclose(path[:, -1, 0], 1, atol=0.1)


def test_a_plan_is_what_is_then_played_and_changes_nothing(detouring):
    policy, start = detouring.policy(), np.array([0.2, 0.3], np.float32)
    plan = policy.plan(start)
    assert plan.shape == (16, 2)
    assert policy.plan(np.stack([start] * 3)).shape == (3, 16, 2)
    played = [policy(start)]
    for _ in range(7):
        policy.plan(-start)
        played.append(policy(-start))
    assert_array_equal(played, plan[:8])
    assert policy(-start)[1] < 0


def test_a_rollout_repeats_in_a_process_without_jax(detouring):
    code = (
        "import dualiq, sys; policy, x = dualiq.load_policy(sys.argv[1]), [0.0, 0.0]\n"
        "for _ in range(20): x = policy(x)\n"
        "print(x.tolist()); assert 'jax' not in sys.modules"
    )
    policy = detouring.policy()
    first, second = (drive(policy, [[0, 0]], 20)[0, -1] for _ in range(2))
    assert_array_equal(first, second)
    assert python(code, detouring.path).strip() == str(first.tolist())


def test_the_export_runs_chunks_and_needs_only_its_observation(detouring):
    policy, states = detouring.policy(), np.array([[0.2, 0.3], [0.6, -0.4], [0, 0]], np.float32)
    check_export(policy, states)
    session = onnxruntime.InferenceSession(to_onnx(policy, novelty=False).SerializeToString())
    (action,) = session.run(["action"], {"observation": states})
    policy.reset()
    assert_allclose(action, policy.plan(states)[:, 0], atol=1e-5)


def test_rows_in_no_order_keep_their_modes_and_give_a_policy_without_memory(tmp_path):
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (2_000, 2))
    actions = rng.choice([-0.8, 0.8], (2_000, 1)) + rng.normal(0, 0.03, (2_000, 1))
    data = Dataset.from_arrays(states, actions, timeouts=np.arange(2_000) % 20 == 19)
    policy = train(data, tmp_path / "auto").policy()
    assert np.abs(policy(states)).mean() > 0.6
    assert_allclose([policy(state) for state in states[:9]], policy(states[:9]), atol=1e-4)
    assert np.abs(train(data, tmp_path / "mean", head="mean").policy()(states)).mean() < 0.2


def test_idle_starts_do_not_freeze_the_policy(tmp_path):
    starts = np.random.default_rng(0).normal(0, 0.02, (20, 1, 3))
    paths = starts + (1 - starts) * np.r_[np.zeros(40), np.linspace(0, 1, 61)][:, None]
    run = train(as_data(paths, paths[:, 1:]), tmp_path)
    assert "Left out 800 idle steps at the starts of episodes." in run.description["notes"]
    assert drive(run.policy(), np.zeros((1, 3)), 70)[0, -1].mean() > 0.9


def test_waiting_for_a_cue_is_not_idling(tmp_path):
    waits = np.random.default_rng(0).integers(5, 15, 40)
    cues = (np.arange(20) >= waits[:, None])[..., None] * 0.7
    assert_allclose(
        train(as_data(cues, cues), tmp_path).policy()([[0], [0.7]]), [[0], [0.7]], atol=0.05
    )


@pytest.mark.parametrize(("low", "period"), [(0, 2 * np.pi), (-np.pi, 2 * np.pi), (-180, 360)])
def test_an_angle_and_its_target_wrap(low, period, tmp_path):
    turns = np.random.default_rng(0).random((30, 1, 1)) + np.arange(51)[:, None] / 37
    headings = low + period * (turns % 1)
    policy = train(as_data(headings, headings[:, 1:]), tmp_path).policy()
    near_the_seam = low + period * np.array([[0.96], [0.99], [0.005]])
    gained = (policy(near_the_seam) - near_the_seam) / period % 1
    assert_allclose(gained, 1 / 37, atol=0.003)
    check_export(policy, near_the_seam)


@pytest.mark.parametrize(
    ("method", "more"),
    [("bc", {}), ("bc", {"head": "flow"}), ("ranked-dvl", {}), ("subiq", {}), ("dwbc", {})],
)
def test_switches_and_choices_come_out_exactly_beside_numbers(method, more, tmp_path):
    def right(states):
        return np.c_[
            states[:, 0] > 0, 5 * states[:, 1], 10 * np.digitize(states[:, 2], [-0.3, 0.3])
        ]

    states = np.random.default_rng(0).uniform(-1, 1, (3_000, 3))
    levels = [Dataset.from_arrays(part, right(part)) for part in (states[:1_000], states[1_000:])]
    policy = train(levels, tmp_path, method=method, **more).policy()
    actions = policy(states)
    assert (set(actions[:, 0]), set(actions[:, 2])) == ({0, 1}, {0, 10, 20})
    assert (actions == right(states)).mean(0)[[0, 2]].min() > 0.85
    assert np.abs(actions - right(states))[:, 1].mean() < 1
    check_export(policy, states[:5])


def test_the_gaussian_head_clones(tmp_path):
    policy = train(homing_levels()[0], tmp_path, head="gaussian").policy()
    assert homing_score(policy) > 0.9
    check_export(policy, np.array([[0.3, -0.2]]))


def test_values_on_chunks_find_the_way_that_pays_later(tmp_path):
    """Two thirds of the episodes go the wrong way, and only the last step says so."""
    rng, episodes = np.random.default_rng(0), []
    for side in [1, -1, -1] * 40:
        moves = side * rng.uniform(0.5, 1, (8, 1))
        path = np.c_[np.r_[0, moves.cumsum()], np.arange(9)]
        rewards = np.r_[np.zeros(7), side]
        episodes.append(
            {"observations": path, "actions": moves, "rewards": rewards, "terminated": True}
        )
    form = {"chunk": 4, "play": 4, "head": "mean"}
    data = Dataset.from_episodes(episodes)
    assert train(data, tmp_path / "bc", **form).policy().plan([0, 0]).max() < 0
    assert (
        train(data, tmp_path / "dvl", method="f-dvl", sharpness=4, **form)
        .policy()
        .plan([0, 0])
        .min()
        > 0.4
    )


@pytest.mark.parametrize("method", OFFLINE, ids=lambda method: method.name)
def test_a_method_uses_the_whole_actor_or_refuses_it_by_name(method, tmp_path):
    def attempt():
        form = {"head": "flow", "chunk": 3, "history": 2}
        settings = small(method, **form)
        settings |= {name: 50 for name in settings if name.endswith("_steps")}
        return dualiq.train(homing_levels(), tmp_path, method=method, steps=500, settings=settings)

    if issubclass(method.settings, ActorSettings):
        policy = attempt().policy()
        plan = policy.plan([0.9, -0.9])
        assert plan.shape == (3, 2)
        assert plan[0, 0] < 40 and plan[0, 1] > 0.002
    else:
        with pytest.raises(DualiqError, match=f"{method.name} cannot use (head|chunk|history)"):
            attempt()


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (homing_levels, {"chunk": 2, "play": 3}, "more than a chunk of 2"),
        (homing_levels, {"head": "flwo"}, "Did you mean 'flow'"),
        (homing_levels, {"head": "categorical"}, "needs actions that are one choice"),
        (
            homing_levels,
            {"head": "mean", "flow_steps": 3},
            "flow_steps has no effect with head=mean",
        ),
        (homing_levels, {"history": 10_000}, "history"),
        (corridor_levels, {"chunk": 4}, "chunk=4 cannot be used, as the action is one choice"),
    ],
)
def test_an_impossible_actor_is_refused(data, settings, message, tmp_path):
    with pytest.raises(DualiqError, match=message):
        train(data(), tmp_path, **settings)
