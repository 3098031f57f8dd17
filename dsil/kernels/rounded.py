"""Euclidean distances between many float32 points, from products of 16-bit integers.

In |x|^2 + |y|^2 - 2 x.y only the product is rounded. Each point has a step of its own, a fixed
share of its length. Its coordinates are rounded up or down at random, and without bias, afresh for
each group of points that it meets, and what one rounding loses is carried into the next. So the
errors in a sum cancel like independent noise, whatever the data, and the kernel adds up their
variance beside the distances. docs/method.md has the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from dsil.kernels.formulas import Formula, Stage, Totals
from dsil.kernels.jit import frozen, jit, jit_sums
from dsil.kernels.products import Frame
from dsil.kernels.strip import PANEL_BYTES, strip
from dsil.kernels.tiles import aligned
from dsil.kernels.vector import SPARE_ADDERS, VECTOR_BYTES, Words

LANES = VECTOR_BYTES // 4
WIDTH = PANEL_BYTES // 4
"""Points in a panel."""
GROUP = 256 // WIDTH
"""Panels that meet one rounding of a point."""
BAND = 6 * GROUP
"""Panels of rows that stay in the second-level cache while all members pass."""
LONGEST = math.isqrt(2**31)
"""The length of a point in steps, at which a product of two still fits a word."""
NORMS = 5
"""Words after a point's features: minus Winograd's x1 x2, and the four of `Points.norms`."""


class ByShorts(Formula):
    """Twice the root of q, and 1 / q, where q is the squared distance over the member's step.

    A square that rounding has made negative gives NaN.
    """

    outputs, norms, tallest = 2, NORMS, 4

    @property
    def stages(self) -> list[Stage]:
        return [(1, self.step), (2, self.winograd)] if SPARE_ADDERS else [(1, self.step)]

    def start(self, zero: Words, *norms: Words) -> Totals:  # type: ignore[override]
        return (norms[0] + norms[NORMS] if SPARE_ADDERS else zero,)

    def step(self, x: Words, y: Words, total: Words) -> Totals:
        return (total.plus_dot16(x, y),)

    def winograd(self, x1: Words, x2: Words, y1: Words, y2: Words, total: Words) -> Totals:
        """Take two products in one, for two sums: x1 y1 + x2 y2 + x1 x2 + y1 y2."""
        return (total.plus_dot16(x1.plus_by_halves(y2), x2.plus_by_halves(y1)),)

    def finish(self, total: Words, *norms: Words) -> Totals:
        _, two_steps, x_square, *_, y_scale, y_square = (norm.as_float32() for norm in norms)
        square = x_square * y_scale + y_square - total.to_float32() * two_steps
        return square.twice_sqrt(), square.rough_inverse()


class Points(NamedTuple):
    """Points by panels. A coordinate is `whole + fraction / 256` steps."""

    whole: np.ndarray
    """(panels, shorts) int16: words of two features, and then the norms, whose fraction is 0."""
    fraction: np.ndarray
    carry: np.ndarray
    """What the roundings so far have lost, from a random start. Every use changes it."""
    weights: np.ndarray
    """(panels, 4, WIDTH) float32: for each output as a row, then for each as a member."""
    noise: np.ndarray
    """(panels, WIDTH). A pair's distance d has a variance of at most noise x noise / d^2."""

    @property
    def norms(self) -> np.ndarray:
        """(panels, 4, WIDTH) float32: 2 step, |x|^2, 1 / step and |x|^2 / step."""
        return self.whole.view(np.float32).reshape(len(self.whole), -1, WIDTH)[:, 1 - NORMS :]


def encode(
    values: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    frame: Frame,
    unit: float,
    random: np.random.Generator,
) -> Points:
    """Lay out `values[order]`, as offsets from the frame's centre in multiples of `unit`."""
    d, panels = values.shape[1], -(-len(order) // WIDTH)
    slots = np.arange(d + d % 2)
    # Winograd's sums of two coordinates must fit too, so the widest columns go elsewhere.
    summed = SPARE_ADDERS & (slots % 6 >= 2) & (slots // 6 < len(slots) // 6)
    places = np.empty(d, np.uint32)
    places[np.argsort(-frame.spread)] = np.argsort(summed, kind="stable")[:d]
    most_steps = np.where(summed, 2**14 - 2, 2**15 - 2)

    # One allocation, so that it gets huge pages: faults on small ones would double the time.
    shorts = (len(slots) + 2 * NORMS) * WIDTH
    memory = aligned((4, panels, shorts), np.dtype(np.uint8))
    whole = memory[:2].view(np.int16).reshape(panels, shorts)
    factors = aligned((panels, 4, WIDTH), np.dtype(np.float32))
    points = Points(whole, memory[2], memory[3], factors, np.empty((panels, WIDTH)))
    points.carry.view(np.uint64)[:] = random.bit_generator.random_raw((panels, shorts // 8))
    points.fraction[:, len(slots) * WIDTH :] = 0
    offsets = np.zeros((len(slots), WIDTH), np.float32)
    layout = frame.centre, np.float32(1 / unit), places, (1 / most_steps).astype(np.float32)
    _encode(frozen(values), frozen(weights), order, *layout, offsets, points, points.norms)
    return points


def sums(
    rows: Points, members: Points, *, mutual: bool = False, triangle: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' sums of distances and the variances of those, (2, rows), and the members'.

    The members' are 0 unless `mutual`. With `triangle`, both are the same points, and a row meets
    only the members of later panels. Both arrays include the padding of the last panel.
    """
    ours, theirs = (np.zeros((len(side.whole), 2, WIDTH)) for side in (rows, members))
    shorts = aligned((2, GROUP, rows.whole.shape[1]), np.dtype(np.int16))
    words = shorts.view(np.int32).reshape(2, GROUP, -1, WIDTH)
    part = aligned((2, WIDTH), np.dtype(np.float32))
    lanes = aligned((GROUP, WIDTH, 2, LANES), np.dtype(np.float32))
    part[:] = lanes[:] = 0
    buffers = shorts, words, part, lanes if mutual else None
    _sums(ByShorts(), rows, members, triangle, *buffers, ours, theirs)
    ours[:, 1] *= rows.noise
    steps = 1 / members.norms[:, 2].astype(float)
    theirs[:, 0] *= np.sqrt(steps) / 2
    theirs[:, 1] *= members.noise / steps
    return ours.swapaxes(0, 1).reshape(2, -1), theirs.swapaxes(0, 1).reshape(2, -1)


@jit
def _encode(
    values: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    centre: np.ndarray,
    factor: float,
    places: np.ndarray,
    shares: np.ndarray,
    offsets: np.ndarray,
    out: Points,
    norms: np.ndarray,
) -> None:
    """Fill `out`. Column f goes to row `places[f]` of a panel, and row r needs a step of at least
    `shares[r]` times its coordinate."""
    longest = LONGEST - 2 - np.sqrt(len(places))  # rounding can lengthen a point
    squares, scales = np.empty(WIDTH), np.empty(WIDTH, np.float32)
    rows = np.empty((WIDTH, len(places)), np.float32)
    for p in range(len(norms)):
        for lane in range(WIDTH):  # a short loop of its own, so that many rows are fetched at once
            row = values[order[min(p * WIDTH + lane, len(order) - 1)]]
            for f in range(len(row)):
                rows[lane, f] = row[f]
            squares[lane], scales[lane] = 0, 2.0**-30
        for f in range(len(places)):
            column, middle = offsets[places[f]], centre[f]
            for lane in range(WIDTH):
                column[lane] = (rows[lane, f] - middle) * factor
        for f in range(len(offsets)):
            column = offsets[f]
            for lane in range(WIDTH):  # `scales` holds the least step that each coordinate allows
                squares[lane] += np.float64(column[lane]) * column[lane]
                scales[lane] = max(scales[lane], abs(column[lane]) * shares[f])
        for lane in range(WIDTH):
            scales[lane] = 1 / max(scales[lane], np.sqrt(squares[lane]) / longest)
            step, place = 1 / np.float64(scales[lane]), p * WIDTH + lane
            weight = weights[order[place]] if place < len(order) else 0.0
            norms[p, 0, lane], norms[p, 1, lane] = 2 * step, squares[lane]
            norms[p, 2, lane], norms[p, 3, lane] = scales[lane], squares[lane] / step
            # A rounding has a variance of step^2 / 6, and meets the other point's length.
            out.noise[p, lane] = noise = (squares[lane] / LONGEST + LONGEST * step**2) / 12**0.5
            variance = weight**2 * noise
            factors = weight, variance, weight * np.sqrt(step) / 2, variance / step
            for i in range(4):
                out.weights[p, i, lane] = factors[i]
        for f in range(0, len(offsets), 2):
            whole, fraction = out.whole[p, f * WIDTH :], out.fraction[p, f * WIDTH :]
            for lane in range(WIDTH):
                for half in range(2):
                    steps = offsets[f + half, lane] * scales[lane]
                    fixed = np.int32(np.rint(steps * np.float32(256)))
                    whole[2 * lane + half], fraction[2 * lane + half] = fixed >> 8, fixed & 255


@jit
def _round(points: Points, first: int, shorts: np.ndarray, words: np.ndarray) -> None:
    """Write the next rounding of a group of panels. `words` is a view of `shorts`."""
    whole, fraction, carry = points.whole, points.fraction, points.carry
    features = words.shape[1] - NORMS
    for p in range(min(GROUP, len(whole) - first)):
        for i in range(whole.shape[1]):
            part = fraction[first + p, i]
            total = np.uint8(carry[first + p, i] + part)
            carry[first + p, i], shorts[p, i] = total, whole[first + p, i] + (total < part)
        if SPARE_ADDERS:  # the first norm takes away the terms x1 x2 of Winograd's products
            for lane in range(WIDTH):
                words[p, features, lane] = 0
            for turn in range(features // 3):
                for lane in range(WIDTH):
                    a, b = words[p, 3 * turn + 1, lane], words[p, 3 * turn + 2, lane]
                    words[p, features, lane] -= np.int16(a) * np.int16(b) + (a >> 16) * (b >> 16)


@jit
def _sums(
    formula: Formula,
    rows: Points,
    members: Points,
    triangle: bool,
    shorts: np.ndarray,
    words: np.ndarray,
    part: np.ndarray,
    lanes: np.ndarray | None,
    row_sums: np.ndarray,
    member_sums: np.ndarray,
) -> None:
    for top in range(0, len(row_sums), BAND):
        bottom = min(top + BAND, len(row_sums))
        for j in range(top if triangle else 0, len(member_sums), GROUP):
            group = range(j, min(j + GROUP, len(member_sums)))
            for i in range(top, min(bottom, j + 1) if triangle else bottom, GROUP):
                _round(rows, i, shorts[0], words[0])
                if lanes is not None or i == top:  # only their own sums need them rounded anew
                    _round(members, j, shorts[1], words[1])
                for q in group:
                    y, weights = words[1, q - j].T, members.weights[q, 2:]
                    for p in range(i, min(i + GROUP, bottom, q if triangle else bottom)):
                        x, own = words[0, p - i], rows.weights[p]
                        if lanes is None:
                            strip(formula, x, y, weights, 0, WIDTH, part, None, None, None)
                        else:
                            strip(formula, x, y, weights, 0, WIDTH, part, None, own, lanes[q - j])
                        _empty_rows(part, row_sums[p])
            if lanes is not None:
                for q in group:
                    _empty_lanes(lanes[q - j], member_sums[q])


@jit
def _empty_rows(part: np.ndarray, sums: np.ndarray) -> None:
    """Move float32 sums to float64 early: a long chain of equal terms would drift."""
    for output in range(2):
        for lane in range(WIDTH):
            sums[output, lane] += part[output, lane]
            part[output, lane] = 0


@jit_sums
def _empty_lanes(lanes: np.ndarray, sums: np.ndarray) -> None:
    for member in range(WIDTH):
        for output in range(2):
            total = np.float32(0)
            for lane in range(LANES):
                total += lanes[member, output, lane]
                lanes[member, output, lane] = 0
            sums[output, member] += total
