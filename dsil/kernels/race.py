"""The race for the nearest cluster: who is still in it, and who leads."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dsil.kernels.jit import frozen, jit

MARGIN = 1e-4
"""A cluster is skipped only if it loses by this much: far more than any rounding error."""
SMALLEST_SQUARE = 2.0**-300
"""Below this, the third power of a mean square underflows, and there is no bound."""
STRETCH = 256


def flattened(table: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a table's memory and the step between its lines, so that padding costs no copy."""
    if table.flags.c_contiguous:
        return frozen(table.reshape(-1)), table.shape[1]
    if table.strides[1] != table.itemsize:
        table = np.ascontiguousarray(table)
    stride = table.strides[0] // table.itemsize
    length = stride * (len(table) - 1) + table.shape[1]
    return as_strided(table, (length,), (table.itemsize,), writeable=False), stride


@jit
def keep_nearest(
    sums: np.ndarray,
    stride: int,
    are_means: bool,
    clusters: np.ndarray,
    totals: np.ndarray,
    groups: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    own: np.ndarray,
    best: np.ndarray,
    neighbor: np.ndarray,
) -> None:
    """Fold sums into each row's own sum or its best mean.

    `sums[c * stride + i]` is from `rows[i]` to `clusters[c]`. Only clusters in the group of the
    row's own compete. A tie goes to the lower code, whatever the order of calls. NaN, once seen,
    stays. Negative totals turn the means round, so that the farthest cluster wins.
    """
    # Contiguous copies and no branches, so that the long loop vectorises.
    mine, leader = np.empty(STRETCH, np.int64), np.empty(STRETCH, np.int64)
    inside, least, home = np.empty(STRETCH), np.empty(STRETCH), np.empty(STRETCH, np.int64)
    for first in range(0, len(rows), STRETCH):
        some = rows[first : first + STRETCH]
        for i, row in enumerate(some):
            mine[i], leader[i], inside[i], least[i] = codes[row], neighbor[row], own[row], best[row]
            home[i] = groups[min(codes[row], len(groups) - 1)]
        for c in range(len(clusters)):
            cluster, total = np.int64(clusters[c]), totals[clusters[c]]
            group = np.int64(groups[cluster])
            divisor, factor = (np.sign(total), abs(total)) if are_means else (total, 1.0)
            line = sums[c * stride + first :]
            for i in range(len(some)):
                mean = line[i] / divisor
                tie = (mean == least[i]) & (cluster < leader[i])
                rival = (mine[i] != cluster) & (home[i] == group)
                wins = rival & ((mean < least[i]) | (mean != mean) | tie)
                inside[i] = line[i] * factor if mine[i] == cluster else inside[i]
                least[i] = mean if wins else least[i]
                leader[i] = cluster if wins else leader[i]
        for i, row in enumerate(some):
            neighbor[row], own[row], best[row] = leader[i], inside[i], least[i]


@jit
def screen(
    squares: np.ndarray,
    codes: np.ndarray,
    spread: np.ndarray,
    slack: np.ndarray,
    base: np.ndarray,
    slope: np.ndarray,
    need: np.ndarray,
    upper: np.ndarray,
) -> None:
    """Mark the clusters that may be a row's nearest, from its squared distances to centroids.

    The squared distance to a member has the mean m = square + spread, and a variance v of at most
    base + slope x square. The mean distance lies between sqrt(m^3 / (m^2 + v)) and sqrt(m).
    A square may be off by `slack`. `upper` gets the square of an upper bound on b.
    """
    count, rows = squares.shape
    for c in range(count):
        beyond = spread[c] + slack[c]
        for i in range(rows):
            upper[i] = min(upper[i], np.inf if codes[i] == c else squares[c, i] + beyond)
    for c in range(count):
        least = base[c] + 2 * slope[c] * slack[c]
        for i in range(rows):
            square, limit = squares[c, i] - slack[c], upper[i] * (1 + MARGIN)
            m = square + spread[c]
            loses = (square > limit) | (m * m * m > limit * (m * m + least + slope[c] * square))
            need[c, i] = not (loses & (m > SMALLEST_SQUARE))


@jit
def matrix_sums(
    distances: np.ndarray, codes: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add up rows of a distance matrix by the cluster of each column, into (rows, clusters)."""
    for i in range(len(distances)):
        row, total = distances[i], sums[i]
        for j in range(len(row)):
            if codes[j] >= 0:
                total[codes[j]] += weights[j] * (0.0 if row[j] < 0 else row[j])


@jit
def add_cells(cells: np.ndarray, clusters: np.ndarray, sums: np.ndarray) -> None:
    """Add line c of `cells` to each line of `sums` that `clusters[c]` lists; -1 is none."""
    for first in range(0, cells.shape[1], STRETCH):  # so that the sums stay in the cache
        for c in range(len(cells)):
            line = cells[c, first : first + STRETCH]
            for cluster in clusters[c]:
                if cluster >= 0:
                    total = sums[cluster, first:]
                    for i in range(len(line)):
                        total[i] += line[i]
