"""Weighted moments of clusters.

A centroid is held as `anchor + shift`, where the anchor is one of the cluster's rows and is
always subtracted first. That is exact for nearby rows, however far they are from the origin.
No kernel here may reorder its subtractions, so the long sums are in functions of their own.
"""

import numpy as np

from dsil.kernels.jit import jit, jit_sums


@jit_sums
def squared_length(row: np.ndarray) -> float:
    total = 0.0
    for f in range(len(row)):
        total += row[f] * row[f]
    return total


@jit
def add_shifts(
    values: np.ndarray, codes: np.ndarray, weights: np.ndarray, anchor: np.ndarray, out: np.ndarray
) -> None:
    """Add weight x (row - anchor) to each row's cluster."""
    for i in range(len(values)):
        row, origin, total = values[i], anchor[codes[i]], out[codes[i]]
        for f in range(len(row)):
            total[f] += weights[i] * (row[f] - origin[f])


@jit
def deviations(
    values: np.ndarray,
    codes: np.ndarray,
    anchor: np.ndarray,
    shift: np.ndarray,
    offsets: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Write each row's offset from its centroid, and its square. One row of offsets will do."""
    for i in range(len(values)):
        row, high, low = values[i], anchor[codes[i]], shift[codes[i]]
        offset = offsets[min(i, len(offsets) - 1)]
        for f in range(len(row)):
            offset[f] = (row[f] - high[f]) - low[f]
        squares[i] = squared_length(offset)
