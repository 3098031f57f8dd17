"""Euclidean sums by integer products, on CPUs that have an instruction for them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dsil.inputs.source import Rows
from dsil.kernels import products, rounded, tiles
from dsil.kernels.products import ByBytes, Frame
from dsil.metrics.base import Batch
from dsil.metrics.tiled import Need, TiledEuclidean, sample_of
from dsil.metrics.transforms import Transform, dense

NOISE = 6.5e-8
"""The largest standard deviation, relative to a sum, that rounding to 16 bits may give it."""
FEWEST_MEMBERS = 14_000
"""With fewer, too little of the rounding cancels for any ordinary row to stay under `NOISE`."""
FEWEST_ROWS = 512
"""With fewer, laying out the members costs more than it saves."""
FARTHEST = 512
"""A member this many times the mean distance from the centre would swamp the float32 part sums."""


@dataclass(frozen=True, repr=False)
class Bytes(Transform):
    """Rows in 8 bits if all their values fit, and otherwise as `dtype`."""

    byte: type[np.int8 | np.uint8] = np.uint8

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        values = dense(values)
        if shifts is None and self.exact:
            with np.errstate(invalid="ignore"):
                narrow = values.astype(self.byte, copy=False)
            if narrow is values or np.array_equal(narrow, values):
                return narrow
        return super().__call__(values, shifts)


@dataclass(kw_only=True, repr=False)
class ByteEuclidean(TiledEuclidean):
    """Between two batches of `Bytes`, squared distances are exact, and their roots float64."""

    def __post_init__(self) -> None:
        self.cost = 0.3

    def as_points(self, values: Rows) -> Rows:
        return self.transform(values).astype(self.transform.dtype, copy=False)

    def sums(self, rows: Batch, members: Batch, need: Need = None) -> tuple[np.ndarray, int]:
        if not _are_bytes(rows, members):
            return super().sums(self._floats(rows), self._floats(members), need)
        x, y = _words(rows, members)
        sums, pairs = tiles.cluster_sums(ByBytes(), x, y, members.weights, members.edges, need)
        return sums[:, 0], pairs

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        if not _are_bytes(left, right):
            return super().mutual(self._floats(left), self._floats(right))
        x, y = _words(left, right)
        ours, theirs = tiles.mutual_sums(ByBytes(), x, left.weights, y, right.weights)
        return ours[0], theirs[0]

    def within(self, rows: Batch) -> tuple[np.ndarray, int]:
        if not _are_bytes(rows):
            return super().within(rows)
        operands = ByBytes(), *_words(rows, rows), rows.weights
        sums = tiles.triangle_sums(*operands)[0] + tiles.diagonal_sums(*operands)
        return sums, tiles.triangle_pairs(operands[1])

    def _floats(self, batch: Batch) -> Batch:
        return replace(batch, values=batch.values.astype(self.transform.dtype, copy=False))


def _are_bytes(*batches: Batch) -> bool:
    return all(batch.values.itemsize == 1 for batch in batches)


def _words(rows: Batch, members: Batch) -> tuple[np.ndarray, np.ndarray]:
    x = products.as_words(rows.values, members=False)
    return x, products.as_words(members.values, members=True)


@dataclass(kw_only=True, repr=False)
class RoundedEuclidean(TiledEuclidean):
    """For float32: sums over many members from 16-bit products, where their noise allows it.

    A few rows try first. If too many of them fail, the whole call stays in float32; otherwise
    only the rows that fail are summed again.
    """

    def sums(self, rows: Batch, members: Batch, need: Need = None) -> tuple[np.ndarray, int]:
        large = len(rows) >= FEWEST_ROWS and len(members) >= FEWEST_MEMBERS
        if large and need is None and len(members.edges) == 2:
            x, y = _Side.pair(rows, members, sample_of(members))
            if x.may_meet(y):
                sums = rounded.sums(x.points, y.points)[0]
                return self._checked(sums, x, y)[None], len(rows) * len(members)
        return super().sums(rows, members, need)

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        if min(len(left), len(right)) >= FEWEST_MEMBERS:
            x, y = _Side.pair(left, right, np.vstack([sample_of(left), sample_of(right)]))
            if x.may_meet(y, mutual=True) and y.may_meet(x, mutual=True):
                ours, theirs = rounded.sums(x.points, y.points, mutual=True)
                return self._checked(ours, x, y), self._checked(theirs, y, x)
        return super().mutual(left, right)

    def within(self, rows: Batch) -> tuple[np.ndarray, int]:
        if len(rows) >= FEWEST_MEMBERS:
            x, _ = _Side.pair(rows, rows, sample_of(rows))
            if x.may_meet(x, mutual=True, triangle=True):
                sums = np.add(*rounded.sums(x.points, x.points, mutual=True, triangle=True))
                sums[0, : len(rows)] += self._within_panels(x) / x.unit
                return self._checked(sums, x, x), tiles.triangle_pairs(rows.values)
        return super().within(rows)

    def _within_panels(self, rows: "_Side") -> np.ndarray:
        """Sum what a triangle leaves out, a few panels at a time so that they stay in the cache."""
        values, weights = rows.batch.values, rows.batch.weights
        parts = np.split(rows.order, range(2048, len(rows.order), 2048))
        some = ((values.take(part, axis=0), weights[part]) for part in parts)
        return np.concatenate([tiles.diagonal_sums(self.formula, v, v, w) for v, w in some])

    def _checked(self, sums: np.ndarray, rows: "_Side", members: "_Side") -> np.ndarray:
        """Take sums and their variances by panel, and return safe sums in the order of the rows."""
        distances, sums = np.empty(len(rows.order)), sums[:, : len(rows.order)]
        distances[rows.order] = sums[0] * members.unit
        if len(redo := np.sort(rows.order[_noisy(sums)])):
            distances[redo] = super().sums(rows.batch.take(redo), members.batch)[0][0]
        return distances


class _Side(NamedTuple):
    """A batch as `rounded` takes it."""

    batch: Batch
    order: np.ndarray
    """Random, so that every group of points is a fair sample of them."""
    points: rounded.Points
    unit: float
    """Of a sum over these points: that of the lengths times that of the weights."""

    @classmethod
    def pair(cls, rows: Batch, members: Batch, sample: np.ndarray) -> tuple["_Side", "_Side"]:
        """Lay out two batches about the middle of a sample of the points that get summed over."""
        frame = Frame.of(sample)
        length = _power_of_two(math.hypot(*frame.spread))

        def side(batch: Batch, seed: int) -> _Side:
            random, weight = np.random.default_rng(seed), _power_of_two(batch.weights.max())
            order = random.permutation(len(batch))
            points = rounded.encode(
                batch.values, batch.weights / weight, order, frame, length, random
            )
            return cls(batch, order, points, length * weight)

        y = side(members, 0)
        return y if rows is members else side(rows, 1), y

    def may_meet(self, members: "_Side", **how: bool) -> bool:
        """Try one panel. A row that fails costs three times one that passes, or six if mutual."""
        radii = np.sqrt(members.points.norms[:, 1])
        if not radii.max() < FARTHEST * radii.mean():
            return False
        first = rounded.Points(*(array[:1] for array in self.points))
        return bool(_noisy(rounded.sums(first, members.points, **how)[0]).mean() <= 1 / 8)


def _power_of_two(value: float) -> float:
    return 2.0 ** math.frexp(value)[1]


def _noisy(sums: np.ndarray) -> np.ndarray:
    return ~(np.isfinite(sums[0]) & (sums[1] < (NOISE * sums[0]) ** 2))
