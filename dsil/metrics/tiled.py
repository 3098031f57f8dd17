"""Metrics that evaluate pairs with a compiled formula."""

import math
from dataclasses import dataclass, field

import numpy as np

from dsil.inputs.source import as_sparse
from dsil.kernels import products, sparse, tiles
from dsil.kernels.formulas import Euclidean, Formula
from dsil.kernels.products import ByProduct, Frame
from dsil.kernels.vector import SPARE_ADDERS
from dsil.metrics.base import Batch, Metric

Need = np.ndarray | None


@dataclass(kw_only=True, repr=False)
class Tiled(Metric):
    formula: Formula

    symmetric = True

    def __post_init__(self) -> None:
        self.cost = self.formula.cost * np.dtype(self.transform.dtype).itemsize / 4

    def operands(self, members: Batch) -> np.ndarray:
        """Return the members as the formula takes them."""
        return members.values

    def sums(self, rows: Batch, members: Batch, need: Need = None) -> tuple[np.ndarray, int]:
        sums, pairs = tiles.cluster_sums(
            self.formula, rows.values, self.operands(members), members.weights, members.edges, need
        )
        return sums[:, 0], pairs

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = tiles.mutual_sums(
            self.formula, left.values, left.weights, self.operands(right), right.weights
        )
        return ours[0], theirs[0]

    def within(self, rows: Batch) -> tuple[np.ndarray, int]:
        far = tiles.triangle_sums(self.formula, rows.values, self.operands(rows), rows.weights)[0]
        return far + self._near(rows), tiles.triangle_pairs(rows.values)

    def _near(self, rows: Batch) -> np.ndarray:
        return tiles.diagonal_sums(self.formula, rows.values, self.operands(rows), rows.weights)


@dataclass(kw_only=True, repr=False)
class TiledEuclidean(Tiled):
    """Euclidean by the product form where that is faster, and by differences where it is unsafe.

    Both sides are centred on the members' mean. The kernel also sums 1 / distance, which tells
    how far rounding can have moved a row's sum; rows that it may have harmed are summed again.
    """

    formula: Formula = field(default_factory=Euclidean)

    def sums(self, rows: Batch, members: Batch, need: Need = None) -> tuple[np.ndarray, int]:
        if not _product_pays(rows, members) or (need is not None and need.mean() < 0.5):
            return super().sums(rows, members, need)
        x, y = _centred(rows, members)
        formula, edges = ByProduct(), members.edges
        sums, pairs = tiles.cluster_sums(formula, x, y, members.weights, edges, need)
        return self._repaired(sums, x[:, -1], rows, members), pairs

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        if not _product_pays(left, right):
            return super().mutual(left, right)
        x, y = _centred(left, right)
        ours, theirs = tiles.mutual_sums(ByProduct(), x, left.weights, y, right.weights)
        return (
            self._repaired(ours[None], x[:, -1], left, right)[0],
            self._repaired(theirs[None], y[:, -1], right, left)[0],
        )

    def within(self, rows: Batch) -> tuple[np.ndarray, int]:
        if not _product_pays(rows, rows):
            return super().within(rows)
        x, y = _centred(rows, rows)
        sums = tiles.triangle_sums(ByProduct(), x, y, rows.weights)
        # By differences, so that a row is at exactly 0 from itself.
        sums[0] += self._near(rows) / math.sqrt(2)
        return self._repaired(sums[None], x[:, -1], rows, rows)[0], tiles.triangle_pairs(
            rows.values
        )

    def _repaired(
        self, sums: np.ndarray, norms: np.ndarray, rows: Batch, members: Batch
    ) -> np.ndarray:
        """Take (clusters, 2, rows), the sums of `ByProduct`. Return safe sums of distances."""
        distances, harmed = sums[:, 0] * math.sqrt(2), _harmed(sums[:, 0], sums[:, 1], norms)
        redo = np.flatnonzero(harmed.any(axis=0))
        if len(redo):
            again = super().sums(rows.take(redo), members, harmed[:, redo])[0]
            distances[:, redo] = np.where(harmed[:, redo], again, distances[:, redo])
        return distances


def _product_pays(rows: Batch, members: Batch) -> bool:
    d, clusters = rows.values.shape[1], len(members.edges) - 1
    many = min(len(rows), len(members)) >= 512 and len(members) >= 32 * clusters
    if SPARE_ADDERS:  # differences cost nothing there, but the short runs of float32 do
        return many and d >= (48 if clusters == 1 else 64) and rows.values.dtype == np.float32
    return many and d >= (24 if clusters == 1 else 64)


def sample_of(members: Batch) -> np.ndarray:
    """Return enough rows to show about where the middle is, and each cluster's wide columns."""
    golden = np.arange(max(128, 8 * len(members.edges))) * 0.6180339887 % 1  # follows no period
    return members.values[(golden * len(members)).astype(int)]


def _centred(rows: Batch, members: Batch) -> tuple[np.ndarray, np.ndarray]:
    frame = Frame.of(sample_of(members))
    layout = frame.centre, frame.moves()
    y = products.centred(members.values, *layout)
    return y if rows is members else products.centred(rows.values, *layout), y


def _harmed(distances: np.ndarray, inverses: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """Mark the sums whose relative error, eps |x|^2 sum(1 / d) / sum(d), may be too large."""
    limits = np.finfo(norms.dtype)
    allowed = 1.5 if limits.bits == 32 else 1e4
    return ~((norms + limits.tiny / limits.eps) * inverses <= allowed * distances)


@dataclass(kw_only=True, repr=False)
class TiledRussellRao(Tiled):
    def self_distance(self, rows: Batch) -> np.ndarray:
        """A row differs from itself in every feature that it lacks."""
        d = rows.values.shape[1] - 1
        return (d - rows.values[:, -1]) / d


@dataclass(kw_only=True, repr=False)
class SparsePairs(Metric):
    """Euclidean or Manhattan between wide, sparse rows."""

    squared: bool
    cost: float

    algorithm = "sparse pairs"
    symmetric = True

    def sums(self, rows: Batch, members: Batch, need: Need = None) -> tuple[np.ndarray, int]:
        return self._both(rows, members)[0], len(rows) * len(members)

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = self._both(left, right)
        return ours[0], theirs

    def _both(self, rows: Batch, members: Batch) -> tuple[np.ndarray, np.ndarray]:
        sums, member_sums = np.empty((len(members.edges) - 1, len(rows))), np.zeros(len(members))
        x, y = as_sparse(rows.values), as_sparse(members.values)
        row_norms, norms = (abs(side).power(1 + self.squared).sum(1) for side in (x, y))
        sparse.pair_sums(
            self.squared,
            sparse.compressed(x),
            row_norms,
            rows.weights,
            sparse.compressed(y),
            sparse.compressed(y.tocsc()),
            norms,
            members.weights,
            members.edges,
            sums,
            member_sums,
        )
        return sums, member_sums
