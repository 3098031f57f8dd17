"""Arrow tables and Polars frames, and Arrow columns as NumPy arrays."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.errors import InputError, require
from dsil.inputs.arrays import Array, canonical, unmasked
from dsil.inputs.failures import reading
from dsil.inputs.fields import HEAD, looks_numeric
from dsil.inputs.nodes import Node, is_a, option, texts
from dsil.inputs.source import Rows
from dsil.inputs.tables import INDEX_NAMES, Table, require_distinct
from dsil.labels import Values, natural

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = require("pyarrow", "tables"), require("pyarrow.compute", "tables")

SPARK_VECTOR = {"type", "size", "indices", "values"}


def from_arrow(value: Any, name: str) -> Node:
    if isinstance(value, pa.Table | pa.RecordBatch):
        return ArrowTable(pa.table(value), name)
    return Array(to_numpy(value, name), name)


def from_polars(value: Any, name: str) -> Node:
    if is_a(value, "polars", "Series"):
        column = PolarsTable(value.to_frame(value.name or "0").to_arrow(), name).only_column()
        column.name = name
        return column
    return PolarsTable(value.lazy().collect().to_arrow(), name)


class ArrowTable(Table):
    def __init__(self, table: pa.Table, name: str) -> None:
        self._table, self.name = table, name
        require_distinct(table.column_names, name)
        saved = (table.schema.pandas_metadata or {}).get("index_columns", [])
        self.index_names = [key for key in table.column_names if key in (*saved, *INDEX_NAMES)]

    def names(self) -> list[str]:
        return self._table.column_names

    def chunks(self, name: str) -> Iterator[pa.Array]:
        yield from self._table[name].chunks

    def column(self, name: str) -> Values:
        whole = pa.chunked_array(self.chunks(name), self._table[name].type)
        return to_numpy(whole, f"{self.name}/{name}")

    def head(self, name: str) -> Values:
        return to_numpy(self._table[name][:HEAD], f"{self.name}/{name}")

    def numbers(self, name: str) -> Rows | None:
        if is_text(self._table[name].type) and not looks_numeric(texts(self.head(name))):
            return None
        return super().numbers(name)

    def categories(self, name: str, *, as_labels: bool = False) -> Values:
        if not is_text(self._table[name].type):
            return self.column(name)
        return as_categories(self.chunks(name))


class PolarsTable(ArrowTable):
    def categories(self, name: str, *, as_labels: bool = False) -> Values:
        """Only an Enum has an order of its own; a Categorical's is that of first sight."""
        unordered = getattr(self._table[name].type, "ordered", None) is False
        return as_categories(self.chunks(name)) if unordered else super().categories(name)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_categories(chunks: Iterable[pa.Array]) -> Values:
    """Return text as a Categorical in natural order, which takes no Python object per row."""
    require("pandas", "tables")
    kind = pa.dictionary(pa.int32(), pa.large_string())
    plain = (c if pa.types.is_dictionary(c.type) else c.cast(pa.large_string()) for c in chunks)
    encoded = [chunk.dictionary_encode().cast(kind) for chunk in plain]
    values = pa.chunked_array(encoded, kind).to_pandas().array
    return values.reorder_categories(sorted(values.categories, key=natural))


def to_numpy(
    column: pa.Array | pa.ChunkedArray, place: str, width: int | None = None, first_row: int = 0
) -> Values:
    """Return a column: 2-D for vectors, a Categorical for categories, masked integers for gaps.

    Vectors must have `width` values, or else as many as the first. `first_row` is for messages.
    """
    kind = column.type
    if pa.types.is_dictionary(kind):
        require("pandas", "tables")
        signed = pa.dictionary(pa.int32(), kind.value_type, kind.ordered)  # Polars' are not
        return column.cast(signed).to_pandas().array
    if isinstance(column, pa.ChunkedArray) and (column.num_chunks == 1 or not _is_flat(kind)):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        return to_numpy(column.storage, place, width, first_row)
    if pa.types.is_struct(kind) and {field.name for field in kind} == SPARK_VECTOR:
        return _spark_vectors(column, place, width, first_row)
    if _is_vector(kind):
        return _vectors(column, place, width, first_row)
    if pa.types.is_decimal(kind):
        column = column.cast(pa.float64())
    elif column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        filled = column.fill_null(pa.scalar(False).cast(kind))
        return np.ma.masked_array(to_numpy(filled, place), to_numpy(column.is_null(), place))
    elif is_text(kind) and not column.null_count:  # a quarter of the size of Python's strings
        cells = np.empty(len(column), np.dtypes.StringDType())
        for start in range(0, len(column), 2**16):
            cells[start : start + 2**16] = column[start : start + 2**16].to_numpy(False)
        return cells
    return column.to_numpy(zero_copy_only=False)


def _is_flat(kind: pa.DataType) -> bool:
    return not (kind.num_fields or isinstance(kind, pa.BaseExtensionType))


def _is_vector(kind: pa.DataType) -> bool:
    inner = getattr(kind, "value_type", None)
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, _is_vector
    return inner is not None and any(test(inner) for test in tests)


def _vectors(column: pa.Array, place: str, width: int | None, first_row: int) -> np.ndarray:
    present = column.is_valid().to_numpy(False)
    values = unmasked(to_numpy(column.flatten(), place))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy() * math.prod(values.shape[1:])
    width = _one_width(lengths, present, width, place, first_row)
    values = values.reshape(present.sum(), width)
    if present.all():
        return values
    padded = np.full((len(column), width), np.nan, np.result_type(values.dtype, np.float32))
    padded[present] = values
    return padded


def _spark_vectors(column: pa.Array, place: str, width: int | None, first_row: int) -> Rows:
    """Spark stores a vector as its values, and a sparse one (type 0) with a size and indices."""
    from scipy import sparse

    kind, size, indices, values = (
        pc.struct_field(column, key) for key in ("type", "size", "indices", "values")
    )
    present, is_dense = column.is_valid().to_numpy(False), pc.equal(kind, 1).fill_null(True)
    counts, dense = pc.list_value_length(values).fill_null(0).to_numpy(), is_dense.to_numpy(False)
    sizes = np.where(dense, counts, size.cast(pa.int64()).fill_null(0).to_numpy())
    shape = len(column), _one_width(sizes, present, width, place, first_row)
    starts = np.append(0, np.cumsum(counts))
    places = np.arange(starts[-1]) - np.repeat(starts[:-1], counts)
    with reading(place):
        if not dense.all():
            places[np.repeat(~dense, counts)] = indices.filter(~dense).flatten().to_numpy()
        rows = sparse.csr_array(
            (values.flatten().cast(pa.float64()).to_numpy(False), places, starts), shape
        )
        rows.check_format()
    if not present.all():
        gaps = np.flatnonzero(~present)
        rows += sparse.csr_array((np.full(len(gaps), np.nan), (gaps, 0 * gaps)), shape)
    return canonical(rows)


def _one_width(
    widths: np.ndarray, present: np.ndarray, width: int | None, place: str, first_row: int
) -> int:
    if width is None:
        width = int(widths[np.argmax(present)]) if present.any() else 0
    if (wrong := present & (widths != width)).any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"row {first_row + row} of {place} has {widths[row]} values and the first has {width}. "
            f"Give vectors of one length, or use {option('exclude', place.rpartition('/')[2])}"
        )
    return width
