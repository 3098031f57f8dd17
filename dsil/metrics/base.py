"""What the engine hands to a metric, and what it asks of one."""

import math
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from dsil.inputs.source import Rows
from dsil.kernels.columns import transposed
from dsil.metrics.transforms import Transform, peaks

if TYPE_CHECKING:
    from dsil.metrics.bounds import Bounds

FEW_ROWS = 512
"""Halving so few rows again would cost more in calls than it saves in pairs."""


@dataclass(frozen=True, repr=False)
class Batch:
    """Some rows with their clusters. A batch of members is grouped by cluster."""

    values: Rows
    codes: np.ndarray
    weights: np.ndarray
    shifts: np.ndarray | None = None
    """For centroids, which no float may hold exactly: what to add to `values`."""
    places: np.ndarray | None = None
    """The rows' ascending numbers among the members, by which a row is told from its duplicates.
    None for rows that are no members."""

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, index: np.ndarray) -> "Batch":
        """Return the rows with these distinct, ascending numbers."""
        return self if len(index) == len(self) else self._picked(index)

    def part(self, start: int, stop: int) -> "Batch":
        return self if start == 0 and stop >= len(self) else self._picked(slice(start, stop))

    def _picked(self, index: np.ndarray | slice) -> "Batch":
        shifts, places = (None if a is None else a[index] for a in (self.shifts, self.places))
        return Batch(self.values[index], self.codes[index], self.weights[index], shifts, places)

    def through(self, transform: Transform) -> "Batch":
        values = transform(self.values, self.shifts)
        return Batch(values, self.codes, self.weights, None, self.places)

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each cluster of a grouped batch starts, and where the last one ends."""
        inner = np.flatnonzero(self.codes[1:] != self.codes[:-1]) + 1
        return np.concatenate(([0], inner, [len(self)]))

    @cached_property
    def columns(self) -> np.ndarray:
        """The values as (columns, rows)."""
        return transposed(self.values)


@dataclass(kw_only=True, repr=False)
class Metric:
    """A dissimilarity, fitted to one data set.

    Sums are in a working unit that keeps them within floating-point range: the user's distance is
    2^`exponent` times as large.
    """

    transform: Transform
    exponent: float = 0
    bounds: "type[Bounds] | None" = None
    floor: float = 0
    """Where no one scale holds all the data: the mean below which terms may have underflowed."""

    algorithm = "pairwise tiles"
    symmetric = False
    """Whether `mutual` and `within` are there, to use each distance for both its ends."""
    pairwise = True
    degree = 1
    """The power of the features' unit that a distance is in."""
    cost = 1.0
    """Time per pair and feature, where that of Euclidean float32 is 1."""
    batch_bytes = 16 * 10**6
    """Larger batches are no faster."""

    def prepare(self, batch: Batch) -> Batch:
        return batch.through(self.transform)

    def sums(
        self, rows: Batch, members: Batch, need: np.ndarray | None = None
    ) -> tuple[np.ndarray, int]:
        """Return the weighted sums, (clusters of members, rows), and the pairs evaluated.

        Where `need`, of the same shape, is false, the sum may be skipped and given as inf.
        """
        raise NotImplementedError

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return each left row's sum over the right rows, and each right row's over the left."""
        raise NotImplementedError

    def within(self, rows: Batch) -> tuple[np.ndarray, int]:
        """Return each row's sum over the batch, which is of one cluster, and the pairs."""
        if len(rows) <= FEW_ROWS:
            return self._within_few(rows)
        left, right = rows.part(0, len(rows) // 2), rows.part(len(rows) // 2, len(rows))
        (first, ours), (second, theirs) = self.within(left), self.within(right)
        sums = np.concatenate([first, second]) + np.concatenate(self.mutual(left, right))
        return sums, ours + theirs + len(left) * len(right)

    def _within_few(self, rows: Batch) -> tuple[np.ndarray, int]:
        sums, pairs = self.sums(rows, rows)
        return sums[0], pairs

    def self_distance(self, rows: Batch) -> np.ndarray | float:
        """Return d(x, x), which the sums include and a(i) must not."""
        return 0.0

    def doubtful(self, rows: Batch, scale: np.ndarray) -> np.ndarray:
        """Return the rows whose distances, of about `scale`, the transform may have rounded."""
        if self.transform.exact:
            return np.empty(0, np.intp)
        return np.flatnonzero(peaks(rows.values) * 1e-5 > scale ** (1 / self.degree))

    def reach(self, raw: Batch) -> np.ndarray:
        """Return how far rows as stored are from the transform's origin."""
        return peaks(self.transform(raw.values))

    def centred_on(self, origin: np.ndarray) -> Self:
        """Return the same metric, at its most precise near one row as stored."""
        moved = copy(self)
        moved.transform = self.transform.centred_on(origin)
        return moved

    def as_points(self, values: Rows) -> Rows:
        """Return rows as stored in a space where k-means sees this metric's geometry.

        They are floats, may have more columns than the rows, and keep their gaps as NaN.
        """
        points = self.transform.points(values)
        return points if points.dtype.kind == "f" else points.astype(float)

    @property
    def model_bytes(self) -> int:
        """The memory that every process needs to hold this metric."""
        return 2 * self.transform.nbytes  # once more while it is received

    def in_user_units(self, distances: np.ndarray) -> np.ndarray:
        if not self.exponent:
            return distances
        whole = math.floor(self.exponent)
        with np.errstate(over="ignore"):
            return np.ldexp(distances * 2 ** (self.exponent - whole), whole)
