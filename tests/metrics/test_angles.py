"""Cosine and correlation where all angles are tiny."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import dsil
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces

OFFSETS = {
    "a date": [20240101, 0, 0, 0],
    "milliseconds": [0, 1.7e12, 0, 0],
    "all columns": [1e7, 2e7, 3e7, 5e7],
    "all columns, far": [1e12, 2e12, 3e12, 5e12],
}


def test_the_oracle_agrees_with_exact_arithmetic():
    x, y = blobs(4, 4)[0][:2] + OFFSETS["all columns, far"]

    def dot(u, v):
        return sum(Fraction(i) * Fraction(j) for i, j in zip(u, v, strict=True))

    sine_squared = 1 - dot(x, y) ** 2 / dot(x, x) / dot(y, y)
    assert oracle.angles(x[None], y) == pytest.approx(float(sine_squared) / 2, rel=1e-12, abs=0)


@pytest.mark.parametrize("offset", OFFSETS.values(), ids=OFFSETS)
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("keywords", [{}, {"w": [3, 0.5, 0, 1]}])
def test_offsets(offset, metric, keywords):
    X, labels = blobs(80, 4)
    X += offset
    X[labels >= 2] *= -1  # tight groups that the first row is no origin for
    with in_pieces():
        result = dsil.silhouette(X, labels, metric=metric, **keywords)
    assert_right(result, X, labels, metric, **keywords)


@pytest.mark.parametrize("offset", OFFSETS.values(), ids=OFFSETS)
@pytest.mark.parametrize("keywords", [{}, {"w": np.arange(604) % 7}])
def test_sparse_rows_with_offsets(offset, keywords):
    X, labels = blobs(50, 4)
    X = np.hstack([X + offset, sparse.random_array((50, 600), density=0.01, rng=0).toarray()])
    result = dsil.silhouette(sparse.csr_array(X), labels, metric="cosine", **keywords)
    assert_right(result, X, labels, "cosine", **keywords)


@pytest.mark.parametrize("offset", OFFSETS.values(), ids=OFFSETS)
@pytest.mark.parametrize("metric", ["cosine", "correlation", "euclidean", "sqeuclidean"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_centroids_far_from_the_origin(offset, metric, container):
    X, labels = blobs(64, 4)[0], np.arange(64) % 4
    X = np.pad(np.round((X + labels[:, None]) * 256) / 256 + offset, [(0, 0), (0, 600)])
    result = dsil.silhouette(container(X), labels, metric=metric, method="centroid")
    # The sums of these values are exact in integers, and a centroid is such a sum over 16.
    whole = (X * 256).astype(np.int64)
    sums = [whole[labels == c].sum(axis=0) for c in range(4)]
    truth = oracle.to_representatives(16 * whole, labels, sums, metric)
    assert result.s == pytest.approx(truth, abs=1e-9)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_rows_that_are_parallel_but_for_rounding_are_at_zero(metric):
    random = np.random.default_rng(0)
    X = np.vstack(
        [random.normal(size=(3, 40)), np.outer(random.random(60), random.normal(size=40))]
    )
    result = dsil.silhouette(X, [2, 2, 2, *[0, 1] * 30], metric=metric)
    assert not result.s[3:].any()


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rows_of_any_length(metric, container):
    X, labels = blobs(40, 4)
    X = np.pad(X, [(0, 0), (0, 600)])
    lengths = 2.0 ** np.linspace(-1000, 1020, 40).round()[:, None]
    result = dsil.silhouette(container(X * lengths), labels, metric=metric)
    assert_right(result, X, labels, metric)
