"""The coordinates in which one cluster is summarised, for dense rows and for sparse ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dsil.inputs.source import Rows, Sparse
from dsil.kernels import leaves, sparse

RANDOM_AXES = 32
"""Wide rows are split along their main axes, and so many random ones that mix all the rest."""
FOLDED = 1024
"""Sparse columns are added up at random into this many, before their axes are found."""


@dataclass(frozen=True, repr=False)
class Frame(ABC):
    """Rows become points: about a centre, in a unit that is their usual distance from it."""

    centre: np.ndarray
    unit: float
    basis: np.ndarray | None
    """Takes wide points to their sketch: random axes, main axes and the column of ones."""

    @staticmethod
    def of(sample: Rows, axes: int) -> "Frame":
        """Return a cluster's frame with so many main axes, from several times as many rows."""
        narrow = sample if isinstance(sample, np.ndarray) else _folded(sample).toarray()
        centre = np.quantile(narrow, 0.5, axis=0, method="lower").astype(float)
        lengths = np.linalg.norm(narrow - centre, axis=1)
        unit = float(np.median(lengths) or lengths.mean() or np.abs(centre).max() or 1)
        basis = None
        axes = axes if narrow is sample else min(axes, FOLDED // 2)
        if narrow.shape[1] > axes + RANDOM_AXES:
            # An outlier counts as one ordinary row.
            offsets = (narrow - centre) / lengths.clip(unit)[:, None]
            basis = _basis(offsets.astype(np.float32), axes)
        return (DenseFrame if narrow is sample else SparseFrame)(centre, unit, basis)

    @abstractmethod
    def points(self, values: Rows, index: np.ndarray | None = None) -> Rows:
        """Return all rows as points, or those with some numbers."""

    @abstractmethod
    def sketch(self, points: Rows, first: int = 0) -> np.ndarray:
        """Return the points on the axes from `first` on, in float32, with a last column of ones."""

    @abstractmethod
    def merged(
        self, points: Rows, weights: np.ndarray, pieces: np.ndarray, totals: np.ndarray
    ) -> tuple[Rows, np.ndarray]:
        """Return each piece's centroid, and its weighted sum of squares about that."""

    @abstractmethod
    def summer(
        self, centres: Rows, squares: np.ndarray, shares: np.ndarray
    ) -> Callable[[Rows], np.ndarray]:
        """Return a function from points to their three sums over these leaves."""

    @abstractmethod
    def rounding(self, points: Rows) -> np.ndarray:
        """Return how far rounding can move a point's mean distance, besides a relative 1e-6."""


class DenseFrame(Frame):
    def points(self, values: np.ndarray, index: np.ndarray | None = None) -> np.ndarray:
        return leaves.localised(values, self.centre, self.unit, index)

    def sketch(self, points: np.ndarray, first: int = 0) -> np.ndarray:
        return points if self.basis is None else points @ self.basis[:, first:]

    def merged(
        self, points: np.ndarray, weights: np.ndarray, pieces: np.ndarray, totals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        centres, squares = leaves.merged(points, weights, pieces, totals)
        return centres, np.bincount(pieces, weights * squares)

    def summer(
        self, centres: np.ndarray, squares: np.ndarray, shares: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        members = centres.copy()
        members[:, -1] = squares
        return partial(leaves.dense_sums, leaves=members, weights=shares)

    def rounding(self, points: np.ndarray) -> np.ndarray:
        return 3e-7 * np.sqrt(np.einsum("ij,ij->i", points, points))


class SparseFrame(Frame):
    """Points are not centred, which would fill them. The centre is that of the folded rows."""

    def points(self, values: Sparse, index: np.ndarray | None = None) -> Sparse:
        return (values if index is None else values[index]) / self.unit

    def sketch(self, points: Sparse, first: int = 0) -> np.ndarray:
        assert self.basis is not None
        basis = self.basis[:-1, first:-1].astype(float)
        return leaves.localised(_folded(points) @ basis, self.centre @ basis / self.unit, 1)

    def merged(
        self, points: Sparse, weights: np.ndarray, pieces: np.ndarray, totals: np.ndarray
    ) -> tuple[Sparse, np.ndarray]:
        shares = weights / totals[pieces]
        centres = type(points)((shares, (pieces, np.arange(len(pieces))))) @ points
        squares = np.bincount(pieces, weights * _norms(points)) - totals * _norms(centres)
        return centres, squares.clip(0)

    def summer(
        self, centres: Sparse, squares: np.ndarray, shares: np.ndarray
    ) -> Callable[[Sparse], np.ndarray]:
        # A start for every column, used or not, could outweigh the leaves.
        used = np.flatnonzero(np.bincount(centres.indices))
        by_column = sparse.compressed(centres[:, used].tocsc())
        return partial(_sparse_sums, used, by_column, _norms(centres), squares, shares)

    def rounding(self, points: Sparse) -> np.ndarray:
        return 2e-7 * np.sqrt(_norms(points))  # the root of the rounding in float64 squares


def _sparse_sums(
    used: np.ndarray,
    by_column: sparse.Compressed,
    norms: np.ndarray,
    squares: np.ndarray,
    shares: np.ndarray,
    points: Sparse,
) -> np.ndarray:
    sums, rows = np.empty((3, points.shape[0])), sparse.compressed(points[:, used])
    leaves.sparse_sums(rows, _norms(points), by_column, norms, squares, shares, sums)
    return sums


def _norms(points: Sparse) -> np.ndarray:
    rows = np.repeat(np.arange(points.shape[0]), np.diff(points.indptr))
    return np.bincount(rows, points.data**2, points.shape[0])


def _folded(values: Sparse) -> Sparse:
    """Add each column, with a random sign, to one of a few. Distances keep their expected size."""
    hashes = (values.indices.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) >> 40
    signed = np.where(hashes % 2, values.data, -values.data)
    columns = (hashes * FOLDED >> 24).astype(values.indices.dtype)
    return type(values)((signed, columns, values.indptr), (values.shape[0], FOLDED))


def _basis(offsets: np.ndarray, axes: int) -> np.ndarray:
    d, random = offsets.shape[1], np.random.default_rng(0)
    start = offsets.T @ random.standard_normal((len(offsets), axes), np.float32)
    main = np.linalg.qr(offsets.T @ (offsets @ start))[0]
    mixed = random.standard_normal((d, RANDOM_AXES), np.float32) / RANDOM_AXES**0.5
    basis = np.zeros((d + 1, RANDOM_AXES + axes + 1), np.float32)
    basis[:-1, :-1], basis[-1, -1] = np.hstack([mixed - main @ (main.T @ mixed), main]), 1
    return basis
