"""Sums without pairs, for distances that add up column by column: Manhattan, Hamming and Gower."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dsil.kernels.jit import Kernel, frozen, jit
from dsil.kernels.searching import GROUP, NODE, build, find, room_for
from dsil.kernels.vector import Vector

FEW = 24
"""Up to this many distinct values are quicker to visit than to search."""


def transposed(values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Return a copy of some rows, or of all, as (columns, rows)."""
    rows = np.arange(len(values)) if rows is None else rows
    columns = np.empty((values.shape[1], len(rows)), values.dtype)
    _transpose(frozen(values), rows, columns)
    return columns


def sorted_columns(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return members as `add_sums` takes them: each column sorted, with the weights in its order.

    Copies of a member, without weight, fill them up to whole leaves.
    """
    count = len(values)
    columns = transposed(values, np.arange(count + -count % NODE).clip(0, count - 1))
    padded = np.append(weights, np.zeros(columns.shape[1] - count))
    if (weights == weights[0]).all():  # one row of weights serves all, if the copies come last
        columns[:, :count].sort()
        columns[:, count:] = columns[:, count - 1 : count]
        return columns, padded[None]
    padded = padded[np.argsort(columns)]
    columns.sort()
    return columns, padded


@jit
def _transpose(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    for first in range(0, len(rows), 64):  # so that the lines being read stay in the cache
        some = rows[first : first + 64]
        for f in range(len(columns)):
            part = columns[f, first:]
            for i in range(len(some)):
                part[i] = values[np.uint64(some[i]), f]


def _leaf_gaps(typing, ys, start, weights, first, x):  # type: ignore[no-untyped-def]
    """Return the weighted sum of |x - y| over the 16 members from `start`, weights from `first`."""

    def generate(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        def load(place: int) -> Vector:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            return Vector.load(builder, builder.gep(array.data, [arguments[place + 1]]), NODE)

        widen = builder.fpext if isinstance(ys.dtype, types.Float) else builder.sitofp
        members = Vector(builder, widen(load(0).value, ir.VectorType(ir.DoubleType(), NODE)))
        terms = abs(members - Vector.splat(builder, arguments[4], NODE)) * load(2)
        return builder.extract_element(terms.folded(1).value, ir.IntType(32)(0))

    return types.float64(ys, types.intp, weights, types.intp, types.float64), generate


leaf_gaps: Kernel = intrinsic(_leaf_gaps)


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

    rows : (d, rows); members, weights : from `sorted_columns`
    factors, nominal : (d,); a column adds factor x (x != y) if nominal, else factor x |x - y|
    """
    count, uniform = members.shape[1], len(weights) < len(members)
    tree, mass, sides = room_for(count, members), np.empty(count), np.empty((count // NODE, 4))
    for f in range(len(rows)):
        ws = weights[0 if uniform else f]
        if nominal[f]:
            _add_mismatches(rows[f], members[f], ws, factors[f], tree, mass, out)
        else:
            _add_gaps(rows[f], members[f], ws, uniform, factors[f], tree, sides, out)


@jit
def _add_mismatches(
    xs: np.ndarray,
    ys: np.ndarray,
    ws: np.ndarray,
    factor: float,
    tree: np.ndarray,
    mass: np.ndarray,
    out: np.ndarray,
) -> None:
    """`tree` and `mass` get the distinct values and their weights."""
    last, run, total = np.uint64(0), ws[0], ws[0]
    tree[0], mass[0] = ys[0], run
    for j in range(1, len(ys)):
        new = ys[j] != ys[j - 1]
        last += np.uint64(new)
        run = ws[j] + (0.0 if new else run)
        total += ws[j]
        tree[last], mass[last] = ys[j], run
    count = np.int64(last) + 1
    levels, found = build(tree, count), np.empty(GROUP, np.uint32)
    for first in range(0, len(xs), GROUP):
        some, sums = xs[first : first + GROUP], out[first:]
        if count <= FEW:
            for j in range(count):
                y, weight = tree[j], factor * mass[j]
                for i in range(len(some)):
                    sums[i] += weight if some[i] != y else 0.0
            continue
        find(tree, levels, some, found)
        for i in range(len(some)):
            sums[i] += factor * (total - mass[found[i]] * (tree[found[i]] == some[i]))


@jit
def _add_gaps(
    xs: np.ndarray,
    ys: np.ndarray,
    ws: np.ndarray,
    uniform: bool,
    factor: float,
    tree: np.ndarray,
    sides: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum the gaps in the leaf of 16 members that x falls in. To the others they are linear in x.

    `tree` gets each leaf's first value. `sides` gets the weight of the leaves before it and their
    gaps to that value, and the same of the leaves after it, to the next leaf's first value. No
    term is negative, so nothing cancels.
    """
    last = len(sides) - 1
    for j in range(last + 1):
        tree[j] = ys[j * NODE]
    levels, found = build(tree, last + 1), np.empty(GROUP, np.uint32)
    sides[0, 0] = sides[0, 1] = sides[last, 2] = sides[last, 3] = 0
    for j in range(last):
        start, end = j * NODE, np.float64(tree[j + 1])
        sides[j + 1, 0] = sides[j, 0] + _leaf_weight(ws, start)
        gaps = leaf_gaps(ys, start, ws, start, end) + sides[j, 0] * (end - tree[j])
        sides[j + 1, 1] = sides[j, 1] + gaps
    for j in range(last, 0, -1):
        start, end = j * NODE, np.float64(tree[j])
        sides[j - 1, 2] = sides[j, 2] + _leaf_weight(ws, start)
        gaps = leaf_gaps(ys, start, ws, start, end) + sides[j, 2] * (tree[min(j + 1, last)] - end)
        sides[j - 1, 3] = sides[j, 3] + gaps
    for first in range(0, len(xs), GROUP):
        some, sums = xs[first : first + GROUP], out[first:]
        find(tree, levels, some, found)
        for i in range(len(some)):
            j, x = found[i], np.float64(some[i])
            # Equal weights are read from the first leaf, which stays in the cache.
            inside = leaf_gaps(ys, j * NODE, ws, j * NODE * ((j == last) | ~uniform), x)
            before = sides[j, 0] * (x - tree[j]) + sides[j, 1]
            after = sides[j, 2] * (tree[np.uint64(min(j + 1, last))] - x) + sides[j, 3]
            sums[i] += factor * (before + inside + after)


@jit
def _leaf_weight(ws: np.ndarray, start: int) -> float:
    total = 0.0
    for j in range(NODE):
        total += ws[np.uint64(start + j)]
    return total
