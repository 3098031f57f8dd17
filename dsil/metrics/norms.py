"""Pick the precision, the scale and the method for a Minkowski distance."""

import math
from dataclasses import replace

import numpy as np

from dsil.kernels import formulas
from dsil.metrics.base import Metric
from dsil.metrics.bounds import ConvexBounds, MomentBounds
from dsil.metrics.closed import Merged
from dsil.metrics.facts import Facts
from dsil.metrics.tiled import SparsePairs, Tiled, TiledEuclidean
from dsil.metrics.transforms import Transform, safe_exponent

# Magnitudes, as powers of two, between which the smallest difference has a normal square and no
# sum overflows. In float64 the top also leaves room for the sixth powers in the bounds.
SINGLE_SQUARES = -39, 48
DOUBLE_SQUARES = -458, 100
NO_SQUARES = -900, 900


def linear_transform(
    facts: Facts, low: int, high: int, matrix: np.ndarray | None = None
) -> tuple[Transform, int]:
    """Return a float64 transform into a range, and the power of two that undoes its scaling."""
    low = max(low, -100) if facts.largest < 2.0**-100 else low
    exponent = safe_exponent(facts.smallest, facts.largest, low, high)
    rounds = matrix is not None or facts.past_float or facts.method == "centroid"
    origin = facts.origin() if rounds else None
    if matrix is None:
        return Transform(np.float64, exponent, origin), -exponent
    size = math.frexp(np.abs(matrix).max())[1]
    return Transform(np.float64, exponent, origin, np.ldexp(matrix, -size)), size - exponent


def minkowski(facts: Facts, p: float, matrix: np.ndarray | None = None, unit: int = 0) -> Metric:
    """Return the p-norm of differences, after a linear map of `matrix` times 2^`unit`."""
    p = 1 if facts.d == 1 else p
    squares = p == 2 and fits(facts, *DOUBLE_SQUARES)
    transform, exponent = linear_transform(
        facts, *(DOUBLE_SQUARES if squares else NO_SQUARES), matrix
    )
    exponent += unit
    if facts.sparse and (matrix is None or matrix.ndim == 1) and (squares or p == 1):
        return SparsePairs(
            transform=replace(transform, sparse=True),
            exponent=exponent,
            squared=squares,
            cost=500 / facts.d,
        )
    if squares:
        if facts.single and transform.exact and fits(facts, *SINGLE_SQUARES):
            exponent = -safe_exponent(facts.smallest, facts.largest, *SINGLE_SQUARES)
            transform = Transform(np.float32, -exponent)
        return TiledEuclidean(transform=transform, exponent=exponent, bounds=MomentBounds)
    if p == 1 and not facts.tiny_clusters:
        if transform.exact and not exponent:
            transform = replace(transform, dtype=facts.lossless_dtype)  # sorts twice as fast
        return Merged(transform=transform, exponent=exponent)
    named = {1: formulas.Manhattan(), math.inf: formulas.Chebyshev()}
    return Tiled(
        transform=transform,
        exponent=exponent,
        formula=named.get(p) or formulas.Minkowski(p),
        bounds=ConvexBounds if p >= 1 else None,
    )


def fits(facts: Facts, low: int, high: int) -> bool:
    return (
        facts.largest == 0 or math.log2(facts.largest) - math.log2(facts.smallest) < high - low - 1
    )
