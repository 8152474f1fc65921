"""Problems on which cloning everything is wrong, so that each method has to earn its answer."""

import inspect

import numpy as np
import pytest

import dualiq
from dualiq import Dataset
from dualiq.data.dataset import concatenate
from dualiq.data.levels import Levels
from dualiq.methods.choosing import choose_method
from dualiq.methods.registry import methods
from dualiq.training import weighting
from problems import homing, homing_levels, homing_score, small

RANDOM = homing(lambda x, rng: rng.uniform(-1, 1, x.shape), 600, 3)


def trained(data, out, method, steps=2_000, **settings):
    chosen = small(methods()[method], **settings)
    return dualiq.train(data, out, method=method, steps=steps, settings=chosen).policy()


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("f-dvl", {"sharpness": 5}),
        ("f-dvl", {"sharpness": 5, "divergence": "total-variation"}),
        ("xql", {"sharpness": 5}),
        ("iql", {"sharpness": 5}),
        ("dual-v", {"alpha": 0.2}),
        ("dual-q", {"alpha": 0.05}),
        ("optidice", {"alpha": 0.1}),
        ("reps", {"kl_bound": 1}),
        ("algaedice", {"alpha": 1}),
        ("atac", {"beta": 30}),
        ("cql", {"conservatism": 0.1}),
        ("td3-bc", {"alpha": 50}),
    ],
)
def test_rewards_turn_random_moves_into_a_good_policy(method, settings, tmp_path):
    assert homing_score(trained(RANDOM, tmp_path, method, discount=0.8, **settings)) > 0.7


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("smodice", {"alpha": 0, "discriminator_penalty": 0, "critic_rate": 3e-3}),
        ("lobsdice", {"alpha": 0, "discriminator_penalty": 0, "critic_rate": 3e-3}),
        ("oril", {"alpha": 50}),
        ("rce", {"alpha": 5}),
    ],
)
def test_an_experts_states_alone_steer_random_moves(method, settings, tmp_path):
    expert = homing_levels()[0]
    states = Dataset.from_arrays(expert.observations, timeouts=expert.timeouts)
    assert homing_score(trained([states, RANDOM], tmp_path, method, discount=0.8, **settings)) > 0.5


@pytest.mark.parametrize("method", ["recoil", "recoil-q", "recoil-v"])
def test_recoil_clones_an_expert_that_the_unranked_data_lacks(method, tmp_path):
    wrong = homing(lambda x, rng: rng.normal([0.8, -0.8], 0.1, x.shape), 1_000, 1)
    score = homing_score(trained([homing_levels()[0], wrong], tmp_path, method))
    assert score > (0.8 if method == "recoil" else 0.5)  # cloning it all scores below 0


def test_ibc_takes_the_commoner_of_two_modes_where_regression_would_average(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 1, 2_000)
    moves = 0.8 * x * rng.choice([1, -1], 2_000, p=[0.7, 0.3]) + rng.normal(0, 0.02, 2_000)
    policy = trained(Dataset.from_arrays(x, moves, action_low=-1, action_high=1), tmp_path, "ibc")
    assert policy([[0.6], [0.9]])[:, 0] == pytest.approx([0.48, 0.72], abs=0.05)
    assert policy([0.6]).shape == (1,)


def test_top_bc_clones_only_the_best_episodes(tmp_path):
    def constant(action, reward, episodes):
        ones = np.ones(5 * episodes)
        ends = np.arange(len(ones)) % 5 == 4
        return Dataset.from_arrays(0 * ones, action * ones, rewards=reward * ones, timeouts=ends)

    parts = [constant(0.1, 0.1, 45), constant(0.7, 0.3, 10), constant(-0.9, 0.2, 45)]
    data = Dataset.from_arrays(
        **{
            name: getattr(concatenate(parts, ""), name)
            for name in ("observations", "actions", "rewards", "timeouts")
        },
        action_low=-1,
        action_high=1,
    )
    assert trained(data, tmp_path, "top-bc", 300, top=0.1)([0.0]) == pytest.approx([0.7], abs=0.03)


def test_a_pool_holds_each_row_in_proportion_to_its_weight():
    weights = np.random.default_rng(0).exponential(size=500) * (np.arange(500) % 7 > 0)
    with np.errstate(divide="ignore"):
        counts = np.bincount(
            weighting._resample(np.log(weights), weighting.POOL_ROWS), minlength=500
        )
    assert np.abs(counts - weights / weights.sum() * weighting.POOL_ROWS).max() <= 1
    assert not counts[::7].any()


def test_the_transformer_remembers_a_cue_and_aims_for_the_best_return(tmp_path):
    """Only the first observation shows which way pays, and half of the episodes go against it."""
    episodes = [
        {
            "observations": [[cue], [0], [0]],
            "actions": [1, 1, 1 + cue * skill],
            "rewards": [0, 0, skill],
        }
        for cue in (-1, 1)
        for skill in (-1, 1)
    ]
    policy = trained(Dataset.from_episodes(episodes * 5), tmp_path, "decision-transformer", 600)
    for cues in ([[-1.0], [1.0]], [[1.0], [-1.0]]):
        policy.reset()
        steps = [policy(observation, reward=0) for observation in (cues, [[0], [0]], [[0], [0]])]
        assert steps[-1].tolist() == [1 + cue for (cue,) in cues]


def test_the_data_chooses_the_method():
    expert, noisy = homing_levels()
    unpaid = Dataset.from_arrays(expert.observations, expert.actions)
    cases = {
        "recoil": (expert, noisy),
        "ranked-dvl": ([expert, expert], noisy),
        "smodice": (Dataset.from_arrays(expert.observations), noisy),
        "f-dvl": (expert, None),
        "bc": (unpaid, None),
    }
    for name, (data, unranked) in cases.items():
        levels = Levels([*(data if isinstance(data, list) else [data]), *filter(None, [unranked])])
        assert choose_method(levels, unranked is not None)[0].name == name


def bandit(offset, discrete=False):
    """Each step is alone, and pays most for the action 0.8 x, or for the choice nearest to x."""
    rng = np.random.default_rng(0)
    x, following = rng.uniform(-1, 1, (2, 4_000))
    actions = rng.integers(-1, 2, 4_000) if discrete else rng.uniform(-1, 1, 4_000)
    rewards = offset - np.abs(actions - (1.0 if discrete else 0.8) * x)
    return Dataset.from_arrays(
        x, actions, rewards=rewards, next_observations=following, timeouts=np.ones(4_000)
    )


def test_an_offset_on_the_rewards_does_not_hide_them(tmp_path):
    low, high = trained(bandit(1_000), tmp_path, "f-dvl", sharpness=3)([[-0.5], [0.5]])[:, 0]
    assert high - low > 0.25  # cloning gives 0, and the optimum is 0.8


def test_dual_q_finds_the_best_choice(tmp_path):
    assert trained(bandit(0, discrete=True), tmp_path, "dual-q", discount=0.5)(
        [[-0.9], [0], [0.9]]
    ).tolist() == [
        -1,
        0,
        1,
    ]


@pytest.mark.parametrize("method", methods().values(), ids=methods())
def test_a_default_comes_from_the_nearest_class_that_declares_it(method):
    """Pydantic lets a first base's inherited default hide a second base's own."""
    for name, field in method.settings.model_fields.items():
        owner = next(c for c in method.settings.__mro__ if name in inspect.get_annotations(c))
        assert field.default == owner.model_fields[name].default, name
