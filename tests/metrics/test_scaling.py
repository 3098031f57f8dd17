"""Columns are scaled by their own statistics before any metric, and whitening keeps its digits."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import dsil
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces

SCALES = ["standard", "range"]


def uneven(n=90):
    """Columns in very different units, one far from the origin and one constant."""
    X, labels = blobs(n, 5, 3)
    return X * [1e-6, 1, 1e5, 1, 0] + [0, 3, 0, 1.7e12, 0.1], labels


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    "metric",
    ["euclidean", "manhattan", "sqeuclidean", "chebyshev", "cosine", "correlation", "canberra"],
)
def test_any_metric_sees_the_scaled_columns(metric, scale):
    X, labels = uneven()
    with in_pieces():
        result = dsil.silhouette(X, labels, metric=metric, scale=scale)
    assert_right(result, oracle.scaled(X, scale), labels, metric)


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_a_callable_gets_what_scikit_learn_makes(scaler):
    X, labels = blobs(30, 3)
    scale = "standard" if isinstance(scaler, StandardScaler) else "range"
    result = dsil.silhouette(X, labels, metric=lambda u, v: np.exp(u + v).sum(), scale=scale)
    powers = np.exp(scaler.fit_transform(X))
    assert_right(result, powers @ powers.T, labels, "precomputed")


@pytest.mark.parametrize("scale", SCALES)
def test_weights_count_and_gaps_do_not(scale):
    X, labels = uneven(60)
    X[:, 1:][np.random.default_rng(0).random((60, 4)) < 0.2] = np.nan
    weights = np.arange(60) % 4 + 1
    with in_pieces(batch=7):
        s = dsil.silhouette(X, labels, metric="nan_euclidean", scale=scale, sample_weight=weights).s
    copies = oracle.scaled(X.repeat(weights, axis=0), scale)
    truth = oracle.silhouette(copies, labels.repeat(weights), "nan_euclidean")
    assert s.repeat(weights) == pytest.approx(truth.s, abs=1e-9)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
def test_wide_sparse_rows(metric, scale):
    X, labels = sparse.random_array((60, 600), density=0.02, rng=0).toarray(), np.arange(60) % 3
    X[:, 0] = 1.7e12 + labels
    with in_pieces():
        result = dsil.silhouette(sparse.csr_array(X), labels, metric=metric, scale=scale)
    assert_right(result, oracle.scaled(X, scale), labels, metric)


@pytest.mark.parametrize("scale", SCALES)
def test_new_rows_are_scaled_as_the_reference_and_may_lie_outside_it(scale):
    X, labels = uneven()
    new = X[:5] + np.array([1e-4, -50, 0, 0, 7])
    result = dsil.silhouette(new, labels[:5], reference=(X, labels), scale=scale)
    old = oracle.scaled(X, scale)
    means = [
        oracle.distances_from(old[labels == c], row).mean()
        for row, c in zip(oracle.scaled(new, scale, X), labels, strict=False)
    ]
    assert result.a == pytest.approx(means, rel=1e-9)


def test_tight_groups_beside_a_far_row_keep_their_digits():
    X, labels = blobs(80, 1, 3)
    X = np.column_stack([X, X])
    X[0], labels[0] = -1e13, 7
    scaled = dsil.silhouette(X, labels, scale="range")
    assert scaled.s == pytest.approx(oracle.silhouette(X, labels).s, abs=1e-9)


@pytest.mark.parametrize("scale", SCALES)
def test_the_rounding_of_a_total_is_not_blown_up(scale):
    X, labels = blobs(60, 7)
    totals = (np.exp(X) / np.exp(X).sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(totals) > 0
    result = dsil.silhouette(np.column_stack([X, totals]), labels, scale=scale)
    assert_right(result, oracle.scaled(X, scale), labels)


def test_integers_past_float64():
    X, labels = blobs(60, 2)
    X = (X * 50).astype(np.int64)
    result = dsil.silhouette(X + 2**62, labels, metric="cosine", scale="standard")
    assert_right(result, oracle.scaled(X, "standard"), labels, "cosine")


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_constant_column_adds_nothing_to_whitened_rows(metric):
    X, labels = uneven()
    result = dsil.silhouette(X, labels, metric=metric, scale="range")
    assert_right(result, oracle.scaled(X[:, :4], "range"), labels, metric)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "robust"}, "choose from None, 'standard', 'range'"),
        ({"scale": "range", "metric": "precomputed"}, "Leave it out"),
        ({"scale": "range", "metric": "haversine"}, "Leave it out"),
        ({"scale": "range", "metric": "correlation"}, r"once scaled, reads \[0, 0, 0, 0\]"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(dsil.InputError, match=message):
        dsil.silhouette(np.arange(16.0).reshape(4, 4), [0, 0, 1, 1], **options)


def test_mahalanobis_where_a_column_is_the_rounded_total():
    parts, labels = blobs(300, 4)
    parts = np.round(parts * 2**16) / 2**10
    total = np.round(parts.sum(axis=1) * 2**9) / 2**9
    result = dsil.silhouette(np.column_stack([parts, total]), labels, metric="mahalanobis")
    # The distance is the same in any basis, and in this one the columns are unrelated.
    remainder = total - parts.sum(axis=1)
    assert_right(result, np.column_stack([parts, remainder]), labels, "mahalanobis")


def test_a_table_s_columns_are_called_by_name():
    X, labels = blobs(40, 2)
    table = pd.DataFrame({"spend": X[:, 0], "visits": X[:, 1], "cents": 100 * X[:, 0]})
    with pytest.raises(dsil.InputError, match=r"columns \['spend', 'cents'\]"):
        dsil.silhouette(table, labels, metric="mahalanobis")
    with pytest.raises(dsil.InputError, match="column 'cents' is constant"):
        dsil.silhouette(table.assign(cents=0.5), labels, metric="seuclidean")
    result = dsil.silhouette(table, labels, w={"cents": 0, "visits": 4})
    assert_right(result, X * [1, 2], labels)
