"""Exact quantiles of s in each cluster, without sorting all the rows.

A histogram tells which of its bins hold the wanted ranks. Those bins are the next round's cells,
and are cut into bins again, until so few rows are left in them that they can be sorted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dsil.results.tallies import Points

FEW = 2**17
"""So many rows are sorted as they are."""
HISTOGRAM_BITS = 18
KEY_BITS = 54
"""s as an integer with this many bits is as fine as float64 is around 1."""


class _Sieve(NamedTuple):
    """One round: `bits` bits of the key, above `shift`, cut each cell into bins."""

    shift: int
    bits: int
    cells: np.ndarray
    """Each bin's cell in the next round, or -1 if it holds no wanted rank."""


def quantiles(
    points: Points, sizes: np.ndarray, codes: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return a quantile for each pair of a cluster and a level; NaN in a cluster with no rows.

    They are `numpy.quantile`'s, of the rows repeated by their weights.
    """
    codes, levels = np.broadcast_arrays(codes, levels)
    values, filled = np.full(codes.shape, np.nan), sizes[codes] > 0
    codes = codes[filled]
    ranks = levels[filled] * (sizes[codes] - 1)
    found, left = _select(points, sizes, np.tile(codes, 2), np.append(ranks, ranks + 1))
    low, high = np.split(found, 2)
    # The value rises to the next row's over the last unit of a row's weight.
    values[filled] = low + (high - low) * np.clip(1 - left[: len(codes)], 0, 1)
    return values


def _select(
    points: Points, sizes: np.ndarray, cells: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return s of the row at each rank of a cluster, and the weight that it has from there on."""
    sieves: list[_Sieve] = []
    shift = KEY_BITS
    while shift and min(len(points.s), sizes.sum()) > max(FEW, 4 * len(ranks)):
        bits = min(shift, max(4, HISTOGRAM_BITS - len(sizes).bit_length()))
        shift -= bits
        histogram = np.zeros(len(sizes) << bits)
        for s, cell, weights in _sifted(points, sieves):
            np.add.at(histogram, _bins(s, cell, shift, bits), weights)
        filled = np.flatnonzero(histogram)
        found, ranks = _locate(filled >> bits, histogram[filled], cells, ranks)
        wanted, cells = np.unique(filled[found], return_inverse=True)
        sieves.append(_Sieve(shift, bits, np.full(len(histogram), -1, np.int32)))
        sieves[-1].cells[wanted] = np.arange(len(wanted))
        sizes = histogram[wanted]

    if not shift:  # however many rows a cell still has, they are equal
        values = np.empty(len(sizes))
        for s, cell, _ in _sifted(points, sieves):
            values[cell] = s
        return values[cells], sizes[cells] - ranks
    s, cell, weights = map(np.concatenate, zip(*_sifted(points, sieves), strict=True))
    order = np.argsort(s)
    order = order[np.argsort(cell[order], kind="stable")]
    found, ranks = _locate(cell[order], weights[order], cells, ranks)
    return s[order[found]], weights[order[found]] - ranks


def _sifted(points: Points, sieves: list[_Sieve]) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield s, the cell and the weight of the rows that pass all the sieves."""
    for s, cell, weights in points.slices():
        for shift, bits, cells in sieves:
            cell = cells[_bins(s, cell, shift, bits)]
            kept = np.flatnonzero(cell >= 0)
            s, cell, weights = s[kept], cell[kept], weights[kept]
        yield s, cell, weights


def _bins(s: np.ndarray, cell: np.ndarray, shift: int, bits: int) -> np.ndarray:
    key = ((s + 1) * 2.0 ** (KEY_BITS - 1)).astype(np.int64).clip(0, 2**KEY_BITS - 1)
    return cell.astype(np.int64) << bits | key >> shift & (1 << bits) - 1


def _locate(
    owners: np.ndarray, weights: np.ndarray, cells: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the item that holds each rank of a cell, and the rank within that item.

    The items are sorted by `owners`, their cells. A rank past a cell's end is in its last item.
    """
    before = np.append(0, np.cumsum(weights))
    first, last = owners.searchsorted(cells), owners.searchsorted(cells, "right") - 1
    found = np.clip(before.searchsorted(before[first] + ranks, "right") - 1, first, last)
    return found, ranks - (before[found] - before[first])
