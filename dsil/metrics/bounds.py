"""Proven bounds on the mean distance to a cluster, to skip the ones that cannot be the nearest.

docs/method.md has the proofs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, Self, TypeVar, cast

import numpy as np

from dsil.kernels import moments, race, tiles
from dsil.kernels.jit import frozen
from dsil.metrics.base import Batch
from dsil.metrics.centroids import Centroids

Batches = Callable[[], Iterator[Batch]]
"""Reads some whole clusters, in order, as often as it is called."""

T = TypeVar("T")

TABLE_CELLS = 2**17


@dataclass(frozen=True, repr=False)
class Bounds:
    """Every array has an entry per cluster."""

    centroids: Centroids

    @classmethod
    def of(cls, metric: Any, batches: Batches, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        """Summarise clusters of these sizes, with `ranks` principal axes each (-1: do not look)."""
        raise NotImplementedError

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return _concatenated(parts)

    def screen(self, metric: Any, rows: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return which clusters may be each row's nearest, (k, rows), and an upper bound on b."""
        k = len(self.centroids.clusters)
        step = max(1, TABLE_CELLS // k // 64) * 64
        need, upper = np.empty((k, len(rows)), bool), np.empty(len(rows))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            need[:, part], upper[part] = self._screen(metric, rows.values[part], rows.codes[part])
        return need, upper

    def _screen(self, metric: Any, values: np.ndarray, codes: np.ndarray) -> Any:
        raise NotImplementedError

    def lower(self, metric: Any, values: np.ndarray, cluster: int) -> np.ndarray:
        """Return the best lower bound there is on the mean distance to one cluster."""
        raise NotImplementedError

    def bracket(self, metric: Any, values: np.ndarray, cluster: int) -> np.ndarray:
        """Return a lower bound, a guess and an upper bound of the same, (3, rows)."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class MomentBounds(Bounds):
    """Euclidean bounds, from the mean m and the variance v of the squared distance to a member.

    With y a member and q the row, both less the centroid, and r = |y|^2:
    m = |q|^2 + E r, and v = Var r - 4 q . E[r y] + 4 q' Cov(y) q.
    """

    variance: np.ndarray
    """Var r"""
    skew: np.ndarray
    """E[r y]"""
    largest: np.ndarray
    """At least the largest eigenvalue of Cov(y)."""
    rest: np.ndarray
    axes: np.ndarray
    """Matrices A, such that q' Cov(y) q is at most rest |q|^2 + |q A|^2."""

    @classmethod
    def of(cls, metric: Any, batches: Batches, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        centroids = reduce(add, map(Centroids.of, batches()))
        count, d = centroids.anchor.shape
        variance, skew, origin = np.zeros(count), np.zeros((count, d)), np.zeros((count, d))
        largest, rest = centroids.spread.copy(), centroids.spread.copy()
        axes = np.empty(count, object)
        axes.fill(np.empty((d, 0)))
        seen, scatter = np.zeros(count, int), 0.0
        for batch in batches():
            places = (batch.codes - centroids.clusters[0]).astype(np.int32)
            y, r = centroids.offsets(batch.values, places)
            shares = batch.weights / centroids.weight[places]
            variance += np.bincount(places, shares * (r - centroids.spread[places]) ** 2, count)
            moments.add_shifts(frozen(y), places, frozen(shares * r), origin, skew)
            y *= np.sqrt(shares)[:, None]
            for i in np.flatnonzero(ranks[places[batch.edges[:-1]]] >= 0):
                part, c = y[batch.edges[i] : batch.edges[i + 1]], places[batch.edges[i]]
                if len(part) == sizes[c] < d:
                    largest[c], rest[c], axes[c] = _spectrum(part @ part.T, ranks[c], part)
                    continue
                seen[c] += len(part)
                scatter += part.T @ part
                if seen[c] == sizes[c]:
                    largest[c], rest[c], axes[c] = _spectrum(scatter, ranks[c])
                    scatter = 0.0
        return cls(centroids, variance, skew, largest, rest, axes)

    def _screen(self, metric: Any, values: np.ndarray, codes: np.ndarray) -> Any:
        squares = np.ascontiguousarray(self.centroids.squares(values))
        need, upper = np.empty(squares.shape, bool), np.full(len(values), np.inf)
        spread = self.centroids.spread
        race.screen(squares, frozen(codes), spread, *self._line, need, upper)
        return need, np.sqrt(np.maximum(upper, race.SMALLEST_SQUARE))

    @cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        """(base, slope) with v <= base + slope |q|^2, by 2 |q| <= t + |q|^2 / t."""
        t = np.sqrt(2 * self.centroids.spread + race.SMALLEST_SQUARE)
        skew = np.linalg.norm(self.skew / t[:, None] ** 3, axis=1) * t**3
        return self.variance + 2 * skew * t, 4 * self.largest + 2 * skew / t

    def lower(self, metric: Any, values: np.ndarray, cluster: int) -> np.ndarray:
        return self._bracket(values, cluster)[0]

    def bracket(self, metric: Any, values: np.ndarray, cluster: int) -> np.ndarray:
        lower, upper, dispersion = self._bracket(values, cluster)
        return np.array([lower, np.maximum(lower, upper * (1 - dispersion / 8)), upper])

    def _bracket(self, values: np.ndarray, c: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the lower bound, the upper bound and v / m^2."""
        q, square = self.centroids.offsets(values, np.full(len(values), c))
        m = square + self.centroids.spread[c]
        along = q @ self.axes[c]
        stretch = self.rest[c] * square + np.einsum("ij,ij->i", along, along)
        v = self.variance[c] - 4 * (q @ self.skew[c]) + 4 * stretch
        dispersion = v.clip(0) / m.clip(race.SMALLEST_SQUARE) ** 2
        lower = np.sqrt(np.maximum(square, m / (1 + dispersion))) * (m > race.SMALLEST_SQUARE)
        return lower, np.sqrt(m), dispersion


def _spectrum(gram: Any, rank: int, rows: np.ndarray | None = None) -> tuple[Any, Any, np.ndarray]:
    """Return `largest`, `rest` and `axes`, from y'y, or from the smaller y y' of some rows y."""
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1].clip(0), vectors[:, ::-1][:, :rank]
    rest = values[rank] if rank < len(values) else 0.0
    excess = values[:rank] - rest
    if rows is None:
        return values[0], rest, vectors * np.sqrt(excess)
    return values[0], rest, rows.T @ vectors * np.sqrt(excess / values[:rank].clip(5e-324))


@dataclass(frozen=True, repr=False)
class ConvexBounds(Bounds):
    """For a distance that is convex, as every norm is: the mean is at least that to the centroid.

    By the triangle inequality it is at most that plus the radius, times the formula's `stretch`.
    """

    radius: np.ndarray
    """The mean distance from the members to the centroid."""
    slack: np.ndarray
    """How far rounding the centroid to one float can move a distance."""

    @classmethod
    def of(cls, metric: Any, batches: Batches, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        centroids = reduce(add, map(Centroids.of, batches()))
        count, d = centroids.anchor.shape
        radius = np.zeros(count)
        for batch in batches():
            places = batch.codes - centroids.clusters[0]
            offsets, _ = centroids.offsets(batch.values, places)
            lengths = _distances(metric, offsets, np.zeros((1, d)))[0]
            radius += np.bincount(places, batch.weights * lengths, count) / centroids.weight
        sizes = np.abs(centroids.anchor).sum(axis=1) + np.abs(centroids.shift).sum(axis=1)
        return cls(centroids, radius, sizes * 1e-15)

    def _screen(self, metric: Any, values: np.ndarray, codes: np.ndarray) -> Any:
        apart = _distances(metric, values, self.centroids.anchor + self.centroids.shift)
        upper = (apart + (self.radius + self.slack)[:, None]) * metric.formula.stretch
        upper[np.arange(len(upper))[:, None] == codes] = np.inf
        upper = upper.min(axis=0)
        return apart - self.slack[:, None] <= upper * (1 + race.MARGIN), upper

    def lower(self, metric: Any, values: np.ndarray, cluster: int) -> np.ndarray:
        centroid = self.centroids.anchor[[cluster]] + self.centroids.shift[[cluster]]
        return _distances(metric, values, centroid)[0] - self.slack[cluster]

    def bracket(self, metric: Any, values: np.ndarray, cluster: int) -> np.ndarray:
        lower, radius = self.lower(metric, values, cluster).clip(0), self.radius[cluster]
        upper = (lower + radius + 2 * self.slack[cluster]) * metric.formula.stretch
        return np.array([lower, np.hypot(lower, radius), upper])


def _distances(metric: Any, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    edges = np.arange(len(points) + 1)
    return tiles.cluster_sums(metric.formula, values, points, np.ones(len(points)), edges)[0][:, 0]


def _concatenated(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    columns = ([getattr(part, field.name) for part in parts] for field in fields(parts[0]))
    return type(parts[0])(*map(_concatenated, columns))


def sliced(record: T, part: slice) -> T:
    """Slice every array in a record, such as bounds or a batch, and leave its other fields."""
    if is_dataclass(record):
        values = (sliced(getattr(record, field.name), part) for field in fields(record))
        return cast(T, type(record)(*values))  # type: ignore[misc]
    return record[part] if getattr(record, "ndim", 0) else record  # type: ignore[index]
