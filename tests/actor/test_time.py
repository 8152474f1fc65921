"""What training reads across time is what a deployed policy sees and plays."""

import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.data.coding import Coding, Timing
from dualiq.data.levels import Levels
from dualiq.data.motion import find_angles
from dualiq.data.spaces import Continuous
from dualiq.methods.cloning import CloningSettings, new_actor, trained_actor
from dualiq.methods.contract import Draw, Method, Needs
from dualiq.methods.descent import descent
from dualiq.networks.mlp import MLP
from dualiq.networks.shapes import Shapes
from dualiq.policy.description import describe, rebuild
from dualiq.training.sampling import gather
from dualiq.training.table import build_table
from problems import homing_levels, homing_score

lengths = st.lists(st.integers(1, 7), min_size=2, max_size=4)
timings = st.tuples(st.integers(1, 3), st.integers(2, 4), st.integers(1, 2)).map(
    lambda t: Timing(*t)
)


@given(lengths, timings)
def test_a_decision_stays_within_its_episode(lengths, timing):
    starts = np.cumsum([0, *lengths])
    episodes = [
        {
            "observations": 100 * n + np.arange(length + 1.0),
            "actions": (start + np.arange(length)) / 32 + 0.01,
            "rewards": np.ones(length),
            "terminated": True,
        }
        for n, (start, length) in enumerate(zip(starts, lengths, strict=False))
    ]
    levels = Levels([Dataset.from_episodes(episodes, action_low=-1, action_high=1)])
    shapes, rows = Shapes(1, 1, False, 1, timing=timing), np.arange(starts[-1])
    table, (bounds,) = build_table([levels], shapes)
    decision = gather(table, bounds, Draw(len(rows)), rows, shapes).decision
    for row in rows:
        number = np.searchsorted(starts, row, "right") - 1
        episode, step, length = episodes[number], row - starts[number], lengths[number]
        steps = min(timing.play, length - step)
        for seen, now in (
            (decision.observations, step),
            (decision.next_observations, step + steps),
        ):
            raw = episode["observations"][np.maximum(now - np.arange(timing.history), 0)]
            assert_allclose(seen[row], levels.standardiser(raw[:, None])[:, 0], atol=1e-5)
        future = np.minimum(step + np.arange(timing.chunk), length - 1)
        assert_allclose(decision.plan[row], episode["actions"][future], atol=1e-6)
        assert decision.total(decision.rewards, 0.5)[row] == 2 - 2 * 0.5**steps
        assert decision.discount(0.5)[row] == 0.5**steps
        assert decision.terminals[row] == (step + steps == length)


@given(st.integers(0, 2**16), st.booleans(), st.floats(1e-3, 1e3))
def test_a_coding_is_undone_whatever_the_units(seed, standardised, unit):
    rng = np.random.default_rng(seed)
    states = unit * rng.normal(size=(50, 3))
    actions = np.c_[states[:, 2] + 0.1 * unit * rng.normal(size=50), rng.normal(size=50)]
    data = Dataset.from_arrays(states, actions)
    coding = Coding.fit([data], data.action_space, 1, {0: 2}, {}, standardised)
    encoded, anchors = (
        data.action_space.encode(data.actions)[:, None],
        coding.anchors(data.observations),
    )
    coded = coding.encode(encoded, anchors)
    assert_allclose(coding.decode(coded, anchors), encoded, atol=1e-5)
    assert_allclose(coded.std(0) if standardised else np.abs(coded).max(0), 1, rtol=1e-3)


@given(st.integers(0, 2**16))
def test_columns_that_merely_span_a_turn_are_no_angles(seed):
    rng = np.random.default_rng(seed)
    walk = rng.normal(0, 0.3, 2_000).cumsum()
    columns = [rng.uniform(-np.pi, np.pi, 2_000), np.pi * np.sin(walk), walk % (2 * np.pi)]
    columns.append(360.0 * rng.integers(2, size=2_000))
    assert find_angles([Dataset.from_arrays(np.stack(columns, axis=1))]) == {2: 2 * np.pi}


@given(st.booleans(), st.booleans(), st.lists(st.integers(1, 6), min_size=1, max_size=3))
def test_a_saved_network_computes_what_the_trained_one_did(layer_norm, residual, hidden):
    rng = np.random.default_rng(0)
    trained = MLP(rng, [2, 1], hidden, 2, "silu", layer_norm, residual)
    inputs = rng.normal(size=(4, 2)).astype("f"), rng.normal(size=(4, 1)).astype("f")
    assert_allclose(rebuild(*describe(trained.network))(*inputs), trained(*inputs), atol=2e-3)


def test_any_optax_optimiser_trains(tmp_path):
    def stages(settings, shapes):
        def loss(nets, _, batch, step):
            error = nets["actor"].loss(
                batch.observations, batch.actions, step.action_mask, step.key, 0
            )
            return error.mean(), {}

        chain = optax.chain(optax.clip_by_global_norm(1.0), optax.adagrad(0.1))
        stage = descent(
            "policy",
            draw=Draw(64, "best"),
            networks=lambda rng, _: {"actor": new_actor(rng, settings, shapes)},
            loss=loss,
            optimisers={"actor": chain},
        )
        return [stage]

    method = Method("clipped", "", CloningSettings, Needs(), stages, trained_actor)
    run = dualiq.train(
        homing_levels(), tmp_path, method=method, steps=500, settings={"actor_hidden": [16]}
    )
    assert homing_score(run.policy()) > 0.9


def test_a_file_cannot_name_a_class_of_its_own_choice():
    description, tensors = describe(Continuous((0.0,), (1.0,)))
    assert rebuild(description, tensors) == Continuous((0.0,), (1.0,))
    with pytest.raises(DualiqError, match="does not know"):
        rebuild(description | {"is": "os.system"}, tensors)
