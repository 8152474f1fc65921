"""Numbers from a CSV's text cells. What could be read two ways is an error."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.errors import DualiqError

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
SMALL_CHOICE = 32  # whole numbers below this are taken to number an action

Text: TypeAlias = pa.ChunkedArray


@dataclass(frozen=True)
class Cells:
    lines: np.ndarray  # the file's line for each row

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}"

    def decimal_mark(self, columns: Mapping[str, Text], separator: str) -> str:
        scalars = {name: text for name, text in columns.items() if not _is_list(text)}
        marked = {
            mark: [name for name, text in scalars.items() if _any(pc.match_substring(text, mark))]
            for mark in ".,"
        }
        if marked[","] and marked["."]:
            name = marked[","][0]
            raise self._error(
                name,
                scalars[name],
                pc.match_substring(scalars[name], ","),
                "but other numbers have a decimal point; remove any thousands separators",
            )
        mark = "," if marked[","] else "."
        # Where semicolons separate, a point may group thousands just as a comma may elsewhere.
        if marked[mark] and (mark == "," or separator == ";"):
            thousands = rf"^([^{mark}]*|[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+)$"
            if all(_all(pc.match_substring_regex(scalars[n], thousands)) for n in marked[mark]):
                text = scalars[marked[mark][0]]
                raise self._error(
                    marked[mark][0],
                    text,
                    pc.match_substring(text, mark),
                    f"where {mark!r} may mark decimals or thousands; set the option decimal",
                )
        return mark

    def numbers(self, name: str, text: Text, decimal: str) -> pa.Array | Text:
        """Whole numbers stay integers. A cell such as `[0.1, 0.2]` is a vector."""
        if _is_list(text):
            inner = pc.utf8_trim(text.combine_chunks(), "[]() \n")
            lists = pc.split_pattern_regex(inner, r"[,;\s]+")
            owners = pc.list_parent_indices(lists).to_numpy()
            values = Cells(self.lines[owners]).numbers(name, lists.flatten(), ".")
            return pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())
        if decimal == ",":
            if _any(points := pc.match_substring(text, ".")):
                raise self._error(name, text, points, "but the decimal mark is a comma")
            text = pc.replace_substring(text, ",", ".")
        if _all(pc.match_substring_regex(text, r"^-?\d{1,15}$")):
            return text.cast(pa.int64())
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
        spelled = pc.replace_substring(pc.utf8_lower(text), "−", "-")
        for word, digit in WORDS.items():
            spelled = pc.replace_substring_regex(spelled, f"^{word}$", digit)
        if _any(bad := pc.invert(pc.match_substring_regex(spelled, NUMBER))):
            raise self._error(name, text, bad, "which is not a number")
        return spelled.cast(pa.float64())

    def numbers_if_possible(self, name: str, text: Text, decimal: str) -> pa.Array | Text:
        try:
            return self.numbers(name, text, decimal)
        except DualiqError:
            return text

    def as_choices(self, name: str, actions: Text) -> Text:
        """A spreadsheet saves 20.0 as 20, so only small integers are taken for choices."""
        if not pa.types.is_integer(actions.type):
            return actions
        values = pc.unique(actions.drop_null()).to_numpy()
        if len(values) > SMALL_CHOICE:
            return actions.cast(pa.float64())
        if (np.abs(values) >= SMALL_CHOICE).any():
            raise DualiqError(
                f"column {name!r} holds only {len(values)} whole numbers, which may be choices or "
                "quantities. Say which with the option discrete=true or discrete=false."
            )
        return actions

    def require_one_kind(self, name: str, ids: Text) -> None:
        """A word among numbered episodes is a row of totals, or a second header."""
        words = pc.invert(pc.match_substring_regex(ids, r"\d"))
        if 0 < (pc.sum(words).as_py() or 0) <= max(1, len(ids) // 100):
            raise self._error(name, ids, words, "unlike the other episodes' ids")

    def _error(self, name: str, text: Text, where: Text, problem: str) -> DualiqError:
        row = pc.index(where, pa.scalar(True)).as_py()
        value = text[row].as_py()[:40]
        return DualiqError(f"column {name!r} holds {value!r} at {self.place(row)}, {problem}.")


def _any(flags: Text) -> bool:
    return bool(pc.any(flags).as_py())


def _all(flags: Text) -> bool:
    return pc.all(flags).as_py() is not False


def _is_list(text: Text) -> bool:
    return _any(pc.starts_with(text[:100], "["))
