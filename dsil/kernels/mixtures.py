"""The formulas for rows of mixed columns, and for rows that are distributions."""

import math

from dsil.kernels.formulas import Formula, Totals
from dsil.kernels.vector import Vector


class Gower(Formula):
    """The weighted mean of the columns' gaps, over the columns in which the gap is not NaN.

    Beside each value a member holds its column's cap on a gap, the factor for it, and its weight.
    Categories are capped at a step between codes. An absent trait is infinite, so that it is a
    capped gap from a present one and NaN from another absent one.
    """

    totals, parts, cost = 2, 4, 3

    def step(self, x: Vector, *operands: Vector) -> Totals:
        y, cap, factor, weight, apart, used = operands
        gap = abs(x - y)
        return (
            gap.where("==", gap, apart + gap.min(cap) * factor, apart),
            gap.where("==", gap, used + weight, used),
        )

    def finish(self, apart: Vector, used: Vector) -> Totals:
        return (apart / used,)


class JensenShannon(Formula):
    """The root of the mean divergence of two distributions from their mean.

    With t = (p - q) / (p + q), a feature adds (p + q) / 4 times
    (1 + t) ln(1 + t) + (1 - t) ln(1 - t). That cancels for a small t, where its series does not.
    """

    cost = 40

    def step(self, p: Vector, q: Vector, total: Vector) -> Totals:
        both = p + q
        inverse = both.like(1) / both.max(1e-300)
        t = (p - q) * inverse
        square = t * t
        series = square * square.polynomial([1 / (n * (2 * n - 1)) for n in range(1, 8)]) * both
        ours, theirs = (x * (x * inverse * 2).max(1e-300).log2() for x in (p, q))
        return (total + square.where("<", 0.01, series, (ours + theirs) * math.log(4)),)

    def finish(self, total: Vector) -> Totals:
        distance = (total * 0.25) ** 0.5
        return (distance.where("<", 1e-15, 0, distance),)  # proportional but for rounding
