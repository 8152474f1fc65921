"""The values that episodes and rows are ranked by: their spellings, and their compact storage."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

from dualiq.data.names import plain
from dualiq.errors import DualiqError

BLANK = ""  # the word of an empty cell
MAX_VALUES = 256  # a per-row column with more is a measurement or a counter, and is not kept
_INTERVENTION = (
    r"((complementary_)?infos?_|observations?_|obs_)?(is_)?(human_|expert_|operator_)?"
    r"(interventions?|interven(e|ed|ing)|intv|take_?overs?)(_flags?|_labels?)?"
)
_DECIMAL_COMMA = r",(?=\d\d?$)"  # before three digits, it may group thousands
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0", "nan": BLANK}


def is_intervention(name: str) -> bool:
    """Whether a column says that a person had taken over."""
    return bool(re.fullmatch(_INTERVENTION, plain(name)))


def word(value: Any) -> str:
    """One spelling for `1`, `1.0`, `True` and `yes`, and for `Good` and `good`."""
    text = unicodedata.normalize("NFKC", _text(value)).strip().lower()
    with suppress(ValueError):
        text = f"{float(re.sub(_DECIMAL_COMMA, '.', text)):.15g}"
    return _TRUTHS.get(text, text)


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the length of each run of equal values."""
    missing = values != values
    changes = (values[1:] != values[:-1]) & ~(missing[1:] & missing[:-1])
    starts = np.flatnonzero(np.append(True, changes))
    return values[starts], np.diff(starts, append=len(values))


def per_row(values: Any, name: str, rows: int) -> np.ndarray:
    """A checked column. Rows of text share one string for each run, and so take 8 bytes."""
    array = np.asarray(values)
    if array.shape not in ((rows,), (rows, 1)):
        raise DualiqError(
            f"the extra column {name!r} has shape {array.shape}; expected one value for each of "
            f"the {rows:,} rows."
        )
    if array.dtype.kind in "biuf":
        return array.reshape(rows)
    texts, lengths = runs(np.frompyfunc(_text, 1, 1)(array.reshape(rows)))
    return np.repeat(texts, lengths)


def _text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return BLANK if value is None or text == "<NA>" else text
