"""The distance between two boxes of a grid as a polynomial, with a bound on its error.

With the side of a box as the unit, points x and y of boxes whose centres differ by an integer
`offset` are |offset + u| apart, where u = (x - its centre) - (y - its centre) is in [-1, 1]^d.
Unless the boxes touch, the Chebyshev series of that function of u converges geometrically. Cut at
a total degree, it is off by at most the sum of the coefficients that were dropped.
"""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebval

REACH = 3
"""The largest offset along an axis: that between children of boxes that touch."""
NODES = 48
"""Per axis. Coefficients fall by 1 + sqrt(2) a step or faster, so the rest are below rounding."""


class Terms(NamedTuple):
    """The monomials x^i y^j z^k up to some degree, numbered in ascending order of degree."""

    counts: np.ndarray
    """[p]: how many have a degree of p or less."""
    numbers: np.ndarray
    """[k, j, i]: the term's number."""
    places: np.ndarray
    """[term]: its place in `numbers.flat`. The places of two terms add up to their product's."""
    scales: np.ndarray
    """[term]: 1 / (i! j! k!)."""


class Polynomials(NamedTuple):
    """One for each offset and degree.

    Offsets are numbered in base 2 `REACH` + 1, with x as the lowest digit. Those that reflections
    and swaps of axes turn into each other have one *shape*, and share its polynomials.
    """

    terms: Terms
    shapes: np.ndarray
    """[offset]: its shape."""
    turned: np.ndarray
    """[offset, term in the axes of its shape]: the same term in the true axes."""
    signs: np.ndarray
    """[offset, term in the axes of its shape]: its sign in the true axes."""
    gaps: np.ndarray
    """[shape]: the least distance. Where it is 0, the only polynomial is a constant."""
    errors: np.ndarray
    """[shape, p]: the most that the polynomial of degree p differs from the distance."""
    derivatives: np.ndarray
    """[shape, starts[p] + term]: that polynomial's derivatives at u = 0."""
    starts: np.ndarray


@cache
def polynomials(d: int, precision: float) -> Polynomials:
    """Return them up to a degree whose relative error is `precision` for all boxes with a gap."""
    offsets = np.array(list(product(range(-REACH, REACH + 1), repeat=d)))[:, ::-1]
    axes = np.argsort(-np.abs(offsets), axis=1, kind="stable")
    offsets = np.take_along_axis(offsets, axes, axis=1)
    shapes, shape_of = np.unique(np.abs(offsets), axis=0, return_inverse=True)
    gaps = np.linalg.norm(np.maximum(shapes - 1, 0), axis=1)
    half_ranges = np.linalg.norm(shapes + 1, axis=1) / 2
    series = {shape: _series(shapes[shape]) for shape in np.flatnonzero(gaps)}

    degrees = np.indices((NODES,) * d).sum(axis=0)
    errors = np.repeat(half_ranges[:, None], NODES, axis=1)
    for shape, coefficients in series.items():
        by_degree = np.bincount(degrees.ravel(), np.abs(coefficients).ravel())
        errors[shape] = np.cumsum(by_degree[::-1])[::-1][1 : NODES + 1]
    enough = (errors <= precision * gaps[:, None])[gaps > 0].all(axis=0)
    size = 1 + int(np.flatnonzero(enough)[0])

    powers = np.argwhere(degrees < size)
    powers = powers[np.argsort(powers.sum(axis=1), kind="stable")]
    terms = _terms(powers, size)
    starts = np.cumsum(terms.counts) - terms.counts
    derivatives = np.zeros((len(shapes), terms.counts.sum()))
    derivatives[gaps == 0, 0] = half_ranges[gaps == 0]
    at_zero = np.array([chebval(0, chebder(np.eye(size), order)) for order in range(size)])
    for (shape, coefficients), (p, count) in product(series.items(), enumerate(terms.counts)):
        low = (slice(p + 1),) * d
        cut = _along_each_axis(at_zero[low[:2]], coefficients[low] * (degrees[low] <= p))
        derivatives[shape, starts[p] : starts[p] + count] = cut[tuple(powers[:count].T)]

    return Polynomials(
        terms=terms,
        shapes=shape_of.astype(np.int8),
        turned=np.array([terms.numbers.take(powers @ size**order) for order in axes]),
        signs=np.array([1 - 2 * (powers @ (offset < 0) % 2).astype(np.int8) for offset in offsets]),
        gaps=gaps,
        errors=errors[:, :size].copy(),
        derivatives=derivatives,
        starts=starts,
    )


def _terms(powers: np.ndarray, size: int) -> Terms:
    """Number some terms, given as their powers, (terms, d), all below `size`."""
    d = powers.shape[1]
    places = (powers @ size ** np.arange(d)).astype(np.uint32)
    numbers = np.zeros(size**d, np.uint16)
    numbers[places] = np.arange(len(powers))
    factorials = np.array([math.factorial(i) for i in range(size)], float)
    return Terms(
        counts=np.cumsum(np.bincount(powers.sum(axis=1))),
        numbers=numbers.reshape(-1, size, size),
        places=places,
        scales=1 / factorials[powers].prod(axis=1),
    )


def _series(offset: np.ndarray) -> np.ndarray:
    """Return the Chebyshev coefficients of |offset + u|, with one axis for each of u's."""
    angles = (np.arange(NODES) + 0.5) * math.pi / NODES
    squares = np.ix_(*np.square(offset[:, None] + np.cos(angles)))
    transform = np.cos(np.outer(np.arange(NODES), angles)) * 2 / NODES
    transform[0] /= 2
    series = _along_each_axis(transform, np.sqrt(sum(squares)))
    for axis in np.flatnonzero(offset == 0):  # the function is even, and exact zeros save work
        series.swapaxes(0, axis)[1::2] = 0
    return series


def _along_each_axis(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    for _ in range(values.ndim):
        values = np.tensordot(values, matrix, (0, 1))
    return values
