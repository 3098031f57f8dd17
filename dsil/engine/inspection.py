"""One pass over the features, to refuse bad input before any quadratic work."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add

import numpy as np

from dsil.engine import duplicates
from dsil.engine.job import Points
from dsil.engine.layouts import numbered, ranges
from dsil.engine.runner import Runner
from dsil.engine.staging import reading_size
from dsil.errors import InputError
from dsil.inputs.source import Rows, Source
from dsil.kernels import inspection
from dsil.metrics import precomputed
from dsil.metrics.catalog import Choice

NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True, repr=False)
class Findings:
    """What the rows that have a cluster hold. The digest covers the others too."""

    smallest: float = 1
    largest: float = 1
    with_nan: np.ndarray = field(default_factory=NO_ROWS.copy)
    odd: np.ndarray = field(default_factory=NO_ROWS.copy)
    """The rows that the metric watches for, such as those of zeros."""
    digest: int = 0
    imbalance: np.ndarray | int = 0
    """Of a distance matrix; see `precomputed.audit`."""
    sketch: np.ndarray = field(default_factory=NO_ROWS.copy)
    """See `duplicates.sketch`."""

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            min(self.smallest, other.smallest),
            max(self.largest, other.largest),
            np.concatenate([self.with_nan, other.with_nan]),
            np.concatenate([self.odd, other.odd]),
            (self.digest + other.digest) % 2**64,
            self.imbalance + other.imbalance,
            duplicates.smallest(np.concatenate([self.sketch, other.sketch])),
        )


def inspect(
    points: Points, choice: Choice, runner: Runner, *, digest: bool, sketch: bool = False
) -> Findings:
    source, runner = points.source, runner.near(points.source)
    step = reading_size(source, runner).batch_rows
    inspector = _Inspector(choice, points.labels.codes, points.numbers, digest, sketch)
    shared = runner.share(inspector), runner.share(source), 2 * step
    spans = ranges(source, max(step, source.shape[0] // (16 * runner.machine.slots)))
    return runner.fold("surveying", _Inspector.inspect, [(*shared, *span) for span in spans], add)


@dataclass(frozen=True, repr=False)
class _Inspector:
    choice: Choice
    codes: np.ndarray
    numbers: np.ndarray | None
    digest: bool
    sketch: bool

    def inspect(self, source: Source, step: int, start: int, stop: int) -> Findings:
        pieces = numbered(source, start, stop, step)
        return reduce(add, (self._inspect(values, rows) for rows, values in pieces))

    def _inspect(self, whole: Rows, span: slice) -> Findings:
        rows = span.start + (self.codes[span] >= 0).nonzero()[0]
        values = whole if len(rows) == whole.shape[0] else whole[rows - span.start]
        is_matrix = self.choice.name == "precomputed"
        if is_matrix and self.codes.min() < 0:
            values = values[:, np.flatnonzero(self.codes >= 0)]
        numbers = values if isinstance(values, np.ndarray) else values.data
        smallest, largest = inspection.magnitudes(numbers)
        with_nan = NO_ROWS
        if not np.isfinite(largest):
            if len(infinite := rows[_rows_where(values, np.isinf(numbers))]):
                row = infinite[0] if self.numbers is None else self.numbers[infinite[0]]
                raise InputError(
                    f"row {row} of the features has an infinite value. "
                    "Correct it, or make it NaN and leave the row out with missing='drop'"
                )
            with_nan = _rows_where(values, np.isnan(numbers))
            smallest, largest = inspection.magnitudes(numbers[~np.isnan(numbers)])
        row_check = self.choice.entry.row_check
        odd = np.flatnonzero(row_check.find(values)) if row_check and len(rows) else NO_ROWS
        return Findings(
            smallest,
            largest,
            rows[with_nan],
            rows[np.setdiff1d(odd, with_nan) if len(with_nan) else odd],
            _digest(whole, span.start) if self.digest else 0,
            precomputed.audit(whole, span.start, self.codes >= 0) if is_matrix else 0,
            duplicates.sketch(values, self.codes[rows]) if self.sketch else NO_ROWS,
        )


def _rows_where(values: Rows, holds: np.ndarray) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return np.flatnonzero(holds.any(axis=1))
    return np.unique(np.searchsorted(values.indptr, np.flatnonzero(holds), side="right") - 1)


def _digest(values: Rows, start: int) -> int:
    d = values.shape[1]
    if not isinstance(values, np.ndarray):
        stored = values.tocoo()
        return inspection.digest(stored.data, (stored.row + np.int64(start)) * d + stored.col)
    step = max(1, 2**16 // d)  # keeps the temporaries in the cache
    firsts = range(0, len(values), step)
    return sum(inspection.digest(values[i : i + step], (start + i) * d) for i in firsts) % 2**64
