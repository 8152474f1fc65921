import jax.numpy as jnp
import minari
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.cli.printing import print_summary
from dualiq.data.levels import Levels
from dualiq.data.spaces import Continuous, Discrete, Mixed
from dualiq.data.summary import summarise
from dualiq.policy.tracing import OPSET, Graph, Traced

RNG = np.random.default_rng(0)
STATES, NUMBER = RNG.normal(size=(60, 2)), RNG.uniform(-3, 3, 60)
SWITCH, GEAR = np.arange(60) % 2, np.array([-1, 0, 5])[np.arange(60) % 3]
ALL = np.c_[NUMBER, SWITCH, GEAR]


def space_of(choices):
    low, high = ([end(values or (-2, 7)) for values in choices] for end in (min, max))
    return Mixed(tuple(low), tuple(high), tuple(choices))


def read(actions, **options):
    return Dataset.from_arrays(STATES[: len(actions)], actions, **options)


def choices_of(data):
    return getattr(data.action_space, "choices", None)


VALUES = st.sets(st.floats(-1e6, 1e6, width=32, allow_subnormal=False), max_size=5)
SPACES = st.lists(VALUES.map(sorted).map(tuple), min_size=1, max_size=6).map(space_of)


def test_the_encoding_has_a_column_for_each_number_and_switch_and_each_value_of_a_choice():
    space = space_of([(), (-1, 0, 5), (0, 1), ()])
    assert (space.width, space.encoded_width, space.number_columns) == (4, 6, {0: 0, 3: 5})
    assert space.encode(np.array([7, 0, 1, -2])).tolist() == [1, -1, 1, -1, 1, -1]
    assert space.encode(np.array([9, 4, 0.2, 2.5])).tolist() == [1, -1, -1, 1, -1, 0]
    assert (Continuous((0,), (1,)).encoded_width, Discrete((1, 2, 3)).encoded_width) == (1, 3)


@given(SPACES, st.lists(st.integers(1, 3), max_size=3), st.integers(0, 99))
def test_any_outputs_give_allowed_values_which_survive_encoding(space, axes, seed):
    outputs = np.random.default_rng(seed).normal(0, 2, (*axes, space.encoded_width))
    actions = space.rescale(outputs)
    again = space.rescale(space.encode(actions))
    assert (actions.shape, actions.dtype) == ((*axes, space.width), np.float32)
    assert_allclose(again, actions, rtol=0, atol=1e-5)
    for column, values in enumerate(space.choices):
        if values:
            assert np.isin(actions[..., column], values).all()
            assert_array_equal(again[..., column], actions[..., column])


@settings(max_examples=8)
@given(SPACES)
def test_jax_and_onnx_rescale_as_numpy_does(space):
    outputs = np.random.default_rng(0).normal(size=(9, space.encoded_width)).astype("f")
    graph = Graph()
    traced = space.rescale(Traced(graph, "x", outputs[:1]))
    x, y = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in ("x", traced.name))
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "rescale", x, y, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    (exported,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": outputs})
    for actions in (exported, space.rescale(jnp.asarray(outputs))):
        assert_allclose(actions, space.rescale(outputs), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("actions", "options", "choices"),
    [
        (ALL, {}, ((), (0, 1), (-1, 0, 5))),
        (STATES > 0, {}, ((0, 1), (0, 1))),
        (np.sign(STATES[:6]), {"discrete": True}, ((-1, 1), (-1, 1))),
        (np.c_[NUMBER, 2 * SWITCH - 1][:4], {}, ((), (-1, 1))),
        (np.c_[NUMBER, 100 * SWITCH], {}, ((), (0, 100))),
        (SWITCH.astype(float), {}, ((0, 1),)),
        (np.c_[[0, 1, 2, 3, 10], [3, 1, 2, 0, 10]], {}, None),
        (np.c_[NUMBER, np.arange(60) % 20], {}, None),
        (np.c_[NUMBER, np.zeros(60), SWITCH / 2], {}, None),
        (ALL, {"discrete": False}, None),
        (ALL, {"action_low": -5, "action_high": 5}, None),
        (ALL, {"choices": ""}, None),
        (ALL, {"choices": [1]}, ((), (0, 1), ())),
        (ALL / 2, {"choices": "-1", "action_low": -5}, ((), (), (-0.5, 0, 2.5))),
        (np.c_[[0, 1, 7], [2, 2, 2]], {"discrete": True}, ((0, 1, 7), (2,))),
    ],
)
def test_the_values_decide_unless_the_user_says(actions, options, choices):
    data = read(actions, **options)
    assert choices_of(data) == choices
    assert data.actions.dtype == np.float32
    assert any("Switches and choices" in note for note in data.notes) == bool(choices)


@pytest.mark.parametrize("options", [{}, {"discrete": True}, {"choices": 0}])
def test_a_lone_integer_column_is_one_discrete_choice(options):
    assert read(GEAR, **options).action_space == Discrete((-1, 0, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discrete": True}, "row 0 .* the option choices"),
        ({"choices": "3"}, "unknown action column '3'"),
        ({"choices": "1", "discrete": False}, "not both"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(DualiqError, match=message):
        read(ALL, **options)


def test_a_tables_columns_go_by_name(tmp_path):
    rows = [f"{x},{x},{'yes' if on else 'no'},{gear:g}" for x, on, gear in ALL]
    (tmp_path / "log.csv").write_text("\n".join(["obs,act_speed,act_pump,act_gear", *rows]))
    data = dualiq.load(tmp_path / "log.csv")
    assert choices_of(data) == ((), (0, 1), (-1, 0, 5))
    assert any("act_pump (0/1), act_gear (-1/0/5)" in note for note in data.notes)
    assert choices_of(dualiq.load(tmp_path / "log.csv", choices="*pump")) == ((), (0, 1), ())


def write_minari(folder, space, actions, data_format="hdf5"):
    seen = spaces.MultiBinary(2)
    storage = MinariStorage.new(folder / "data", seen, space, data_format=data_format)
    flags = [False] * len(actions)
    fields = {"rewards": [0.0] * len(actions), "terminations": flags, "truncations": flags}
    observations = np.ones((len(actions) + 1, 2), "i1")
    storage.update_episodes([EpisodeBuffer(observations=observations, actions=actions, **fields)])
    return folder


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize(
    ("space", "choices"),
    [
        (spaces.MultiBinary(2), ((0, 1), (0, 1))),
        (spaces.MultiDiscrete([2, 3], start=[0, -1]), ((0, 1), (-1, 0, 1))),
        (spaces.Box(0, 1, (2,)), None),
    ],
)
def test_a_declared_space_decides(space, choices, data_format, tmp_path):
    actions = np.c_[SWITCH, 0 * SWITCH].astype(space.dtype)
    data = dualiq.load(write_minari(tmp_path, space, actions, data_format))
    assert choices_of(data) == choices
    assert_array_equal(data.actions, actions)


def test_an_action_outside_its_declared_choices_is_refused(tmp_path):
    with pytest.raises(DualiqError, match="-1 is not among column 1's"):
        dualiq.load(write_minari(tmp_path, spaces.MultiDiscrete([2, 6]), np.c_[SWITCH, GEAR]))


def test_saving_keeps_choices_that_the_saved_rows_never_take(tmp_path):
    first = read(ALL / 10, choices="1,2", time_limit=1).select([0])
    first.save(tmp_path / "first")
    assert dualiq.load(tmp_path / "first").action_space == first.action_space
    assert_array_equal(minari.MinariDataset(tmp_path / "first/data")[0].actions, first.actions)


@pytest.mark.parametrize(
    ("other", "choices"),
    [
        (np.c_[NUMBER, 0 * SWITCH, GEAR + 1], ((), (0, 1), (-1, 0, 1, 5, 6))),
        (np.c_[NUMBER, np.ones(60), np.zeros(60)], ((), (0, 1), (-1, 0, 5))),
        (np.c_[SWITCH, SWITCH, NUMBER], ((), (0, 1), ())),
        (np.c_[NUMBER, NUMBER, NUMBER], None),
    ],
)
def test_a_column_is_a_choice_if_no_level_takes_it_for_a_number(other, choices):
    levels = [read(ALL), read(other)]
    assert choices_of(Levels(levels)) == choices_of(Levels(levels[::-1])) == choices


def test_choices_follow_their_named_columns_between_levels():
    columns = {"obs_0": NUMBER, "act_speed": NUMBER, "act_pump": SWITCH, "act_gear": GEAR}
    first, second = dualiq.load(columns), dualiq.load(dict(reversed(columns.items())))
    assert Levels([first, second]).action_space == first.action_space != second.action_space


def test_inspect_counts_the_kinds(capsys):
    summary = summarise(read(ALL))
    print_summary(summary)
    assert (summary["actions"]["kind"], summary["actions"]["choices"][1]) == ("mixed", (0, 1))
    assert "number × 1, switch × 1, choice × 1" in capsys.readouterr().out
