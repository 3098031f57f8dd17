"""Moments of leaves, and sums from rows to leaves.

A leaf stands for some members by their weight w, their centroid mu and their mean squared radius r.
From a row x, their mean squared distance is m = |x - mu|^2 + r.

Dense points end in a column of ones, so that a quadratic form in them needs only one matrix.
"""

import numpy as np

from dsil.kernels import tiles
from dsil.kernels.formulas import Squared, Totals
from dsil.kernels.jit import frozen, jit, jit_sums
from dsil.kernels.sparse import Compressed
from dsil.kernels.vector import Vector


class ToLeaf(Squared):
    """sqrt(m) times 1, r / m and (r / m)^2, for a member whose last column is r."""

    outputs, norms, run = 3, 1, 256

    def finish(self, total: Vector, _: Vector, square: Vector) -> Totals:
        m = (total + square).max(total.limits.tiny)
        rough = m.rough_rsqrt()
        root = m.sqrt(rough)
        inverse = rough * (2 - root * rough)
        first = square * inverse
        return root, first, first * first * inverse


def dense_sums(points: np.ndarray, leaves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sums of `ToLeaf`, (3, points)."""
    return tiles.cluster_sums(ToLeaf(), points, leaves, weights, np.array([0, len(leaves)]))[0][0]


@jit_sums
def sparse_sums(
    rows: Compressed,
    row_norms: np.ndarray,
    by_column: Compressed,
    norms: np.ndarray,
    squares: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the same sums for sparse rows, from the centroids by column and their squared norms."""
    values, columns, starts = rows
    column_values, holders, column_starts = by_column
    products = np.empty(len(norms))
    for i in range(len(starts) - 1):
        products[:] = 0
        for at in range(starts[i], starts[i + 1]):
            x = values[at]
            for held in range(column_starts[columns[at]], column_starts[columns[at] + 1]):
                products[holders[np.uintp(held)]] += x * column_values[np.uintp(held)]
        total = first = second = 0.0
        for j in range(len(norms)):
            m = max(row_norms[i] + norms[j] - 2 * products[j], 1e-300) + squares[j]
            root, share = weights[j] * np.sqrt(m), squares[j] / m
            total, first, second = total + root, first + root * share, second + root * share**2
        out[0, i], out[1, i], out[2, i] = total, first, second


def localised(
    values: np.ndarray, centre: np.ndarray, unit: float, index: np.ndarray | None = None
) -> np.ndarray:
    """Return (values[index] - centre) / unit as float32 points."""
    index = np.arange(len(values)) if index is None else index
    points = np.empty((len(index), len(centre) + 1), np.float32)
    _localise(frozen(values), frozen(index), frozen(centre), 1 / unit, points)
    return points


def merged(
    points: np.ndarray, weights: np.ndarray, pieces: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each piece's centroid, and each point's squared distance from that of its piece."""
    sums, squares = np.zeros((len(totals), points.shape[1])), np.empty(len(points))
    _add_up(frozen(points), frozen(weights), pieces, sums)
    centres = (sums / totals[:, None]).astype(np.float32)
    _measure(frozen(points), pieces, centres, squares)
    return centres, squares


def scatter(
    points: np.ndarray,
    weights: np.ndarray,
    pieces: np.ndarray,
    centres: np.ndarray,
    excess: np.ndarray,
    squares: np.ndarray,
) -> np.ndarray:
    """Return G, such that x G x is the damped variance of the squared distance inside the pieces.

    A point at e from its piece's centroid, whose |e|^2 is `excess` above the piece's r, has a
    squared distance to x that exceeds m by excess + 2 e.(mu - x). Far from the origin, the root
    flattens such a difference. So it is damped as it would be for an x at a distance of 1.
    """
    lifted = np.empty_like(points)
    _lift(frozen(points), frozen(weights), pieces, centres, excess, squares, lifted)
    return (lifted.T @ lifted).astype(float)


@jit
def _localise(
    values: np.ndarray, index: np.ndarray, centre: np.ndarray, scale: float, points: np.ndarray
) -> None:
    for i in range(len(index)):
        row, point = values[index[i]], points[i]
        for f in range(len(centre)):
            point[f] = (row[f] - centre[f]) * scale
        point[len(centre)] = 1


@jit
def _add_up(points: np.ndarray, weights: np.ndarray, pieces: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(points)):
        point, total, weight = points[i], sums[pieces[i]], weights[i]
        for f in range(len(point)):
            total[f] += weight * point[f]


@jit_sums
def _measure(points: np.ndarray, pieces: np.ndarray, centres: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(points)):
        point, centre, total = points[i], centres[pieces[i]], np.float32(0)
        for f in range(len(point)):
            total += (point[f] - centre[f]) ** 2
        out[i] = total


@jit_sums
def _lift(
    points: np.ndarray,
    weights: np.ndarray,
    pieces: np.ndarray,
    centres: np.ndarray,
    excess: np.ndarray,
    squares: np.ndarray,
    lifted: np.ndarray,
) -> None:
    for i in range(len(points)):
        point, centre, out = points[i], centres[pieces[i]], lifted[i]
        along = norm = np.float32(0)
        for f in range(len(point)):
            along += (point[f] - centre[f]) * centre[f]
            norm += centre[f] * centre[f]  # the column of ones adds x's own square
        m, constant = norm + squares[pieces[i]], excess[i] + 2 * along
        root = np.sqrt(m)
        damping = np.sqrt(weights[i] / root) / (root + np.sqrt(max(m + constant, 0)))
        for f in range(len(point)):
            out[f] = (centre[f] - point[f]) * np.float32(2 * damping)
        out[len(point) - 1] = constant * damping
