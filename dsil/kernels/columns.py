"""Sums without pairs, for distances that add up column by column: Manhattan, Hamming and Gower."""

import numpy as np

from dsil.kernels.jit import frozen, jit
from dsil.kernels.searching import GROUP, build, find, room_for

FEW = 16
"""Up to this many distinct values are quicker to visit than to search."""


def transposed(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Return a copy of some rows, or of all, as (columns, rows)."""
    rows = np.arange(len(values)) if rows is None else rows
    columns = np.empty((values.shape[1], len(rows)), values.dtype)
    _transpose(frozen(values), rows, columns)
    return columns


@jit
def _transpose(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    for first in range(0, len(rows), 64):  # so that the lines being read stay in the cache
        some = rows[first : first + 64]
        for f in range(len(columns)):
            part = columns[f, first:]
            for i in range(len(some)):
                part[i] = values[np.uint64(some[i]), f]


@jit
def add_sums(
    rows: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    nominal: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each row's weighted sum of distances to the members to `out`.

    rows : (d, rows); members : (d, m), each column in ascending order
    weights : (d, m), in the order of each column, or (1, m) if all are equal
    factors, nominal : (d,); a column adds factor x (x != y) if nominal, else factor x |x - y|
    """
    count = members.shape[1]
    tree, mass, lines = room_for(count, members), np.empty(count), np.empty((count + 1, 2))
    for f in range(len(rows)):
        distinct, total = _distinct(members[f], weights[min(f, len(weights) - 1)], tree, mass)
        if distinct <= FEW:
            _visit(rows[f], tree, mass[:distinct], factors[f], nominal[f], out)
        elif nominal[f]:
            _add_mismatches(rows[f], tree, mass[:distinct], total, factors[f], out)
        else:
            _add_gaps(rows[f], tree, mass[:distinct], total, factors[f], lines, out)


@jit
def _distinct(
    ys: np.ndarray, ws: np.ndarray, values: np.ndarray, mass: np.ndarray
) -> tuple[np.int64, float]:
    """Write a sorted column's distinct values and their weights. Return their number and sum."""
    place, run, total = np.uint64(0), ws[0], ws[0]
    values[0], mass[0] = ys[0], run
    for j in range(1, len(ys)):
        new = ys[j] != ys[j - 1]
        place += np.uint64(new)
        run = ws[j] + (0.0 if new else run)
        total += ws[j]
        values[place], mass[place] = ys[j], run
    return np.int64(place) + 1, total


@jit
def _visit(
    xs: np.ndarray, ys: np.ndarray, mass: np.ndarray, factor: float, nominal: bool, out: np.ndarray
) -> None:
    for first in range(0, len(xs), 4 * GROUP):
        some, sums = xs[first : first + 4 * GROUP], out[first:]
        for j in range(len(mass)):
            y, weight = ys[j], factor * mass[j]
            if nominal:
                for i in range(len(some)):
                    sums[i] += weight if some[i] != y else 0.0
            else:
                for i in range(len(some)):
                    sums[i] += weight * abs(np.float64(some[i]) - np.float64(y))


@jit
def _add_mismatches(
    xs: np.ndarray, tree: np.ndarray, mass: np.ndarray, total: float, factor: float, out: np.ndarray
) -> None:
    levels, found = build(tree, len(mass)), np.empty(GROUP, np.uint32)
    for first in range(0, len(xs), GROUP):
        some, sums = xs[first : first + GROUP], out[first:]
        find(tree, levels, some, found)
        for i in range(len(some)):
            sums[i] += factor * (total - mass[found[i]] * (tree[found[i]] == some[i]))


@jit
def _add_gaps(
    xs: np.ndarray,
    tree: np.ndarray,
    mass: np.ndarray,
    total: float,
    factor: float,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    """Between two members the sum of gaps is a straight line in x.

    Values are taken from the weighted median, so no term is larger than a small multiple of the
    sum, and nothing cancels. `lines[j]` gets the slope and the level where j values are below x.
    """
    middle, below = 0, mass[0]
    while below < total / 2:
        middle += 1
        below += mass[middle]
    median = np.float64(tree[middle])
    slope, level = -total, 0.0
    for j in range(len(mass)):
        lines[j, 0], lines[j, 1] = slope, level
        slope += 2 * mass[j]
        level -= 2 * mass[j] * (tree[j] - median)
    lines[len(mass), 0], lines[len(mass), 1] = slope, level
    start = -level / 2  # the level below all members
    levels, found = build(tree, len(mass)), np.empty(GROUP, np.uint32)
    for first in range(0, len(xs), GROUP):
        some, sums = xs[first : first + GROUP], out[first:]
        find(tree, levels, some, found)
        for i in range(len(some)):
            line = np.uint64(found[i]) + np.uint64(some[i] >= tree[0])
            sums[i] += factor * (lines[line, 0] * (some[i] - median) + (lines[line, 1] + start))
