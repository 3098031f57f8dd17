import numpy as np
import pytest

import dsil
from tests.helpers import blobs

X, LABELS = blobs(20_000, 6, 6)


def coverage(features, labels, tolerance, runs, **options):
    """Return how often the interval holds the score, and the clusters' intervals their means."""
    exact = dsil.silhouette(
        features, labels, **{k: options[k] for k in options.keys() - {"average"}}
    )
    truth = exact.macro_score if "average" in options else exact.score
    found = [
        dsil.estimate(features, labels, tolerance, random_state=i, **options) for i in range(runs)
    ]
    assert not any(e.exact for e in found)
    assert all(e.high - e.low <= 2 * tolerance + 1e-8 for e in found)
    clusters = [
        (e.clusters["low"] <= exact.means) & (exact.means <= e.clusters["high"]) for e in found
    ]
    return np.mean([e.low <= truth <= e.high for e in found]), np.mean(clusters)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"average": "macro"},
        {"metric": "chebyshev"},
        {"metric": "canberra"},
        {"between": "mean"},
        {"sample_weight": np.arange(20_000) % 5 + 1},
        {"sample_weight": np.r_[20_000, np.ones(19_999)]},
    ],
)
def test_intervals_are_within_the_tolerance_and_hold_the_truth(options):
    overall, by_cluster = coverage(X, LABELS, 0.01, 12, **options)
    assert overall >= 10 / 12
    assert by_cluster > 0.88


@pytest.mark.parametrize(("metric", "tolerance"), [("euclidean", 0.002), ("canberra", 0.02)])
def test_a_few_wrong_labels_among_many_clusters(metric, tolerance):
    random = np.random.default_rng(0)
    labels = random.integers(100, size=15_000)
    features = 8 * random.normal(size=(100, 8))[labels] + random.normal(size=(15_000, 8))
    labels[:200] = random.integers(100, size=200)
    overall, by_cluster = coverage(features, labels, tolerance, 20, metric=metric)
    assert overall >= 0.85
    assert by_cluster >= 0.93


def test_a_sample_of_equal_values_is_not_taken_for_certainty():
    labels = np.arange(20_000) % 2
    x = (
        np.r_[1 - labels[:10], labels[10:]][:, None]
        + np.random.default_rng(0).random((20_000, 2)) / 1e6
    )
    assert coverage(x + 1, labels, 0.005, 10, metric="canberra")[0] == 1


def test_no_cluster_is_lost_and_a_seed_repeats(client):
    labels = np.r_[7, 8, 8, LABELS[3:]]
    first, second = (dsil.estimate(X, labels, random_state=1, client=c) for c in (None, client))
    assert first.score == pytest.approx(second.score, abs=1e-7)
    assert first.clusters["scored"][-2:].tolist() == [1, 2]
    assert first.n_scored < 5000
    assert repr(first).startswith("Estimate")


@pytest.mark.parametrize(("rows", "metric"), [(400, "euclidean"), (20_000, "cosine")])
def test_where_exact_is_as_cheap_it_is_exact(rows, metric):
    data = X[:rows], LABELS[:rows]
    estimate = dsil.estimate(*data, metric=metric)
    assert estimate.low == estimate.high == dsil.silhouette(*data, metric=metric).score
