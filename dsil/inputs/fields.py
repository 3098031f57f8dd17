"""How a column of a table becomes features: as numbers, as vectors, or as codes of categories."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dsil.errors import InputError
from dsil.inputs.arrays import is_sparse, unboxed, unmasked
from dsil.inputs.nodes import option, text, texts
from dsil.inputs.schema import Kind, Schema
from dsil.inputs.source import Rows, Source, readable
from dsil.labels import Values, encode

HEAD = 1000
"""How many rows are looked at to tell what a column holds."""

GAPS = ("", "NA", "N/A", "#N/A", "NaN", "null", "None", "<NA>")
"""How a missing number is spelled, in any letter case."""

_GAPS = {gap.lower() for gap in GAPS}
_LOOKS_NUMERIC = re.compile(
    r"[-+\u2212($€£'\s]*"  # a sign or a currency
    r"(\d+(,\d\d)*([.,'\u2019\s]\d{3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"  # digits, perhaps grouped
    r"[-%$€£)\s]*",
    re.I,
)


@dataclass(frozen=True)
class Field:
    """A column that is a feature. `width` is the length of its vectors, if it holds those."""

    name: str
    kind: Kind
    dtype: np.dtype
    width: int | None = None
    sparse: bool = False
    levels: tuple[str, ...] | None = None
    """The categories, in the order of their codes."""

    @classmethod
    def of_numbers(cls, name: str, sample: Rows, has_gaps: bool) -> "Field":
        dtype = np.dtype(float) if has_gaps else readable(sample.dtype)
        if sample.ndim == 1:
            return cls(name, "boolean" if sample.dtype == bool else "number", dtype)
        n, width = sample.shape
        sparse = is_sparse(sample) and width > 100 and sample.size < n * width / 10
        return cls(name, "number", dtype, width, sparse)

    def convert(self, values: "Values | Rows") -> Rows:
        """Return some rows of the column as numbers, with NaN for gaps."""
        if self.levels is not None:
            labels = encode(values, fractions=True)
            known = self._codes
            codes = [
                known[name if name in known else trimmed(name)] for name in texts(labels.names)
            ]
            return np.array([*codes, np.nan], np.float32)[labels.codes]
        if not isinstance(values, np.ndarray):
            return values if self.sparse else values.toarray()
        return unmasked(values)

    @cached_property
    def _codes(self) -> dict[str, int]:
        exact = {level: code for code, level in enumerate(self.levels or ())}
        return {trimmed(level): code for level, code in exact.items()} | exact


def trimmed(level: str) -> str:
    """Return a category as it is read from a text file."""
    return unicodedata.normalize("NFC", level.strip())


def schema_of(fields: Sequence[Field]) -> Schema:
    columns = [
        (field.name if field.width is None else f"{field.name}[{i}]", field.kind)
        for field in fields
        for i in range(field.width or 1)
    ]
    return Schema(*zip(*columns, strict=True))


def row_type(fields: Sequence[Field]) -> tuple[int, np.dtype]:
    """Return the width of the fields side by side, and the type that holds them all."""
    width = sum(field.width or 1 for field in fields)
    return width, np.result_type(*{field.dtype for field in fields})


def side_by_side(columns: Sequence[Rows], dtype: np.dtype) -> Rows:
    if any(map(is_sparse, columns)):
        from scipy import sparse

        blocks = [sparse.csr_array(part[:, None] if part.ndim == 1 else part) for part in columns]
        return sparse.hstack(blocks, format="csr", dtype=dtype)
    if len(columns) == 1 and columns[0].ndim == 2:
        return np.ascontiguousarray(columns[0], dtype)
    return np.ascontiguousarray(np.vstack([column.T for column in columns], dtype=dtype).T)


class ColumnsSource(Source):
    """Columns in memory. Rows are put together as they are read, so the table is not copied."""

    resident = True

    def __init__(self, columns: Sequence[Rows], fields: Sequence[Field], name: str) -> None:
        self._columns, self.name = columns, name
        width, self.dtype = row_type(fields)
        self.shape = (columns[0].shape[0], width)
        if any(map(is_sparse, columns)):
            self.nonzeros = sum(column.size for column in columns)

    def read(self, start: int, stop: int) -> Rows:
        return side_by_side([column[start:stop] for column in self._columns], self.dtype)

    def take(self, rows: np.ndarray) -> Rows:
        return side_by_side([column[rows] for column in self._columns], self.dtype)


def as_numbers(values: Values, column: str, table: str) -> Rows | None:
    """Return a column as numbers, perhaps masked; None for one of text, dates or categories."""
    if not isinstance(values, np.ndarray):
        return values if is_sparse(values) else None
    values = unboxed(values)
    if readable(values.dtype).kind in "biuf":
        return values
    if values.dtype.kind == "c":
        raise InputError(f"column {column!r} of {table} is complex; features must be real")
    if values.dtype.kind in "OUT" and values.ndim == 1 and looks_numeric(texts(values[:HEAD])):
        cells = enumerate(map(text, values))
        word = next((cell for cell in cells if not (is_gap(cell[1]) or is_number(cell[1]))), None)
        cause = "numbers stored as text" if word is None else f"{word[1]!r} in row {word[0]}"
        raise InputError(
            f"column {column!r} of {table} looks numeric but holds {cause}. Convert it to "
            f"numbers or to categories, or leave it out with {option('exclude', column)}"
        )
    return None


def looks_numeric(cells: Sequence[str]) -> bool:
    """Tell whether a person would read at least half of the filled cells as numbers."""
    filled = [cell for cell in cells if not is_gap(cell)]
    return 2 * sum(map(is_number, filled)) >= max(1, len(filled))


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in _GAPS


def is_number(cell: str) -> bool:
    return len(cell) < 100 and bool(_LOOKS_NUMERIC.fullmatch(cell))
