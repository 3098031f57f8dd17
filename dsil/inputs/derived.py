"""Sources that are computed as they are read."""

from collections.abc import Iterator
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np

from dsil.errors import InputError
from dsil.inputs.source import Rows, Source, readable, stack

if TYPE_CHECKING:
    import dask.array as da


class DaskSource(Source):
    """A 2-D Dask array of known chunk sizes."""

    deferred = True

    def __init__(self, array: "da.Array", name: str) -> None:
        self.name, self.dtype = name, readable(array.dtype)
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self.edges = np.unique(np.cumsum((0, *array.chunks[0])))
        self._array = array.astype(self.dtype)

    def read(self, start: int, stop: int) -> Rows:
        return np.asarray(self._array[start:stop].compute(), self.dtype)

    def take(self, rows: np.ndarray) -> Rows:
        return np.asarray(self._array[rows].compute(), self.dtype)

    def to_dask(self) -> "da.Array":
        return self._array


class NarrowedSource(Source):
    """Some columns of a source, by their numbers. `nonzeros` is an upper bound."""

    def __init__(self, inner: Source, columns: np.ndarray) -> None:
        self._inner, self._columns = inner, columns
        self._step = max(1, 2**26 // inner.row_bytes)
        self.shape, self.dtype, self.name = (inner.shape[0], len(columns)), inner.dtype, inner.name
        self.nonzeros, self.edges = inner.nonzeros, inner.edges
        self.resident, self.deferred = inner.resident, inner.deferred

    # The caller sized its request by the narrow rows, so the wide ones come a few at a time.
    def read(self, start: int, stop: int) -> Rows:
        parts = list(self.scan(start, stop, self._step))
        return stack(parts) if parts else self._narrow(self._inner.read(start, stop))

    def scan(self, start: int, stop: int, step: int) -> Iterator[Rows]:
        return map(self._narrow, self._inner.scan(start, stop, min(step, self._step)))

    def take(self, rows: np.ndarray) -> Rows:
        groups = np.split(rows, range(self._step, len(rows), self._step))
        return stack([self._narrow(self._inner.take(group)) for group in groups])

    def to_dask(self) -> "da.Array | None":
        array = self._inner.to_dask()
        return None if array is None else array[:, self._columns]

    def _narrow(self, values: Rows) -> Rows:
        if isinstance(values, np.ndarray):
            return values.take(self._columns, axis=1)  # unlike indexing, this keeps C order
        return values[:, self._columns].sorted_indices()


class CondensedSource(Source):
    """The square matrix whose upper triangle is a column of distances, in the order of `pdist`.

    The column is in memory or mapped, so it takes rows in any order.
    """

    def __init__(self, pairs: Source) -> None:
        n = (1 + isqrt(1 + 8 * pairs.shape[0])) // 2
        if n * (n - 1) // 2 != pairs.shape[0]:
            raise InputError(
                f"{pairs.name} has {pairs.shape[0]:,} values, but the condensed distances of n "
                "points have n (n - 1) / 2. Give those, or the square matrix"
            )
        self._pairs = pairs
        self.shape, self.dtype = (n, n), pairs.dtype
        self.name, self.resident = pairs.name, pairs.resident

    def read(self, start: int, stop: int) -> Rows:
        return self.take(np.arange(start, min(stop, self.shape[0])))

    def take(self, rows: np.ndarray) -> Rows:
        n = self.shape[0]
        i = np.arange(n)
        before = i * (2 * n - i - 3) // 2 - 1  # pair (i, j), i < j, is at before[i] + j
        values = np.empty((len(rows), n), self.dtype)
        for out, row in zip(values, rows, strict=True):
            out[:] = self._pairs.take(np.where(i < row, before + row, before[row] + i))[:, 0]
            out[row] = 0
        return values
