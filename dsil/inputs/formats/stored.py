"""Arrays in Zarr stores and HDF5 files, read by ranges of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from dsil.inputs.arrays import Array, Tensor, canonical, decoded, is_encoded
from dsil.inputs.failures import reading
from dsil.inputs.nodes import Index
from dsil.inputs.source import Rows, Source, as_sparse, csr_rows, readable


class Stored(ABC):
    """A stored array or group. It pickles to its address, and opens itself when it is read."""

    name: str
    attrs: dict[str, Any]
    resident: bool
    is_group: bool
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    dims: tuple[str, ...] = ()
    """The names of the dimensions, which are the mark of xarray."""
    picks_rows = False
    """Whether the library reads scattered rows and single chunks well."""

    @abstractmethod
    def keys(self) -> list[str]:
        """Return the names in a group, as far as it can be listed."""

    def hides(self, key: str) -> bool:
        """Tell whether a group has a member that it cannot list."""
        return False

    @abstractmethod
    def __truediv__(self, key: str) -> "Stored":
        """Return a member of a group."""

    @abstractmethod
    def __getitem__(self, selection: Any) -> np.ndarray:
        """Read part of an array."""

    def require_chunks(self, values: np.ndarray | None = None) -> None:
        """Refuse an array that has lost chunks. Labels give their `values`, which may explain."""
        return

    @property
    def ndim(self) -> int:
        return len(self.shape)


class StoredArray(Array):
    """An array, decoded as xarray would if xarray wrote it."""

    values: Stored

    def __init__(self, array: Stored) -> None:
        super().__init__(array, array.name)
        self.dims, self.tiles = array.dims, array.chunks
        self._encoded = bool(self.dims) and array.dtype.kind in "iuf" and is_encoded(array.attrs)

    def coordinate(self, dim: str) -> "Index | None":
        member = self.parent / dim if self.parent and self.parent.spelled(dim) == dim else None
        return member.vector() if member and member.dims == (dim,) else None

    def read(self) -> np.ndarray:
        values = self.values[...]
        self.values.require_chunks(values)
        return decoded(values, self.values.attrs) if self._encoded else values

    def lazy(self, chunks: tuple[int, ...] | None = None) -> Tensor:
        if self.values.resident:
            return self.read()
        self.values.require_chunks()
        values = as_dask(self.values, chunks or self.runs([0]))
        return decoded(values, self.values.attrs) if self._encoded else values

    def _source(self) -> Source:
        if self._encoded:
            return super()._source()
        self.values.require_chunks()
        return StoredSource(self.values)


class StoredSource(Source):
    def __init__(self, array: Stored) -> None:
        self._array = array
        self.name, self.resident, self.dtype = array.name, array.resident, readable(array.dtype)
        self.shape = (array.shape[0], array.shape[1])

    @property
    def edges(self) -> np.ndarray | None:  # type: ignore[override]
        n, chunks = self.shape[0], self._array.chunks
        return None if chunks is None else np.append(np.arange(0, n, max(1, chunks[0])), n)

    def read(self, start: int, stop: int) -> Rows:
        return np.ascontiguousarray(self._array[start:stop], self.dtype)

    def scan(self, start: int, stop: int, step: int) -> Iterator[Rows]:
        """Decode a chunk once, not once per step, unless that means holding many large ones."""
        height, width = self._array.chunks or (1, 1)
        if width < self.shape[1] and height * self.row_bytes > 2**28:
            height = 1
        band = max(1, step // height) * height
        for first in range(start - start % height, stop, band):
            rows = self.read(max(first, start), min(first + band, stop))
            yield from (rows[i : i + step] for i in range(0, len(rows), step))

    def take(self, rows: np.ndarray) -> Rows:
        if not self._array.picks_rows:
            return super().take(rows)
        return np.ascontiguousarray(self._array[rows, :], self.dtype)

    def to_dask(self) -> Tensor:
        chunks = self._array.chunks
        if chunks is None or chunks[1] >= self.shape[1] or not self._array.picks_rows:
            return None
        return as_dask(self._array, chunks).astype(self.dtype)


class StoredCsr(Source):
    """A group of `data`, `indices` and `indptr`."""

    def __init__(self, parts: list[Stored], shape: tuple[int, int], name: str) -> None:
        self._parts, self.shape, self.name = parts, shape, name
        self.resident, self.nonzeros = parts[0].resident, parts[0].shape[0]
        self.dtype = self.read(0, 0).dtype

    def read(self, start: int, stop: int) -> Rows:
        with reading(f"the sparse matrix {self.name}"):
            data, indices, indptr = self._parts
            rows = csr_rows(data, indices, indptr, start, stop, self.shape[1])
            as_sparse(rows).check_format()  # compiled code trusts the indices
        return canonical(rows)


def as_dask(array: Stored, chunks: tuple[int, ...]) -> Tensor:
    import dask.array as da

    # A fresh name, because a key that outlived a rewrite of the store would serve old values.
    meta = np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(array, chunks, name=False, meta=meta, fancy=False)
