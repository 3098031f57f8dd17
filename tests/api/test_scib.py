import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import dsil
from dsil import scib
from tests import oracle
from tests.helpers import blobs

X, TYPES = blobs(200, 4, 4)
BATCH = np.random.default_rng(1).integers(-1, 3, 200)
X += 0.7 * np.eye(4)[BATCH]
TYPES[:3], BATCH[:3] = 7, [0, 1, 2]  # a cell of each batch
TYPES[3:9], BATCH[3:9] = 8, 1  # one batch
TYPES[9:13], BATCH[9:13] = 9, [0, 0, 0, 2]  # a batch with one cell


def apart(metric, between):
    """Return the mean of |s| in each type that has one, from the definition."""
    means = []
    for name in 0, 1, 2, 3, 9:
        rows, batch = X[name == TYPES], BATCH[name == TYPES]
        s = []
        for i, distances in enumerate(cdist(rows, rows, metric)):
            own = batch == batch[i]
            others = [distances[batch == other].mean() for other in set(batch[~own])]
            choices = {"nearest": min(others), "furthest": max(others)}
            b = choices.get(between, distances[~own].mean())
            a = distances[own].sum() / (own.sum() - 1) if own.sum() > 1 else b
            s.append(abs(b - a) / max(a, b))
        means.append(np.mean(s))
    return np.mean(means)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("between", ["nearest", "mean_other", "furthest"])
def test_silhouette_batch(metric, between):
    value = scib.silhouette_batch(X, TYPES, BATCH, False, 64, metric, between)
    assert value == pytest.approx(apart(metric, between), abs=1e-9)


def test_the_defaults_on_columns_of_a_table():
    types, batch = (pd.Series(v.astype(str), dtype="category") for v in (TYPES, BATCH))
    assert scib.bras(X, types, batch) == pytest.approx(1 - apart("cosine", "mean_other"))
    assert scib.silhouette_batch(X, types, batch) == pytest.approx(
        1 - apart("euclidean", "nearest")
    )
    s = oracle.silhouette(X, TYPES).s
    assert scib.silhouette_label(X, types) == pytest.approx((s.mean() + 1) / 2)
    assert scib.isolated_labels(X, types, batch) == pytest.approx((s[3:9].mean() + 1) / 2)


def test_isolated_labels_by_threshold():
    s = oracle.silhouette(X, TYPES).s
    expected = (s[3:9].mean() + s[9:13].mean()) / 2
    assert scib.isolated_labels(X, TYPES, BATCH, False, 2) == pytest.approx(expected)
    assert np.isnan(scib.isolated_labels(X, TYPES, BATCH, iso_threshold=0))


@pytest.mark.parametrize("types", [np.zeros(200), np.arange(200)])
def test_types_without_a_silhouette_score_zero(types):
    assert scib.silhouette_label(X, types) == scib.isolated_labels(X, types, BATCH) == 0.5


def test_refusals():
    with pytest.raises(dsil.InputError, match="no mixing"):
        scib.silhouette_batch(X, TYPES, TYPES)
    with pytest.raises(dsil.InputError, match="'furthest'"):
        scib.bras(X, TYPES, BATCH, between_cluster_distances="farthest")
    with pytest.raises(dsil.InputError, match="200 labels but 199"):
        scib.isolated_labels(X, TYPES, BATCH[1:])
