"""Put the features where tasks can read them cheaply, reading each a fixed number of times."""

import hashlib
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from dsil import planning
from dsil.engine import sorting
from dsil.engine.job import Points
from dsil.engine.layouts import Grouped, InputOrder, Layout, numbered, ranges
from dsil.engine.runner import Runner, Shared
from dsil.errors import InputError
from dsil.inputs.failures import retrying
from dsil.inputs.source import MemorySource, Rows, Source, stack
from dsil.labels import by_cluster
from dsil.metrics.base import Batch
from dsil.metrics.transforms import dense

T = TypeVar("T")

GATHERED_BYTES = 2**23
"""How much of a grouped copy one task writes."""


class Staged(NamedTuple):
    """Points that tasks can read."""

    points: Points
    layout: Shared[Layout]
    order: np.ndarray | None
    """The row in each place of a grouped layout."""

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Return the rows that a range of the layout yields."""
        if self.order is not None:
            return self.order[start:stop]
        return start + np.flatnonzero(self.points.labels.codes[start:stop] >= 0)


def reading_size(source: Source, runner: Runner, as_float: bool = False) -> planning.Sizing:
    """Return the sizing for a pass that only reads, perhaps into dense float64 batches."""
    working = 8 * source.shape[1] if as_float else source.row_bytes
    demand = planning.Demand(source.shape[0], source.row_bytes, working + 32)
    return planning.size(demand, runner.machine)


def make_rereadable(source: Source, runner: Runner, held: int = 0) -> Source:
    """Return the same rows in a source that is cheap to read again, by ranges of any size.

    `held` is the bytes that the caller will need beside a job.
    """
    if source.resident:
        return source
    sizing, remote = reading_size(source, runner), runner.machine.remote
    room = sizing.in_memory and source.nbytes + held <= sizing.spare  # beside the grouped copy
    if source.deferred and room:
        return retrying(runner.hold, source.to_dask(), source.name)
    if source.deferred:
        return sorting.spill(source, runner, sizing)
    if remote:
        runner.require(partial(_require_same, source, retrying(_glance, source)))
    if room and not remote:
        return _read_whole(source, runner, sizing.batch_rows)
    longest = 0 if source.edges is None else np.diff(source.edges).max()
    if sizing.in_memory or longest <= sizing.shuffle_rows:
        return source
    return sorting.spill(source, runner, sizing)


def stage(
    points: Points,
    grouped: bool,
    sizing: planning.Sizing,
    runner: Runner,
    *,
    are_members: bool = True,
) -> Staged:
    """Lay out points for tasks: grouped by cluster, or in the input's order."""
    codes, weights, order = points.labels.codes, points.weights, None
    if grouped:
        order = by_cluster(codes, points.k)[len(codes) - points.n :].astype(np.int32)
        weights = None if weights is None else weights[order]
    source = _place(points.source, order, sizing, runner)
    kind, clusters = (Grouped, points.edges) if grouped else (InputOrder, codes)
    parts = source, runner.share(weights), sizing.batch_rows, are_members, runner.share(clusters)
    return Staged(points, runner.keep("staging", kind, *parts), order)


def over_rows(
    points: Points,
    runner: Runner,
    function: Callable[[Batch], T],
    combine: Callable[[T, T], T],
    step: int = 0,
) -> T:
    """Map a function over batches of the points as stored, and combine the results in order."""
    source, codes, runner = points.source, points.labels.codes, runner.near(points.source)
    step = step or reading_size(source, runner, as_float=source.nonzeros is None).batch_rows
    parts = runner.share(source), runner.share(points.weights), step, True, runner.share(codes)
    shared = runner.keep("staging", InputOrder, *parts), runner.share(function), combine
    spans = ranges(source, max(step, len(codes) // (4 * runner.machine.slots)))
    calls = [(*shared, i, j) for i, j in spans if codes[i:j].max() >= 0]
    return runner.fold("summing", _over_batches, calls, combine)


def _over_batches(
    layout: Layout, function: Callable[[Batch], T], combine: Callable[[T, T], T], *span: int
) -> T:
    return reduce(combine, map(function, layout.batches(*span)))


def _place(
    source: Source, order: np.ndarray | None, sizing: planning.Sizing, runner: Runner
) -> Shared[Source]:
    if order is not None and not source.resident:
        if not sizing.in_memory:
            return runner.share(sorting.sort(source, order, runner, sizing.shuffle_rows))
        shared = runner.share(source), runner.share(order)
        return runner.keep("grouping", _arrange, *shared, sizing.batch_rows)
    if order is not None:
        source = _Reordered(source, order)
        if sizing.in_memory:
            source = _read_whole(
                source, runner.near(source), GATHERED_BYTES // source.row_bytes + 1
            )
    if source.resident and runner.machine.remote and not sizing.in_memory:
        source = sorting.copy(source, runner, sizing.shuffle_rows, sizing.shuffle_rows)
    return runner.share(source)


@dataclass(repr=False)
class _Reordered(Source):
    """Rows in memory, gathered as they are read."""

    source: Source
    order: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = (len(self.order), self.source.shape[1]), self.source.dtype
        self.nonzeros, self.resident = self.source.nonzeros, True

    def read(self, start: int, stop: int) -> Rows:
        return self.take(np.arange(start, stop))

    def take(self, rows: np.ndarray) -> Rows:
        rows = self.order[rows]
        if isinstance(self.source, MemorySource):
            return self.source.take(rows)
        ascending = np.argsort(rows)
        return self.source.take(rows[ascending])[np.argsort(ascending)]


def _read_whole(source: Source, runner: Runner, step: int) -> Source:
    """Copy a source into this process's memory, on all of its threads."""
    n = source.shape[0]
    if source.nonzeros is not None or runner.machine.remote or n <= step:
        return MemorySource(retrying(source.read, 0, n), source.name)
    values = np.empty(source.shape, source.dtype)

    def fill(start: int, stop: int) -> None:
        for rows, piece in numbered(source, start, stop, 2 * step):
            values[rows] = piece

    runner.map("reading", fill, ranges(source, step))
    return MemorySource(values, source.name)


def _arrange(source: Source, order: np.ndarray, step: int) -> Source:
    """Read a source once, into memory, with row `order[i]` in place i."""
    pieces = (piece for span in ranges(source, step) for piece in numbered(source, *span, 2 * step))
    if source.nonzeros is not None:
        return MemorySource(stack([piece for _, piece in pieces])[order])
    places = sorting.inverse(order, source.shape[0])
    values = np.empty((len(order), source.shape[1]), source.dtype)
    for rows, piece in pieces:
        kept = places[rows] >= 0
        values[places[rows][kept]] = piece if kept.all() else piece[kept]
    return MemorySource(values)


def _require_same(source: Source, expected: str) -> None:
    """Check that a worker finds at a path what the client found there."""
    try:
        same = _glance(source) == expected
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
        same = False
    if not same:
        raise InputError(
            f"the worker on {socket.gethostname()} does not see the same {source.name} "
            "as the client. Put the data on a disk or in a bucket that all workers share"
        )


def _glance(source: Source) -> str:
    rows = np.unique(np.linspace(0, source.shape[0] - 1, 3).astype(int))
    return hashlib.sha256(dense(source.take(rows)).tobytes()).hexdigest()
