"""Rows with their clusters, as tasks read them: in the input's order, or grouped by cluster."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from dsil.errors import stop_if_cancelled
from dsil.inputs.source import Rows, Source
from dsil.metrics.base import Batch
from dsil.planning import even_blocks


def ranges(source: Source, rows: int) -> list[tuple[int, int]]:
    """Cut a source into ranges of about this many rows that waste no reading."""
    if rows >= source.shape[0]:
        return [(0, source.shape[0])]
    return list(pairwise(even_blocks(source.shape[0], rows, source.edges).cuts))


def numbered(source: Source, start: int, stop: int, step: int) -> Iterator[tuple[slice, Rows]]:
    """Yield a range of a source in pieces, with their row numbers, until the run is cancelled."""
    for values in source.scan(start, stop, step):
        stop_if_cancelled()
        yield slice(start, start + values.shape[0]), values
        start += values.shape[0]


@dataclass(frozen=True, repr=False)
class Layout(ABC):
    source: Source
    weights: np.ndarray | None
    step: int
    """The most rows in a batch."""
    of_members: bool
    """Whether these are the rows that are summed over, so that a place identifies a member."""

    @abstractmethod
    def codes_at(self, places: np.ndarray) -> np.ndarray: ...

    @property
    def span(self) -> tuple[int, int]:
        return 0, self.source.shape[0]

    def batches(self, start: int, stop: int, most: int | None = None) -> Iterator[Batch]:
        """Yield the rows of a range that are in a cluster, in batches of even size."""
        if stop <= start:
            return
        step = -(-(stop - start) // -(-(stop - start) // (most or self.step)))
        for rows, values in numbered(self.source, start, stop, step):
            batch = self._batch(values, np.arange(rows.start, rows.stop))
            if batch.codes.min() < 0:
                batch = batch.take(np.flatnonzero(batch.codes >= 0))
            if len(batch):
                yield batch

    def take(self, places: np.ndarray) -> Batch:
        """Return the rows at some ascending places."""
        stop_if_cancelled()
        return self._batch(self.source.take(places), places)

    def _batch(self, values: Rows, places: np.ndarray) -> Batch:
        weights = np.ones(len(places)) if self.weights is None else self.weights[places]
        return Batch(
            values, self.codes_at(places), weights, places=places if self.of_members else None
        )


@dataclass(frozen=True, repr=False)
class InputOrder(Layout):
    codes: np.ndarray

    def codes_at(self, places: np.ndarray) -> np.ndarray:
        return self.codes[places]


@dataclass(frozen=True, repr=False)
class Grouped(Layout):
    """Cluster c is rows `edges[c]` to `edges[c + 1]`."""

    edges: np.ndarray
    shifts: np.ndarray | None = None

    def codes_at(self, places: np.ndarray) -> np.ndarray:
        if len(places) <= 1024:
            return self.edges[1:].searchsorted(places, side="right").astype(np.int32)
        first, last = self.edges.searchsorted(places[[0, -1]], side="right") - 1
        counts = np.diff(places.searchsorted(self.edges[first : last + 2]))
        return np.repeat(np.arange(first, last + 1, dtype=np.int32), counts)

    @property
    def span(self) -> tuple[int, int]:
        return int(self.edges[0]), int(self.edges[-1])

    def window(self, clusters: slice) -> "Grouped":
        """Return the same rows with only some clusters, whose codes then count from 0."""
        return replace(self, edges=self.edges[clusters.start : clusters.stop + 1])

    def clusters(self, codes: np.ndarray) -> Batch:
        """Return all rows of some clusters, given in ascending order."""
        if len(codes) == len(self.sizes):
            return self._batch(self.source.read(*self.span), np.arange(*self.span))
        sizes = self.sizes[codes]
        ends = np.cumsum(sizes)
        start, stop = int(self.edges[codes[0]]), int(self.edges[codes[-1] + 1])
        if stop - start == ends[-1]:
            stop_if_cancelled()
            return self._batch(self.source.read(start, stop), np.arange(start, stop))
        return self.take(np.arange(ends[-1]) + np.repeat(self.edges[codes] - ends + sizes, sizes))

    def _batch(self, values: Rows, places: np.ndarray) -> Batch:
        batch = super()._batch(values, places)
        return batch if self.shifts is None else replace(batch, shifts=self.shifts[places])

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.edges[1:] - self.edges[:-1]
