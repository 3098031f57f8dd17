"""Arrays of NumPy, SciPy and Dask: the shapes and types that are accepted."""

import math
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from dsil.errors import InputError, require
from dsil.inputs.derived import DaskSource
from dsil.inputs.memmaps import MemmapSource
from dsil.inputs.nodes import Node, is_a
from dsil.inputs.source import MemorySource, Rows, Source, readable
from dsil.labels import Values, is_missing

Tensor = Any
"""An array of any library and any number of dimensions."""

CHUNK_BYTES = 2**24
CF_ATTRIBUTES = {"scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "dtype"}


class Array(Node):
    """An array in memory, mapped, sparse or in Dask. A subclass reads those that are stored."""

    tiles: tuple[int, ...] | None = None
    """The shape of the chunks that are decoded whole, of an array in a file."""

    def __init__(self, values: Tensor, name: str) -> None:
        self.values, self.name = values, name
        self.shape: tuple[int, ...] = values.shape

    def lazy(self, chunks: tuple[int, ...] | None = None) -> Tensor:
        """Return the values without reading them: if they are not in memory, in these `chunks`."""
        return self.values.rechunk(chunks) if chunks and is_dask(self.values) else self.values

    def runs(self, cells: Sequence[int], share: int = 1) -> tuple[int, ...]:
        """Return the shape of chunks that are runs of whole cells, in the order of these axes.

        A chunk takes a `share`th of `CHUNK_BYTES`, or up to four times that to match the tiles.
        """
        chunks, tiles = list(self.shape), self.tiles or (1,) * len(self.shape)
        width = math.prod(size for axis, size in enumerate(chunks) if axis not in cells)
        room = max(1, CHUNK_BYTES // (share * max(1, width) * self.values.dtype.itemsize))
        for axis in reversed(cells):
            size, tile = self.shape[axis], tiles[axis]
            if room < size:
                part = math.ceil(tile / math.ceil(tile / max(1, 4 * room)))
                chunks[axis] = room // tile * tile or part
            room = room // size if room >= size else 0
        return tuple(chunks)

    def read(self) -> np.ndarray:
        values = self.values.compute() if is_dask(self.values) else self.values
        return values.toarray() if is_sparse(values) else values

    def vector(self) -> Values:
        if not self.shape or self.shape[1:] not in ((), (1,)):
            raise InputError(f"{self.name} has shape {self.shape}; give one value per row")
        values = self.read()
        return values if values.ndim == 1 else values[:, 0]

    def source(self) -> Source:
        if len(self.shape) != 2:
            raise InputError(
                f"{self.name} has shape {self.shape}, but features must be 2-D, with a row per "
                "point. Use reshape(-1, 1) for one feature"
            )
        source = self._source()
        if source.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} holds {source.dtype} values, but features must be real numbers. "
                "Convert them, or leave out the columns of text and dates"
            )
        return source

    def _source(self) -> Source:
        values = self.lazy()
        if type(values) is np.ndarray and values.dtype.isbuiltin == 1 and values.dtype != object:
            return MemorySource(values, self.name)
        if is_dask(values) and is_sparse(values._meta):  # a plan needs the count of non-zeros
            values = values.compute()
        if is_sparse(values):
            return MemorySource(canonical(values), self.name)
        if is_dask(values):
            if np.isnan(values.shape).any():
                values = values.copy().compute_chunk_sizes()  # which works in place
            if isinstance(values._meta, np.ma.MaskedArray):
                floats = values if values.dtype.kind == "f" else values.astype(float)
                values = floats.map_blocks(unmasked, meta=np.empty((0, 0), floats.dtype))
            return DaskSource(values, self.name)
        if mapped := MemmapSource.of(values, self.name):
            return mapped
        values = unmasked(unboxed(values))
        if readable(values.dtype).itemsize > values.itemsize:
            values = values.astype(readable(values.dtype))
        return MemorySource(values, self.name)


def from_array_like(values: Any, name: str) -> Node:
    if is_a(values, "torch", "Tensor"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    if isinstance(values, np.ndarray):
        return Array(np.asarray(values) if isinstance(values, np.matrix) else values, name)
    try:
        # NumPy would spell out a gap among texts, and make every text as wide as the longest.
        has_text = isinstance(values, list | tuple) and str in set(map(type, values))
        array = np.asarray(values, object if has_text else None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array with rows of one length ({error})") from None
    rounded = array.ndim == 1 and array.dtype.kind == "f" and (np.abs(array) >= 2**53).any()
    return Array(np.array(values, object) if rounded or array.dtype.kind == "U" else array, name)


def is_dask(values: Tensor) -> bool:
    return not isinstance(values, np.ndarray) and is_a(values, "dask.array", "Array")


def is_sparse(values: Tensor) -> bool:
    return not isinstance(values, np.ndarray) and is_a(
        values, "scipy.sparse", "sparray", "spmatrix"
    )


def canonical(matrix: Tensor) -> Rows:
    """Return a sparse matrix as CSR with sorted, distinct indices, leaving the original alone."""
    from scipy import sparse

    rows = sparse.csr_array(matrix)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def unmasked(values: np.ndarray) -> np.ndarray:
    """Return a plain array, with NaN for masked numbers."""
    if values.dtype.kind in "biuf" and np.ma.is_masked(values):
        return np.ma.filled(values if values.dtype.kind == "f" else values.astype(float), np.nan)
    return np.asarray(values)


def unboxed(values: np.ndarray) -> np.ndarray:
    """Return Python numbers and gaps as a masked numeric array, and any other array as it is."""
    if values.dtype.kind != "O" or isinstance(next(values.flat, None), str):
        return values
    cells = values.ravel().tolist()
    others = (cell for cell in cells if not isinstance(cell, Number | np.bool_))
    if not all(np.ndim(cell) == 0 and is_missing(cell) for cell in others):
        return values
    gaps = np.array(list(map(is_missing, cells)), bool)
    if gaps.all():
        return values
    numbers = np.array([False if gap else cell for cell, gap in zip(cells, gaps, strict=True)])
    numbers = numbers.astype(float) if numbers.dtype.kind == "O" else numbers
    return np.ma.masked_array(numbers, gaps).reshape(values.shape)


def is_encoded(attrs: dict[str, Any]) -> bool:
    """Tell whether attributes say, by the CF conventions, that values are not as stored."""
    return bool(CF_ATTRIBUTES & attrs.keys()) or " since " in str(attrs.get("units"))


def decoded(values: Tensor, attrs: dict[str, Any]) -> Tensor:
    """Apply the scale, the offset and the no-data value. A Dask array stays lazy."""
    xarray = require("xarray", "xarray")
    encoded = xarray.Dataset({"values": (list(map(str, range(values.ndim))), values, attrs)})
    return xarray.decode_cf(encoded, decode_coords=False, decode_timedelta=False)["values"].data
