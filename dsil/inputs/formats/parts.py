"""A table in Parquet or Arrow IPC files.

The scanner of `pyarrow.dataset` reads far ahead of its consumer, so each file is read by itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import IO, Any

import numpy as np

from dsil.errors import InputError, require
from dsil.inputs.arrays import unmasked
from dsil.inputs.arrow import ArrowTable, as_categories, is_text, pa, to_numpy
from dsil.inputs.failures import reading
from dsil.inputs.fields import HEAD, Field, as_numbers, row_type, side_by_side
from dsil.inputs.location import Location
from dsil.inputs.nodes import Index
from dsil.inputs.source import Rows, Source, stack
from dsil.labels import Values

pq = require("pyarrow.parquet", "tables")

BATCH_BYTES = 2**24


@dataclass(frozen=True)
class Part:
    """A file. Folders above it that are named key=value give it columns of categories."""

    location: Location
    is_ipc: bool
    keys: dict[str, object] = field(default_factory=dict)
    filesystem: Any = None
    """Arrow's, for the file of a dataset that only that can reach."""

    def describe(self) -> tuple[pa.Schema, list[int], Any]:
        """Return the columns, the number of rows in each group, and Parquet's footer."""
        with self._opened() as file:
            if not self.is_ipc:
                footer = (reader := pq.ParquetFile(file)).metadata
                sizes = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
                return reader.schema_arrow, sizes, footer
            schema = pa.ipc.open_file(file).schema
            narrowest = min(schema, key=lambda column: column.type.num_fields).name
            return schema, [len(batch) for batch in self._ipc(file, [narrowest], None)], None

    def batches(
        self,
        names: Sequence[str],
        step: int,
        group: int | None = None,
        *,
        at_once: bool = False,
        coded: Sequence[str] = (),
    ) -> Iterator[dict[str, pa.Array]]:
        """Yield columns, at most `step` rows at a time.

        `at_once` fetches a group in one request. Text in the `coded` columns may come as codes.
        """
        stored = [name for name in names if name not in self.keys]
        groups = None if group is None else [group]
        with self._opened() as file:
            if self.is_ipc:
                whole = self._ipc(file, stored, groups)
                batches = (b[i : i + step] for b in whole for i in range(0, len(b), step))
            else:  # Without a buffer, Arrow reads a row group's whole column at once.
                reader = pq.ParquetFile(
                    file,
                    read_dictionary=[name for name in coded if name in stored],
                    buffer_size=2**16 if self.location.is_local else 2**20,
                    pre_buffer=at_once,
                )
                batches = reader.iter_batches(step, groups, stored, use_threads=False)
            for batch in batches:
                yield {
                    name: batch[name] if name in stored else pa.repeat(self.keys[name], len(batch))
                    for name in names
                }

    def _ipc(
        self, file: IO[bytes], names: Sequence[str], groups: list[int] | None
    ) -> Iterator[pa.RecordBatch]:
        fields = [pa.ipc.open_file(file).schema.get_field_index(name) for name in names]
        options = pa.ipc.IpcReadOptions(included_fields=fields or [0], use_threads=False)
        reader = pa.ipc.open_file(file, options=options)
        return map(reader.get_batch, groups or range(reader.num_record_batches))

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        location = self.location
        with reading(location):
            if self.filesystem is not None:
                file = self.filesystem.open_input_file(location.url.partition("://")[2])
            elif location.is_local:  # of a mapped IPC file, only the pages in use are read
                file = (pa.memory_map if self.is_ipc else pa.OSFile)(location.url)
            else:  # Columns are read in turn, so reading ahead would be wasted at every step.
                file = location.open(cache_type="none")
            with file:
                yield file


class Dataset(ArrowTable):
    def __init__(self, parts: Sequence[Part], name: str, only: Sequence[str] | None = None) -> None:
        schemas, self._sizes, self._footers = zip(*(part.describe() for part in parts), strict=True)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        keys = dict.fromkeys(key for part in parts for key in part.keys if key not in schema.names)
        if any(len(other) != len(schema) for other in schemas):
            raise InputError(f"the files of {name} differ in their columns; give one table")
        self._parts = [
            replace(part, keys={key: part.keys.get(key) for key in keys}) for part in parts
        ]
        self.length = sum(map(sum, self._sizes))
        if not self.length:
            raise InputError(f"{name} has no rows")
        self._keys, self._schema = keys, schema
        for key in keys:
            schema = schema.append(pa.field(key, pa.array([p.keys[key] for p in self._parts]).type))
        # The table in memory holds only the first rows.
        columns = [column for column in schema if only is None or column.name in only]
        schema = pa.schema(columns, schema.metadata)
        head, rows = [], 0
        for batch in (batch for part in self._parts for batch in part.batches(schema.names, HEAD)):
            head.append(pa.table(batch).cast(schema))
            if (rows := rows + len(head[-1])) >= HEAD:
                break
        super().__init__(pa.concat_tables(head), name)

    def chunks(self, name: str) -> Iterator[pa.Array]:
        kind = self._table[name].type
        for part in self._parts:
            for batch in part.batches([name], 8 * HEAD if kind.num_fields else 2**16):
                yield batch[name].cast(kind)

    def categories(self, name: str, *, as_labels: bool = False) -> Values:
        if not is_text(self._table[name].type):
            return self.column(name)
        batches = (part.batches([name], 2**18, coded=[name]) for part in self._parts)
        return as_categories(batch[name] for batch in chain.from_iterable(batches))

    def index(self) -> "Index | None":
        # pandas stores evenly spaced row numbers as a note, not as a column.
        match (self._schema.pandas_metadata or {}).get("index_columns"):
            case [{"kind": "range", "start": start, "stop": stop, "step": step}]:
                counted = (start, step) == (0, 1) or len(self._parts) > 1
                return None if counted else np.arange(start, stop, step)
        return super().index()

    def field(self, name: str) -> Field | None:
        try:
            sample = None if name in self._keys else as_numbers(self.head(name), name, self.name)
        except InputError:
            return super().field(name)  # the whole column shows which row is at fault
        if sample is None:
            return None
        if sample.shape[1:] == (0,):  # no vector has come yet
            return super().field(name)
        return Field.of_numbers(name, sample, sample.dtype.kind != "f" and self._has_nulls(name))

    def rows(self, fields: Sequence[Field]) -> Source:
        return DatasetSource(self._parts, self._sizes, fields, self.name)

    def _has_nulls(self, name: str) -> bool:
        if name in self._without_nulls:
            return False
        return any(unmasked(to_numpy(chunk, name)).dtype.kind == "f" for chunk in self.chunks(name))

    @cached_property
    def _without_nulls(self) -> set[str]:
        """The columns that the footers vouch for."""
        clean = set(self.names()) if all(self._footers) else set()
        for footer in self._footers if clean else ():
            for group in map(footer.row_group, range(footer.num_row_groups)):
                for chunk in map(group.column, range(group.num_columns)):
                    if chunk.statistics is None or chunk.statistics.null_count != 0:
                        clean -= {chunk.path_in_schema, chunk.path_in_schema.partition(".list.")[0]}
        return clean


class DatasetSource(Source):
    """Row groups are streamed, since one may be larger than memory."""

    edges: np.ndarray

    def __init__(
        self, parts: Sequence[Part], sizes: Sequence[list[int]], fields: Sequence[Field], name: str
    ) -> None:
        pairs = zip(parts, sizes, strict=True)
        self._groups = [(part, i) for part, rows in pairs for i in range(len(rows)) if rows[i]]
        self._fields, self.name, self.resident = fields, name, parts[0].location.in_memory
        self.edges = np.unique(np.cumsum([0, *(n for rows in sizes for n in rows)]))
        width, self.dtype = row_type(fields)
        self.shape = (int(self.edges[-1]), width)
        if any(field.sparse for field in fields):
            self.nonzeros = 0  # which sizes the batches while they are counted
            self.nonzeros = sum(rows.size for rows in self.scan(0, self.shape[0], HEAD))

    def read(self, start: int, stop: int) -> Rows:
        parts = list(self.scan(start, stop, self.shape[0]))
        return stack(parts) if parts else self.read(0, 1)[:0]

    def scan(self, start: int, stop: int, step: int) -> Iterator[Rows]:
        step = max(1, min(step, BATCH_BYTES // self.row_bytes))
        names = [field.name for field in self._fields]
        coded = [field.name for field in self._fields if field.levels]
        for i in np.flatnonzero((self.edges[1:] > start) & (self.edges[:-1] < stop)):
            (part, group), row = self._groups[i], int(self.edges[i])
            size = int(self.edges[i + 1] - row) * self.row_bytes
            at_once = size <= 4 * BATCH_BYTES and not part.location.is_local
            for batch in part.batches(names, step, group, at_once=at_once, coded=coded):
                first, last = max(row, start), min(row + len(batch[names[0]]), stop)
                if first < last:
                    cut = slice(first - row, last - row)
                    columns = [self._numbers(f, batch[f.name][cut], first) for f in self._fields]
                    yield side_by_side(columns, self.dtype)
                if (row := row + len(batch[names[0]])) >= stop:
                    break

    def _numbers(self, field: Field, column: pa.Array, first_row: int) -> Rows:
        if pa.types.is_null(column.type):  # a file in which it is empty
            column = column.cast(pa.float64() if field.width is None else pa.list_(pa.float64()))
        if field.levels is not None and is_text(column.type):
            return field.convert(as_categories([column]))
        return field.convert(to_numpy(column, f"{self.name}/{field.name}", field.width, first_row))
