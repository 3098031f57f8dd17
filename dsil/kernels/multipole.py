"""Euclidean sums in two or three dimensions, in near-linear time, within a proven error.

Rows and members go down one grid of boxes, which halves at each level. A pair of boxes is summed
through a polynomial, or distance by distance, or is split into the pairs of their children. Each
box of rows has a budget for error, a fraction of a lower bound on its rows' sums, and pays from it
the most that its polynomials can be off. `docs/method.md` has the proof.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from dsil.errors import stop_if_cancelled
from dsil.kernels.boxes import CORNERS, TAG, Boxes, Pairs, add_distances, as_points
from dsil.kernels.expansions import add_expansions
from dsil.kernels.jit import frozen, jit
from dsil.kernels.polynomials import REACH, Polynomials, polynomials

ERRORS = {4: 2.5e-7, 8: 4e-10}
"""The most by which polynomials change a sum, relative to it, by the bytes in a value."""
BUDGET = 0.8
"""The part of that which is handed out. The rest covers the error left at the highest degree."""
LEAF_DISTANCES = {(2, 4): 25_000, (2, 8): 25_000, (3, 4): 250_000, (3, 8): 400_000}
"""By d and bytes: between boxes that touch, the most that cost less than a split."""
DIRECT, SPLIT = -1, -2


class Rules(NamedTuple):
    """What decides how a pair of boxes is summed. Costs are in distances."""

    table: Polynomials
    steps: np.ndarray
    """[corner]: what it adds to the number of an offset."""
    claims: np.ndarray
    """[shape]: the pair's part of what its target may spend. A target's add up to 1 at most."""
    pair_costs: np.ndarray
    point_costs: np.ndarray
    """[p]: a polynomial's cost for a pair of boxes, and for each point in them."""
    leaf: int


def tree_sums(rows: np.ndarray, members: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Sum the weighted Euclidean distances from each row to the members.

    rows : (n, d) and members : (m, d), both float32 or both float64, with d of 2 or 3
    weights : (m,) float64, positive

    Returns the sums, (n,) float64, and how many distances were evaluated one by one.
    """
    budget, total = BUDGET * ERRORS[rows.itemsize], weights.sum()
    centroid = _centroid(frozen(members), frozen(weights))
    x, reach = as_points(rows, np.arange(len(rows), dtype=float), *centroid)
    y, radii = as_points(members, weights, *centroid)
    # A row's mean distance is from reach to sqrt(reach^2 + radius^2). Far away, they agree.
    radius = math.sqrt(np.einsum("i,i,i", weights, radii, radii)) / math.sqrt(total)
    close = reach < radius / math.sqrt(2 * budget)
    sums = total * reach
    sums[close] = 0
    if not close.any():
        return sums, 0
    side = 2.0 ** (math.frexp(max(radii.max(), reach.max(where=close, initial=0)))[1] + 1)
    targets, sources = Boxes.root(x if close.all() else x[close], side), Boxes.root(y, side)
    # The sum is convex in the row, so it is above its tangent at the centroid; and it is at least
    # total x reach. The larger of the two is never below `least`.
    at_centroid = weights @ radii
    slope = np.linalg.norm(np.divide(weights, radii, radii, where=radii > 0) @ y[:, :TAG])
    least = at_centroid / (1 + slope / total)
    del x, y, reach, radii, close

    rules = _rules(rows.shape[1], rows.itemsize)
    near, spent, evaluated = Pairs.zeros(1), np.zeros(1), 0
    near.offsets[0] = len(rules.table.shapes) // 2
    spare = np.empty_like(targets.points), np.empty_like(sources.points)
    while len(near.targets):
        stop_if_cancelled()
        above = targets.points, sources.points
        targets = targets.split(near.targets, spare[0])
        sources = sources.split(near.sources, spare[1])
        spare, spent = above, np.repeat(spent, np.diff(targets.firsts))
        nearest = np.linalg.norm(np.maximum(np.abs(targets.centres) - targets.side / 2, 0), axis=1)
        left = budget * np.maximum(least, total * nearest) - spent
        pairs = _pairs_of_children(rules, targets, sources, near, left, spent)
        add_expansions(rules.table, targets, sources, pairs.take(pairs.degrees >= 0), sums)
        direct, near = pairs.take(pairs.degrees == DIRECT), pairs.take(pairs.degrees == SPLIT)
        evaluated += add_distances(targets, sources, direct, rows.dtype, sums)
    return sums, evaluated


def _centroid(members: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a point and a small shift from it, since no float may hold the centroid."""
    first, total = members[0].astype(float), weights.sum()
    to_origin, to_centroid = np.zeros((2, len(first)))
    _add_offsets(members, weights, first, to_origin)
    origin = first + to_origin / total
    _add_offsets(members, weights, origin, to_centroid)
    return origin, to_centroid / total


@jit
def _add_offsets(
    members: np.ndarray, weights: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    for axis in range(len(origin)):
        total = 0.0
        for i in range(len(members)):
            total += weights[i] * (members[i, axis] - origin[axis])
        out[axis] += total


@cache
def _rules(d: int, itemsize: int) -> Rules:
    table = polynomials(d, (1 - BUDGET) * ERRORS[itemsize])
    # The error goes where it saves most work: to the nearest boxes, whose degrees are highest.
    claims = np.where(table.gaps > 0, table.gaps, 2) ** -3
    around = table.shapes.reshape((2 * REACH + 1,) * d)[(slice(1, None),) * d]
    counts = table.terms.counts
    products = np.array([math.comb(p + 2 * d, p) for p in range(len(counts))])
    distances_per_cycle = 3 if itemsize == 4 else 1
    return Rules(
        table=table,
        steps=CORNERS[:, :d] @ (2 * REACH + 1) ** np.arange(d),
        claims=claims / claims[around].sum(),
        pair_costs=distances_per_cycle * (products / 8 + 3 * counts + 30),
        point_costs=distances_per_cycle * counts / 8 / 3**d,  # a box's pairs share its moments
        leaf=LEAF_DISTANCES[d, itemsize],
    )


def _pairs_of_children(
    rules: Rules, rows: Boxes, members: Boxes, near: Pairs, left: np.ndarray, spent: np.ndarray
) -> Pairs:
    """Split pairs of the level above, and decide how to sum each part.

    A box of rows spends less than it has `left`, and that is added to `spent`.
    """
    # A large box keeps most for the levels below, where pairs are many.
    allowed = left * np.clip((math.sqrt(rules.leaf) / rows.sizes) ** 0.4, 0.05, 0.9)
    pairs = Pairs.zeros(np.diff(rows.firsts)[near.targets] @ np.diff(members.firsts)[near.sources])
    edges = np.searchsorted(near.targets, np.arange(len(rows.firsts), dtype=np.int32))
    _pair_up(rules, rows, members, near, edges, allowed, spent, pairs)
    return pairs


@jit
def _pair_up(
    rules: Rules,
    rows: Boxes,
    members: Boxes,
    near: Pairs,
    edges: np.ndarray,
    allowed: np.ndarray,
    spent: np.ndarray,
    out: Pairs,
) -> None:
    shapes, gaps, errors = rules.table.shapes, rules.table.gaps, rules.table.errors
    n = 0
    for parent in range(len(edges) - 1):
        for target in range(rows.firsts[parent], rows.firsts[parent + 1]):
            size = rows.stops[target] - rows.starts[target]
            for j in range(edges[parent], edges[parent + 1]):
                doubled = 2 * near.offsets[j] - len(shapes) // 2 + rules.steps[rows.corners[target]]
                above = near.sources[j]
                for source in range(members.firsts[above], members.firsts[above + 1]):
                    offset = doubled - rules.steps[members.corners[source]]
                    shape, others = shapes[offset], members.stops[source] - members.starts[source]
                    unit = members.weights[source] * members.side
                    limit = allowed[target] * rules.claims[shape]
                    p = 0
                    while p + 1 < errors.shape[1] and unit * errors[shape, p] > limit:
                        p += 1
                    cost = rules.pair_costs[p] + (size + others) * rules.point_costs[p]
                    if p > 0 and gaps[shape] == 0:
                        p = SPLIT if size * others > rules.leaf else DIRECT
                    elif size * others < cost:
                        p = DIRECT
                    else:
                        spent[target] += min(unit * errors[shape, p], limit)
                    out.targets[n], out.sources[n] = target, source
                    out.offsets[n], out.degrees[n] = offset, p
                    n += 1
