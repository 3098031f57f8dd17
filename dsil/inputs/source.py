"""The one kind of row source that every input becomes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, Union

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array"
"""A SciPy CSR array with sorted indices and no repeated entries."""
Rows: TypeAlias = Union[np.ndarray, "csr_array"]
"""A 2-D NumPy array, or a `Sparse` one."""


def as_sparse(values: Rows) -> Sparse:
    """Return rows that are known to be sparse, as that type."""
    assert not isinstance(values, np.ndarray)
    return values


class Sliceable(Protocol):
    """An array that may be stored."""

    def __getitem__(self, selection: Any, /) -> Any: ...


class Source(ABC):
    """An n x d table of numbers, read by ranges of rows and never written to.

    A source that is not `resident` pickles to a location, without data or open handles, so that
    a worker can read it for itself. A missing value reads as NaN.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    name: str = "X"
    """What to call the source in a message; free of credentials."""
    nonzeros: int | None = None
    """The number of stored values of a sparse source; None for a dense one."""
    edges: np.ndarray | None = None
    """Row numbers, from 0 to n, at which a read wastes nothing. None if any row will do."""
    resident: bool = False
    """Whether the values exist only in this process."""
    deferred: bool = False
    """Whether reading runs a Dask graph, so that it should happen once, through `to_dask`."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Rows:
        """Return rows `start` to `stop` as `dtype`, in native byte order."""

    def scan(self, start: int, stop: int, step: int) -> Iterator[Rows]:
        """Yield rows `start` to `stop`, at most `step` at a time."""
        for first in range(start, stop, step):
            yield self.read(first, min(first + step, stop))

    def take(self, rows: np.ndarray) -> Rows:
        """Return the rows with these ascending numbers, reading as little else as possible."""
        step = max(1, 2**24 // self.row_bytes)
        edges = np.arange(0, self.shape[0] + step, step) if self.edges is None else self.edges
        groups = (rows[i:j] for i, j in pairwise(np.searchsorted(rows, edges)) if j > i)
        parts = []
        for group in groups:
            first = int(group[0])
            for values in self.scan(first, int(group[-1]) + 1, step):
                inside = group[(group >= first) & (group < first + values.shape[0])]
                parts.append(values[inside - first])
                first += values.shape[0]
        return stack(parts)

    def to_dask(self) -> Any:
        """Return a Dask array in the source's own chunks, where these also cut the columns."""
        return None

    @property
    def row_bytes(self) -> int:
        """The mean size of a row as read."""
        if self.nonzeros is None:
            return max(1, self.shape[1] * self.dtype.itemsize)
        return 8 + self.nonzeros * (self.dtype.itemsize + 4) // max(1, self.shape[0])

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.row_bytes

    def __repr__(self) -> str:
        return f"<{self.name}: {self.shape[0]} x {self.shape[1]} {self.dtype}>"


class MemorySource(Source):
    """Rows that are already in memory."""

    resident = True

    def __init__(self, values: Rows, name: str = "X") -> None:
        self.values = values
        self.name = name
        self.shape = values.shape
        self.dtype = readable(values.dtype)
        self.nonzeros = None if isinstance(values, np.ndarray) else values.nnz

    def read(self, start: int, stop: int) -> Rows:
        return self.values[start:stop].astype(self.dtype, copy=False)

    def take(self, rows: np.ndarray) -> Rows:
        return self.values[rows].astype(self.dtype, copy=False)


def readable(dtype: np.dtype) -> np.dtype:
    """Return the type to read values as: in native byte order, and float32 for bfloat16."""
    if dtype.isbuiltin == 2 and np.can_cast(dtype, np.float32):  # one of ml_dtypes'
        return np.dtype(np.float32)
    return dtype.newbyteorder("=") if dtype.kind in "iuf" else dtype


def stack(parts: Sequence[Rows]) -> Rows:
    """Join row ranges, dense or sparse."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from scipy import sparse

    return sparse.vstack(parts, format="csr")


def csr_rows(
    data: Sliceable, indices: Sliceable, indptr: Sliceable, start: int, stop: int, width: int
) -> Rows:
    """Return rows `start` to `stop` of a CSR matrix from its three stored arrays."""
    from scipy import sparse

    starts = indptr[start : stop + 1]
    stored = slice(int(starts[0]), int(starts[-1]))
    values = data[stored]
    dtype = np.float32 if values.dtype == np.float16 else readable(values.dtype)
    parts = values.astype(dtype, copy=False), indices[stored], starts - starts[0]
    return sparse.csr_array(parts, (len(starts) - 1, width))
