import inspect
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import datasets, metrics

import dsil
from dsil.api.options import DEFAULTS
from dsil.api.request import Request
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces

X, LABELS = blobs(240, 3)
PATHS = ["euclidean", "sqeuclidean", "cosine", "manhattan", "hamming", "mahalanobis", "russellrao"]


@pytest.mark.parametrize("metric", PATHS)
@pytest.mark.parametrize("method", ["exact", "medoid"])
def test_weights_equal_repeated_rows(metric, method):
    features = X.round() + 0.0
    features[5] = 0
    labels = np.r_[8, 9, LABELS[2:]]
    weights = np.r_[1, 3, np.random.default_rng(0).integers(1, 5, len(X) - 2)]
    options = {"metric": metric, "method": method}
    repeated = dsil.silhouette(features.repeat(weights, axis=0), labels.repeat(weights), **options)
    with in_pieces():
        weighted = dsil.silhouette(features, labels, sample_weight=weights, **options)
    np.testing.assert_allclose(weighted.s.repeat(weights), repeated.s, atol=1e-9)
    for field in "size", "mean", "q1", "median":
        np.testing.assert_allclose(weighted.clusters[field], repeated.clusters[field], atol=1e-9)


@pytest.mark.parametrize("metric", PATHS)
def test_dropped_rows_are_out_of_every_sum(metric):
    features, labels = X.copy(), LABELS.astype(float)
    features[10:70:2, 1], labels[7], labels[100:220] = np.nan, np.nan, -1
    features[150] = np.inf
    kept = np.isfinite(features).all(axis=1) & (labels >= 0)
    with in_pieces():
        result = dsil.silhouette(features, labels, metric=metric, noise="drop", missing="drop")
    truth = oracle.silhouette(X[kept], LABELS[kept], metric)
    np.testing.assert_allclose(result.s[kept], truth.s, atol=1e-9)
    assert np.isnan(result.s[~kept]).all()
    assert result.score == pytest.approx(truth.s.mean())
    assert (result.about.n_noise, result.about.n_missing) == (120, 31)
    assert "120 of 240 rows (50.0%)" in repr(result)


@pytest.mark.parametrize(("noise", "dropped"), [(0, [0]), ("0", [0]), ([0, 3], [0, 3]), ([7], [])])
def test_other_noise_labels(noise, dropped):
    result = dsil.silhouette(X, LABELS, noise=noise)
    np.testing.assert_array_equal(np.isnan(result.s), np.isin(LABELS, dropped))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_centroid_and_medoid(metric, dtype):
    features, labels = (X * 20).astype(dtype), np.r_[8, 9, 9, LABELS[3:]]
    groups = [features[labels == name].astype(float) for name in np.unique(labels)]
    sums = [[oracle.distances_from(g, x, metric).sum() for x in g] for g in groups]
    points = {
        "centroid": [group.mean(axis=0) for group in groups],
        "medoid": [g[np.argmin(np.round(s, 9))] for g, s in zip(groups, sums, strict=True)],
    }
    for method, chosen in points.items():
        with in_pieces():
            result = dsil.silhouette(features, labels, metric=metric, method=method)
        truth = oracle.to_representatives(features, labels, chosen, metric)
        np.testing.assert_allclose(result.s, truth, atol=1e-9)
        assert method in repr(result).lower()
        assert result.to_dict()["method"] == method


def test_centroids_far_from_the_origin_and_from_each_other():
    near = (X * 64).round()
    far = near + np.where(LABELS < 2, -1e13, 1e13)[:, None]
    result = dsil.silhouette(far, LABELS, method="centroid")
    for side in LABELS < 2, LABELS >= 2:
        alone = dsil.silhouette(near[side], LABELS[side], method="centroid")
        np.testing.assert_allclose(result.s[side], alone.s, atol=1e-9)


@pytest.mark.parametrize("method", ["exact", "medoid"])
def test_every_form_of_a_distance_matrix(method, tmp_path):
    square, labels = cdist(X, X), np.r_[-1, LABELS[1:]]
    stored = zarr.create_array(tmp_path / "d.zarr", data=square, chunks=(32, 100))
    expected = dsil.silhouette(X, labels, method=method, noise="drop").s
    for matrix in square, pdist(X), sparse.csr_array(square), stored:
        with in_pieces(batch=16, scratch=True):
            result = dsil.silhouette(
                matrix, labels, metric="precomputed", method=method, noise="drop"
            )
        np.testing.assert_allclose(result.s, expected, atol=1e-9)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y.astype(np.uint8),
        lambda y: y * 10**15,
        lambda y: y.astype(float),
        lambda y: np.array(list("abcd"))[y],
        lambda y: np.array(list("abcd"), object)[y],
        lambda y: pd.Categorical.from_codes(y * 2, list("aAbBcCdD")),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: da.from_array(y, 70),
        lambda y: y > 1,
    ],
)
def test_neighbors_are_the_users_own_labels(convert):
    labels = convert(LABELS)
    assert_right(dsil.silhouette(X, labels), X, np.array(np.asarray(labels).tolist()))


def test_a_tie_goes_to_the_first_label_in_the_order_shown():
    labels = pd.Categorical(["mid", "mid", "z", "a"], categories=["z", "unused", "mid", "a"])
    result = dsil.silhouette([[0, 0], [0, 0], [1, 0], [-1, 0]], labels)
    assert result.neighbor[:2].tolist() == ["z", "z"]
    assert result.clusters["label"].tolist() == ["z", "mid", "a"]


def test_a_callable_gets_rows_and_keywords():
    def gap(x, y, power):
        return np.abs(x - y).sum() ** power + 1  # not 0 between a row and itself

    result = dsil.silhouette(X[:60], LABELS[:60], metric=gap, power=2)
    assert_right(result, cdist(X[:60], X[:60], gap, power=2), LABELS[:60], "precomputed")


def test_digits_as_in_scikit_learn():
    pixels, digits = datasets.load_digits(return_X_y=True)
    expected = metrics.silhouette_samples(pixels, digits)
    np.testing.assert_allclose(dsil.silhouette_samples(pixels, digits), expected, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", "seuclidean"])
def test_sample_size_draws_scikit_learns_rows(metric):
    data = cdist(X, X) if metric == "precomputed" else X
    for state in lambda: 3, lambda: np.random.RandomState(5):
        ours, theirs = (
            score(data, LABELS - 1, metric=metric, sample_size=90, random_state=state(), n_jobs=1)
            for score in (dsil.silhouette_score, metrics.silhouette_score)
        )
        assert ours == pytest.approx(theirs, abs=1e-9)


def test_sample_size_reads_only_its_rows(tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(1, 3))
    drawn = np.random.RandomState(0).permutation(len(X))[:30]
    for row in np.setdiff1d(np.arange(len(X)), drawn):
        (tmp_path / f"X.zarr/c/{row}/0").write_bytes(b"unreadable")
    score = dsil.silhouette_score(stored, LABELS, sample_size=30, random_state=0)
    assert score == pytest.approx(metrics.silhouette_score(X[drawn], LABELS[drawn]))


@pytest.mark.parametrize("metric", [*PATHS, "correlation", "precomputed"])
def test_inputs_are_not_written_to(metric):
    data = cdist(X, X) if metric == "precomputed" else X.copy()
    before, labels = data.copy(), LABELS.copy()
    dsil.silhouette(data, labels, metric=metric)
    np.testing.assert_array_equal(data, before)
    np.testing.assert_array_equal(labels, LABELS)


@pytest.mark.parametrize("batch", [1, 5000])
def test_an_outlier_in_the_first_row_does_not_blur_the_centroid(batch):
    features, labels = X.copy(), np.arange(240) % 2
    features[:2], weights = 1e9, np.r_[1, 1, np.full(238, 1e9)]
    centroids = [np.average(features[c::2], 0, weights[c::2]) for c in (0, 1)]
    with in_pieces(batch):
        result = dsil.silhouette(features, labels, method="centroid", sample_weight=weights)
    expected = oracle.to_representatives(features, labels, centroids)
    np.testing.assert_allclose(result.s, expected, rtol=0, atol=1e-9)


def test_many_coincident_singletons_do_not_make_the_work_cubic():
    features, labels = np.repeat(X, 2, axis=0), np.r_[0, np.arange(479)]
    result = dsil.silhouette(features, labels, metric="seuclidean")
    assert_right(result, features, labels, "seuclidean")
    assert result.pairs_evaluated <= 3 * 480**2


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_wide_sparse_rows_stay_within_the_budget(metric):
    random = np.random.default_rng(0)
    places = np.repeat(np.arange(400), 20), random.integers(0, 50_000, 8000)
    wide = sparse.csr_array((random.random(8000), places), (400, 50_000))
    labels = np.arange(400) % (200 if metric == "cosine" else 2)
    tracemalloc.start()
    result = dsil.silhouette(wide, labels, metric=metric, memory="520MB", n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert_right(result, wide.toarray(), labels, metric, rows=np.arange(2))


def test_a_plan_fits_the_metric_to_all_rows():
    rare = np.c_[X, np.arange(240) == 7]
    with in_pieces(trial_rows=20):
        assert dsil.plan(rare, LABELS, metric="seuclidean").pair_share > 0


@pytest.mark.parametrize("name", ["silhouette", "plan", "silhouette_samples", "silhouette_score"])
def test_every_keyword_is_in_the_signature(name):
    assert set(DEFAULTS) < set(inspect.signature(getattr(dsil, name)).parameters)


@pytest.mark.parametrize("name", ["silhouette", "estimate", "compare", "choose_k", "merges"])
def test_a_keyword_has_the_same_default_everywhere(name):
    parameters = inspect.signature(getattr(dsil, name)).parameters
    shared = parameters.keys() & DEFAULTS.keys() - {"tolerance", "random_state"}
    assert {key: parameters[key].default for key in shared} == {k: DEFAULTS[k] for k in shared}


def test_metric_params_are_for_names_that_dsil_has_too():
    def gap(x, y, scale):
        return np.abs((x - y) * scale).sum()

    result = dsil.silhouette(X[:40], LABELS[:40], metric=gap, metric_params={"scale": [1, 2, 3]})
    assert_right(result, X[:40] * [1, 2, 3], LABELS[:40], "cityblock")


@pytest.mark.parametrize("by_name", [True, False])
def test_new_rows_take_the_columns_scale_and_weights_of_the_reference(by_name):
    table = pd.DataFrame(X, columns=list("xyz")).assign(segment=LABELS, count=1 + LABELS**2)
    table.loc[::2, "count"] = 7
    old, new = table[:200], table[200:][["z", "count", "segment", "x", "y"]]
    if by_name:
        options = {"reference": (old, "segment"), "sample_weight": "count"}
    else:
        options = {"reference": (old, "segment", old["count"].to_numpy()), "exclude": "count"}
    result = dsil.silhouette(new, "segment", scale="standard", **options)

    points, labels = (values[:200].repeat(old["count"], axis=0) for values in (X, LABELS))
    distances = cdist(X[200:], points, "seuclidean", V=points.var(axis=0))
    means = np.array([distances[:, labels == c].mean(axis=1) for c in range(4)])
    own = np.arange(4)[:, None] == LABELS[200:]
    a, b = means.sum(axis=0, where=own), means.min(axis=0, where=~own, initial=np.inf)
    np.testing.assert_allclose(result.s, (b - a) / np.maximum(a, b), atol=1e-9)


def test_a_sample_keeps_each_rows_group():
    groups = np.arange(240) % 2
    result = dsil.silhouette(X, LABELS, by=groups, sample_size=150, random_state=0)
    rows = result.rows[groups[result.rows] == 1]
    truth = oracle.silhouette(X[rows], LABELS[rows])
    np.testing.assert_allclose(result.s[groups[result.rows] == 1], truth.s, atol=1e-9)


def test_labels_persisted_on_the_client_that_is_given(client):
    labels = client.persist(da.from_array(LABELS, 100) + 1)
    assert_right(dsil.silhouette(X, labels, client=client), X, LABELS + 1)


def test_the_labels_as_read_are_not_kept_beside_their_codes(tmp_path):
    n, held = 400_000, []
    zarr.create_array(tmp_path / "labels.zarr", data=np.arange(n) % 3 - 1)
    for _ in range(2):  # the first time, modules load
        tracemalloc.start()
        with Request({"noise": "drop"}).start_job(
            np.broadcast_to(X[0], (n, 3)), tmp_path / "labels.zarr"
        ):
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[-1] < 5 * n
