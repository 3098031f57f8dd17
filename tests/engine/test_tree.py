"""Jobs in two and three dimensions that are large enough for the tree."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dsil
from tests.helpers import assert_right, blobs, in_pieces, to_zarr

N = 90_000
SOME = np.arange(0, N, 1500)


def by_tree(batch=None, block=None, **tuning):
    return in_pieces(batch, block, tree_job=0, large_cluster=256, **tuning)


def towns(dtype=float):
    """Return three large clusters on a map, and tiny ones beside them."""
    X, labels = blobs(N, 2, 3)
    X[::2] = np.round(X[::2]) + 1e-4 * X[::2]
    labels[SOME[:12]] = 3 + np.arange(12) % 5
    labels[SOME[12]] = 8
    return (1e4 * X + [4e5, 5e6]).astype(dtype), labels


def mean_distances(rows, X, labels):
    distances = cdist(rows, X)
    return np.column_stack([distances[:, labels == c].mean(axis=1) for c in np.unique(labels)])


def assert_by_tree(result):
    assert result.pairs_evaluated < N**2 / 8  # tiles take N^2 / 6 within three clusters alone


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_towns_on_a_map(dtype):
    X, labels = towns(dtype)
    with by_tree():
        result = dsil.silhouette(X, labels)
    assert_right(result, X, labels, rows=SOME)
    assert_by_tree(result)


def test_three_dimensions():
    X, labels = blobs(2 * N, 3, 2, dtype=np.float32)
    with by_tree():
        result = dsil.silhouette(X, labels)
    assert_right(result, X, labels, rows=SOME)
    assert result.pairs_evaluated < len(X) ** 2 / 6


def test_a_metric_with_a_linear_map():
    X, labels = towns()
    with by_tree():
        result = dsil.silhouette(X, labels, metric="mahalanobis")
    assert_right(result, X, labels, "mahalanobis", SOME)
    assert_by_tree(result)


def test_weights_are_repeats():
    X, labels = towns()
    weights = np.random.default_rng(0).integers(1, 4, N)
    with by_tree():
        weighted = dsil.silhouette(X, labels, sample_weight=weights)
        X, labels = X.repeat(weights, axis=0), labels.repeat(weights)
        repeated = dsil.silhouette(X, labels)
    assert_right(repeated, X, labels, rows=SOME)
    np.testing.assert_allclose(weighted.s.repeat(weights), repeated.s, rtol=0, atol=1e-9)


def test_clusters_larger_than_a_batch_from_zarr_to_zarr_on_a_cluster(client, tmp_path):
    X, labels = towns()
    paths = to_zarr(tmp_path / "data.zarr", X, labels, chunks=(10_000, 2))
    with by_tree(batch=20_000, scratch=True):
        dsil.silhouette(*paths, client=client, out=tmp_path / "out.zarr", scratch=tmp_path)
    result = dsil.open(tmp_path / "out.zarr")
    assert_right(result, X, labels, rows=SOME)
    assert_by_tree(result)


def test_new_points_anywhere_against_the_farthest_cluster():
    X, labels = blobs(N, 2, 3)
    new = np.random.default_rng(1).standard_cauchy((N, 2)) ** 3
    with by_tree():
        result = dsil.silhouette(new, reference=(X, labels), between="farthest")
    means = mean_distances(new[SOME], X, labels)
    np.testing.assert_allclose(result.a[SOME], means.min(axis=1), rtol=5e-10)
    np.testing.assert_allclose(result.b[SOME], means.max(axis=1), rtol=5e-10)
    assert_by_tree(result)


def test_groups_are_scored_apart():
    X, labels = blobs(N, 2, 2)
    groups = np.arange(N) % 7 > 0
    with by_tree():
        result = dsil.silhouette(X, labels, by=groups)
        alone = dsil.silhouette(X[groups], labels[groups])
    np.testing.assert_allclose(result.s[groups], alone.s, rtol=0, atol=1e-9)
    assert_by_tree(result)


@pytest.mark.parametrize(("n", "tree"), [(20_000, False), (400_000, True)])
def test_only_a_large_job_plans_a_tree(n, tree):
    assert ("tree" in dsil.plan(*blobs(n, 2, 2)).algorithm) == tree


def test_other_metrics_evaluate_pairs():
    X, labels = blobs(40_000, 2, 2)
    with by_tree():
        assert_right(dsil.silhouette(X, labels, metric="chebyshev"), X, labels, "chebyshev", [0, 1])
