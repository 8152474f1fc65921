"""A small batch, and untrained networks whose losses on it can be worked out in NumPy."""

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from dualiq.methods.actor_settings import ONE_STEP
from dualiq.methods.contract import Batch, Step
from dualiq.methods.registry import methods
from dualiq.networks.shapes import Shapes

ROWS, DISCOUNT = 6, 0.99
LEVELS = np.array([0, 0, 1, 1, 2, 2])
ENDED = np.array([0, 1, 0, 0, 0, 0], bool)
USABLE = np.array([1, 1, 1, 0, 1, 1], bool)


def make_batch(seed, discrete=False):
    rng = np.random.default_rng(seed)
    s, following = rng.normal(size=(2, ROWS, 3)).astype("f")
    a = (
        np.eye(2, dtype="f")[rng.integers(2, size=ROWS)]
        if discrete
        else rng.uniform(-1, 1, (ROWS, 2))
    )
    rewards, ranks = rng.normal(size=ROWS), 1 - LEVELS / 2
    return Batch(
        s, a.astype("f"), following, rewards, ENDED, USABLE, LEVELS, ranks, np.ones(ROWS, bool)
    )


BATCH, OTHER, CHOICES = make_batch(0), make_batch(1), make_batch(0, discrete=True)
S, A, NEXT = BATCH.observations, BATCH.actions, BATCH.next_observations


def mlp(network, *inputs):
    hidden = np.concatenate(inputs, -1) @ np.concatenate(network.input_weights) + network.biases[0]
    if network.layer_norm:
        hidden = (hidden - hidden.mean(-1, keepdims=True)) / np.sqrt(
            hidden.var(-1, keepdims=True) + 1e-5
        )
    outputs = np.maximum(hidden, 0) @ network.weights[0] + network.biases[1]
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs


def both(critics, *inputs):
    return np.array([mlp(member, *inputs) for member in critics.members])


def cloning(outputs, weights=None, actions=A):
    return np.average(np.square(np.tanh(outputs) - actions).sum(-1), weights=weights)


def slope(network, *inputs):
    x, first = np.concatenate(inputs, -1), np.concatenate(network.input_weights)
    return np.linalg.norm(
        ((x @ first + network.biases[0] > 0) * network.weights[0].T) @ first.T, axis=1
    )


def auto(settings, name):
    return getattr(settings, name, None) == "auto"


class Case:
    """A method's untrained networks, with one hidden layer each and no randomness in the loss."""

    def __init__(self, name, discrete=False, **chosen):
        method = methods()[name]
        fields = method.settings.model_fields
        plain = {"activation": "relu", "dropout": 0, "reference_jitter": 0, "batch_size": ROWS}
        plain |= {field: (5,) for field in fields if field.endswith("_hidden")}
        settings = method.settings(**{k: v for k, v in plain.items() if k in fields} | chosen)
        # Stand-ins for what the data would decide.
        decided = {"reward_scale": 1.0, "initial_value": 0.0, "cloning": 25.0, "expert_weight": 2.0}
        decided |= {"roles": ("lead", "copy", "copy"), "level_weights": (0.6, 1, 1), "goal": "stay"}
        decided |= ONE_STEP | {"play": 1, "head": "categorical" if discrete else "mean"}
        settings = settings.decided(**{k: v for k, v in decided.items() if auto(settings, k)})
        self.stages = {s.name: s for s in method.stages(settings, Shapes(3, 2, discrete, 3))}
        self.states, self.earlier, self.nets, rng = {}, {}, {}, np.random.default_rng(0)
        for stage in self.stages.values():
            state = stage.init(rng, self.earlier)
            # Larger weights tell outputs apart, and make the targets differ from the critics.
            self.states[stage.name] = state = state._replace(
                networks=jax.tree.map(lambda x: 3 * x + 0.1, state.networks)
            )
            self.earlier[stage.name] = stage.result(state)
            self.nets |= state.networks
        self.target = self.states["policy"].targets.get("q")
        self.step = Step(jax.random.key(0), 0.5, np.ones(2, bool), self.earlier)

    def check(self, stage, batch, progress=0.5, **expected):
        update = jax.jit(self.stages[stage].update)
        _, metrics = update(self.states[stage], batch, self.step._replace(progress=progress))
        assert {name: float(metrics[name]) for name in expected} == pytest.approx(
            expected, rel=2e-3
        )


def exact_values(case, offset=0, temperature=0.01, squash=lambda q: q):
    """Q(s, a), V(s), and γV(s′) from the online and the target critics, for discrete actions."""

    def value(critics, states):
        q = squash(both(critics, states)).min(0)
        return offset + temperature * logsumexp(q / temperature, axis=1)

    online = case.nets["q"]
    q = offset + (squash(both(online, S)) * CHOICES.actions).sum(-1)
    target = DISCOUNT * ~ENDED * value(case.target, NEXT).clip(-100, 100)
    return q, value(online, S), DISCOUNT * ~ENDED * value(online, NEXT), target


def check_in_sample(case, backup, maximiser, sharpness):
    advantage = both(case.target, S, A).min(0) - mlp(case.nets["v"], S)
    case.check(
        "policy",
        BATCH,
        value_loss=maximiser(advantage[USABLE]).mean(),
        q_loss=np.square(both(case.nets["q"], S, A) - backup)[:, USABLE].mean(1).sum(),
        actor_loss=cloning(
            mlp(case.nets["actor"], S), np.minimum(np.exp(sharpness * advantage), 100)
        ),
    )
