"""All pairs in one pass: for a callable, and for several clusterings at once."""

from itertools import count

import numpy as np
import pytest

import dsil
from tests.helpers import blobs, in_pieces

X, LABELS = blobs(240, 3, 5)


def candidates(number):
    random = np.random.default_rng(0)
    found = {k: random.integers(k, size=len(X)) for k in range(2, number + 1)}
    return found | {"noisy": np.where(X[:, 0] > 1, -1, LABELS)}


@pytest.mark.parametrize("number", [1, 8])
def test_a_callable_is_called_once_for_each_pair(number):
    calls = count()

    def distance(x, y):
        next(calls)
        return np.abs(x - y).sum()

    labels = candidates(number) | {"noisy": np.arange(len(X)) % 100}
    results = dsil.compare(X, labels, metric=distance).results
    assert next(calls) == 240 * 239 // 2
    for name, result in results.items():
        expected = dsil.silhouette(X, labels[name], metric="manhattan")
        np.testing.assert_allclose(result.s, expected.s, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "russellrao"])
@pytest.mark.parametrize("between", ["nearest", "mean"])
def test_candidates_that_share_a_pass_score_as_they_do_alone(client, metric, between):
    features = np.tile(X.round(), (8, 1))
    features[:1500] += np.random.default_rng(0).normal(size=(1500, 3))
    features[5] = np.nan
    labels = {name: np.tile(values, 8) for name, values in candidates(4).items()}
    labels |= {f"{name} again": values + (values >= 0) for name, values in labels.items()}
    labels = {
        name: np.where(np.arange(1920) % 8 < 5, np.arange(1920) % 2, y)
        for name, y in labels.items()
    }
    labels["lone"] = np.where(np.arange(1920) == 5, 9, labels[2])
    options = {"metric": metric, "between": between, "noise": "drop", "missing": "drop"}
    options["sample_weight"] = np.arange(1920) % 3 + 1
    with in_pieces(batch=400):
        results = dsil.compare(features, labels, client=client, **options).results
    assert len({result.pairs_evaluated for result in results.values()}) == 1
    for name, result in results.items():
        expected = dsil.silhouette(features, labels[name], **options)
        np.testing.assert_allclose(result.s, expected.s, atol=1e-9)
