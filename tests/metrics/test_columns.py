"""Sorted columns, and the table of knots that lets Manhattan skip clusters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dsil
from dsil.metrics.base import Batch
from dsil.metrics.knots import KnotBounds, spread_knots
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces
from tests.metrics.test_against_the_definition import KINDS, hurt


@given(st.integers(0, 10**6), st.sampled_from(KINDS), st.integers(2, 40), st.sampled_from([2, 64]))
def test_the_screen_keeps_the_nearest_cluster_and_bounds_its_mean(seed, kind, k, count):
    random = np.random.default_rng(seed)
    X, labels = blobs(120, random.integers(1, 5), k, seed)
    X, weights = hurt(X, labels, kind, random), 10.0 ** random.integers(0, 9, len(X))
    rows = Batch(X, labels.astype(np.int32), weights)
    bounds = KnotBounds.at(spread_knots(X[: random.integers(1, 120)], count), [rows], 0, k)
    need, upper = bounds.screen(None, rows)
    shares = (labels[:, None] == np.arange(k)) * weights[:, None]
    means = np.abs(X[:, None] - X).sum(axis=2) @ (shares / shares.sum(axis=0))
    means[np.arange(len(X)), labels] = np.inf
    assert need[means.argmin(axis=1), np.arange(len(X))].all()
    assert (upper >= means.min(axis=1) * (1 - 1e-12)).all()


def test_the_screen_leaves_a_row_about_one_rival():
    X, labels = blobs(5000, 8, 20)
    rows = Batch(np.exp(X), labels.astype(np.int32), np.ones(len(X)))
    need, _ = KnotBounds.at(spread_knots(rows.values[:1000], 64), [rows], 0, 20).screen(None, rows)
    need[labels, np.arange(len(X))] = False
    assert need.sum(axis=0).mean() < 1.5


@pytest.mark.parametrize("metric", ["manhattan", "hamming"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u8"])
def test_deep_trees_with_weights_and_ties(metric, dtype):
    X, labels = blobs(2500, 3, 6)
    X = ((X - X.min()) * [1, 10, 1000]).round().astype(dtype)
    X += 2**62 if dtype in ("i8", "u8") else 0
    weights, rows = 1 + (labels > 2) * (np.arange(len(X)) % 3), np.arange(0, len(X), 125)
    with in_pieces(batch=2000):
        s = dsil.silhouette(X, labels, metric=metric, sample_weight=weights).s
    copies = (X - X.min()).repeat(weights, axis=0), labels.repeat(weights)
    truth = oracle.silhouette(*copies, metric, np.cumsum(weights)[rows] - 1)
    assert s[rows] == pytest.approx(truth.s, abs=1e-9)


def test_manhattan_skips_clusters_within_groups():
    X, labels = blobs(1400, 3, 7)
    groups = np.arange(len(X)) % 2
    with in_pieces(batch=700):
        assert "skipping" in dsil.plan(X, labels, metric="manhattan", by=groups).algorithm
        s = dsil.silhouette(X, labels, metric="manhattan", by=groups).s
        alone = dsil.silhouette(X[1::2], labels[1::2], metric="manhattan")
    assert_right(alone, X[1::2], labels[1::2], "manhattan", rows=np.arange(0, 700, 10))
    assert s[1::2] == pytest.approx(alone.s, abs=1e-12)
