"""Move rows that do not fit in memory through scratch.

They are grouped in two passes, as in an external sort: each range of the input is written as a
sorted run, and each part of the output is put together from one slice of every run.
"""

from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

import numpy as np

from dsil import planning
from dsil.engine.layouts import ranges
from dsil.engine.runner import Runner
from dsil.errors import stop_if_cancelled
from dsil.inputs.source import Source, stack

if TYPE_CHECKING:
    from dsil.storage.scratch import Scratch


def spill(source: Source, runner: Runner, sizing: planning.Sizing) -> Source:
    """Copy a Dask array, or a source whose own chunks are too tall for a task, into scratch."""
    from dsil.storage.scratch import ScratchRows

    array = source.to_dask()
    if array is None:
        return copy(source, runner, sizing.shuffle_rows, sizing.batch_rows)
    scratch, name = runner.open_scratch(), uuid4().hex
    runner.map("checking", scratch.prove, [()] * runner.machine.processes)
    # Every task writes whole chunks of its own, and cuts only rows: columns are merged on reading.
    n, d = source.shape
    rows, width = min(n, sizing.batch_rows), max(array.chunks[1])
    tall = max(1, max(array.chunks[0]) // rows) * rows
    target = scratch.create_array(name, (n, d), source.dtype, chunks=(rows, width))
    runner.compute(array.rechunk((tall, width)).store(target, lock=False, compute=False))
    stored = ScratchRows(scratch.location, name, array)
    stored.edges = np.append(np.arange(0, n, rows), n)
    return stored


def copy(source: Source, runner: Runner, rows: int, step: int) -> Source:
    """Copy a source into scratch, about `rows` to a task and `step` at a time."""
    from dsil.storage.scratch import Chain

    scratch, name = runner.open_scratch(), uuid4().hex
    calls = [(source, i, j, step, scratch, f"{name}-{i}") for i, j in ranges(source, rows)]
    copies = runner.near(source).map("copying", _copy_range, calls)
    return Chain([part for parts in copies for part in parts])


def sort(source: Source, order: np.ndarray, runner: Runner, rows: int) -> Source:
    """Write row `order[i]` to place i in scratch, with at most `rows` in a task."""
    from dsil.storage.scratch import Chain

    scratch, name = runner.open_scratch(), uuid4().hex
    places = inverse(order, source.shape[0])
    cuts = np.array(planning.even_blocks(len(order), rows).cuts)
    shared = runner.share(source), runner.share(cuts), scratch, name
    spans = [(i, j) for i, j in ranges(source, rows * 2 // 3) if places[i:j].max() >= 0]
    calls = [(*shared, i, runner.share(places[i:j])) for i, j in spans]
    runs = runner.share(tuple(runner.map("sorting", _write_run, calls)))
    parts = [(runs, part, scratch, name) for part in range(len(cuts) - 1)]
    return Chain(runner.map("grouping", _write_part, parts))


def inverse(order: np.ndarray, n: int) -> np.ndarray:
    """Return the place of each of n rows in an order; -1 for those that it lacks."""
    places = np.full(n, -1, np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


class _Run(NamedTuple):
    """A range of the input, sorted by place; `starts` is where each part of the output begins."""

    values: Source
    places: Source
    starts: np.ndarray


def _write_run(
    source: Source, cuts: np.ndarray, scratch: "Scratch", name: str, start: int, places: np.ndarray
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


def _write_part(runs: tuple[_Run, ...], part: int, scratch: "Scratch", name: str) -> Source:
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
) -> list[Source]:
    pieces = enumerate(source.scan(start, stop, step))
    return [scratch.write(f"{name}-{number}", values) for number, values in pieces]
