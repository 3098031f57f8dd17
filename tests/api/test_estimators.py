"""The visualizer and the scorer, which take scikit-learn's estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_samples, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dsil
from dsil import scorer

X, TRUE = make_blobs(400, centers=[[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9]], random_state=0)
TABLE = pd.DataFrame(X * [1, 1, 1000], columns=list("uvw")).assign(name="text")


def scaling(clusterer):
    return make_pipeline(make_column_transformer((StandardScaler(), list("uvw"))), clusterer)


@pytest.fixture(autouse=True)
def no_figure_stays_open():
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "model",
    [
        KMeans(4, random_state=0),
        GaussianMixture(4, random_state=0).fit(X),
        DBSCAN(1.0, metric="manhattan"),
    ],
)
def test_the_visualizer_stands_in_for_yellowbricks(model, tmp_path):
    visualizer = dsil.SilhouetteVisualizer(model, colors="yellowbrick", title="$x^$").fit(X)
    labels = visualizer.predict(X) if hasattr(model, "predict") else visualizer.labels_
    expected = silhouette_samples(X, labels, metric=getattr(model, "metric", "euclidean"))
    np.testing.assert_allclose(visualizer.silhouette_samples_, expected, atol=1e-9)
    assert visualizer.silhouette_score_ == pytest.approx(expected.mean())
    assert visualizer.show(tmp_path / "plot.png", clear_figure=True) is visualizer.ax
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_visualizer_draws_on_the_current_axes_or_figure():
    figure, (left, right) = pyplot.subplots(1, 2)
    visualizer = dsil.SilhouetteVisualizer(KMeans(4, random_state=0), colors="sns_deep").fit(X)
    drawn = len(right.collections)
    assert visualizer.draw(visualizer.labels_) is right
    assert len(right.collections) == drawn > len(left.collections)
    assert sorted(visualizer.y_tick_pos_) == pytest.approx(sorted(right.get_yticks()))
    pyplot.figure()
    assert dsil.SilhouetteVisualizer(KMeans(2), fig=figure).fit(X).ax.figure is figure


def test_the_visualizer_scores_what_a_pipelines_clusterer_saw_in_its_metric():
    model, scaled = scaling(DBSCAN(0.4, metric="minkowski", p=3)), StandardScaler().fit_transform(X)
    for _ in "unfitted", "fitted":
        score = dsil.SilhouetteVisualizer(model, force_model=True).fit(TABLE).silhouette_score_
        expected = silhouette_score(scaled, model[-1].labels_, metric="minkowski", p=3)
        assert score == pytest.approx(expected)
    weights = np.where(TRUE == 0, 1.0, 0)
    dsil.SilhouetteVisualizer(model := scaling(KMeans(2))).fit(TABLE, kmeans__sample_weight=weights)
    assert (model[-1].cluster_centers_ < 0).all()


def test_a_search_finds_k_and_one_cluster_scores_worst():
    scoring = pickle.loads(pickle.dumps(scorer()))
    grid = {"kmeans__n_clusters": [1, 2, 4, 6]}
    search = GridSearchCV(scaling(KMeans(random_state=0)), grid, scoring=scoring, cv=2).fit(TABLE)
    assert search.best_params_ == {"kmeans__n_clusters": 4}
    assert search.cv_results_["mean_test_score"][0] == -1
    expected = silhouette_score(StandardScaler().fit_transform(X), search.predict(TABLE))
    assert scoring(search, TABLE) == pytest.approx(expected)


def test_a_clusterer_that_cannot_predict_is_scored_on_the_held_out_rows_with_noise_as_zero():
    model, expected = DBSCAN(1.5, metric="manhattan"), []
    scores = cross_val_score(model, X, scoring=scorer(), cv=2)
    for _, rows in KFold(2).split(X):
        labels = model.fit_predict(X[rows])
        s = silhouette_samples(X[rows][labels >= 0], labels[labels >= 0], metric="manhattan")
        expected.append(s.sum() / len(rows))
        assert len(s) < len(rows)
    assert scores == pytest.approx(expected)
    assert scorer()(DBSCAN(1e-9).fit(X), X) == -1


@pytest.mark.parametrize("options", [{"metric": "cosin"}, {"nosie": "drop"}, {"out": "x"}])
def test_a_scorer_refuses_bad_options_before_the_search(options):
    with pytest.raises(dsil.InputError):
        scorer(**options)
