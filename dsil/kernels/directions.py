"""Rows scaled to length 1, less a nearby point, so that tiny angles keep their precision.

A unit row rounded to float64 is turned by some 1e-16, which is all that an angle of 1e-12 has in
its fourth digit. Here x times its scale is never rounded: a fused multiply-add takes the base
from it first. The scale's own rounding only changes the length.

The kernels write the rows to `out`, and two numbers for each to `notes`: the scale that it got
(0 if it has no length) and its value in the column `peak`. `shares` weighs the columns.
"""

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
def _mean(row: np.ndarray, shares: np.ndarray | None) -> float:
    total = 0.0
    for f in range(len(row)):
        total += row[f] if shares is None else row[f] * shares[f]
    return total / len(row) if shares is None else total


@jit_sums
def _scale(row: np.ndarray, shares: np.ndarray | None, mean: float) -> float:
    total = 0.0
    for f in range(len(row)):
        x = row[f] - mean
        total += x * x if shares is None else x * x * shares[f]
    return 1 / np.sqrt(total) if total else 0.0


@jit
def unit_rows(
    values: np.ndarray,
    shares: np.ndarray | None,
    base: np.ndarray,
    peak: int,
    out: np.ndarray,
    notes: np.ndarray,
) -> None:
    """Write each row over its length, less `base`."""
    for i in range(len(values)):
        row, unit = values[i], out[i]
        scale = _scale(row, shares, 0.0)
        for f in range(len(row)):
            unit[f] = fused(row[f], scale, -base[f])
        notes[0, i], notes[1, i] = scale, unit[peak]


@jit
def sparse_unit_rows(
    values: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
    scales: np.ndarray,
) -> None:
    """The same for compressed rows: `shares`, `base` and `out` have an entry per stored value."""
    for i in range(len(scales)):
        start, stop = starts[i], starts[i + 1]
        scales[i] = scale = _scale(values[start:stop], shares[start:stop], 0.0)
        for at in range(start, stop):
            out[at] = fused(values[at], scale, -base[at])


@jit
def centred_unit_rows(
    values: np.ndarray,
    lows: np.ndarray | None,
    shares: np.ndarray | None,
    base: np.ndarray,
    peak: int,
    out: np.ndarray,
    notes: np.ndarray,
) -> None:
    """The same for rows less their means. `lows` are the values' parts below their last digits.

    A row's first value goes before its mean is taken, so that an offset costs nothing. The base is
    in that form too, and not centred.
    """
    base_mean = _mean(base, shares)
    for i in range(len(values)):
        row, unit, first = values[i], out[i], np.float64(values[i, 0])
        for f in range(len(row)):
            unit[f] = row[f] - first if lows is None else (row[f] - first) + lows[i, f]
        mean = _mean(unit, shares)
        scale = _scale(unit, shares, mean)
        level = fused(mean, scale, -base_mean)
        for f in range(len(row)):
            high = row[f] - first
            back = high - row[f]
            low = (row[f] - (high - back)) - (first + back)
            low = low if lows is None else low + lows[i, f]
            unit[f] = fused(high, scale, -base[f]) + fused(low, scale, -level)
        notes[0, i], notes[1, i] = scale, unit[peak]
