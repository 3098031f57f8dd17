"""Put the features where tasks can read them cheaply, reading each value a fixed number of times.

Rows that fit are copied into memory. Otherwise they are grouped through scratch in two passes, as
in an external sort: each range of the input is written as a sorted run, and each part of the
output is put together from one slice of every run.
"""

import hashlib
import socket
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from dsil import planning
from dsil.engine.session import Session
from dsil.engine.stages import numbered
from dsil.engine.tasks import Call
from dsil.errors import InputError, stop_if_cancelled
from dsil.inputs.failures import retrying
from dsil.inputs.source import MemorySource, Rows, Source, stack
from dsil.metrics.transforms import dense

if TYPE_CHECKING:
    from dsil.storage.scratch import Scratch, Stored


def ranges(source: Source, rows: int) -> list[tuple[int, int]]:
    """Cut a source into ranges of about this many rows that waste no reading."""
    return list(pairwise(planning.even_blocks(source.shape[0], rows, source.edges).cuts))


def reading_size(source: Source, session: Session, as_float: bool = False) -> planning.Sizing:
    """Return the sizing for a pass that only reads, perhaps into dense float64 batches."""
    working = 8 * source.shape[1] if as_float else source.row_bytes
    demand = planning.Demand(source.shape[0], source.row_bytes, working + 32)
    return planning.size(demand, session.runner.machine)


def settle(source: Source, session: Session) -> Source:
    """Return the same rows in a source that is cheap to read again, by ranges of any size."""
    if source.resident:
        return source
    sizing = reading_size(source, session)
    runner = session.runner
    if source.deferred and sizing.in_memory:
        return MemorySource(np.asarray(retrying(runner.compute, source.to_dask())), source.name)
    if not source.deferred and runner.machine.remote:
        runner.require(SameSource(source, retrying(_glance, source)))
    if sizing.in_memory:
        # The grouped copy comes on top of this one.
        if runner.machine.remote or source.nbytes > sizing.spare:
            return source
        return retrying(arrange, source, None, sizing.batch_rows)
    longest = 0 if source.edges is None else np.diff(source.edges).max()
    if not source.deferred and longest <= sizing.shuffle_rows:
        return source
    return _spill(source, session, sizing)


def _spill(source: Source, session: Session, sizing: planning.Sizing) -> Source:
    """Copy a source whose own chunks are too tall for a task into scratch."""
    from dsil.storage.scratch import Stored

    array = source.to_dask()
    if array is None:
        return _copy(source, session, sizing.shuffle_rows, sizing.batch_rows)
    scratch, name = session.scratch, uuid4().hex
    session.runner.all([Call(scratch.prove)] * session.runner.machine.processes)
    # Every task writes whole chunks of its own, and cuts only rows: columns are merged on reading.
    n, d = source.shape
    rows, width = min(n, sizing.batch_rows), max(array.chunks[1])
    tall = max(1, max(array.chunks[0]) // rows) * rows
    target = scratch.create_array(name, (n, d), source.dtype, chunks=(rows, width))
    session.runner.compute(array.rechunk((tall, width)).store(target, lock=False, compute=False))
    stored = Stored(scratch.location, name, array)
    stored.edges = np.append(np.arange(0, n, rows), n)
    return stored


def place(
    source: Source, order: np.ndarray | None, session: Session, sizing: planning.Sizing
) -> Any:
    """Return the rows in an order, or as they are, as a source or a stand-in that calls take."""
    runner = session.runner
    # Where only the client has the rows and only workers run tasks, they must cross over.
    crossing = source.resident and runner.machine.remote
    if order is not None and source.resident:
        source = Reordered(source, order)
        if sizing.in_memory:
            source = MemorySource(source.read(0, len(order)))
    elif order is not None and sizing.in_memory:
        return runner.share(Call(arrange, source, runner.share(order), sizing.batch_rows))
    elif order is not None:
        source = _chain(_shuffle(source, order, session, sizing.shuffle_rows))
    if crossing and not sizing.in_memory:
        source = _copy(source, session, sizing.shuffle_rows, sizing.shuffle_rows)
    return runner.share(source)


def _copy(source: Source, session: Session, rows: int, step: int) -> Source:
    """Copy a source into scratch, about `rows` to a task and `step` at a time."""
    scratch, name = session.scratch, uuid4().hex
    calls = [
        Call(_copy_range, source, start, stop, step, scratch, f"{name}-{start}")
        for start, stop in ranges(source, rows)
    ]
    copies = session.watch("copying", calls, runner=session.near(source))
    return _chain([part for parts in copies for part in parts])


def _chain(parts: list["Stored"]) -> Source:
    from dsil.storage.scratch import Chain

    return Chain(parts)


class Reordered(Source):
    """Rows in memory, gathered as they are read."""

    resident = True

    def __init__(self, source: Source, order: np.ndarray) -> None:
        self.source, self.order = source, order
        self.shape, self.dtype = (len(order), source.shape[1]), source.dtype
        self.nonzeros = source.nonzeros

    def read(self, start: int, stop: int) -> Rows:
        return self.take(np.arange(start, stop))

    def take(self, rows: np.ndarray) -> Rows:
        rows = self.order[rows]
        if isinstance(self.source, MemorySource):
            return self.source.take(rows)
        ascending = np.argsort(rows)
        return self.source.take(rows[ascending])[np.argsort(ascending)]


def arrange(source: Source, order: np.ndarray | None, step: int) -> MemorySource:
    """Read a source once, into memory, with row `order[i]` in place i."""
    n, d = source.shape
    pieces = (piece for span in ranges(source, step) for piece in numbered(source, *span, 2 * step))
    if source.nonzeros is not None:
        values = stack([piece for _, piece in pieces])
        return MemorySource(values if order is None else values[order], source.name)
    places = None if order is None else _inverse(order, n)
    values = np.empty((n if order is None else len(order), d), source.dtype)
    for rows, piece in pieces:
        if places is None:
            values[rows] = piece
        else:
            kept = places[rows] >= 0
            values[places[rows][kept]] = piece if kept.all() else piece[kept]
    return MemorySource(values, source.name)


def _inverse(order: np.ndarray, n: int) -> np.ndarray:
    places = np.full(n, -1)
    places[order] = np.arange(len(order))
    return places


def _shuffle(source: Source, order: np.ndarray, session: Session, rows: int) -> list["Stored"]:
    runner, scratch, name = session.runner, session.scratch, uuid4().hex
    places = _inverse(order, source.shape[0])
    cuts = np.array(planning.even_blocks(len(order), rows).cuts)
    shared_source, shared_cuts = runner.share(source), runner.share(cuts)
    calls = [
        Call(_write_run, shared_source, i, runner.share(places[i:j]), shared_cuts, scratch, name)
        for i, j in ranges(source, rows * 2 // 3)
        if places[i:j].max() >= 0
    ]
    runs = runner.share(tuple(session.watch("sorting", calls)))
    calls = [Call(_write_part, runs, part, scratch, name) for part in range(len(cuts) - 1)]
    return session.watch("grouping", calls)


@dataclass(frozen=True, repr=False)
class _Run:
    """A range of the input, sorted by place; `starts` is where each part of the output begins."""

    values: "Stored"
    places: "Stored"
    starts: np.ndarray


def _write_run(
    source: Source, start: int, places: np.ndarray, cuts: np.ndarray, scratch: "Scratch", name: str
) -> _Run:
    order = np.argsort(places)[np.count_nonzero(places < 0) :]
    values, places = source.read(start, start + len(places))[order], places[order]
    # A reader takes one slice, so chunks of half a slice keep its waste within bounds.
    chunk = max(len(order) // (2 * len(cuts)), 2**16 // source.row_bytes, 1)
    return _Run(
        scratch.write(f"{name}-run-{start}", values, chunk),
        scratch.write(f"{name}-places-{start}", places[:, None], max(chunk, 4096)),
        np.searchsorted(places, cuts).astype(np.int32),
    )


def _write_part(runs: tuple[_Run, ...], part: int, scratch: "Scratch", name: str) -> "Stored":
    values, places = [], []
    for run in runs:
        stop_if_cancelled()
        start, stop = run.starts[part : part + 2].tolist()
        if stop > start:
            values.append(run.values.read(start, stop))
            places.append(run.places.read(start, stop)[:, 0])
    joined = stack(values)
    values.clear()
    joined = joined[np.argsort(np.concatenate(places))]
    return scratch.write(f"{name}-part-{part}", joined)


def _copy_range(
    source: Source, start: int, stop: int, step: int, scratch: "Scratch", name: str
) -> list["Stored"]:
    pieces = enumerate(source.scan(start, stop, step))
    return [scratch.write(f"{name}-{number}", values) for number, values in pieces]


@dataclass(frozen=True, repr=False)
class SameSource:
    """Proves that a worker finds at a path what the client found there."""

    source: Source
    expected: str

    def __call__(self) -> None:
        try:
            same = _glance(self.source) == self.expected
        except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
            same = False
        if not same:
            raise InputError(
                f"the worker on {socket.gethostname()} does not see the same {self.source.name} "
                "as the client. Put the data on a disk or in a bucket that all workers share"
            )


def _glance(source: Source) -> str:
    rows = np.unique(np.linspace(0, source.shape[0] - 1, 3).astype(int))
    return hashlib.sha256(dense(source.take(rows)).tobytes()).hexdigest()
