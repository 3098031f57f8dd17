"""The tree's sums against every distance, on data that is hard for a tree."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dsil.kernels.multipole import tree_sums
from dsil.kernels.polynomials import REACH, polynomials

SIZES = {2: 10_000, 3: 40_000}
"""Enough for polynomials to do most of the work."""


def uniform(random, n, d):
    return random.random((n, d))


def towns(random, n, d):
    town, spreads = random.zipf(1.3, n) % 40, 10 ** random.uniform(-9, -1, (40, 1))
    return random.random((40, d))[town] + spreads[town] * random.normal(size=(n, d))


def one_outlier(random, n, d):
    return np.vstack([np.full(d, 1e9), random.normal(size=(n, d))])


def all_but_one_equal(random, n, d):
    return np.vstack([np.full(d, 0.3), np.full((n, d), 0.1)])


def heavy_tails(random, n, d):
    return random.standard_cauchy((n, d))


def every_scale(random, n, d):
    return random.normal(size=(n, d)) * 2 ** random.uniform(-30, 30, (n, 1))


def a_line(random, n, d):
    return np.outer(random.normal(size=n), random.normal(size=d))


def on_the_corners_of_boxes(random, n, d):
    return np.tile(list(product([-3, -1, 0, 1, 3], repeat=d)), (n // 5**d, 1))


def far_from_the_origin(random, n, d):
    return 2.0**50 + random.integers(0, 30, (n, d))


KINDS = [uniform, towns, one_outlier, all_but_one_equal, heavy_tails, every_scale, a_line]
KINDS += [on_the_corners_of_boxes, far_from_the_origin]


def check(rows, members, weights):
    sums, evaluated = tree_sums(rows, members, weights)
    some = slice(0, None, len(rows) // 100 | 1)
    limit = 5e-7 if rows.dtype == np.float32 else 5e-10  # half of what is promised for s
    np.testing.assert_allclose(sums[some], cdist(rows[some], members) @ weights, rtol=limit)
    return evaluated


@pytest.mark.parametrize(
    ("kind", "d", "dtype"),
    [*product(KINDS, [2], ["f4", "f8"]), *product(KINDS, [3], ["f4"]), (towns, 3, "f8")],
)
def test_sums_are_within_the_bound(kind, d, dtype):
    random = np.random.default_rng(0)
    members = kind(random, SIZES[d], d).astype(dtype)
    weights = np.floor(random.pareto(1, len(members)) + 1)
    if kind is on_the_corners_of_boxes:
        weights.fill(1)  # which keeps the centroid on a point
    assert check(members, members, weights) < 0.7 * len(members) ** 2


@pytest.mark.parametrize(("d", "dtype"), [(2, "f4"), (3, "f8")])
def test_rows_may_be_anywhere(d, dtype):
    random, n = np.random.default_rng(1), SIZES[d]
    members = random.normal(size=(n, d))
    places = random.normal(size=(12, d)) * np.logspace(-1, 9, 12)[:, None]
    rows = places[random.integers(0, 12, n)] + random.normal(size=(n, d))
    check(rows.astype(dtype), members.astype(dtype), np.ones(n))


@pytest.mark.parametrize("exponent", [-450, 90])
def test_the_unit_does_not_matter(exponent):
    points = np.ldexp(np.random.default_rng(2).random((SIZES[2], 2)), exponent)
    check(points, points, np.ones(len(points)))


def test_equal_members_are_at_exactly_zero_from_their_like():
    members = np.full((999, 3), 0.1)
    rows = np.array([[0.1, 0.1, 0.1], [0.1, 0.1, 2.1]])
    sums, _ = tree_sums(rows, members, np.full(999, 3.0))
    assert sums.tolist() == [0, pytest.approx(6 * 999)]


@pytest.mark.parametrize(("d", "most"), [(2, 2_000), (3, 25_000)])
def test_distances_per_row_do_not_grow_with_the_members(d, most):
    points = np.random.default_rng(3).normal(size=(100_000, d)).astype(np.float32)
    assert tree_sums(points, points, np.ones(len(points)))[1] < most * len(points)


@pytest.mark.parametrize("d", [2, 3])
def test_no_polynomial_is_further_off_than_its_bound(d):
    table, random = polynomials(d, 8e-11), np.random.default_rng(4)
    terms = table.terms
    powers = np.column_stack(np.unravel_index(terms.places, terms.numbers.shape)[::-1])[:, :d]
    u = np.vstack([list(product([-1, 0, 1], repeat=d)), random.uniform(-1, 1, (20, d))])
    monomials = (u[:, None] ** powers).prod(axis=2) * terms.scales
    for number, backwards in enumerate(product(range(-REACH, REACH + 1), repeat=d)):
        shape, exact = table.shapes[number], np.linalg.norm(backwards[::-1] + u, axis=1)
        turned = monomials[:, table.turned[number]] * table.signs[number]
        for p, count in enumerate(terms.counts if table.gaps[shape] else [1]):
            values = turned[:, :count] @ table.derivatives[shape, table.starts[p] :][:count]
            assert np.abs(values - exact).max() <= table.errors[shape, p] + 1e-12
