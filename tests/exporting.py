"""Comparing an exported policy with the one that it came from."""

import numpy as np
import onnx
import onnxruntime

from dualiq.policy.export import to_onnx
from dualiq.policy.search import Search


def check_export(policy, observations):
    """Over a few steps, so that memory is compared too."""
    model = to_onnx(policy, novelty=True)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    named = observations if isinstance(observations, dict) else {"observation": observations}
    memory, count = {}, len(next(iter(named.values())))
    if policy.controller.reads_reward is not None:
        memory["reward"] = -np.ones(count)
    space = policy.action_space
    unit = np.maximum(np.subtract(space.high, space.low) / 2, 1e-9) if hasattr(space, "low") else 1
    searches = isinstance(policy.controller, Search)
    policy.reset()
    for _ in range(12):
        feed = {name: np.asarray(values, np.float32) for name, values in (named | memory).items()}
        action, *history, novelty = session.run(None, feed)
        expected = policy(observations, reward=-1)
        assert (action.shape, action.dtype) == (expected.shape, expected.dtype)
        # In a search, rounding can decide between two candidates that are nearly as good.
        assert np.abs((action - expected) / unit).max() < (0.02 if searches else 1e-4)
        np.testing.assert_allclose(novelty, policy.novelty(observations), rtol=1e-3, atol=0.05)
        memory |= {"history": history[0]} if history else {}
