"""Numbers from a CSV's text cells. What could be read two ways is an error."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualiq.data.readers.arrow import Columns, is_text
from dualiq.data.readings import NO_READING
from dualiq.errors import DualiqError

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
WHOLE = r"^-?\d{1,15}$"
# A fraction, a sum of money or a number with its unit is never a category.
MEASURED = r"^[-+−]?(\pN*[.,\x{ff0e}]\pN|\p{Sc} ?\d|\d+( [\pL/]{1,4}| ?[%°\p{Sc}]\pL?)$)"
WORDS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}
SUMMARY = r"(?i)^((grand |sub)?totals?|sum|average|avg|mean|median|min|max|count|std)\b"
SAMPLE = 4096  # the cells by which a column's kind is judged
TAIL = 20  # the rows in which to look for a summary

Text: TypeAlias = pa.ChunkedArray


@dataclass(frozen=True)
class Cells:
    lines: np.ndarray  # the file's line for each row
    unit: str = "line"

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def decimal_mark(self, columns: Mapping[str, Text], separator: str) -> str:
        scalars = {name: text for name, text in columns.items() if not _is_list(text)}
        marked = {
            mark: [name for name, text in scalars.items() if _any(pc.match_substring(text, mark))]
            for mark in ".,"
        }
        if marked[","] and marked["."]:
            name = marked["."][0]
            raise self._error(
                name,
                scalars[name],
                pc.match_substring(scalars[name], "."),
                f"but column {marked[','][0]!r} has commas in its numbers; use one decimal mark, "
                "and no thousands separators",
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
            # In `[0,5 1,5]` and `[0,5; 1,5]`, something other than the comma separates.
            commas = _any(pc.match_substring_regex(inner, r"\d,\d+(;|\s+[-\d])|[;\s]-?\d+,\d"))
            mark = (
                ","
                if commas or (decimal == "," and not _any(pc.match_substring(inner, ".")))
                else "."
            )
            lists = pc.split_pattern_regex(inner, r"[;\s]+" if mark == "," else r"[,;\s]+")
            owners = pc.list_parent_indices(lists).to_numpy()
            values = Cells(self.lines[owners], self.unit).numbers(name, lists.flatten(), mark)
            return pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())
        if decimal == ",":
            if _any(points := pc.match_substring(text, ".")):
                raise self._error(name, text, points, "but the decimal mark is a comma")
            text = pc.replace_substring(text, ",", ".")
        if all(_all(pc.match_substring_regex(part, WHOLE)) for part in (text[:SAMPLE], text)):
            return text.cast(pa.int64())
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
        spelled = pc.replace_substring(pc.utf8_lower(text), "−", "-")
        for word, digit in WORDS.items():
            spelled = pc.replace_substring_regex(spelled, f"^{word}$", digit)
        if _any(bad := pc.invert(pc.match_substring_regex(spelled, NUMBER))):
            raise self._error(name, text, bad, "which is not a number")
        whole = _all(pc.match_substring_regex(spelled, WHOLE))
        return spelled.cast(pa.int64() if whole else pa.float64())

    def numbers_if_possible(self, name: str, text: Text, decimal: str) -> pa.Array | Text:
        try:
            return self.numbers(name, text, decimal)
        except DualiqError:
            return text

    def refuse_strays(self, name: str, text: Text, separator: str, fields: int) -> None:
        """Refuse a row of totals, and rows that an open quote has drawn into one cell."""
        broken = len(self.lines) and self.lines[-1] - self.lines[0] >= len(self.lines)
        words = pc.match_substring_regex(text[-TAIL:], SUMMARY)
        if _any(words) and _all(pc.match_substring_regex(text[:1], r"\d")):
            tail = Cells(self.lines[-TAIL:])
            raise tail._error(name, text[-TAIL:], words, "so that row is a summary; remove it")
        if broken or _any(pc.match_substring(text[-1:], "\n")):
            row = rf"\n([^\n{separator}]*[{separator}]){{{min(fields - 1, 50)}}}"
            if not _is_list(text) and _any(swallowed := pc.match_substring_regex(text, row)):
                raise self._error(name, text, swallowed, "where a quote is left open")

    def _error(self, name: str, text: Text, where: Text, problem: str) -> DualiqError:
        row = pc.index(where, pa.scalar(True)).as_py()
        value = text[row].as_py()[:40]
        return DualiqError(f"column {name!r} holds {value!r} at {self.place(row)}, {problem}.")


def with_numbers(table: Columns, roles: Mapping[str, list[str]], decimal: str) -> Columns:
    """One status among its readings turns a data frame's whole column into text."""
    observed = [*roles["observations"], *roles.get("next_observations", [])]
    paid = [name for role in ("actions", "reward", "cost") for name in roles.get(role, [])]
    cells, parsed = Cells(np.arange(table.rows), "row"), {}
    for name in observed + paid:
        if is_text(table.schema.field(name).type):
            text = pc.utf8_trim_whitespace(table.column(name).cast(pa.string()))
            text = pc.if_else(pc.equal(text, ""), None, text)
            if name in paid or not is_wordy(text):
                text = without_statuses(text) if "time" in roles else text
                parsed[name] = cells.numbers(name, text, decimal)
    return table.with_columns(parsed) if parsed else table


def is_wordy(text: Text) -> bool:
    """Whether a column holds categories, rather than numbers with a stray word among them."""
    sample = text.take(np.arange(0, len(text), len(text) // SAMPLE + 1)).drop_null()
    cells = pc.utf8_lower(sample)
    cells = cells.filter(pc.invert(pc.is_in(cells, pa.array(sorted(NO_READING)))))
    numeric = pc.match_substring_regex(cells, r"^[-+−]?[\d.,]*\d[.,]?(e[-+]?\d+)?$|^(nan|-?inf)")
    words = cells.filter(pc.invert(numeric))
    if _is_list(text) or _all(pc.is_in(words, pa.array(list(WORDS)))):
        return False
    measured = _any(pc.match_substring_regex(cells, MEASURED))
    dated = _all(pc.match_substring_regex(cells, r"^\d+\.\d+\.\d"))
    return dated or (not measured and len(words) > 0.1 * len(cells))


def without_statuses(text: Text) -> Text:
    """A historian writes `Bad` or `I/O Timeout` where it has no reading."""
    lower = pc.utf8_lower(text)
    status = pc.and_not(
        pc.match_substring_regex(lower, r"^\PN*$|^#"), pc.is_in(lower, pa.array(list(WORDS)))
    )
    return pc.if_else(status, None, text)


def _any(flags: Text) -> bool:
    return bool(pc.any(flags).as_py())


def _all(flags: Text) -> bool:
    return pc.all(flags).as_py() is not False


def _is_list(text: Text) -> bool:
    return _any(pc.match_substring_regex(text[:100], r"^(\[|\(.*, )"))
