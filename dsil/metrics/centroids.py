"""Each cluster's weight, centroid and spread, from batches in any order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dsil.inputs.source import Rows, as_sparse
from dsil.kernels import moments, sparse, tiles
from dsil.kernels.formulas import Formula, Squared, SquaredToCentroid
from dsil.kernels.jit import frozen
from dsil.labels import encode
from dsil.metrics.base import Batch
from dsil.metrics.transforms import dense


@dataclass(frozen=True, repr=False)
class Centroids:
    """Cluster `clusters[c]` has its centroid at `anchor[c] + shift[c]`.

    The anchor is one of its rows, so duplicates lie at exactly 0 from their centroid.
    """

    clusters: np.ndarray
    weight: np.ndarray
    anchor: np.ndarray
    shift: np.ndarray
    spread: np.ndarray
    """The mean squared distance from the centroid."""

    @classmethod
    def of(cls, batch: Batch) -> "Centroids":
        present = encode(batch.codes)
        codes, values, weights = present.codes, batch.values, batch.weights
        weight = np.bincount(codes, weights)
        first = present.first_rows()
        anchor = dense(values[first]).astype(float)
        if not isinstance(values, np.ndarray):
            return cls(present.names, weight, anchor, *_sparse(batch, codes, weight, anchor))
        shift, squares = _dense(batch, codes, weight, anchor)
        spread = np.bincount(codes, weights / weight[codes] * squares)
        if (squares[first] > 100 * spread).any():  # offsets from an outlier would be rounded
            nearest = np.lexsort((squares, codes))[np.cumsum(sizes := np.bincount(codes)) - sizes]
            anchor = values[nearest].astype(float)
            shift, _ = _dense(batch, codes, weight, anchor)
        return cls(present.names, weight, anchor, shift, spread)

    def __add__(self, other: "Centroids") -> "Centroids":
        clusters = np.union1d(self.clusters, other.clusters)
        ours, theirs = (np.searchsorted(clusters, side.clusters) for side in (self, other))
        weight, spread = np.zeros((2, len(clusters)))
        anchor, shift = np.zeros((2, len(clusters), self.anchor.shape[1]))
        anchor[theirs] = other.anchor
        weight[ours], spread[ours] = self.weight, self.spread
        anchor[ours], shift[ours] = self.anchor, self.shift
        before = weight[theirs]
        weight[theirs] += other.weight
        share = other.weight / weight[theirs]
        gap = (other.anchor - anchor[theirs]) + (other.shift - shift[theirs])
        shift[theirs] += share[:, None] * gap
        heavier = np.flatnonzero(share > 0.5)  # its anchor is the nearer to the joint centroid
        anchor[theirs[heavier]] = other.anchor[heavier]
        shift[theirs[heavier]] = (other.shift - (before / weight[theirs])[:, None] * gap)[heavier]
        with np.errstate(over="ignore", invalid="ignore"):  # only squared metrics keep it finite
            between = share * np.einsum("cf,cf->c", gap, gap)
            spread[theirs] = (1 - share) * (spread[theirs] + between) + share * other.spread
        return Centroids(clusters, weight, anchor, shift, spread)

    def offsets(self, values: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row minus the centroid at its place, and the squared length of that."""
        offsets, squares = np.empty(values.shape), np.empty(len(values))
        places = places.astype(np.int32)
        moments.deviations(frozen(values), places, self.anchor, self.shift, offsets, squares)
        return offsets, squares

    def squares(self, values: Rows) -> np.ndarray:
        """Return the squared distances from rows to all centroids, (clusters, rows)."""
        count = len(self.clusters)
        if isinstance(values, np.ndarray):
            values, edges = values.astype(float, copy=False), np.arange(count + 1)
            formula, points = self._operands
            return tiles.cluster_sums(formula, values, points, np.ones(count), edges)[0][:, 0]
        squares = np.empty((values.shape[0], count))
        sparse.to_centroids(sparse.compressed(values), *self._by_feature, squares)
        return squares.T

    @cached_property
    def _operands(self) -> tuple[Formula, np.ndarray]:
        """One float per coordinate, unless its rounding would show beside a cluster's spread."""
        rounded = self.anchor + self.shift
        lost = (self.anchor - rounded) + self.shift
        if (np.einsum("cf,cf->c", lost, lost) <= 1e-26 * self.spread).all():
            return Squared(), rounded
        return SquaredToCentroid(), np.stack([self.anchor, self.shift], 2).reshape(len(lost), -1)

    @cached_property
    def _by_feature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        norms = np.square(self.anchor + self.shift).sum(axis=1)
        return self.anchor.T.copy(), self.shift.T.copy(), norms


def _dense(
    batch: Batch, codes: np.ndarray, weight: np.ndarray, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shift, and each row's squared distance from its centroid."""
    values, shift, squares = frozen(batch.values), np.zeros_like(anchor), np.empty(len(codes))
    moments.add_shifts(values, codes, frozen(batch.weights), anchor, shift)
    shift /= weight[:, None]
    moments.deviations(values, codes, anchor, shift, np.empty_like(shift[:1]), squares)
    return shift, squares


def _sparse(
    batch: Batch, codes: np.ndarray, weight: np.ndarray, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return shift and spread: the stored values one by one, the implicit zeros in bulk."""
    stored = as_sparse(batch.values).tocoo()
    owners, weights = codes[stored.row], batch.weights[stored.row]
    cells = owners * np.int64(anchor.shape[1]) + stored.col

    def by_cell(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cells, terms, anchor.size).reshape(anchor.shape)

    zeros = weight[:, None] - by_cell(weights)
    offsets = stored.data - anchor.ravel()[cells]
    shift = (by_cell(weights * offsets) - zeros * anchor) / weight[:, None]
    squares = np.bincount(owners, weights * (offsets - shift.ravel()[cells]) ** 2, len(weight))
    return shift, (squares + (zeros * (anchor + shift) ** 2).sum(axis=1)) / weight
