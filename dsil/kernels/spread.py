"""The moments of the squared distance to a cluster's members, on which Euclidean bounds rest.

Offsets from a centroid are taken in float64, and then scaled to about 1. That lets the products
with them run in float32, whatever the data's place and scale.
"""

import numpy as np

from dsil.kernels.jit import jit
from dsil.kernels.moments import squared_length
from dsil.kernels.race import SMALLEST_SQUARE

ROUNDING = 2e-5
"""More than float32 can lose of a sum of squares, relative to its terms."""


@jit
def add_members(
    values: np.ndarray,
    places: np.ndarray,
    shares: np.ndarray,
    centroids: tuple[np.ndarray, np.ndarray, np.ndarray],
    variance: np.ndarray,
    skew: np.ndarray,
    scaled: np.ndarray,
) -> None:
    """Add members y to Var r and E[r y], with r = |y|^2. Write y sqrt(share / E r) to `scaled`."""
    anchor, shift, spread = centroids
    y = np.empty(values.shape[1])
    for i in range(len(values)):
        c = places[i]
        row, high, low, total, out = values[i], anchor[c], shift[c], skew[c], scaled[i]
        for f in range(len(y)):
            y[f] = (row[f] - high[f]) - low[f]
        r = squared_length(y)
        variance[c] += shares[i] * (r - spread[c]) ** 2
        weight, factor = shares[i] * r, np.sqrt(shares[i] / (spread[c] + SMALLEST_SQUARE))
        for f in range(len(y)):
            total[f] += weight * y[f]
            out[f] = factor * y[f]


@jit
def scaled_offsets(
    values: np.ndarray,
    anchor: np.ndarray,
    shift: np.ndarray,
    spread: float,
    scaled: np.ndarray,
    squares: np.ndarray,
) -> None:
    """For offsets q from one centroid, write q / sqrt(|q|^2 + spread), and |q|^2."""
    q = np.empty(values.shape[1])
    for i in range(len(values)):
        row, out = values[i], scaled[i]
        for f in range(len(q)):
            q[f] = (row[f] - anchor[f]) - shift[f]
        squares[i] = squared_length(q)
        factor = 1 / np.sqrt(squares[i] + spread + SMALLEST_SQUARE)
        for f in range(len(q)):
            out[f] = factor * q[f]


@jit
def bracket(
    squares: np.ndarray,
    along: np.ndarray,
    spread: float,
    variance: float,
    skew: float,
    rest: float,
    out: np.ndarray,
) -> None:
    """Write a lower bound, a guess and an upper bound of the mean distance, (3, rows).

    `along` has the scaled offsets' products with the direction of E[r y], whose length is `skew`,
    and then with the axes, which like `rest` are in units of the spread.
    """
    for i in range(len(squares)):
        m = squares[i] + spread + SMALLEST_SQUARE
        root = np.sqrt(m)
        stretch = (rest * squares[i] / m + squared_length(along[i, 1:])) * spread / m
        terms = (variance / (m * m) + 4 * stretch) * (1 + ROUNDING) + ROUNDING
        dispersion = max(0.0, terms - 4 * along[i, 0] * skew / (m * root))
        lower = np.sqrt(max(squares[i], m / (1 + dispersion))) if m > 2 * SMALLEST_SQUARE else 0.0
        out[0, i], out[1, i], out[2, i] = lower, max(lower, root * (1 - dispersion / 8)), root
