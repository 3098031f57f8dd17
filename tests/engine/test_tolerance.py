"""`tolerance=`: every row is near the definition, and the values say that they are approximate."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances

import dsil
from dsil.engine.strategies import summarising
from dsil.metrics import summaries
from dsil.metrics.frames import RANDOM_AXES, Frame
from dsil.metrics.leaves import Leaves
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces, to_zarr

TOLERANCE = 0.01
X, LABELS = blobs(4000, 6, 3, seed=1)


def summarised(batch=700, block=1500, **tuning):
    return in_pieces(batch, block, summarised_cluster=250, **tuning)


def truth(X, labels, members=None, weights=None, between="nearest"):
    """Return s by the definition, for members or for new rows against (X, labels) `members`."""
    theirs, codes = members or (X, labels)
    shares = (codes[:, None] == np.unique(codes)) * (1 if weights is None else weights[:, None])
    sums, totals = cdist(X, theirs) @ shares, shares.sum(axis=0)
    labels = (sums / totals).argmin(axis=1) if labels is None else labels
    own = labels[:, None] == np.unique(codes)
    a = sums[own] / (own @ totals - (members is None))
    others = np.where(own, np.nan, sums / totals)
    pooled = (sums * ~own).sum(axis=1) / (~own @ totals)
    b = {"nearest": np.nanmin(others, 1), "farthest": np.nanmax(others, 1), "mean": pooled}[between]
    return (b - a) / np.maximum(a, b)


def assert_near(result, s, tolerance=TOLERANCE):
    errors = np.abs(result.s - s)
    assert 1e-8 < errors.max() <= tolerance
    assert errors.max() / 20 < result.about.largest_error <= errors.max() + 1e-6


def hard(kind):
    random = np.random.default_rng(2)
    values = X.copy()
    if kind == "outliers":
        values[::200] *= 10 ** random.uniform(1, 9, (20, 1))
    if kind == "lumps":
        values[::2] = X[random.integers(0, 9, 2000)] + 1e-6 * X[::2]
    if kind == "wide":
        values = (X @ random.normal(size=(6, 130))).astype("f4")
    if kind == "bytes":
        values = (np.tile(X, 3) * 15 + 128).clip(0, 255).astype("u1")
    return {"heavy tails": np.exp(X), "far": X + 1e12, "minute": X * 1e-200}.get(kind, values)


@pytest.mark.parametrize(
    "kind", ["outliers", "lumps", "wide", "bytes", "heavy tails", "far", "minute"]
)
def test_hard_data(kind):
    values = hard(kind)
    with summarised():
        result = dsil.silhouette(values, LABELS, tolerance=TOLERANCE)
    assert_near(result, truth(X if kind == "minute" else values, LABELS))


def test_sparse_rows():
    values = sparse.hstack([sparse.csr_array(X.clip(0)), sparse.eye_array(4000, 900)], "csr")
    with summarised():
        result = dsil.silhouette(values, LABELS, tolerance=TOLERANCE)
    assert_near(result, dsil.silhouette(values, LABELS).s)


def test_weights_and_a_metric_that_scales():
    weights = np.random.default_rng(0).zipf(1.7, len(X))
    with summarised():
        result = dsil.silhouette(
            X,
            LABELS,
            metric="seuclidean",
            V=np.arange(1, 7),
            sample_weight=weights,
            tolerance=TOLERANCE,
        )
    assert_near(result, truth(X / np.sqrt(np.arange(1, 7)), LABELS, weights=weights))


@pytest.mark.parametrize("between", ["mean", "farthest"])
def test_groups_and_other_rivals(between):
    values, labels = blobs(7000, 4, 3, seed=1)
    groups = np.minimum(np.arange(7000) // 40, 4) + (np.arange(7000) > 3500)
    with summarised():
        result = dsil.silhouette(values, labels, by=groups, between=between, tolerance=TOLERANCE)
    parts = [truth(values[groups == g], labels[groups == g], between=between) for g in range(6)]
    assert_near(result, np.concatenate(parts))


@pytest.mark.parametrize("labels", [LABELS, None], ids=["labelled", "unlabelled"])
def test_new_points_from_the_centre_to_far_away(labels):
    new = X * np.geomspace(1e-3, 1e3, len(X))[:, None]
    with summarised():
        result = dsil.silhouette(new, labels, reference=(X, LABELS), tolerance=TOLERANCE)
    assert_near(result, truth(new, labels, (X, LABELS)))


def test_a_new_point_that_leaves_the_subspace_of_wide_rows():
    """It is an ordinary row on the first 63 main axes, so a fine tolerance needs more of them."""
    recipe, random = summarising.Recipe.of(0, 30_000, 200, None, 1e-4), np.random.default_rng(0)
    rows = (random.normal(size=(30_300, 200)) * (np.arange(200) < 126)).astype("f4")
    pool, members = rows[:300], rows[300:]
    main = Frame.of(members[:256], 63).basis[:-1, RANDOM_AXES:-1]
    new = pool[:20] @ main @ main.T
    new[:, -1] = np.linalg.norm(pool[:20] - new, axis=1)
    fine = Leaves.of(Frame.of(members[:256], recipe.axes), members, np.ones(30_000), 10_000)
    exact = euclidean_distances(np.vstack([pool[:256], new]), members).mean(axis=1, dtype=float)
    summary = summaries.Summary.of(fine, 10**6, pool, pool[:256], exact[:256], recipe.allowed)
    assert np.isfinite(summary.means(pool, np.arange(300))[0]).mean() > 0.9
    assert not (np.abs(summary.means(new, np.arange(20))[0] / exact[256:] - 1) > 1e-4).any()


def test_the_check_catches_summaries_that_are_sure_and_wrong(monkeypatch):
    monkeypatch.setattr(summarising, "SHARE", 20)
    monkeypatch.setattr(summaries, "FEWEST_LEAVES", 4)
    with summarised():
        result = dsil.silhouette(np.exp(X), LABELS, tolerance=0.004)
    assert np.quantile(np.abs(result.s - truth(np.exp(X), LABELS)), 0.999) <= 0.004


def test_a_fill_value_is_summarised_and_a_wilder_row_makes_its_cluster_exact():
    pairs = []
    for wild in 1e37, 1e80:
        values = X.copy()
        values[0] = wild
        with summarised():
            result = dsil.silhouette(values, LABELS, tolerance=TOLERANCE)
        assert_near(result, truth(values, LABELS))
        np.testing.assert_allclose(result.a, oracle.silhouette(values, LABELS).a, rtol=TOLERANCE)
        pairs.append(result.pairs_evaluated)
    assert pairs[0] < pairs[1]


def test_clusters_of_many_chunks_give_the_same_values_anywhere(tmp_path, client, monkeypatch):
    monkeypatch.setattr(summarising, "CHUNKS_PER_TASK", 1)
    values, labels = blobs(60_000, 4, 2, dtype="f4")
    here = dsil.silhouette(values, labels, tolerance=TOLERANCE)
    with in_pieces(5000, 20_000, scratch=True):
        stored = to_zarr(tmp_path / "rows.zarr", values, labels, chunks=(10_000, 4))
        there = dsil.silhouette(*stored, tolerance=TOLERANCE, client=client)
    rows = np.arange(0, len(values), 600)
    assert np.abs(here.s[rows] - oracle.silhouette(values, labels, rows=rows).s).max() < TOLERANCE
    np.testing.assert_allclose(there.s, here.s, rtol=0, atol=1e-6)
    assert here.pairs_evaluated < len(values) ** 2 / 8


def test_a_resumed_run_agrees_with_its_checkpoints(tmp_path, monkeypatch):
    from dsil.storage.store import Store

    options = {"tolerance": TOLERANCE, "out": tmp_path / "result.zarr"}
    with summarised():
        whole = dsil.silhouette(X, LABELS, tolerance=TOLERANCE)
        with monkeypatch.context() as patch:
            patch.setattr(Store, "publish", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                dsil.silhouette(X, LABELS, **options)
        resumed = dsil.silhouette(X, LABELS, **options)
    assert resumed.blocks_reused > 0
    np.testing.assert_array_equal(resumed.s, whole.s)
    assert resumed.about.largest_error == whole.about.largest_error


@pytest.mark.parametrize(
    ("rows", "metric", "tolerance"),
    [(600, "euclidean", 0.01), (2000, "euclidean", 1e-7), (2000, "chebyshev", 0.01)],
)
def test_values_are_exact_where_summaries_do_not_serve(rows, metric, tolerance):
    with summarised():
        result = dsil.silhouette(X[:rows], LABELS[:rows], metric=metric, tolerance=tolerance)
    assert_right(result, X[:rows], LABELS[:rows], metric)
    assert result.about.largest_error is None


def test_the_plan_names_the_summaries():
    with summarised():
        assert "summaries" in dsil.plan(X, LABELS, tolerance=TOLERANCE).algorithm
