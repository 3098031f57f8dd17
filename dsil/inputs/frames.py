"""pandas and Dask data frames, and their series."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from dsil.inputs.arrays import Array
from dsil.inputs.derived import DaskSource
from dsil.inputs.failures import reading
from dsil.inputs.fields import HEAD, Field, row_type
from dsil.inputs.nodes import Index, Node
from dsil.inputs.settings import settings
from dsil.inputs.source import Rows, Source
from dsil.inputs.tables import INDEX_NAMES, Table
from dsil.labels import Values

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

MAX_GATHERED = 10**9
"""The most bytes of a Dask frame that are kept in this process."""


class PandasTable(Table):
    def __init__(self, frame: "pd.DataFrame", name: str) -> None:
        self._frame, self.name = frame, name
        self._positions = _positions(frame.columns)
        self._views: dict[str, np.ndarray] = {}  # pandas is slow to hand out a column
        self.index_names = [column for column in self._positions if column in INDEX_NAMES]
        if frame.index.name is not None and str(frame.index.name) not in self._positions:
            self.index_names.append(str(frame.index.name))

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.index_names, *self._positions]))

    def column(self, name: str) -> Values:
        if name in self._views:
            return self._views[name]
        values = _values(series := self._series(name), f"{self.name}/{name}")
        if type(values) is np.ndarray and series.dtype.kind in "biuf":
            self._views[name] = values
        return values

    def head(self, name: str) -> Values:
        if name in self._views:
            return self._views[name][:HEAD]
        return _values(self._series(name).iloc[:HEAD], f"{self.name}/{name}")

    def categories(self, name: str, *, as_labels: bool = False) -> Values:
        series = self._series(name)  # a tuple is one label, not a vector
        return series.to_numpy() if series.dtype == object else _values(series, name)

    def index(self) -> "Index | None":
        return self._frame.index

    def _series(self, name: str) -> "pd.Series":
        if name not in self._positions:
            return self._frame.index.to_series()
        return self._frame.iloc[:, self._positions[name]]


class DaskTable(PandasTable):
    """A Dask frame, computed once if it fits in memory.

    Of a larger one, that pass keeps the first rows, the index and, if they fit, the columns that
    could be labels. The features are computed again as they are read.
    """

    def __init__(self, frame: "dd.DataFrame", name: str) -> None:
        import dask
        import pandas

        super().__init__(frame._meta, name)
        self._parts = frame.to_delayed()
        memory = settings.get().memory or psutil.virtual_memory().available
        share = min(memory // 4, MAX_GATHERED) // len(self._parts)
        tasks = (dask.delayed(_keep)(part, share) for part in self._parts)
        kept, heads = zip(*dask.compute(*tasks), strict=True)
        self._lengths = list(map(len, kept))
        self._frame = pandas.concat(kept, join="inner")
        self._head = PandasTable(next(filter(len, heads), heads[0]), name)
        self._whole = self._frame.shape[1] == len(self._positions)

    def head(self, name: str) -> Values:
        return super().head(name) if self._is_kept(name) else self._head.column(name)

    def index(self) -> "Index | None":
        # A reader numbers the rows of each partition from 0, and those numbers identify nothing.
        index = self._frame.index
        return index if index.name or index.is_unique else None

    def field(self, name: str) -> Field | None:
        if self._is_kept(name):
            return super().field(name)
        if (sample := self._head.numbers(name)) is None:
            return None
        plain = self._head._series(name).dtype == sample.dtype
        return Field.of_numbers(name, sample, sample.dtype.kind != "f" and not plain)

    def rows(self, fields: Sequence[Field]) -> Source:
        import dask
        import dask.array as da

        if self._whole:
            return super().rows(fields)
        width, dtype = row_type(fields)
        blocks = [
            da.from_delayed(dask.delayed(_matrix)(part, self.name, fields), (n, width), dtype)
            for part, n in zip(self._parts, self._lengths, strict=True)
            if n
        ]
        return DaskSource(da.concatenate(blocks), self.name)

    def _is_kept(self, name: str) -> bool:
        return self._whole or name not in self._positions or name in _positions(self._frame)

    def _series(self, name: str) -> "pd.Series":
        import dask
        import pandas

        if self._whole or name not in self._positions:
            return super()._series(name)
        if self._is_kept(name):
            return PandasTable(self._frame, self.name)._series(name)
        position = self._positions[name]
        return pandas.concat(dask.compute(*(part.iloc[:, position] for part in self._parts)))


def from_pandas(value: Any, name: str) -> Node:
    if not hasattr(value, "iloc"):  # an Index, a Categorical or another bare array
        import pandas

        return Array(_values(pandas.Series(value), name), name)
    return _table_or_column(PandasTable, value, name)


def from_dask(value: Any, name: str) -> Node:
    return _table_or_column(DaskTable, value, name)


def _table_or_column(kind: type[PandasTable], value: Any, name: str) -> Node:
    if value.ndim == 2:
        return kind(value, name)
    key = "0" if value.name is None or str(value.name) in INDEX_NAMES else value.name
    column = kind(value.to_frame(key), name).only_column()
    column.name = name
    return column


def _positions(columns: Iterable[object]) -> dict[str, int]:
    """Name each column by text; a repeated name gets its position as well."""
    positions: dict[str, int] = {}
    for position, name in enumerate(map(str, columns)):
        positions[f"{name}.{position}" if name in positions else name] = position
    return positions


def _values(series: "pd.Series", place: str) -> Values:
    if series.dtype == "category":
        return series.array
    dtype = getattr(series.dtype, "numpy_dtype", None)  # of a type that may have gaps
    if dtype is not None and dtype.kind in "biuf":
        return np.ma.masked_array(series.to_numpy(dtype, na_value=dtype.type()), series.isna())
    values = series.to_numpy()
    first = series.iloc[:HEAD].dropna().head(1).tolist() if values.dtype == object else []
    if not (first and _is_vector(first[0])):
        return values
    from dsil.inputs.arrow import pa, to_numpy

    with reading(place):
        return to_numpy(pa.array(values, from_pandas=True), place)


def _is_vector(cell: object) -> bool:
    if isinstance(cell, dict):  # as pandas reads Spark's vectors
        return "indices" in cell
    return isinstance(cell, list | tuple | np.ndarray) and isinstance(next(iter(cell), ""), Real)


def _keep(part: "pd.DataFrame", room: int) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Return as many columns of a partition as there is room for, and its first rows."""
    sizes = part.memory_usage(index=False, deep=True).to_numpy()
    kept = np.array([dtype.kind != "f" or sizes.sum() <= room for dtype in part.dtypes])
    kept &= sizes[kept].sum() <= room
    rows = min(HEAD, max(10, room * len(part) // max(1, sizes.sum())))
    return part.loc[:, kept], part.head(rows).copy()


def _matrix(frame: "pd.DataFrame", name: str, fields: Sequence[Field]) -> Rows:
    dense = [replace(field, sparse=False) for field in fields]
    return PandasTable(frame, name).rows(dense).read(0, len(frame))
