"""Arrow and Parquet columns as NumPy arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dualiq.data.limits import require_memory
from dualiq.errors import DualiqError

BATCH_ROWS = 16_384


@dataclass(frozen=True)
class Columns:
    """A table that is read a few columns and rows at a time."""

    schema: pa.Schema
    rows: int
    batches: Callable[[list[str]], Iterator[pa.RecordBatch]]
    place: Callable[[Any], str] = "row {} (counting from 0)".format

    @staticmethod
    def of_table(table: pa.Table, **place: Any) -> "Columns":
        def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
            return iter(table.select(names).to_batches(BATCH_ROWS))

        return Columns(table.schema, table.num_rows, batches, **place)

    @staticmethod
    def of_parquet(paths: Sequence[Path]) -> "Columns":
        def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
            for path in paths:
                with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
                    if missing := set(names) - set(file.schema_arrow.names):
                        raise DualiqError(f"{path.name} has no column {min(missing)!r}.")
                    yield from file.iter_batches(BATCH_ROWS, columns=names)

        rows = sum(pq.read_metadata(path).num_rows for path in paths)
        return Columns(pq.read_schema(paths[0]), rows, batches)

    def with_columns(self, columns: dict[str, Any]) -> "Columns":
        """With these in place of the columns of their names."""

        def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
            whole = {n: columns[n] if n in columns else self.column(n) for n in names}
            return iter(pa.table(whole).to_batches(BATCH_ROWS))

        fields = [(f.name, columns.get(f.name, f).type) for f in self.schema]
        return Columns(pa.schema(fields), self.rows, batches, self.place)

    def column(self, name: str) -> pa.ChunkedArray:
        """Whole, in its own type: for ids and labels."""
        return pa.chunked_array([batch[name] for batch in self.batches([name])])

    def shapes(self, names: list[str]) -> list[tuple[int, ...]]:
        """The shape of one row's value in each column."""
        first = next(self.batches(names))
        return [_named_array(first[name].drop_null()[:1], name).shape[1:] for name in names]

    def matrix(self, names: list[str], dtype: type = np.float32) -> np.ndarray:
        """Columns side by side. Missing values are NaN."""
        widths = list(map(math.prod, self.shapes(names)))
        require_memory(4 * self.rows * sum(widths), "the data that it declares")
        matrix: np.ndarray = np.empty((self.rows, sum(widths)), dtype)
        start = 0
        for batch in self.batches(names):
            parts = [_named_array(batch[name], name).reshape(len(batch), -1) for name in names]
            if [part.shape[1] for part in parts] != widths:
                raise DualiqError(f"the rows of {', '.join(names)} differ in length.")
            with np.errstate(over="ignore"):
                np.concatenate(parts, 1, out=matrix[start : start + len(batch)], casting="unsafe")
            start += len(batch)
        if start != self.rows:
            raise DualiqError(f"it declares {self.rows:,} rows and holds {start:,}.")
        return matrix


def read_table(paths: Sequence[Path]) -> pa.Table:
    """Whole Parquet or Arrow files, joined."""
    if not paths:
        raise DualiqError("an episode has no data file.")
    tables = []
    for path in paths:
        if path.suffix == ".parquet":
            with pq.ParquetFile(path) as file:
                require_memory(8 * file.metadata.num_rows * file.metadata.num_columns, path.name)
                tables.append(file.read(use_threads=False))
            continue
        source = pa.memory_map(str(path))
        is_file = source.read_at(6, 0) == b"ARROW1"
        tables.append((pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all())
    return pa.concat_tables(tables)


def struct_leaves(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Columns by name, with a struct's fields as `struct/field`."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    while nested := [name for name, column in columns.items() if pa.types.is_struct(column.type)]:
        for name in nested:
            column = columns.pop(name)
            fields = zip(column.type, column.flatten(), strict=True)
            columns |= {f"{name}/{field.name}": values for field, values in fields}
    return columns


def innermost(kind: pa.DataType) -> pa.DataType:
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return kind


def is_numeric(kind: pa.DataType) -> bool:
    """Whether a column holds numbers or flags, alone or in lists."""
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(innermost(kind)) for check in checks)


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def to_array(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Lists become further axes, and missing values NaN."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if not is_numeric(column.type):
        raise DualiqError(f"expected numbers, not {column.type}.")
    if not hasattr(column.type, "value_type"):
        exact = not column.null_count and not pa.types.is_decimal(column.type)
        return (column if exact else column.cast(pa.float64())).to_numpy(zero_copy_only=False)
    lengths = pc.min_max(pc.list_value_length(column)).as_py()
    if lengths["min"] != lengths["max"]:
        raise DualiqError(f"its rows hold from {lengths['min']} to {lengths['max']} values.")
    values = to_array(column.flatten())
    values = values.reshape(len(column) - column.null_count, lengths["max"] or 0, *values.shape[1:])
    if not column.null_count:
        return values
    padded = np.full((len(column), *values.shape[1:]), np.nan)
    padded[column.is_valid().to_numpy(zero_copy_only=False)] = values
    return padded


def _named_array(column: pa.Array, name: str) -> np.ndarray:
    try:
        return to_array(column)
    except DualiqError as error:
        raise DualiqError(f"column {name!r}: {error}") from error
