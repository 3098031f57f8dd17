"""Distances from sparse rows, at a cost set by their stored values and not by their width.

Both kernels start from the norms and correct for the stored values. That cancels for near
neighbours, so these are computed again, term by term.
"""

import numpy as np

from dsil.kernels.jit import jit, jit_sums

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The values, indices and row starts of a CSR array, or the same of a CSC array."""

NEAR = 1e-4


@jit
def to_centroids(
    rows: Compressed, anchor: np.ndarray, shift: np.ndarray, norms: np.ndarray, out: np.ndarray
) -> None:
    """Write the squared distances to the centroids, which are (d, k), into (rows, k)."""
    values, columns, starts = rows
    features, count = anchor.shape
    for i in range(len(out)):
        total = out[i]
        for c in range(count):
            total[c] = norms[c]
        for at in range(starts[i], starts[i + 1]):
            x, high, low = values[at], anchor[columns[at]], shift[columns[at]]
            for c in range(count):
                total[c] += x * (x - 2 * (high[c] + low[c]))
        for c in range(count):
            if total[c] < NEAR * norms[c]:
                total[c], at = 0.0, starts[i]
                for f in range(features):
                    stored = at < starts[i + 1] and columns[at] == f
                    total[c] += (
                        ((values[at] if stored else 0.0) - anchor[f, c]) - shift[f, c]
                    ) ** 2
                    at += stored


@jit
def pair_sums(
    squared: bool,
    rows: Compressed,
    row_norms: np.ndarray,
    row_weights: np.ndarray,
    members: Compressed,
    by_column: Compressed,
    norms: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    sums: np.ndarray,
    member_sums: np.ndarray,
) -> None:
    """Sum Euclidean (if `squared`) or Manhattan distances, by cluster and by member."""
    values, columns, starts = rows
    column_values, holders, column_starts = by_column
    gaps = np.empty(len(norms))
    for i in range(len(row_norms)):
        norm = row_norms[i]
        for j in range(len(gaps)):
            gaps[j] = norm + norms[j]
        for at in range(starts[i], starts[i + 1]):
            x, first, last = values[at], column_starts[columns[at]], column_starts[columns[at] + 1]
            ys, held = column_values[first:last], holders[first:last]
            if squared:
                for h in range(len(ys)):
                    gaps[held[h]] -= 2 * x * ys[h]
            else:
                for h in range(len(ys)):
                    gaps[held[h]] -= abs(x) + abs(ys[h]) - abs(x - ys[h])
        near = 0
        for j in range(len(gaps)):  # counting vectorises, and a search does not
            near += gaps[j] < NEAR * norm
        for j in range(len(gaps) if near else 0):
            if gaps[j] < NEAR * norm:
                gaps[j] = _term_by_term(squared, rows, i, members, j)
        weight = row_weights[i]
        for j in range(len(gaps)):
            gaps[j] = np.sqrt(gaps[j]) if squared else gaps[j]
            member_sums[j] += weight * gaps[j]
        _by_cluster(gaps, weights, edges, sums[:, i])


@jit_sums
def _by_cluster(gaps: np.ndarray, weights: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(out)):
        total = 0.0
        for j in range(np.uint64(edges[c]), np.uint64(edges[c + 1])):
            total += weights[j] * gaps[j]
        out[c] = total


@jit
def _term_by_term(squared: bool, rows: Compressed, i: int, members: Compressed, j: int) -> float:
    xs, x_columns, x_starts = rows
    ys, y_columns, y_starts = members
    a, a_end, b, b_end, total = x_starts[i], x_starts[i + 1], y_starts[j], y_starts[j + 1], 0.0
    while a < a_end or b < b_end:
        has_x = b == b_end or (a < a_end and x_columns[a] <= y_columns[b])
        has_y = a == a_end or (b < b_end and y_columns[b] <= x_columns[a])
        gap = (xs[a] if has_x else 0.0) - (ys[b] if has_y else 0.0)
        total += gap * gap if squared else abs(gap)
        a, b = a + has_x, b + has_y
    return total


def compressed(array: object) -> Compressed:
    """Return the parts of a SciPy array in the types that the kernels are compiled for."""
    values, indices, starts = (getattr(array, part) for part in ("data", "indices", "indptr"))
    return values.astype(float), indices.astype(np.uint32), starts.astype(np.intp)
