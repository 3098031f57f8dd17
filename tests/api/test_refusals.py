import re

import numpy as np
import pytest
import zarr
from scipy import sparse

import dsil
from tests.helpers import blobs, to_zarr

X, TWO = np.array([[0.0, 7], [1, 7], [4, 7], [5, 7]]), [0, 0, 1, 1]
D = np.abs(X[:, :1] - X[:, 0])


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


REFUSALS = {
    "one cluster": (X, [0] * 4, {}, "Number of labels is 1"),
    "only singletons": (X, [0, 1, 2, 3], {}, "Number of labels is 4"),
    "all noise": (X, [-1] * 4, {"noise": "drop"}, "Number of labels is 0"),
    "too few labels": (X, [0, 0, 1], {}, "3.*4|4.*3"),
    "missing label": (X, ["a", "a", "b", None], {}, "row 3 has a missing label.*missing='drop'"),
    "NaN label": (X, [0, 0, np.nan, 1], {}, "row 2 has a missing label"),
    "fractional label": (X, [0, 0, 1, 1.5], {}, "row 3 is 1.5"),
    "NaN": (changed(X, (2, 0), np.nan), TWO, {}, "row 2 .*missing='drop'"),
    "None": ([[0], [1], [None], [5]], TWO, {}, "row 2 "),
    "sparse NaN": (sparse.csr_array(changed(X, (2, 0), np.nan)), TWO, {}, "row 2 "),
    "inf": (changed(X, (1, 1), -np.inf), TWO, {"missing": "drop"}, "row 1 .*infinite"),
    "1-D": (X[:, 0], TWO, {}, "reshape|column"),
    "noise": (X, [0, 0, 1, -1], {}, "noise='drop'.*noise='cluster'"),
    "noise as text": (X, ["a", "a", "b", "-1"], {}, "noise='drop'"),
    "noise list without -1": (X, [0, 0, -2, -1], {"noise": [-2]}, "includes -1"),
    "noise as a switch": (X, TWO, {"noise": False}, "noise is False"),
    "mistyped noise": (X, TWO, {"noise": "dorp"}, "'dorp'"),
    "metric": (X, TWO, {"metric": "euclid"}, "unknown metric.*euclidean"),
    "keyword": (X, TWO, {"sample_weights": 1}, "'sample_weights' is neither"),
    "misspelt": (X, TWO, {"tolerence": 0.1}, "tolerance= meant"),
    "whose keyword": (X, TWO, {"metric": lambda x, y, tolerance=0: 1, "tolerance": 0.1}, "_params"),
    "keyword twice": (X, TWO, {"metric": "minkowski", "p": 1, "metric_params": {"p": 2}}, "once"),
    "tolerance": (X, TWO, {"tolerance": "0.01"}, "such as 0.001"),
    "between": (X, TWO, {"between": "furthest"}, "'farthest'"),
    "no labels": (X, None, {}, "give the labels"),
    "missing group": (X, TWO, {"by": [0, None, 0, 0]}, "in by=.*row 1 .*missing='drop'"),
    "groups that are the labels": (X, TWO, {"by": TWO}, "cut across"),
    "bare reference": (X, TWO, {"reference": X}, r"\(X, labels\)"),
    "reference with groups": (X, TWO, {"reference": (X, TWO), "by": TWO}, "combined"),
    "narrower reference": (X, TWO, {"reference": (X[:, :1], TWO)}, "2 columns.*has 1"),
    "noise in the reference": (X, TWO, {"reference": (X, [0, 0, 1, -1])}, "in the reference.*-1"),
    "mistyped for a reference": (X, None, {"reference": (X, TWO), "noise": "dorp"}, "'dorp'"),
    "unknown label": (X, [0, 0, 1, 2], {"reference": (X, TWO)}, "row 3 has the label 2"),
    "p": (X, TWO, {"metric": "minkowski", "p": 0}, "p above 0"),
    "w": (X, TWO, {"metric": "minkowski", "w": [1]}, r"shape \(2,\)"),
    "VI": (X, TWO, {"metric": "mahalanobis", "VI": -np.eye(2)}, "positive"),
    "method": (X, TWO, {"method": "fast"}, "'centroid'"),
    "no centroid": (X, TWO, {"method": "centroid", "metric": "jaccard"}, "medoid"),
    "weight": (X, TWO, {"sample_weight": [1, 1, 0.5, 1]}, "row 2 is 0.5"),
    "memory": (X, TWO, {"memory": "plenty"}, "'2GB'"),
    "constant row": (changed(X, (3, 0), 7), TWO, {"metric": "correlation"}, "row 3.*constant"),
    "constant column": (X, TWO, {"metric": "seuclidean"}, "column 1 is constant"),
    "collinear": (X[:, [0, 0]], TWO, {"metric": "mahalanobis"}, r"columns \[0, 1\]"),
    "degrees": (X * 10, TWO, {"metric": "haversine"}, "np.radians"),
    "zero rows": (changed(X, [1, 2], 0), TWO, {"metric": "braycurtis"}, "row 1.*all zeros"),
    "opposite rows": (changed(X, 3, -X[2]), TWO, {"metric": "braycurtis"}, "row 2 "),
    "NaN callable": (X, TWO, {"metric": lambda x, y: np.nan}, "row 0 .*undefined"),
    "infinite callable": (
        X,
        TWO,
        {"metric": lambda x, y: np.inf if x[0] + y[0] == 1 else 1},
        "row 0 .*infinite",
    ),
    "range": (changed(X * 1e-10, 3, 1e308), [0, 0, 1, 2], {"metric": "sqeuclidean"}, "vanish"),
    "not square": (X, TWO, {"metric": "precomputed"}, "4 x 2"),
    "diagonal": (D + np.eye(4), TWO, {"metric": "precomputed"}, "row 0 .*diagonal"),
    "negative": (changed(D, (2, 1), -1), TWO, {"metric": "precomputed"}, "row 2 .*negative"),
    "NaN distance": (changed(D, (0, 2), np.nan), TWO, {"metric": "precomputed"}, r"\(0, 2\)"),
    "asymmetric": (changed(D, (0, 3), 6), TWO, {"metric": "precomputed"}, r"\(0, 3\)"),
    "graph": (sparse.csr_array(D * (D < 5)), TWO, {"metric": "precomputed"}, "row 0 .*2 of its 3"),
}


@pytest.mark.parametrize(("X", "labels", "options", "message"), REFUSALS.values(), ids=REFUSALS)
def test_bad_input_names_its_cause(X, labels, options, message):
    with pytest.raises(dsil.InputError, match=message):
        dsil.silhouette(X, labels, **options)


def test_one_asymmetric_pair_in_a_large_matrix_is_found():
    x, labels = blobs(1500, 1)
    matrix = np.abs(x - x.T)
    matrix[700, 1201] *= 1.01
    with pytest.raises(dsil.InputError, match=r"\(700, 1201\)"):
        dsil.silhouette(matrix, labels, metric="precomputed")
    assert dsil.silhouette_score(matrix, labels, metric="precomputed") > -1


def test_a_half_copied_store_is_refused_unless_asked_for(tmp_path):
    features, labels = blobs()
    paths = to_zarr(tmp_path / "data.zarr", features, labels)
    (tmp_path / "data.zarr/X/c/2/0").unlink()
    with pytest.raises(dsil.InputError, match=r"rows 200 to 299.*fill_absent"):
        dsil.silhouette(*paths)
    filled = zarr.open_array(paths[0], mode="r")[:]
    assert dsil.silhouette(*paths, fill_absent=True).score == dsil.silhouette(filled, labels).score


def test_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(dsil.InputError, match=r"dta\.zarr"):
        dsil.silhouette(tmp_path / "dta.zarr/X", "labels", out=tmp_path / "out.zarr")
    assert not list(tmp_path.iterdir())


def test_a_far_point_excuses_no_error_in_a_matrix():
    x, labels = blobs(2500, 1, dtype="f4")
    x[0] = 1e6
    with pytest.raises(dsil.InputError, match="diagonal"):
        dsil.silhouette(np.abs(x - x.T) + np.eye(2500, dtype="f4"), labels, metric="precomputed")


def test_the_distances_to_a_dropped_point_may_be_anything():
    matrix = np.pad(D, (0, 1), constant_values=np.inf)
    result = dsil.silhouette(matrix, [*TWO, -1], metric="precomputed", noise="drop")
    assert result.score == pytest.approx(47 / 63)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"sample_weight": np.ones(4000)}])
def test_the_smallest_budget_is_the_one_that_works(options):
    features, labels = blobs(4000, 300, 400)
    with pytest.raises(dsil.InputError) as refusal:
        dsil.silhouette(features, labels, memory="1MB", **options)
    smallest = int(re.search(r"can is (\d+) MB", str(refusal.value))[1])
    with pytest.raises(dsil.InputError, match=f"can is {smallest} MB"):
        dsil.silhouette(features, labels, memory=f"{smallest - 1}MB", **options)
    assert dsil.plan(features, labels, memory=f"{smallest}MB", **options).blocks


def test_features_that_dsil_holds_count_against_the_budget(tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", shape=(10**5, 1000), dtype=float)
    labels, options = np.arange(10**5) % 2, {"memory": "900MB", "fill_absent": True}
    with pytest.raises(dsil.InputError, match=r"sample of 50,000 rows.*900 MB"):
        dsil.silhouette(stored, labels, sample_size=50_000, **options)
    features = np.ones((2000, 1000))
    np.savez(tmp_path / "X.npz", X=features)
    theirs, ours = (
        dsil.plan(X, labels[:2000], **options) for X in (features, tmp_path / "X.npz/X")
    )
    assert ours.peak_memory - theirs.peak_memory == pytest.approx(features.nbytes, rel=0.1)
