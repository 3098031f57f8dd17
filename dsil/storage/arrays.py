"""One array of a result, written, read and hashed a chunk at a time."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import zarr

from dsil.inputs.location import Location

TEXT = np.dtypes.StringDType()
CHUNK_ROWS = 2**20
TEXT_CHUNK_ROWS = 2**16


def digest(values: np.ndarray) -> str:
    """Return the SHA-256 of the little-endian bytes, or for text of its JSON list."""
    dtype = _stored_type(values)
    return _digest((chunk for _, chunk in _chunks(values, dtype)), dtype)


def write_array(location: Location, name: str, values: np.ndarray, dimensions: list[str]) -> str:
    """Store numbers and times as they are, and anything else as text. Return the digest."""
    dtype = _stored_type(values)
    array = zarr.create_array(
        location.zarr_store(read_only=False),
        name=name,
        shape=values.shape,
        dtype=str if dtype == TEXT else dtype,
        chunks=(_chunk_rows(values, dtype), *values.shape[1:]),
        dimension_names=dimensions,
        compressors=None if dtype.kind == "f" else "auto",  # noise does not compress
        config={"write_empty_chunks": True},
    )

    def written() -> Iterator[np.ndarray]:
        for rows, chunk in _chunks(values, dtype):
            array[rows] = chunk
            yield chunk

    return _digest(written(), dtype)


def read_array(location: Location, name: str, expected: str, *, keep: bool) -> np.ndarray | None:
    """Return an array, or None if it is damaged. Without `keep`, only check: it is empty."""

    def chunks() -> Iterator[Any]:
        for start in range(0, array.shape[0], array.chunks[0]):
            rows = slice(start, start + array.chunks[0])
            chunk = array[rows]
            if keep:
                values[rows] = chunk
            yield chunk

    try:
        array = zarr.open_array(location.zarr_store(), path=name, mode="r", zarr_format=3)
        values = np.empty(
            array.shape if keep else 0, object if array.dtype == TEXT else array.dtype
        )
        return values if _digest(chunks(), array.dtype) == expected else None
    except (FileNotFoundError, ValueError, RuntimeError):  # absent, or does not decode
        return None


def _stored_type(values: np.ndarray) -> np.dtype:
    if values.dtype.kind in "biufMm":
        return values.dtype
    if values.dtype.kind == "O":
        types = set(map(type, values))
        if types in ({bool}, {float}):
            return np.dtype(types.pop())
        if types == {int} and values.min() >= -(2**63) and values.max() < 2**63:
            return np.dtype(np.int64)
    return TEXT


def _chunk_rows(values: np.ndarray, dtype: np.dtype) -> int:
    """Return an even share of the rows, since a short last chunk is stored at full size."""
    most = TEXT_CHUNK_ROWS if dtype == TEXT else max(1, CHUNK_ROWS // max(1, values[:1].size))
    rows = max(1, len(values))
    return -(-rows // -(-rows // most))


def _chunks(values: np.ndarray, dtype: np.dtype) -> Iterator[tuple[slice, np.ndarray]]:
    step = _chunk_rows(values, dtype)
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        yield rows, values[rows].astype(dtype, copy=False)


def _digest(chunks: Iterable[np.ndarray], dtype: np.dtype) -> str:
    if dtype == TEXT:
        sha = hashlib.sha256(b"[")
        for number, chunk in enumerate(chunks):
            sha.update(b", " * (number > 0) + json.dumps(chunk.tolist())[1:-1].encode())
        sha.update(b"]")
    else:
        sha = hashlib.sha256()
        for chunk in chunks:
            sha.update(np.ascontiguousarray(chunk, dtype.newbyteorder("<")).view(np.uint8).data)
    return sha.hexdigest()
