"""Groups, other kinds of b, new points and equal rows, through every strategy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import dsil
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces, to_zarr

X, LABELS = blobs(360, 4, 5)
METRICS = ["euclidean", "cosine", "manhattan", "chebyshev", "canberra"]
BETWEEN = ["nearest", "mean", "farthest"]


def distances(rows, members, metric):
    return np.array([oracle.distances_from(members, row, metric) for row in rows])


def expected(table, own, labels, between, *, among_members):
    """Return s and the neighbour from a table of distances, by the definition."""
    names, codes = np.unique(labels, return_inverse=True)
    sizes, sums = np.bincount(codes), table @ np.eye(len(names))[codes]
    mine = own[:, None] == names
    a = (sums / np.maximum(sizes - among_members, 1))[mine]
    rivals = np.ma.masked_array(sums / sizes, mine)
    b = {
        "nearest": rivals.min(axis=1),
        "farthest": rivals.max(axis=1),
        "mean": (sums * ~mine).sum(axis=1) / (~mine @ sizes),
    }[between]
    neighbor = rivals.argmax(axis=1) if between == "farthest" else rivals.argmin(axis=1)
    return oracle.ratio(a, np.asarray(b), (mine @ sizes == 1) & among_members), names[neighbor]


@pytest.mark.parametrize("metric", [*METRICS, "precomputed"])
@settings(max_examples=6)
@given(
    between=st.sampled_from(BETWEEN),
    count=st.sampled_from([1, 2, 7, 60]),
    pieces=st.sampled_from([(50, 120, False), (25, 40, True), (5000, 5000, False)]),
    seed=st.integers(0, 99),
)
def test_each_group_is_scored_by_itself(metric, between, count, pieces, seed):
    groups = np.random.default_rng(seed).integers(count, size=len(X))
    groups[np.flatnonzero(LABELS == 0)[:9]] = 99  # a group with one cluster has no silhouette
    table = distances(X, X, "euclidean" if metric == "precomputed" else metric)
    with in_pieces(*pieces):
        data = table if metric == "precomputed" else X
        result = dsil.silhouette(data, LABELS, metric=metric, by=groups, between=between)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        if not 2 <= len(set(LABELS[rows])) < len(rows):
            assert np.isnan(result.s[rows]).all()
            continue
        inside = table[np.ix_(rows, rows)], LABELS[rows], LABELS[rows]
        s, neighbor = expected(*inside, between, among_members=True)
        np.testing.assert_allclose(result.s[rows], s, atol=1e-9)
        assert result.neighbor[rows].tolist() == neighbor.tolist()
        assert result.labels[rows].tolist() == LABELS[rows].tolist()


@pytest.mark.parametrize("method", ["exact", "centroid", "medoid"])
def test_large_groups_keep_their_bounds_and_share_distances(client, method):
    features, labels = blobs(6000, 6, 6, spread=2)
    groups = np.arange(6000) % 2
    with in_pieces(500, 400):
        result = dsil.silhouette(features, labels, by=groups, method=method, client=client)
    for rows in groups == 0, groups == 1:
        alone = dsil.silhouette(features[rows], labels[rows], method=method)
        np.testing.assert_allclose(result.s[rows], alone.s, atol=1e-9)
    assert result.pairs_evaluated < 0.45 * 2 * 3000**2


def test_groups_that_all_hold_one_cluster_are_refused():
    with pytest.raises(dsil.InputError, match="no group has a silhouette"):
        dsil.silhouette(X, LABELS, by=LABELS)


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=6)
@given(
    between=st.sampled_from(BETWEEN),
    labelled=st.booleans(),
    pieces=st.sampled_from([(50, 120, False), (25, 40, True), (5000, 5000, False)]),
)
def test_new_points_are_measured_to_the_reference_alone(metric, between, labelled, pieces):
    """As many new rows as members, in clusters of the same sizes, are still not the members."""
    labels = np.r_[9, LABELS[1:]]
    new = X + np.random.default_rng(0).normal(size=X.shape)
    with in_pieces(*pieces):
        options = {"metric": metric, "between": between, "reference": (X, labels)}
        result = dsil.silhouette(new, labels if labelled else None, **options)
    table = distances(new, X, metric)
    names = np.unique(labels)
    nearest = names[np.argmin([table[:, labels == name].mean(axis=1) for name in names], axis=0)]
    own = labels if labelled else nearest
    s, neighbor = expected(table, own, labels, between, among_members=False)
    np.testing.assert_allclose(result.s, s, atol=1e-9)
    assert (result.labels.tolist(), result.neighbor.tolist()) == (own.tolist(), neighbor.tolist())


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_new_points_of_another_type_and_scale(metric, form):
    members, new = X.astype("f4"), np.vstack([X[:20] + 1e-9, X[:20] * 1e25])
    own = np.tile(LABELS[:20], 2)
    result = dsil.silhouette(form(new), own, metric=metric, reference=(members, LABELS))
    table = distances(new, members, metric)
    s, _ = expected(table, own, LABELS, "nearest", among_members=False)
    np.testing.assert_allclose(result.s, s, atol=1e-9)


def test_whitening_comes_from_the_reference_and_a_run_resumes(client, tmp_path):
    new, reference = 3 * X[:100], to_zarr(tmp_path / "old.zarr", X, LABELS)
    options = {"metric": "mahalanobis", "reference": reference, "out": tmp_path / "r.zarr"}
    with in_pieces(scratch=True):
        result = dsil.silhouette(new, LABELS[:100], client=client, **options)
    table = cdist(new, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
    s, _ = expected(table, LABELS[:100], LABELS, "nearest", among_members=False)
    np.testing.assert_allclose(result.s, s, atol=1e-9)
    assert dsil.silhouette(new, LABELS[:100], **options).blocks_reused == result.blocks_total
    with pytest.raises(dsil.InputError, match="differs in: reference"):
        dsil.silhouette(new, LABELS[:100], **options | {"reference": (X + 1, LABELS)})


@pytest.mark.parametrize("method", ["centroid", "medoid"])
def test_the_members_as_new_points_have_the_same_representatives(method):
    result = dsil.silhouette(X[:50], LABELS[:50], method=method, reference=(X, LABELS))
    np.testing.assert_allclose(result.s, dsil.silhouette(X, LABELS, method=method).s[:50])


def test_a_label_that_the_reference_lacks_is_refused():
    with pytest.raises(dsil.InputError, match="row 1 has the label 7"):
        dsil.silhouette(X[:2], [0, 7], reference=(X, LABELS))


@pytest.mark.parametrize("metric", ["euclidean", "russellrao", "canberra"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_equal_rows_are_scored_once(metric, form):
    random = np.random.default_rng(0)
    features = (X[:30].round() * (X[:30] > 0))[random.integers(30, size=900)]
    labels = np.r_[7, 8, 8, random.integers(3, size=897)]
    features[2] = features[1]
    with in_pieces():
        result = dsil.silhouette(form(features), labels, metric=metric)
    assert_right(result, features, labels, metric, rows=np.arange(0, 900, 5))
    assert result.pairs_evaluated <= 93**2
    assert result.weights is None


def test_rows_that_differ_only_in_signs_are_not_merged():
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (900, 5))
    labels, groups = np.arange(900) % 3, np.arange(900) // 450
    with in_pieces():
        result = dsil.silhouette(signs, labels, by=groups, sample_weight=np.full(900, 2))
    truth = oracle.silhouette(signs[:450].repeat(2, axis=0), labels[:450].repeat(2))
    np.testing.assert_allclose(result.s[:450], truth.s[::2], atol=1e-9)
