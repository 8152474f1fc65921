"""The inputs of an exported model: a raw row, as far as ONNX can take one."""

import math
from collections.abc import Callable

import numpy as np

from dualiq.data.readings import DAY, Readings, one_hot
from dualiq.data.spaces import Layout
from dualiq.policy.tracing import ML_DOMAIN, Traced

NewInput = Callable[[str, np.ndarray], Traced]  # from a name and an example


def flat_input(layout: Layout, new_input: NewInput) -> Traced:
    """What `Layout.flatten` gives. Text that is not a known category becomes NaN."""
    readings, parts = layout.readings or Readings(), []
    for key, shape in layout.shapes.items():
        name = readings.column(key) or "observation"
        if readings.is_time(key):
            part = _time_of_day(new_input(name, np.zeros(1)))
        elif key in readings.categories:
            part = _category(new_input(name, np.array([""], object)), readings.categories[key])
        elif key in readings.offsets:
            exact = new_input(name, np.zeros((1, *shape)))
            offsets = exact.graph.exact(np.reshape(readings.offsets[key], shape))
            part = exact.graph.astype(exact - offsets, np.float32)
        else:
            part = new_input(name, np.zeros((1, *shape), np.float32))
        parts.append(part.graph.reshape(part, (-1, math.prod(shape))))
    return parts[0].graph.concat(parts, axis=-1)


def _time_of_day(seconds: Traced) -> Traced:
    xp = seconds.graph
    days = seconds / xp.exact(np.array(float(DAY)))
    turn = xp.astype(days - xp.floor(days), np.float32)[:, None] * (2 * np.pi)
    return xp.concat([xp.sin(turn), xp.cos(turn)], axis=-1)


def _category(text: Traced, words: tuple[str, ...]) -> Traced:
    cases = (str.title, str.upper, str.lower, str)
    codes = {case(word): code for case in cases for code, word in enumerate(words)}
    places = text.graph.emit(
        "LabelEncoder",
        np.zeros(1, np.int64),
        text,
        domain=ML_DOMAIN,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=len(words),
    )
    return text.graph.take(one_hot(np.arange(len(words) + 1), len(words)), places, axis=0)
