"""Bounds on mean Manhattan distances, from their values at a few knots in each column.

In one column, the mean gap to a cluster's members is convex in x. So between two knots it lies
under the chord, and only the members between those knots can pull it below.
"""

import numpy as np
from numba import types
from numba.extending import intrinsic

from dsil.kernels.jit import Kernel, jit
from dsil.kernels.searching import NODE, build, find
from dsil.kernels.vector import Vector

LANES = 32
"""The clusters that are interpolated together."""
TILE = 96
"""The rows whose means stay in the first-level cache."""


def _blend(typing, total, start, table, at, left, right):  # type: ignore[no-untyped-def]
    """Add left x the `LANES` values from `at`, and right x the next, to those from `start`."""

    def generate(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        def address(place: int):  # type: ignore[no-untyped-def]
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            return builder.gep(array.data, [arguments[place + 1]])

        knots = address(2), builder.gep(address(2), [arguments[3].type(LANES)])
        low, high = (Vector.load(builder, knot, LANES) for knot in knots)
        ours, theirs = (Vector.splat(builder, share, LANES) for share in arguments[4:])
        (low * ours + high * theirs).add_to(address(0))
        return context.get_dummy_value()

    return types.none(total, types.intp, table, types.intp, left, right), generate


blend: Kernel = intrinsic(_blend)


@jit
def _trees(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    d, count = knots.shape
    trees = np.empty((d, 2 * count + 2 * NODE))
    for f in range(d):
        for g in range(count):
            trees[f, g] = knots[f, g]
        levels = build(trees[f], count)
    return trees, levels


@jit
def add_bins(
    values: np.ndarray, places: np.ndarray, weights: np.ndarray, knots: np.ndarray, bins: np.ndarray
) -> None:
    """Add members to the bins of their clusters, (clusters, d, knots + 1, 3).

    Bin g ends below knot g. It has their weight, and the weighted gaps to its two ends.
    """
    (trees, levels), last = _trees(knots), knots.shape[1] - 1
    column, found = np.empty(TILE), np.empty(TILE, np.uint32)
    for first in range(0, len(values), TILE):
        rows = values[first : first + TILE]
        ys, clusters, ws = column[: len(rows)], places[first:], weights[first:]
        for f in range(len(knots)):
            for i in range(len(ys)):
                ys[i] = rows[i, f]
            tree = trees[f]
            find(tree, levels, ys, found)
            for i in range(len(ys)):
                c, g = np.uint64(clusters[i]), np.uint32(found[i] + (ys[i] >= tree[0]))
                bins[c, f, g, 0] += ws[i]
                bins[c, f, g, 1] += ws[i] * (ys[i] - tree[found[i]])
                bins[c, f, g, 2] += ws[i] * (tree[np.uint64(min(g, last))] - ys[i])


@jit
def screen(
    values: np.ndarray,
    codes: np.ndarray,
    knots: np.ndarray,
    means: np.ndarray,
    sags: np.ndarray,
    margin: float,
    need: np.ndarray,
    upper: np.ndarray,
) -> None:
    """Mark the clusters that may be a row's nearest, (k, rows), and bound its b from above.

    means : (sets of `LANES` clusters, d, knots + 1, `LANES`), the mean gaps at the knots
    sags : (d, knots + 1), the most by which any cluster's mean lies under the chord, by bin
    """
    (trees, levels), last, k = _trees(knots), knots.shape[1] - 1, len(need)
    xs, found = np.empty(TILE), np.empty(TILE, np.uint32)
    left, right = np.empty(TILE), np.empty(TILE)
    beyond, slack, chords = np.empty(TILE), np.empty(TILE), np.empty((len(means), TILE * LANES))
    for first in range(0, len(values), TILE):
        rows = values[first : first + TILE]
        for scratch in beyond, slack, chords.reshape(-1):
            scratch.fill(0)
        for f in range(len(knots)):
            for i in range(len(rows)):
                xs[i] = rows[i, f]
            tree, sag = trees[f], sags[f]
            find(tree, levels, xs[: len(rows)], found)
            for i in range(len(rows)):
                x, g = xs[i], found[i]
                low, high = tree[g], tree[g + np.uint32(1)]
                slack[i] += sag[g + np.uint32(x >= low)]
                outside = (x < low) | (g == last)  # there, no mean grows faster than x
                beyond[i] += abs(x - low) if outside else 0.0
                left[i], right[i] = (1.0, 0.0) if outside else (high - x, x - low)
            for i in range(len(rows)):
                inverse = 1 / (left[i] + right[i])
                left[i], right[i] = left[i] * inverse, right[i] * inverse
            for part in range(len(means)):
                total, table = chords[part], means[part, f]
                for i in range(len(rows)):
                    blend(total, i * LANES, table, found[i] * LANES, left[i], right[i])
        least, own = upper[first : first + TILE], codes[first:]
        least.fill(np.inf)
        for c in range(k):
            chord = chords[c // LANES, c % LANES :]
            for i in range(len(rows)):
                least[i] = min(least[i], np.inf if own[i] == c else chord[i * LANES])
        for i in range(len(rows)):
            slack[i] += least[i] + margin * (least[i] + beyond[i] + slack[i])
            least[i] += beyond[i]
        for c in range(k):
            marks, chord = need[c, first:], chords[c // LANES, c % LANES :]
            for i in range(len(rows)):
                marks[i] = not chord[i * LANES] > slack[i]
