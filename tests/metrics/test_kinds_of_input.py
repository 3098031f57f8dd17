"""Callables, places, distributions and given distances."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import dsil
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces


def test_a_callable_is_asked_once_for_each_pair_and_may_get_gaps():
    X, labels = blobs(60, 4)
    X[::3, -1] = np.nan
    asked = []

    def distance(u, v):
        asked.append(frozenset([u[0], v[0]]))
        return np.sqrt(np.nanmean((u - v) ** 2) * 4)

    assert_right(dsil.silhouette(X, labels, metric=distance), X, labels, "nan_euclidean")
    assert len(asked) == len(set(asked)) == 60 * 59 // 2


def test_copies_of_a_row_are_as_far_apart_as_a_callable_says():
    X, labels = blobs(20, 2)
    weights = np.arange(20) % 3 + 1
    result = dsil.silhouette(
        X, labels, metric=lambda u, v: 1 + u @ u + v @ v, sample_weight=weights
    )
    squares = np.square(X).sum(axis=1).repeat(weights)
    truth = oracle.silhouette(1 + squares + squares[:, None], labels.repeat(weights), "precomputed")
    assert result.s.repeat(weights) == pytest.approx(truth.s, abs=1e-9)


def test_a_callable_may_be_negative_only_by_rounding():
    X, labels = blobs(20, 3)
    X[5:10] = X[0]
    with pytest.raises(dsil.InputError, match="no distance is negative"):
        dsil.silhouette(X, labels, metric=lambda u, v: abs(u - v).sum() - 1e-3)
    result = dsil.silhouette(X, labels, metric=lambda u, v: abs(u - v).sum() - 2e-16)
    assert_right(result, X, labels, "manhattan")
    X[3, 0] = np.nan
    with pytest.raises(dsil.InputError, match="missing='drop'"):
        dsil.silhouette(X, labels, metric=lambda u, v: abs(u - v).sum())


def test_places_in_degrees():
    X, labels = blobs(80, 2)
    places = (np.array([60, 180]) + X * 3 + [0, 180]) % 360 - [0, 180]  # across the date line
    result = dsil.silhouette(places, labels, metric="haversine", degrees=True)
    assert_right(result, np.radians(places), labels, "haversine")
    with pytest.raises(dsil.InputError, match="Latitude comes first"):
        dsil.silhouette(places[:, ::-1], labels, metric="haversine", degrees=True)
    with pytest.raises(dsil.InputError, match="Latitude comes first"):
        dsil.silhouette(np.radians(places[:, ::-1]), labels, metric="haversine")


def test_jensenshannon():
    X, labels = blobs(90, 9)
    counts = (np.exp(X) * 3).round()
    counts[:, 0] += 1
    result = dsil.silhouette(counts, labels, metric="jensenshannon")
    assert_right(result, counts, labels, "jensenshannon")
    with pytest.raises(dsil.InputError, match="no distribution"):
        dsil.silhouette(X, labels, metric="jensenshannon")
    # Near the uniform distribution it is a multiple of the Euclidean distance.
    X -= X.mean(axis=1, keepdims=True)
    near = dsil.silhouette(1e7 + X, labels, metric="jensenshannon")
    assert near.s == pytest.approx(oracle.silhouette(X, labels).s, abs=1e-6)


def test_the_rounding_on_a_diagonal_is_not_counted():
    X, labels = blobs(40, 3)
    distances = cdist(X + 40, X + 40, "cosine").astype("f4")
    np.fill_diagonal(distances, np.finfo("f4").eps * (-1) ** np.arange(40))
    with in_pieces(batch=7):
        result = dsil.silhouette(distances, labels, metric="precomputed")
    assert_right(result, distances, labels, "precomputed")


def test_a_sparse_matrix_may_lack_only_the_zeros_between_duplicates():
    X, labels = blobs(60, 3)
    X[10:30] = X[np.arange(20) % 4]
    distances = cdist(X, X)
    s = dsil.silhouette_samples(sparse.csr_array(distances), labels, metric="precomputed")
    assert s == pytest.approx(oracle.silhouette(X, labels).s, abs=1e-9)
    distances[40, 50] = distances[50, 40] = 0
    with pytest.raises(dsil.InputError, match=r"row 40 .* 58 of its 59"):
        dsil.silhouette_samples(sparse.csr_array(distances), labels, metric="precomputed")


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Euclidian", "euclidean"),
        ("maximum", "chebyshev"),
        ("binary", "jaccard"),
        ("squaredeuclidean", "sqeuclidean"),
        ("bray-curtis", "braycurtis"),
        ("corr", "correlation"),
    ],
)
def test_an_unknown_name_suggests_the_nearest(name, meant):
    with pytest.raises(dsil.InputError, match=f"Did you mean '{meant}'"):
        dsil.silhouette([[0], [1], [2]], [0, 0, 1], metric=name)
