"""Every metric's every path, on data that is built to hurt."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import pairwise

import dsil
from dsil.metrics.catalog import CATALOG
from tests.helpers import assert_right, blobs, in_pieces


def hurt(X, labels, kind, random):
    n = len(X)
    if kind == "offset":
        return X + 10.0 ** random.integers(3, 12)
    if kind == "far groups":
        return X + (labels[:, None] % 2 * 2 - 1) * 10.0 ** random.integers(3, 10)
    if kind == "duplicates":
        return X[random.integers(0, min(n, random.integers(2, 9)), n)]
    if kind == "stacks":
        return X[labels] + (random.random((n, 1)) < 0.02) * X
    if kind == "lumps":
        return X + random.integers(0, 2, (n, 1)) * 10.0 ** random.integers(1, 6)
    if kind == "outlier":
        X[random.integers(n)] *= 10.0 ** random.integers(3, 30)
    if kind == "nested":
        return X * 1e-4 ** labels[:, None]
    if kind == "equal columns":
        return X[:, :1].round(1) * np.ones(X.shape[1])
    return X


KINDS = [
    "plain",
    "offset",
    "far groups",
    "duplicates",
    "stacks",
    "lumps",
    "outlier",
    "nested",
    "equal columns",
]


@st.composite
def jobs(draw, dtypes=("f4", "f8"), scales=(0,), widths=(1, 2, 3, 17, 70)):
    seed, k = draw(st.integers(0, 10**6)), draw(st.integers(2, 7))
    X, labels = blobs(draw(st.integers(k + 1, 250)), draw(st.sampled_from(widths)), k, seed)
    X = hurt(X, labels, draw(st.sampled_from(KINDS)), np.random.default_rng(seed))
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    if dtype.kind == "f":
        top = np.finfo(dtype).maxexp - 12 - np.frexp(np.abs(X).max())[1]
        X = np.ldexp(X, min(top, int(draw(st.sampled_from(scales)) * np.finfo(dtype).maxexp)))
    elif dtype.kind != "b":
        limits = np.iinfo(dtype)
        X = (X * 20).clip(limits.min * 0.99, limits.max * 0.99)
    pieces = in_pieces(draw(st.integers(20, 300)), draw(st.integers(30, 300)))
    return (X > 0 if dtype.kind == "b" else X.astype(dtype)), labels, pieces


def check(job, metric="euclidean", **keywords):
    X, labels, pieces = job
    assert_right(
        dsil.silhouette(X, labels, metric=metric, **keywords), X, labels, metric, **keywords
    )
    with pieces:
        result = dsil.silhouette(X, labels, metric=metric, **keywords)
    assert_right(result, X, labels, metric, **keywords)


@pytest.mark.parametrize("dtypes", [["f4"], ["f8"], ["f2", "i8", "u8", "u1", "i1", "?", ">f8"]])
@given(data=st.data())
def test_euclidean(dtypes, data):
    check(data.draw(jobs(dtypes, scales=(0, 0, -0.85, -0.4, 0.4, 1))))


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "manhattan", "chebyshev", "hamming", "canberra", "jaccard"]
)
@given(job=jobs(("f4", "f8", "i4")))
def test_metrics_of_any_rows(metric, job):
    check(job, metric)


@given(jobs(["?"], widths=(1, 3, 40)), st.sampled_from(["rogerstanimoto", "russellrao", "yule"]))
def test_overlaps(job, metric):
    check(job, metric)


@given(jobs(), st.sampled_from([0.5, 1.5, 3, 8]), st.booleans())
def test_minkowski(job, p, weighted):
    check(job, "minkowski", p=p, **{"w": np.arange(job[0].shape[1]) + 0.3} if weighted else {})


@given(jobs(widths=(3, 17)), st.sampled_from(["cosine", "correlation"]))
def test_angles(job, metric):
    X, labels, _ = job
    if metric == "correlation" and (X[:, :1] == X).all(axis=1).any():
        with pytest.raises(dsil.InputError, match="constant"):
            dsil.silhouette(X, labels, metric=metric)
    else:
        check(job, metric)


@given(jobs(("f4", "f8", "i8"), widths=(1, 2, 5)), st.booleans())
def test_whitening_with_given_statistics(job, full):
    mixing = np.random.default_rng(0).normal(size=(9, job[0].shape[1]))
    if full:
        check(job, "mahalanobis", VI=mixing.T @ mixing)
    else:
        check(job, "seuclidean", V=mixing[0] ** 2)


@given(jobs(["f8"], widths=[2]), st.sampled_from([1, 1e-3, 1e-8]))
def test_haversine(job, extent):
    X, labels, pieces = job
    check((0.7 + extent * np.sin(X) * [0.8, 3], labels, pieces), "haversine")


@pytest.mark.parametrize("metric", sorted(set(pairwise._VALID_METRICS) - {"wminkowski"}))
def test_every_name_that_scikit_learn_takes(metric):
    X, labels = blobs(150, 2 if metric == "haversine" else 12, spread=0.5)
    X = np.where(np.abs(X) < 0.5, 0, X) / 4
    alias = {"l1": "manhattan", "l2": "euclidean", "matching": "hamming"}.get(metric, metric)
    with in_pieces():
        result = dsil.silhouette(X, labels, metric=metric)
    assert_right(result, X, labels, alias)
    closed = ("sqeuclidean", "cosine", "correlation", "manhattan", "cityblock", "hamming")
    assert (result.pairs_evaluated == 0) == (alias in closed)
    assert metric in CATALOG


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "cityblock", "chebyshev", "cosine", "hamming", "canberra", "jaccard"]
)
def test_column_weights(metric):
    X, labels = blobs(120, 4)
    w = np.array([0, 0.5, 2, 7])
    X = X.round() + np.array([0, 0, 0, 0.5])
    assert_right(dsil.silhouette(X, labels, metric=metric, w=w), X, labels, metric, w=w)


def test_nan_euclidean_uses_the_features_that_both_rows_have():
    X, labels = blobs(120, 6)
    X[:, 1:][np.random.default_rng(0).random((120, 5)) < 0.2] = np.nan
    assert_right(dsil.silhouette(X, labels, metric="nan_euclidean"), X, labels, "nan_euclidean")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "d"), [("f4", 32), ("f4", 600), ("f8", 32)])
def test_the_product_form_repairs_what_cancels(kind, dtype, d):
    """Clusters large enough for the product form, in pair tasks and one-sided."""
    for k in 2, 3:
        X, labels = blobs(1200 * k, d, k, spread=0.3)
        labels = np.arange(len(X)) % k
        X = hurt(X, labels, kind, np.random.default_rng(1)).astype(dtype)
        with in_pieces(batch=2000, block=600 * (k - 1)):
            result = dsil.silhouette(X, labels)
        assert_right(result, X, labels, rows=np.arange(0, len(X), 4 * d // 3 + 1))


@pytest.mark.parametrize("kind", KINDS)
def test_the_product_form_across_small_clusters(kind):
    X, labels = blobs(900, 70, 8)
    X = hurt(X, labels, kind, np.random.default_rng(1)).astype("f4")
    assert_right(dsil.silhouette(X, labels), X, labels, rows=np.arange(0, 900, 7))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "sqeuclidean", "chebyshev"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_wide_sparse_rows(metric, offset):
    X = sparse.random_array((150, 600), density=0.02, rng=0).toarray()
    labels = np.arange(150) % 4
    X[:, 0], X[20:60] = offset, X[0]
    X[labels == 3], X[7] = X[3], 0
    with in_pieces():
        result = dsil.silhouette(sparse.csr_matrix(X), labels, metric=metric)
    assert_right(result, X, labels, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming", "sqeuclidean"])
def test_thousands_of_tiny_clusters(metric):
    X = np.random.default_rng(0).integers(0, 9, (2600, 4))
    labels = np.arange(2600) // 2
    result = dsil.silhouette(X, labels, metric=metric)
    assert_right(result, X, labels, metric, rows=np.arange(0, 2600, 40))


def test_float64_that_no_one_scale_can_square():
    X, labels = blobs(100, 3)
    X *= 1e-200
    X[0], labels[0] = 1e200, 9
    assert_right(dsil.silhouette(X, labels), X, labels)
