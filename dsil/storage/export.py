"""Write the per-point results as a table."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import chain
from os import PathLike
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from dsil.errors import InputError, redact, require
from dsil.inputs.failures import LASTING
from dsil.inputs.location import Location
from dsil.results.labelled import attributes, label_columns, row_columns
from dsil.results.result import Result
from dsil.storage import workbook
from dsil.storage.files import replacing, require_replaceable

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pyarrow

DELIMITERS = {"csv": ",", "tsv": "\t"}
ALWAYS = {"cluster", "neighbor", "a", "b", "s"}
SOMETIMES = {"id", "row", "group", "method", "features", "scale", "between", "reference_rows"}
SOMETIMES |= {"tolerance", "largest_error"}
BATCH_ROWS = 2**17


def export(
    result: Result, path: str | PathLike[str], storage_options: dict[str, Any] | None = None
) -> None:
    """Write a row per point, with its id, to a .parquet, .csv, .tsv or .xlsx file."""
    location = Location.of(path, storage_options)
    ending = str(path).rpartition(".")[2].lower()
    if ending not in ("parquet", "xlsx", *DELIMITERS):
        raise InputError(f"the name of {location} must end in .parquet, .csv, .tsv or .xlsx")
    if ending == "xlsx":
        workbook.require_room(result.n)
    try:
        require_replaceable(location, "export", lambda file: _is_export(file, ending))
        with replacing(location) as file:
            if ending == "xlsx":
                workbook.write(file, _batches(result), result.summary()[0])
            else:
                _write(file, _batches(result), ending)
    except (FileExistsError, *LASTING) as error:
        raise InputError(
            f"cannot write {location} ({redact(error)}); choose another path"
        ) from None


def _is_export(file: IO[bytes], ending: str) -> bool:
    """A result does not know its input's path, so only the columns can tell the two apart."""
    if ending == "xlsx":
        return workbook.is_untouched(file)
    try:
        if ending == "parquet":
            names = require("pyarrow.parquet", "tables").read_schema(file).names
        else:
            names = file.read(1000).splitlines()[0].decode().split(DELIMITERS[ending])
    except ValueError:
        return False
    return {name.strip('"') for name in names} - SOMETIMES == ALWAYS


def _write(file: IO[bytes], batches: Iterator[pyarrow.Table], ending: str) -> None:
    first = next(batches)
    if ending == "parquet":
        writer = require("pyarrow.parquet", "tables").ParquetWriter(file, first.schema)
    else:
        csv = require("pyarrow.csv", "tables")
        options = csv.WriteOptions(delimiter=DELIMITERS[ending])
        writer = csv.CSVWriter(file, first.schema, write_options=options)
    with writer:
        for batch in chain([first], batches):
            writer.write_table(batch if ending == "parquet" else _inert(batch))


def _batches(result: Result) -> Iterator[pyarrow.Table]:
    """Yield the table in parts. Its columns are plain, so labels keep their type in any reader."""
    pa = require("pyarrow", "tables")
    keys = {name: _arrow(values) for name, values in row_columns(result).items()}
    labels = {
        name: (codes, _arrow(names)) for name, (codes, names) in label_columns(result).items()
    }
    metadata = {name: str(value) for name, value in attributes(result).items()}
    for start in range(0, result.n, BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        columns = {name: values[rows] for name, values in keys.items()}
        for name, (codes, names) in labels.items():
            columns[name] = names.take(pa.array(codes[rows], mask=codes[rows] < 0))
        columns |= {name: _arrow(getattr(result, name)[rows]) for name in "abs"}
        for name, value in result.about.departures().items():  # a text file has no other place
            columns[name] = pa.repeat(value, len(columns["s"]))
        yield pa.table(columns, metadata=metadata)


def _arrow(values: np.ndarray) -> pyarrow.Array:
    pa = require("pyarrow", "tables")
    if values.dtype.kind not in "OT":
        return pa.array(values, from_pandas=True)
    items = [None if isinstance(v, float) and math.isnan(v) else v for v in values.tolist()]
    types = {type(item) for item in items} - {type(None)}
    if len(types) == 1 and tuple not in types:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(items, from_pandas=True)
    # Arrow has no type for ids that are tuples, huge integers, or a mix of numbers and text.
    return pa.array([None if item is None else str(item) for item in items], pa.string())


def _inert(table: pyarrow.Table) -> pyarrow.Table:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    pa, pc = require("pyarrow", "tables"), require("pyarrow.compute", "tables")

    def inert(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
        if column.type not in (pa.string(), pa.large_string()):
            return column
        number = pc.match_substring_regex(column, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        return pc.if_else(
            number, column, pc.replace_substring_regex(column, r"^(\s*[-+=@]|[\t\r])", r"'\1")
        )

    return pa.table(list(map(inert, table.columns)), table.column_names)
