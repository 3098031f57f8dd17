"""Proven bounds on the mean distance to a cluster, to skip the ones that cannot be the nearest.

docs/method.md has the proofs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from dsil.kernels import race, spread, tiles
from dsil.kernels.formulas import Formula, Squared
from dsil.kernels.jit import frozen
from dsil.kernels.spread import ROUNDING
from dsil.metrics import spectrum
from dsil.metrics.base import Batch, Metric
from dsil.metrics.centroids import Centroids

if TYPE_CHECKING:
    from dsil.metrics.tiled import Tiled

Screened = tuple[np.ndarray, np.ndarray]
Batches = Callable[[], Iterator[Batch]]
"""Reads some whole clusters, in order, as often as it is called."""

T = TypeVar("T")

TABLE_CELLS = 2**17


@dataclass(frozen=True, repr=False)
class Bounds:
    """Every field has an entry per cluster."""

    @classmethod
    def of(cls, metric: Metric, batches: Batches, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        """Summarise clusters of these sizes, with `ranks` principal axes each (-1: do not look)."""
        raise NotImplementedError

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return _concatenated(parts)

    def screen(self, metric: Metric, rows: Batch) -> Screened:
        """Return which clusters may be each row's nearest, (k, rows), and an upper bound on b."""
        raise NotImplementedError

    def lower(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        """Return the best lower bound there is on the mean distance to one cluster."""
        raise NotImplementedError

    def bracket(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        """Return a lower bound, a guess and an upper bound of the same, (3, rows)."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class CentroidBounds(Bounds):
    """Bounds that start from a row's distances to all centroids."""

    centroids: Centroids

    def screen(self, metric: Metric, rows: Batch) -> Screened:
        k = len(self.centroids.clusters)
        step = max(1, TABLE_CELLS // k // 64) * 64
        need, upper = np.empty((k, len(rows)), bool), np.empty(len(rows))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            need[:, part], upper[part] = self._screen(metric, rows.values[part], rows.codes[part])
        return need, upper

    def _screen(self, metric: Metric, values: np.ndarray, codes: np.ndarray) -> Screened:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class MomentBounds(CentroidBounds):
    """Euclidean bounds, from the mean m and the variance v of the squared distance to a member.

    With y a member and q the row, both less the centroid, and r = |y|^2:
    m = |q|^2 + E r, and v = Var r - 4 q . E[r y] + 4 q' Cov(y) q.
    """

    variance: np.ndarray
    """Var r"""
    skew: np.ndarray
    """E[r y]"""
    largest: np.ndarray
    """At least the largest eigenvalue of Cov(y). This and the next two are in units of E r."""
    rest: np.ndarray
    axes: np.ndarray
    """Matrices A, such that q' Cov(y) q is at most rest |q|^2 + |q A|^2."""

    @classmethod
    def of(cls, metric: Metric, batches: Batches, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        centroids = reduce(add, map(Centroids.of, batches()))
        count, d = centroids.anchor.shape
        variance, skew, (largest, rest) = np.zeros(count), np.zeros((count, d)), np.ones((2, count))
        axes = np.empty(count, object)
        axes.fill(np.empty((d, 0), np.float32))
        seen, scatter = np.zeros(count, int), 0.0
        for batch in batches():
            places = (batch.codes - centroids.clusters[0]).astype(np.int32)
            shares, y = batch.weights / centroids.weight[places], np.empty((len(batch), d), "f4")
            centres = centroids.anchor, centroids.shift, centroids.spread
            spread.add_members(frozen(batch.values), places, shares, centres, variance, skew, y)
            for i in np.flatnonzero(ranks[places[batch.edges[:-1]]] >= 0):
                part, c = y[batch.edges[i] : batch.edges[i + 1]], places[batch.edges[i]]
                if len(part) == sizes[c] < d:
                    largest[c], rest[c], axes[c] = spectrum.of_rows(part, ranks[c])
                    continue
                seen[c] += len(part)
                scatter += (part.T @ part).astype(float)
                if seen[c] == sizes[c]:
                    largest[c], rest[c], axes[c] = spectrum.of_covariance(scatter, ranks[c])
                    scatter = 0.0
        return cls(centroids, variance, skew, largest + ROUNDING, rest + ROUNDING, axes)

    def _screen(self, metric: Metric, values: np.ndarray, codes: np.ndarray) -> Screened:
        points, slack = self._rounded
        if values.itemsize <= 4 and (slack <= 1e-3 * self.centroids.spread).all():
            squares = _distances(Squared(), values.astype(np.float32, copy=False), points)
        else:
            squares, slack = self.centroids.squares(values), np.zeros_like(slack)
        need, upper = np.empty(squares.shape, bool), np.full(len(values), np.inf)
        moments = self.centroids.spread, slack, *self._line
        race.screen(np.ascontiguousarray(squares), frozen(codes), *moments, need, upper)
        return need, np.sqrt(np.maximum(upper, race.SMALLEST_SQUARE))

    @cached_property
    def _rounded(self) -> tuple[np.ndarray, np.ndarray]:
        """The centroids in float32, and what that can move a square by beyond a relative 1e-5."""
        anchor, shift = self.centroids.anchor, self.centroids.shift
        with np.errstate(over="ignore"):  # such centroids belong to float64 rows
            points = (anchor + shift).astype(np.float32)
            return points, 1e5 * np.square((anchor - points) + shift).sum(axis=1)

    @cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        """(base, slope) with v <= base + slope |q|^2, by 2 |q| <= t + |q|^2 / t."""
        t, skew = np.sqrt(2 * self.centroids.spread + race.SMALLEST_SQUARE), self._skew_length
        return self.variance + 2 * skew * t, 4 * self.largest * self.centroids.spread + 2 * skew / t

    @cached_property
    def _skew_length(self) -> np.ndarray:
        unit = (self.centroids.spread + race.SMALLEST_SQUARE) ** 1.5
        return np.linalg.norm(self.skew / unit[:, None], axis=1) * unit

    def lower(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        return self.bracket(metric, values, cluster)[0]

    def bracket(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        c, centroids, out = cluster, self.centroids, np.empty((3, len(values)))
        scaled, squares = np.empty(values.shape, np.float32), np.empty(len(values))
        centre = centroids.anchor[c], centroids.shift[c], centroids.spread[c]
        spread.scaled_offsets(frozen(values), *centre, scaled, squares)
        skew = self._skew_length[c]
        along = scaled @ np.column_stack([(self.skew[c] / (skew or 1)).astype("f4"), self.axes[c]])
        spread.bracket(squares, along, centre[2], self.variance[c], skew, self.rest[c], out)
        return out


@dataclass(frozen=True, repr=False)
class ConvexBounds(CentroidBounds):
    """For a distance that is convex, as every norm is: the mean is at least that to the centroid.

    By the triangle inequality it is at most that plus the radius, times the formula's `stretch`.
    """

    radius: np.ndarray
    """The mean distance from the members to the centroid."""
    slack: np.ndarray
    """How far rounding the centroid to one float can move a distance."""

    @classmethod
    def of(cls, metric: Metric, batches: Batches, sizes: np.ndarray, ranks: np.ndarray) -> Self:
        centroids = reduce(add, map(Centroids.of, batches()))
        count, d = centroids.anchor.shape
        radius = np.zeros(count)
        for batch in batches():
            places = batch.codes - centroids.clusters[0]
            offsets, _ = centroids.offsets(batch.values, places)
            lengths = _distances(_formula(metric), offsets, np.zeros((1, d)))[0]
            radius += np.bincount(places, batch.weights * lengths, count) / centroids.weight
        sizes = np.abs(centroids.anchor).sum(axis=1) + np.abs(centroids.shift).sum(axis=1)
        return cls(centroids, radius, sizes * 1e-15)

    def _screen(self, metric: Metric, values: np.ndarray, codes: np.ndarray) -> Screened:
        apart = _distances(_formula(metric), values, self.centroids.anchor + self.centroids.shift)
        upper = (apart + (self.radius + self.slack)[:, None]) * _formula(metric).stretch
        upper[np.arange(len(upper))[:, None] == codes] = np.inf
        upper = upper.min(axis=0)
        return apart - self.slack[:, None] <= upper * (1 + race.MARGIN), upper

    def lower(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        centroid = self.centroids.anchor[[cluster]] + self.centroids.shift[[cluster]]
        return _distances(_formula(metric), values, centroid)[0] - self.slack[cluster]

    def bracket(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        lower, radius = self.lower(metric, values, cluster).clip(0), self.radius[cluster]
        upper = (lower + radius + 2 * self.slack[cluster]) * _formula(metric).stretch
        return np.array([lower, np.hypot(lower, radius), upper])


def _formula(metric: Metric) -> Formula:
    return cast("Tiled", metric).formula


def _distances(formula: Formula, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    edges = np.arange(len(points) + 1)
    return tiles.cluster_sums(formula, values, points, np.ones(len(points)), edges)[0][:, 0]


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
