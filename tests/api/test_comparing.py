"""`compare`: the forms of its candidates, its ranking, its indices, its folder and its memory."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score, silhouette_score
from sklearn.preprocessing import StandardScaler

import dsil
from tests import oracle
from tests.helpers import blobs, in_pieces, to_zarr

X, TRUE = blobs(400, 3, 4, spread=5)
BIG, BIG_LABELS = blobs(20_000, 6, 6)
WEIGHTS = np.arange(400) % 4 + 1


def cores(X, labels, share):
    """Keep the rows nearest to each centroid, and call the others noise."""
    centres = np.array([X[labels == c].mean(axis=0) for c in range(labels.max() + 1)])
    apart = np.linalg.norm(X - centres[labels], axis=1)
    return np.where(apart < np.quantile(apart, share), labels, -1)


def test_compare_takes_every_form_and_survives_a_candidate_without_a_silhouette():
    table = pd.DataFrame({"one": TRUE * 0, "true": TRUE, "odd": np.arange(400) % 2})
    expected = [np.nan, silhouette_score(X, TRUE), silhouette_score(X, table["odd"])]
    for labels, best in (table, "true"), (dict(table), "true"), (table.to_numpy(), 1):
        comparison = dsil.compare(X, labels)
        np.testing.assert_allclose(list(comparison.scores.values()), expected)
        assert comparison.best == best
        assert "no silhouette" in repr(comparison)
        assert "score_with_noise" not in comparison.table.dtype.names
    named = dsil.compare(table.join(pd.DataFrame(X).add_prefix("x")), ["true", "odd", "one"])
    assert named.scores["true"] == pytest.approx(expected[1])


def test_a_file_of_labellings_gives_a_candidate_for_each_column(tmp_path):
    pd.DataFrame({"fine": TRUE, "coarse": TRUE // 2}).to_csv(tmp_path / "cuts.csv", index=False)
    expected = {"fine": silhouette_score(X, TRUE), "coarse": silhouette_score(X, TRUE // 2)}
    assert dsil.compare(X, tmp_path / "cuts.csv").scores == pytest.approx(expected)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize("left_out", ["noise", "missing"])
def test_rows_that_a_candidate_leaves_out_count_as_zero(left_out, average, weights):
    features, few = X.copy(), cores(X, TRUE, 0.1)
    features[kept_by_none := np.argmax(few >= 0)] = np.nan
    given = few if left_out == "noise" else np.ma.masked_less(few, 0)
    options = {"noise": "drop", "missing": "drop", "average": average, "sample_weight": weights}
    comparison = dsil.compare(features, {"few": given, "all": TRUE}, **options)

    rows = np.repeat(np.arange(400), 1 if weights is None else weights)
    rows = rows[rows != kept_by_none]
    kept = rows[few[rows] >= 0]
    s = pd.Series(oracle.silhouette(X[kept], few[kept]).s)
    score = s.mean() if average == "micro" else s.groupby(few[kept]).mean().mean()
    first, second = comparison.table
    assert first["score"] == pytest.approx(score)
    assert first["score_with_noise"] == pytest.approx(score * len(kept) / len(rows))
    assert second["score_with_noise"] == second["score"] < score
    assert comparison.best == "all"


def test_estimates_rank_with_noise_too():
    candidates = {"few": cores(BIG, BIG_LABELS, 0.5), "all": BIG_LABELS}
    comparison = dsil.compare(BIG, candidates, noise="drop", tolerance=0.005, random_state=0)
    assert comparison.scores["few"] > comparison.scores["all"]
    assert comparison.ranked["few"] == pytest.approx(comparison.scores["few"] / 2)
    assert (comparison.best, comparison.too_close) == ("all", [])
    assert comparison.about.tolerance is None


def test_a_tolerance_refines_only_the_contenders_and_admits_a_tie():
    poor = np.arange(20_000) // 9000 * (BIG[:, 0] > 0)
    candidates = {"good": BIG_LABELS, "twin": 9 - BIG_LABELS, "poor": poor}
    comparison = dsil.compare(BIG, candidates, tolerance=0.001, random_state=0)
    widths = {name: e.high - e.score for name, e in comparison.results.items()}
    assert max(widths["good"], widths["twin"]) <= 0.001 + 1e-8 < widths["poor"]
    assert {comparison.best, *comparison.too_close} == {"good", "twin"}
    assert "cannot be told" in repr(comparison)


def test_a_noise_word_need_occur_in_only_one_candidate():
    candidates = [TRUE.astype(str), np.where(np.arange(400) < 100, "junk", TRUE.astype(str))]
    assert dsil.compare(X, candidates, noise="junk").table["noise_share"].tolist() == [0, 0.25]
    with pytest.raises(dsil.InputError, match="'jnuk'"):
        dsil.compare(X, candidates, noise="jnuk")


def test_the_folder_resumes_and_opens_as_the_same_comparison(tmp_path):
    candidates = {"../a b": np.r_[[-1] * 100, TRUE[100:]], "plain": TRUE, "one": TRUE * 0}
    with pytest.raises(dsil.InputError, match=r"candidate '\.\./a b'.*noise"):
        dsil.compare(X, candidates)
    out = tmp_path / "runs"
    for reused in 0, 1:
        comparison = dsil.compare(X, candidates, noise="drop", sample_weight=WEIGHTS, out=out)
        assert [r.blocks_reused for r in comparison.results.values()] == [reused] * 2
    assert dsil.open(out / "plain.zarr").score == comparison.scores["plain"]
    assert json.loads(dsil.open(out).to_json()) == json.loads(comparison.to_json())
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    comparison.report(tmp_path / "page.html", title="Three tries")
    assert "Three tries" in (tmp_path / "page.html").read_text()
    with pytest.raises(dsil.InputError, match="same as text"):
        dsil.compare(X, {2: TRUE, "2": TRUE // 2}, out=out)


def test_groups_and_another_b():
    groups = np.arange(400) % 2
    comparison = dsil.compare(X, {"true": TRUE}, by=groups, between="farthest")
    s = []
    for rows in groups == 0, groups == 1:
        truth = oracle.silhouette(X[rows], TRUE[rows])
        b = np.where(np.isinf(truth.means), 0, truth.means).max(axis=1)
        s += list(oracle.ratio(truth.a, b, False))
    assert comparison.scores["true"] == pytest.approx(np.mean(s))
    assert "farthest" in repr(comparison)
    assert "2 groups" in repr(comparison)
    assert "davies_bouldin" not in comparison.table.dtype.names


def assert_indices(row, X, labels):
    assert row["calinski_harabasz"] == pytest.approx(calinski_harabasz_score(X, labels), rel=1e-7)
    assert row["davies_bouldin"] == pytest.approx(davies_bouldin_score(X, labels), rel=1e-7)


def test_the_indices_are_scikit_learns_in_the_space_that_was_scored():
    noisy = cores(X, TRUE, 0.7)
    kept = noisy >= 0
    for options in {"scale": "standard"}, {"metric": "seuclidean"}:
        table = dsil.compare(X, [noisy, TRUE, TRUE // 2], noise="drop", **options).table
        assert_indices(table[0], StandardScaler().fit_transform(X[kept]), noisy[kept])
        assert_indices(table[2], StandardScaler().fit_transform(X), TRUE // 2)
    assert_indices(dsil.compare((X + 1e12), [TRUE]).table[0], (X + 1e12) - 1e12, TRUE)
    assert_indices(dsil.compare(csr_array(np.pad(X, [(0, 0), (0, 600)])), [TRUE]).table[0], X, TRUE)
    assert_indices(dsil.compare(TRUE[:, None], [TRUE]).table[0], TRUE[:, None], TRUE)
    assert "davies_bouldin" not in dsil.compare(X, [TRUE], metric="cosine").table.dtype.names


def test_the_indices_count_weights_out_of_core_on_a_cluster(tmp_path, client):
    path, _ = to_zarr(tmp_path / "data.zarr", X, TRUE)
    with in_pieces(scratch=True):
        table = dsil.compare(path, ["labels"], sample_weight=WEIGHTS, client=client).table
    assert_indices(table[0], X.repeat(WEIGHTS, axis=0), TRUE.repeat(WEIGHTS))


def test_embeddings_are_ranked_under_one_labelling(tmp_path):
    path, _ = to_zarr(tmp_path / "data.zarr", X, TRUE)
    embeddings = {"flat": X[:, :1], "stored": path}
    comparison = dsil.compare(embeddings, TRUE, out=tmp_path / "runs")
    expected = {"flat": silhouette_score(X[:, :1], TRUE), "stored": silhouette_score(X, TRUE)}
    assert comparison.scores == pytest.approx(expected)
    assert_indices(comparison.table[0], X[:, :1], TRUE)
    assert "2 embeddings" in repr(dsil.open(tmp_path / "runs"))
    assert len(set(dsil.compare({1: X, 2: X}, TRUE, sample_size=50).scores.values())) == 1
    rough = dsil.compare({"some": BIG[:, :2], "all": BIG}, BIG_LABELS, tolerance=0.002)
    assert rough.results[rough.best].high - rough.scores[rough.best] <= 0.002 + 1e-8


def test_embeddings_must_have_the_same_rows():
    frame = pd.DataFrame(X, index=[f"cell {i}" for i in range(400)])
    with pytest.raises(dsil.InputError, match=r"embedding 'back'.*order"):
        dsil.compare({"forth": frame, "back": frame[::-1]}, TRUE)
    with pytest.raises(dsil.InputError, match="embedding 'short'"):
        dsil.compare({"whole": X, "short": X[1:]}, TRUE)
    with pytest.raises(dsil.InputError, match="not both"):
        dsil.compare({"a": X, "b": X}, [TRUE, TRUE])


def test_a_list_as_use_rep_names_embeddings():
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"type": pd.Categorical(TRUE)}, index=np.arange(400).astype(str))
    cells = anndata.AnnData(obs=obs, obsm={"X_pca": X, "X_umap": X[:, :2]})
    scores = dsil.compare(cells, "type", use_rep=["X_pca", "X_umap"]).scores
    assert scores == pytest.approx({n: silhouette_score(cells.obsm[n], TRUE) for n in cells.obsm})


RUN = """
import re, sys, dsil
call = {
    "compare": lambda **o: dsil.compare(sys.argv[2], [f"k{k}" for k in range(2, 10)], **o),
    "choose_k": lambda **o: dsil.choose_k(sys.argv[2], range(2, 5), **o),
}[sys.argv[1]]
try:
    call(metric="sqeuclidean", memory="400MB", n_jobs=2)
except dsil.InputError as error:
    budget = int(re.search(r"smallest that can is (\\d+)", str(error))[1])
repr(call(metric="sqeuclidean", memory=f"{budget}MB", n_jobs=2))
print(budget, re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("function", ["compare", "choose_k"])
def test_a_budget_is_refused_or_holds_all_candidates(function, tmp_path):
    features, _ = blobs(800_000, 3, 4, dtype="f4", spread=9)
    labels = {f"k{k}": np.arange(len(features), dtype="i4") % k for k in range(2, 10)}
    np.savez(tmp_path / "data.npz", X=features, **labels)
    command = [sys.executable, "-c", RUN, function, str(tmp_path / "data.npz/X")]
    budget, kilobytes = map(int, subprocess.check_output(command, text=True).split())
    assert kilobytes * 1024 <= budget * 10**6
