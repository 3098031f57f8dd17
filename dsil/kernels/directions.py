"""Rows scaled to length 1, less a nearby point, so that tiny angles keep their precision.

A unit row rounded to float64 is turned by some 1e-16, which is all that an angle of 1e-12 has in
its fourth digit. Here x times its scale is never rounded: a fused multiply-add takes the base
from it first. The scale's own rounding only changes the length.
"""

import math

import numpy as np
from numba import types
from numba.extending import intrinsic

from dsil.kernels.jit import Kernel, jit, jit_sums


def _fused(typing, x, y, z):  # type: ignore[no-untyped-def]
    """Return x y + z, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, arguments: builder.fma(*arguments)


fused: Kernel = intrinsic(_fused)


@jit_sums
def _total(row: np.ndarray, shares: np.ndarray | None) -> float:
    total = 0.0
    for f in range(len(row)):
        total += row[f] if shares is None else row[f] * shares[f]
    return total / len(row) if shares is None else total


@jit_sums
def _squares(row: np.ndarray, shares: np.ndarray | None) -> float:
    total = 0.0
    for f in range(len(row)):
        x = np.float64(row[f])
        total += x * x if shares is None else x * x * shares[f]
    return total


@jit
def _centre(row: np.ndarray, shares: np.ndarray | None) -> None:
    mean = _total(row, shares)
    for f in range(len(row)):
        row[f] -= mean


@jit
def _boost(row: np.ndarray) -> float:
    """Return the power of two that brings the largest value near 1."""
    largest = 0.0
    for f in range(len(row)):
        largest = max(largest, abs(row[f]))
    return 2.0 ** min(1000, max(-1000, -math.frexp(largest)[1]))


@jit
def _unit(row: np.ndarray, shares: np.ndarray | None, base: np.ndarray, out: np.ndarray) -> float:
    """Write row / |row| - base, and return the scale that the row got; 0 if it has no length."""
    boost, square = 1.0, _squares(row, shares)
    if not 1e-200 < square < 1e200:
        boost = _boost(row)
        for f in range(len(row)):
            out[f] = row[f] * boost
        square = _squares(out[: len(row)], shares)
    scale = 1 / np.sqrt(square) if square else 0.0
    for f in range(len(row)):
        out[f] = fused(row[f] * boost, scale, -base[f])
    return boost * scale


@jit
def unit_rows(
    values: np.ndarray,
    shares: np.ndarray | None,
    base: np.ndarray,
    out: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Write each row over its length, less `base`, and the scale it got: 0 if it has no length.

    `shares` weighs the columns in the length.
    """
    for i in range(len(values)):
        scales[i] = _unit(values[i], shares, base, out[i])


@jit
def sparse_unit_rows(
    values: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray | None,
    base: np.ndarray,
    out: np.ndarray,
    scales: np.ndarray,
) -> None:
    """The same for compressed rows: `shares`, `base` and `out` have an entry per stored value."""
    for i in range(len(scales)):
        row = slice(starts[i], starts[i + 1])
        if shares is None:
            scales[i] = _unit(values[row], None, base[row], out[row])
        else:
            scales[i] = _unit(values[row], shares[row], base[row], out[row])


@jit
def centred_unit_rows(
    values: np.ndarray,
    lows: np.ndarray | None,
    shares: np.ndarray | None,
    base: np.ndarray,
    out: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Like `unit_rows` for rows less their means, but the mean is still to be taken from `out`.

    `lows` are parts of the values that lie below their last digits.
    """
    high, low = np.empty(values.shape[1]), np.empty(values.shape[1])
    for i in range(len(values)):
        row, unit, boost, square = values[i], out[i], 1.0, 0.0
        for _ in range(2):
            # The first value goes before the mean is taken, so that an offset costs nothing.
            first = row[0] * boost
            for f in range(len(row)):
                x = row[f] * boost
                high[f] = x - first
                back = high[f] - x
                low[f] = (x - (high[f] - back)) - (first + back)
            if lows is not None:
                for f in range(len(row)):
                    low[f] += lows[i, f] * boost
            for f in range(len(row)):
                unit[f] = high[f] + low[f]
            _centre(unit, shares)
            square = _squares(unit, shares)
            if 1e-200 < square < 1e200:
                break
            boost = _boost(row)
        scales[i] = scale = 1 / np.sqrt(square) if square else 0.0
        for f in range(len(row)):
            unit[f] = fused(high[f], scale, -base[f]) + low[f] * scale


@jit
def centre_rows(values: np.ndarray, shares: np.ndarray | None) -> None:
    """Take each row's mean from it."""
    for i in range(len(values)):
        _centre(values[i], shares)
