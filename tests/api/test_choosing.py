"""`choose_k`: every kind of clusterer, in the space that is scored, against a baseline."""

import numpy as np
import pandas as pd
import polars
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine, make_blobs
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler

import dsil
from tests.helpers import in_pieces, to_zarr

X, TRUE = make_blobs(400, centers=[[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9]], random_state=0)
RANDOM = np.random.default_rng(0)
DROWNED = np.column_stack([X, 1000 * RANDOM.normal(size=400)])
SCALED = StandardScaler().fit_transform(DROWNED)
TABLE = pd.DataFrame(DROWNED, columns=list("uvwx")).assign(plan=np.array(list("abcd"))[TRUE])


@pytest.mark.parametrize(
    "clusterer",
    [
        "kmeans",
        KMeans(n_init=3),
        GaussianMixture(),
        make_pipeline(PCA(3), AgglomerativeClustering()),
        lambda X, k: fcluster(linkage(X, "ward"), k, "maxclust"),
        linkage(X, "ward"),
    ],
)
def test_choose_k_finds_four_blobs(clusterer):
    comparison = dsil.choose_k(X, [1, 3, 4, 5, 401], clusterer)
    assert comparison.best == 4
    assert comparison.scores[3] == pytest.approx(silhouette_score(X, comparison.labels[3]))
    assert list(comparison.unscored) == [401, 1]


def test_kmeans_out_of_core_on_a_cluster_gives_the_same_labels(tmp_path, client):
    features = X + 1e9
    features[5] = np.nan
    path, _ = to_zarr(tmp_path / "data.zarr", features, TRUE)
    with in_pieces(scratch=True):
        far = dsil.choose_k(path, [4, 6], client=client, missing="drop", random_state=3)
    near = dsil.choose_k(features, [4, 6], missing="drop", random_state=3)
    assert far.scores == pytest.approx(near.scores)
    assert far.table["baseline"] == pytest.approx(near.table["baseline"])
    assert far.scores[4] == pytest.approx(silhouette_score(X, TRUE), abs=0.001)


def test_wine_has_three_kinds_once_its_columns_count_alike():
    comparison = dsil.choose_k(load_wine().data, range(2, 6), metric="seuclidean")
    assert comparison.best == 3
    assert 3 in comparison.above_baseline


def across_the_date_line():
    places = np.array([[0, 180], [0, 90], [0, 0], [0, -90]])[TRUE] + RANDOM.normal(size=(400, 2))
    return np.radians((places + 180) % 360 - 180)


RAYS = np.add(X, [2, -4, -1]) * RANDOM.lognormal(0, 2, (400, 1))
GAPS = np.where(RANDOM.random(X.shape) * [1, 9, 9] < 0.01, np.nan, X + 100)


@pytest.mark.parametrize(
    ("features", "options"),
    [
        (DROWNED, {"metric": "seuclidean"}),
        (DROWNED, {"scale": "range", "metric": "manhattan"}),
        (DROWNED, {"w": [1, 1, 1, 0]}),
        (DROWNED, {"scale": "standard", "clusterer": KMeans(n_init=3)}),
        (RAYS, {"metric": "cosine"}),
        (csr_array(np.pad(RAYS, [(0, 0), (0, 600)])), {"metric": "cosine"}),
        (RAYS, {"clusterer": AgglomerativeClustering(metric="cosine", linkage="average")}),
        (across_the_date_line(), {"metric": "haversine"}),
        (TABLE[["x", "plan"]], {"metric": "gower"}),
        (GAPS, {"metric": "nan_euclidean"}),
    ],
)
def test_the_clusterer_sees_the_geometry_that_is_scored(features, options):
    comparison = dsil.choose_k(features, [4], **options)
    assert adjusted_rand_score(TRUE, comparison.labels[4]) > 0.9
    assert np.isfinite(comparison.table["baseline"]).all()


def test_a_function_gets_scaled_columns():
    seen = []
    dsil.choose_k(DROWNED, [4], lambda X, k: seen.append(X) or TRUE, scale="range", baseline=False)
    np.testing.assert_allclose(seen, [MinMaxScaler().fit_transform(DROWNED)], atol=1e-12)


def test_an_estimator_says_whether_it_was_given_distances_or_similarities():
    distances = cdist(X, X, "cityblock")
    model = AgglomerativeClustering(metric="precomputed", linkage="average")
    expected = silhouette_score(X, TRUE, metric="manhattan")
    assert dsil.choose_k(distances, [4], model).scores[4] == pytest.approx(expected)
    measuring = make_pipeline(FunctionTransformer(lambda X: cdist(X, X, "cityblock")), model)
    assert dsil.choose_k(X, [4], measuring).scores[4] == pytest.approx(expected)
    with pytest.raises(dsil.InputError, match="similarities"):
        dsil.choose_k(np.exp(-distances), [4], SpectralClustering(affinity="precomputed"))


def assert_scored_on(features, comparison, rows=slice(None)):
    labels = comparison.labels[4][rows]
    assert comparison.scores[4] == pytest.approx(silhouette_score(features, labels))


def test_a_pipeline_is_scored_on_what_its_clusterer_saw(tmp_path):
    model = make_pipeline(StandardScaler(), "passthrough", make_pipeline(PCA(2), KMeans()))
    TABLE.to_parquet(tmp_path / "table.parquet")
    for features in DROWNED, TABLE, tmp_path / "table.parquet":
        assert_scored_on(PCA(2).fit_transform(SCALED), dsil.choose_k(features, [4], model))


def test_a_pipeline_that_picks_columns_gets_the_whole_frame():
    columns = make_column_transformer((StandardScaler(), ["u", "x"]), (OneHotEncoder(), ["plan"]))
    model, table = make_pipeline(columns, KMeans()), TABLE.assign(customer=np.arange(400) + 7, n=1)
    for frame in table, polars.from_pandas(table):
        comparison = dsil.choose_k(frame, [4], model, id="customer", sample_weight="n")
        assert_scored_on(columns.fit_transform(table), comparison)
        assert comparison.results[4].ids[0] == 7
    sampled = dsil.choose_k(table, [4], model, sample_size=100)
    assert_scored_on(columns.fit_transform(table.iloc[sampled.results[4].rows]), sampled)


def test_a_pipeline_takes_texts_and_fills_or_is_spared_gaps():
    texts = [f"topic{label} word{i % 7}" for i, label in enumerate(TRUE)]
    model = make_pipeline(TfidfVectorizer(), KMeans())
    assert_scored_on(TfidfVectorizer().fit_transform(texts), dsil.choose_k(texts, [4], model))
    filled = dsil.choose_k(GAPS, [4], make_pipeline(SimpleImputer(), KMeans()))
    assert_scored_on(SimpleImputer().fit_transform(GAPS), filled)
    whole = ~np.isnan(GAPS).any(axis=1)
    dropped = dsil.choose_k(GAPS, [4], make_pipeline(PCA(2), KMeans()), missing="drop")
    assert_scored_on(PCA(2).fit_transform(GAPS[whole]), dropped, whole)


def test_an_estimator_sees_the_weights_and_no_dropped_row():
    x = np.array([[0], [4], [5.4], [np.nan], [10]])
    options = {"missing": "drop", "sample_weight": [1, 1, 1, 1, 100]}
    labels = dsil.choose_k(x, [2], KMeans(n_init=20), **options).results[2].labels.tolist()
    assert labels == [labels[0]] * 3 + [None, 1 - labels[0]]
    options["sample_weight"] = [100, 1, 1, 1, 1]
    labels = dsil.choose_k(x, [2], KMeans(n_init=20), **options).results[2].labels.tolist()
    assert labels == [labels[0], 1 - labels[0], 1 - labels[0], None, 1 - labels[0]]


@pytest.mark.parametrize(
    "features",
    [
        RANDOM.random((2000, 2)),
        RANDOM.normal(size=(300, 5)),
        RANDOM.random((300, 1)) + 0.02 * RANDOM.normal(size=(300, 4)),
    ],
)
def test_no_k_beats_the_baseline_without_clusters(features):
    comparison = dsil.choose_k(features, range(2, 6))
    assert comparison.above_baseline == []
    assert "No k beats the baseline" in repr(comparison)


def test_clusters_beat_the_baseline_and_a_procedure_that_cannot_be_repeated_has_none():
    comparison = dsil.choose_k(X, [4])
    assert comparison.above_baseline == [4]
    assert "No k" not in repr(comparison)
    assert dsil.choose_k(X, [4], linkage(X, "ward")).above_baseline is None
    many = np.tile(X, (4, 1))
    assert dsil.choose_k(many, [4], lambda X, k: np.tile(TRUE, 4)).above_baseline is None
