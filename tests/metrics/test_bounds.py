from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import dsil
from dsil.kernels import formulas
from dsil.metrics import spectrum
from dsil.metrics.base import Batch
from dsil.metrics.bounds import ConvexBounds, MomentBounds
from dsil.metrics.tiled import Tiled
from dsil.metrics.transforms import Sphere, Transform
from tests import oracle
from tests.helpers import assert_right, blobs

CLUSTERINGS = st.tuples(
    st.integers(0, 999),
    st.sampled_from([1, 2, 7, 40, 150]),
    st.sampled_from([1, 2, 30, 140, 200]),
    st.sampled_from([0, 0, 1e3, 1e6]),
    st.sampled_from(["f4", "f8"]),
)


def heavy_tailed(seed, d, size, offset, dtype, k=4):
    """Return weighted members in k clusters, and rows among them and far from them."""
    random = np.random.default_rng(seed)
    codes = np.repeat(np.arange(k, dtype=np.int32), size)
    members = random.standard_t(2, (k * size, d)) @ random.normal(size=(d, d)) * 0.8 ** np.arange(d)
    members += 4 * random.normal(size=(k, d))[codes] + offset
    far = random.normal(size=(30, d)) * random.lognormal(1, 2, (30, 1)) + offset
    rows = np.vstack([members[:: max(1, size // 4)], far]).astype(dtype)
    batch = Batch(members.astype(dtype), codes, random.integers(1, 4, k * size).astype(float))
    return batch, rows


def fitted(kind, metric, batch, rank, pieces):
    sizes = np.bincount(batch.codes)
    ranks = np.minimum(sizes - 1, min(rank, batch.values.shape[1]))
    parts = np.array_split(np.arange(len(batch)), pieces)
    return kind.of(metric, lambda: map(batch.take, parts), sizes, ranks)


def assert_sound(bounds, metric, rows, distances, batch):
    """The bracket holds every mean, and the screen keeps every row's nearest other cluster."""
    shares = batch.weights[:, None] * (batch.codes[:, None] == np.arange(batch.codes[-1] + 1))
    means = (distances @ (shares / shares.sum(axis=0))).T
    for c, mean in enumerate(means):
        lower, guess, upper = bounds.bracket(metric, rows, c)
        assert (bounds.lower(metric, rows, c) <= mean * (1 + 1e-7)).all()
        assert (lower <= mean * (1 + 1e-7)).all()
        assert (mean <= upper * (1 + 1e-7)).all()
        assert ((lower <= guess) & (guess <= upper)).all()
    own, everyone = np.arange(len(rows), dtype=np.int32) % len(means), np.arange(len(rows))
    need, upper = bounds.screen(metric, Batch(rows, own, np.ones(len(rows))))
    means[own, everyone] = np.inf
    assert need[means.argmin(axis=0), everyone].all()
    assert (means.min(axis=0) <= upper * (1 + 2e-5)).all()


@given(CLUSTERINGS, st.sampled_from([-1, 0, 3, 40]), st.sampled_from([1, 3]))
def test_moment_bounds(clustering, rank, pieces):
    batch, rows = heavy_tailed(*clustering)
    bounds = fitted(MomentBounds, None, batch, rank, pieces)
    assert_sound(bounds, None, rows, cdist(rows, batch.values), batch)


@given(CLUSTERINGS, st.sampled_from([1, 1.5, 3, np.inf]))
def test_the_bounds_of_any_norm(clustering, p):
    batch, rows = heavy_tailed(*clustering[:-1], "f8")
    named = {1: formulas.Manhattan(), np.inf: formulas.Chebyshev()}
    metric = Tiled(transform=Transform(), formula=named.get(p) or formulas.Minkowski(p))
    bounds = fitted(ConvexBounds, metric, batch, 0, 2)
    assert_sound(bounds, metric, rows, cdist(rows, batch.values, "minkowski", p=p), batch)


@given(st.integers(0, 999), st.sampled_from([1e-4, 0.1, 3]))
def test_the_bounds_on_the_sphere(seed, extent):
    raw, rows = heavy_tailed(seed, 2, 30, 0, "f8")
    raw, rows = replace(raw, values=np.sin(raw.values * extent) * [1.5, 3]), np.sin(rows) * [1.5, 3]
    metric = Tiled(transform=Sphere(), formula=formulas.Haversine())
    distances = np.array([oracle.distances_from(raw.values, row, "haversine") for row in rows])
    bounds = fitted(ConvexBounds, metric, metric.prepare(raw), 0, 2)
    assert_sound(bounds, metric, metric.transform(rows), distances, raw)


@given(st.integers(0, 999), st.sampled_from([20, 140, 300]), st.sampled_from([0, 5, 19]))
def test_axes_and_rest_cover_the_covariance(seed, size, rank):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(size, 200)) * random.uniform(0.9, 1) ** np.arange(200)
    rows = (rows / np.linalg.norm(rows)).astype("f4")
    covariance = rows.T.astype(float) @ rows
    largest, rest, axes = (
        spectrum.of_rows(rows, rank) if size < 200 else spectrum.of_covariance(covariance, rank)
    )
    truth = np.linalg.eigvalsh(covariance)[::-1]
    assert truth[0] - 1e-6 <= largest <= 4 * truth[0]
    assert np.linalg.eigvalsh(covariance - axes @ axes.T)[-1] <= rest + 1e-6 <= 5 * truth[rank]


@pytest.mark.parametrize(
    ("metric", "k", "share"),
    [
        ("euclidean", 20, 0.16),
        ("euclidean", 150, 0.12),
        ("chebyshev", 20, 0.4),
        ("haversine", 20, 0.3),
    ],
)
def test_most_clusters_are_skipped_and_no_value_changes(metric, k, share):
    X, labels = blobs(9000, 2 if metric == "haversine" else 8, k, spread=3)
    result = dsil.silhouette(X / 20, labels, metric=metric)
    assert result.pairs_evaluated < share * 9000**2
    assert_right(result, X / 20, labels, metric, rows=np.arange(0, 9000, 30))


def test_each_distance_serves_both_ends_where_nothing_can_be_skipped():
    X, _ = blobs(12000, 30)
    result = dsil.silhouette(X, np.arange(12000) % 3)
    assert 0.5 <= result.pairs_evaluated / 12000**2 < 0.52
