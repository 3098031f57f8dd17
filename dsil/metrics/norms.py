"""Pick the precision, the scale and the method for a Minkowski distance."""

import math
from dataclasses import replace

import numpy as np

from dsil.kernels import formulas
from dsil.kernels.products import MOST_BYTES
from dsil.kernels.vector import INTEGER_PRODUCTS
from dsil.metrics.base import Metric
from dsil.metrics.bounds import ConvexBounds, MomentBounds
from dsil.metrics.columnwise import Columnwise
from dsil.metrics.facts import Facts
from dsil.metrics.integers import ByteEuclidean, Bytes, RoundedEuclidean
from dsil.metrics.tiled import SparsePairs, Tiled, TiledEuclidean
from dsil.metrics.transforms import Transform, safe_exponent

# Magnitudes, as powers of two, between which the smallest difference has a normal square and no
# sum overflows. In float64 the top also leaves room for the sixth powers in the bounds.
SINGLE_SQUARES = -39, 48
DOUBLE_SQUARES = -458, 100
NO_SQUARES = -900, 900
FEWEST_FEATURES = 16
"""Below this the root costs more than the products, so cheaper ones gain little."""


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


def minkowski(facts: Facts, p: float, matrix: np.ndarray | None = None) -> Metric:
    """Return the p-norm of differences, after a linear map of `matrix`."""
    p = 1 if facts.d == 1 else p
    squares = p == 2 and fits(facts, *DOUBLE_SQUARES)
    transform, exponent = linear_transform(
        facts, *(DOUBLE_SQUARES if squares else NO_SQUARES), matrix
    )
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
        kind, transform = _cheapest_products(facts, transform)
        return kind(transform=transform, exponent=exponent, bounds=MomentBounds)
    if p == 1 and not facts.tiny_clusters:
        if transform.exact and not exponent:
            transform = replace(transform, dtype=facts.lossless_dtype)  # sorts twice as fast
        return Columnwise(transform=transform, exponent=exponent)
    named = {1: formulas.Manhattan(), math.inf: formulas.Chebyshev()}
    return Tiled(
        transform=transform,
        exponent=exponent,
        formula=named.get(p) or formulas.Minkowski(p),
        bounds=ConvexBounds if p >= 1 else None,
    )


def _cheapest_products(
    facts: Facts, transform: Transform
) -> tuple[type[TiledEuclidean], Transform]:
    """Choose between float, 8-bit and 16-bit products, by the CPU and the values."""
    if not (INTEGER_PRODUCTS and transform.exact and facts.d >= FEWEST_FEATURES):
        return TiledEuclidean, transform
    # The extremes only suggest that the values are bytes. The transform looks at each batch.
    whole = facts.smallest >= 1 and facts.largest <= 255 and facts.largest % 1 == 0
    if whole and facts.method == "exact" and facts.d <= MOST_BYTES:
        signed = facts.dtype == np.int8 or (facts.largest <= 128 and facts.dtype.kind != "u")
        return ByteEuclidean, Bytes(transform.dtype, byte=np.int8 if signed else np.uint8)
    return RoundedEuclidean if transform.dtype == np.float32 else TiledEuclidean, transform


def fits(facts: Facts, low: int, high: int) -> bool:
    return (
        facts.largest == 0 or math.log2(facts.largest) - math.log2(facts.smallest) < high - low - 1
    )
