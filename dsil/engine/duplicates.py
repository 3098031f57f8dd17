"""Equal rows in one cluster are one row with a weight, and are scored once."""

from dataclasses import replace

import numpy as np

from dsil.engine.job import Points
from dsil.engine.layouts import numbered, ranges
from dsil.engine.runner import Runner
from dsil.engine.staging import reading_size
from dsil.inputs.source import Rows, Source
from dsil.kernels.hashing import row_hashes
from dsil.labels import LEFT_OUT, Labels

SKETCH = 2048
"""So many of the least hashes tell the number of distinct rows to about 2%."""
WORTHWHILE = 0.85
BYTES_PER_ROW = 64
"""What the search takes on the client. A quarter of it stays, as weights and codes."""


def sketch(values: Rows, codes: np.ndarray) -> np.ndarray:
    """Return the least distinct hashes of some rows, in 63 bits. Those of pieces can be joined."""
    return smallest((_hashes(values, codes, 0) >> 1).view(np.int64))


def smallest(hashes: np.ndarray) -> np.ndarray:
    if len(hashes) > 8 * SKETCH:  # most are too large to be worth sorting
        few = np.unique(hashes[hashes < 2**63 // len(hashes) * 2 * SKETCH])
        hashes = few if len(few) >= SKETCH else hashes
    ascending = np.sort(hashes)
    return ascending[np.diff(ascending, prepend=-1) > 0][:SKETCH]


def are_many(sketch: np.ndarray, n: int) -> bool:
    """Tell from the sketch of n rows whether merging them would pay."""
    distinct = len(sketch) if len(sketch) < SKETCH else SKETCH * 2.0**63 / sketch[-1]
    return 0 < distinct < WORTHWHILE * n


def merge(points: Points, runner: Runner) -> tuple[Points, np.ndarray]:
    """Leave out repeated rows, and add their weight to the first. Return each row's first too.

    Rows are equal if two independent hashes of 64 bits are.
    """
    source, codes, runner = points.source, points.labels.codes, runner.near(points.source)
    n, step = len(codes), reading_size(source, runner).batch_rows
    shared = runner.share(source), runner.share(codes), step
    spans = ranges(source, max(step, n // (4 * runner.machine.slots)))
    one, other = np.hstack(runner.map("hashing", _hash_range, [(*shared, *s) for s in spans]))
    order = np.argsort(one)
    one, other = one[order], other[order]
    starts = np.flatnonzero(np.append(True, (one[1:] != one[:-1]) | (other[1:] != other[:-1])))
    first = np.empty(n, np.int32)
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=n))
    weights = np.bincount(first, points.weights, n).astype(float)
    labels = Labels(np.where(weights > 0, codes, np.int32(LEFT_OUT)), points.labels.names)
    return replace(points, labels=labels, weights=weights), first


def _hash_range(source: Source, codes: np.ndarray, step: int, start: int, stop: int) -> np.ndarray:
    pieces = numbered(source, start, stop, step)
    return np.hstack([[_hashes(v, codes[rows], seed) for seed in (0, 1)] for rows, v in pieces])


def _hashes(values: Rows, codes: np.ndarray, seed: int) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return row_hashes(values, codes, seed)
    stored = row_hashes(values.data[:, None], values.indices.astype(np.int32), seed)
    totals = np.diff(np.append(np.uint64(0), np.cumsum(stored))[values.indptr])
    return row_hashes(totals[:, None], codes, seed)
