"""Sums between boxes, through the polynomials that stand for their distance.

For a row at s and a member at t, each from its box's centre, and multi-indices a and b:

    P(s - t) = sum over a and b of  s^a / a!  x  (derivative a + b of P at 0)  x  (-t)^b / b!

So a box of members needs only its *moments*, the weighted sums of (-t)^b, and all that reaches a
box of rows adds up to one polynomial in s, its *field*.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dsil.kernels.boxes import TAG, Boxes, Pairs
from dsil.kernels.jit import jit, jit_sums
from dsil.kernels.polynomials import Polynomials, Terms
from dsil.kernels.tiles import aligned
from dsil.kernels.vector import VECTOR_BYTES, Vector

POINTS = 512
"""How many are worked on at a time: as many as stay in the first-level cache."""
IN_Z, IN_Y, IN_X = 3, 4, 5
"""The rows of the work array after x, y and z: the running values of the loops over powers."""
LANES = VECTOR_BYTES
"""Pairs that are translated together: eight vectors of them, which stay in registers."""
STRIDE = LANES + 8
"""Rows a power of two apart would compete for a few sets of the cache."""


class Series(NamedTuple):
    """Each box's coefficients, from `values[starts[box]]` up to its degree; -1 if it has none."""

    degrees: np.ndarray
    starts: np.ndarray
    values: np.ndarray

    @classmethod
    def zeros(cls, terms: Terms, count: int, boxes: np.ndarray, degrees: np.ndarray) -> "Series":
        """Make room for `count` boxes, of which `boxes[i]` needs at least `degrees[i]`."""
        highest = np.full(count, -1, degrees.dtype)
        np.maximum.at(highest, boxes, degrees)
        sizes = np.where(highest < 0, 0, terms.counts[highest])
        return cls(highest, np.cumsum(sizes) - sizes, np.zeros(sizes.sum()))


def add_expansions(
    table: Polynomials, rows: Boxes, members: Boxes, pairs: Pairs, sums: np.ndarray
) -> None:
    """Add to the rows' sums what the polynomials of some pairs give for their members."""
    if not len(pairs.targets):
        return
    pairs, groups = _grouped(table, pairs)
    terms = table.terms
    moments = Series.zeros(terms, len(members.starts), pairs.sources, pairs.degrees)
    fields = Series.zeros(terms, len(rows.starts), pairs.targets, pairs.degrees)
    work = aligned((6, POINTS), np.dtype(float))
    lanes = aligned((2, terms.counts[pairs.degrees.max()], STRIDE), np.dtype(float))
    lanes.fill(0)
    _find_moments(terms.numbers, members, moments, work)
    _translate(table, pairs, groups, moments, fields, lanes, np.empty(LANES))
    _evaluate(terms.numbers, rows, fields, work, sums)


def _grouped(table: Polynomials, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
    """Sort pairs into groups of one shape that fill the lanes. Return them and the groups' edges.

    A group takes the highest degree in it, which can only lower the error.
    """
    shapes = table.shapes[pairs.offsets]
    pairs = pairs.take(np.lexsort((-pairs.degrees, shapes)))
    edges = np.append(0, np.cumsum(np.bincount(shapes)))
    groups = np.concatenate([*(np.arange(i, j, LANES) for i, j in pairwise(edges)), edges[-1:]])
    return pairs._replace(degrees=np.repeat(pairs.degrees[groups[:-1]], np.diff(groups))), groups


@jit
def _load(boxes: Boxes, box: int, start: int, scale: float, work: np.ndarray) -> int:
    """Put points of a box, from its centre and scaled, in the first four rows of `work`.

    Returns how many, rounded up to whole vectors with points that weigh nothing.
    """
    count = min(POINTS, boxes.stops[box] - start)
    points, centre = boxes.points[start:], boxes.centres[box]
    for n in range(count):
        for axis in range(3):
            work[axis, n] = (points[n, axis] - centre[axis]) * scale
        work[IN_Z, n] = points[n, TAG]
    while count % (LANES // 2):
        for column in range(4):
            work[column, count] = 0
        count += 1
    return count


@jit_sums
def _find_moments(numbers: np.ndarray, boxes: Boxes, moments: Series, work: np.ndarray) -> None:
    """Sum weight x z^k y^j x^i over each box, for four powers of x in one pass."""
    for box in range(len(moments.degrees)):
        p, out = moments.degrees[box], moments.values[moments.starts[box] :]
        if p < 0:
            continue
        for start in range(boxes.starts[box], boxes.stops[box], POINTS):
            count = _load(boxes, box, start, -1 / boxes.side, work)
            for k in range(min(p + 1, len(numbers))):
                for n in range(count):
                    work[IN_Y, n] = work[IN_Z, n]
                    work[IN_Z, n] *= work[2, n]
                for j in range(p + 1 - k):
                    for n in range(count):
                        work[IN_X, n] = work[IN_Y, n]
                        work[IN_Y, n] *= work[1, n]
                    for i in range(0, p + 1 - k - j, 4):
                        m0 = m1 = m2 = m3 = 0.0
                        for n in range(count):
                            x, term = work[0, n], work[IN_X, n]
                            m0 += term
                            m1 += term * x
                            m2 += term * (x * x)
                            m3 += term * (x * x) * x
                            work[IN_X, n] = term * (x * x) * (x * x)
                        for step in range(min(4, p + 1 - k - j - i)):
                            out[numbers[k, j, i + step]] += (m0, m1, m2, m3)[step]


def _combination(typing, out, factors, rows, count):  # type: ignore[no-untyped-def]
    """out[:LANES] += factors[:count] @ rows[:count, :LANES], skipping the factors that are 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, factors, rows = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, arguments[:3], strict=False)
        )
        total = cgutils.alloca_once_value(builder, Vector.load(builder, out, LANES).like(0).value)
        with cgutils.for_range(builder, arguments[3]) as loop:
            factor = builder.load(builder.gep(factors, [loop.index]))
            with builder.if_then(builder.fcmp_ordered("!=", factor, factor.type(0))):
                row = builder.gep(rows, [builder.mul(loop.index, loop.index.type(STRIDE))])
                term = Vector.load(builder, row, LANES) * Vector.splat(builder, factor, LANES)
                builder.store((term + Vector(builder, builder.load(total))).value, total)
        Vector(builder, builder.load(total)).add_to(out)
        return context.get_dummy_value()

    return types.none(out, factors, rows, types.intp), generate


_add_combination: Any = intrinsic(_combination)


@jit
def _translate(
    table: Polynomials,
    pairs: Pairs,
    groups: np.ndarray,
    moments: Series,
    fields: Series,
    lanes: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Turn moments into fields, group by group, in the axes of the group's shape."""
    counts, numbers, places, scales = table.terms
    flat, given, found = numbers.ravel(), lanes[0], lanes[1]
    for group in range(len(groups) - 1):
        first, width = groups[group], groups[group + 1] - groups[group]
        p, size = pairs.degrees[first], counts[pairs.degrees[first]]
        derivatives = table.derivatives[table.shapes[pairs.offsets[first]], table.starts[p] :]
        for lane in range(width):
            offset, source = pairs.offsets[first + lane], pairs.sources[first + lane]
            signs, turned = table.signs[offset], table.turned[offset]
            values = moments.values[moments.starts[source] :]
            for b in range(size):
                given[b, lane] = signs[b] * scales[b] * values[turned[b]]
        for a in range(size):
            for lane in range(LANES):
                found[a, lane] = 0
        for low in range(0, size, LANES):  # so that these rows of `given` stay in the cache
            block, block_places, degree = given[low:], places[low:], 0
            for a in range(size):
                degree += a == counts[degree]
                count = min(LANES, counts[p - degree] - low)
                if count <= 0:
                    break
                for b in range(count):
                    factors[b] = derivatives[flat[places[a] + block_places[b]]]
                _add_combination(found[a], factors, block, count)
        for lane in range(width):
            offset, target = pairs.offsets[first + lane], pairs.targets[first + lane]
            signs, turned = table.signs[offset], table.turned[offset]
            values = fields.values[fields.starts[target] :]
            for a in range(size):
                values[turned[a]] += signs[a] * scales[a] * found[a, lane]


@jit_sums
def _evaluate(
    numbers: np.ndarray, boxes: Boxes, fields: Series, work: np.ndarray, sums: np.ndarray
) -> None:
    """Add each box's field at its rows, by Horner's rule, for four powers of x in one pass."""
    for box in range(len(fields.degrees)):
        p, field = fields.degrees[box], fields.values[fields.starts[box] :]
        if p < 0:
            continue
        for start in range(boxes.starts[box], boxes.stops[box], POINTS):
            count = _load(boxes, box, start, 1 / boxes.side, work)
            for n in range(count):
                work[IN_X, n] = work[IN_Y, n] = work[IN_Z, n] = 0
            for k in range(min(p, len(numbers) - 1), -1, -1):
                for j in range(p - k, -1, -1):
                    top = p - k - j
                    for i in range(top // 4 * 4, -1, -4):
                        c0 = field[numbers[k, j, i]]
                        c1 = field[numbers[k, j, i + 1]] if i + 1 <= top else 0
                        c2 = field[numbers[k, j, i + 2]] if i + 2 <= top else 0
                        c3 = field[numbers[k, j, i + 3]] if i + 3 <= top else 0
                        for n in range(count):
                            x = work[0, n]
                            work[IN_X, n] = (((work[IN_X, n] * x + c3) * x + c2) * x + c1) * x + c0
                    for n in range(count):
                        work[IN_Y, n] = work[IN_Y, n] * work[1, n] + work[IN_X, n]
                        work[IN_X, n] = 0
                for n in range(count):
                    work[IN_Z, n] = work[IN_Z, n] * work[2, n] + work[IN_Y, n]
                    work[IN_Y, n] = 0
            for n in range(min(POINTS, boxes.stops[box] - start)):
                sums[int(boxes.points[start + n, TAG])] += work[IN_Z, n] * boxes.side
