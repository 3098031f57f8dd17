"""Zarr reads an absent chunk as the fill value, so a half-copied store looks like zeros."""

import asyncio
import math
from itertools import islice
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.sync import sync

from dsil.errors import InputError


def require_chunks(array: zarr.Array, name: str, values: np.ndarray | None) -> None:
    """Refuse an array with an absent chunk, unless it holds labels whose `values` explain that."""
    if array.size <= 1:
        return
    present = _stored_chunks(array)
    if present.all() or (values is not None and _is_unwritten_run(array, present, values)):
        return
    whole = np.asarray(present.reshape(len(present), -1).all(axis=1))
    first = int(np.argmin(whole))
    last = first + int(np.argmax(np.append(whole[first:], True)))
    rows = first * array.chunks[0], min(last * array.chunks[0], array.shape[0]) - 1
    raise InputError(
        f"rows {rows[0]} to {rows[1]} of {name} lack stored chunks, as in a half-copied store. "
        f"Copy it again, or if they do hold only the fill value ({array.fill_value}), which Zarr "
        "does not write, say fill_absent=True (--fill-absent)"
    )


def _stored_chunks(array: zarr.Array) -> np.ndarray:
    """Return whether each chunk is stored, looking into the index of each shard."""
    outer = array.shards or array.chunks
    inner = tuple(shard // chunk for shard, chunk in zip(outer, array.chunks, strict=True))
    grid = tuple(-(-size // step) for size, step in zip(array.shape, outer, strict=True))
    present = np.zeros(np.multiply(grid, inner), bool)

    async def look(place: tuple[int, ...]) -> None:
        path = array.store_path / array.metadata.encode_chunk_key(place)
        box = tuple(slice(i * size, (i + 1) * size) for i, size in zip(place, inner, strict=True))
        if array.shards is None:
            # Over HTTP, only `get` tells a failure from an absence.
            first_byte = RangeByteRequest(0, 1)
            present[box] = await path.exists() or await path.get(byte_range=first_byte) is not None
            return
        # The index has an offset and a length per chunk, with every bit set for an absent one.
        metadata: dict[str, Any] = array.metadata.to_dict()
        sharding, size = metadata["codecs"][0]["configuration"], 16 * math.prod(inner)
        stored = size + 4 * (len(sharding["index_codecs"]) > 1)  # with its checksum
        at_start = sharding["index_location"] == "start"
        request = RangeByteRequest(0, stored) if at_start else SuffixByteRequest(stored)
        if (index := await path.get(byte_range=request)) is not None:
            entries = np.frombuffer(index.to_bytes()[:size], np.int64)
            present[box] = entries.reshape(*inner, 2)[..., 0] != -1

    async def look_everywhere() -> None:
        places = np.ndindex(grid)
        while some := list(islice(places, 64)):
            await asyncio.gather(*map(look, some))

    sync(look_everywhere())
    counts = (-(-size // step) for size, step in zip(array.shape, array.chunks, strict=True))
    return present[tuple(map(slice, counts))]


def _is_unwritten_run(array: zarr.Array, present: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether labels are grouped, so that the absent chunks lie within the run of zeros.

    A run that goes on into stored chunks at both its ends shows that. One that ends with an absent
    chunk is believed only of sorted labels that all change where a chunk ends.
    """
    if present.size != len(present) or not present.any() or values.dtype.kind not in "biuf":
        return False
    values, step = values.ravel(), array.chunks[0] * math.prod(array.shape[1:])
    filled = values == (array.fill_value or 0)
    start, stop = int(filled.argmax()), len(filled) - int(filled[::-1].argmax())
    if not filled[start:stop].all() or not filled.any():
        return False
    stored = present.ravel()
    if (start == 0 or stored[start // step]) and (
        stop == len(values) or stored[(stop - 1) // step]
    ):
        return True
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return bool((changes % step == 0).all() and (values[changes] > values[changes - 1]).all())
