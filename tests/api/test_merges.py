import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dsil
from dsil import merges
from tests import oracle
from tests.helpers import blobs, in_pieces, to_zarr

X, LABELS = blobs(300, 4, 9, spread=2)
LABELS[-2:] = 9, 10  # alone in their clusters


def assert_exact(table, X, labels, metric="euclidean"):
    before = oracle.silhouette(X, labels, metric).s.mean()
    for cluster, neighbor, score, change in table.tolist():
        after = oracle.silhouette(X, np.where(labels == neighbor, cluster, labels), metric).s.mean()
        assert (score, change) == pytest.approx((after, after - before), abs=1e-9)
    assert (np.diff(table["score"]) <= 0).all()
    assert len({frozenset(row[:2]) for row in table.tolist()}) == len(table)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "russellrao"])
def test_each_score_is_that_of_the_merged_clustering(metric):
    features = X > 0 if metric == "russellrao" else X
    with in_pieces():
        table = merges(features, LABELS, metric=metric)
    assert len(table) == 10
    assert_exact(table, features.astype(float), LABELS, metric)


def test_from_distances_and_from_three_clusters():
    assert_exact(merges(cdist(X, X), LABELS, metric="precomputed", pairs=3), X, LABELS)
    with in_pieces():
        assert_exact(merges(X, LABELS % 3), X, LABELS % 3)


def test_with_weights_noise_and_repeats_out_of_core_on_a_cluster(tmp_path, client):
    rows, weights = np.arange(900) % 150, np.arange(900) // 899 + 1
    labels = np.where(rows < 10, -1, LABELS[rows])
    paths = to_zarr(tmp_path / "data.zarr", X[rows], labels)
    options = {"noise": "drop", "sample_weight": weights, "out": tmp_path / "result.zarr"}
    with in_pieces(scratch=True):
        table = merges(*paths, pairs=2, client=client, **options)
    kept = rows.repeat(weights * (labels >= 0))
    assert_exact(table, X[kept], LABELS[kept])
    assert dsil.open(options["out"]).score == pytest.approx(table[0][2] - table[0][3])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "medoid"},
        {"between": "mean"},
        {"between": "farthest"},
        {"by": np.arange(300) % 2},
    ],
)
def test_other_silhouettes(options):
    for cluster, neighbor, score, _ in merges(X, LABELS, pairs=2, **options).tolist():
        merged = np.where(neighbor == LABELS, cluster, LABELS)
        assert score == pytest.approx(dsil.silhouette(X, merged, **options).score)


def test_the_halves_of_a_cluster_come_first_and_two_clusters_cannot_merge():
    features, labels = blobs(300, 4, 4, spread=9)
    names = np.array(list("abcde"))[np.where((labels == 0) & (np.arange(300) % 2 == 1), 4, labels)]
    table = merges(features, names)
    assert {table[0]["cluster"], table[0]["neighbor"]} == {"a", "e"}
    assert table["change"][0] > 0 > table["change"][-1]
    assert np.isnan(merges(features, labels % 2)["score"]).tolist() == [True]
    with pytest.raises(dsil.InputError, match="pairs is 0"):
        merges(features, labels, pairs=0)
