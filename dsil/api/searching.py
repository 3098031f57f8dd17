"""The silhouette as ``scoring=`` in scikit-learn's searches and cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dsil.api.estimators import (
    Estimator,
    features_of,
    labels_of,
    seeded_clone,
    split,
    weighing,
    with_own_metric,
)
from dsil.api.options import MetricLike, Options, Path, Seed, keywords_of, require_choice
from dsil.api.scoring import like_sklearn
from dsil.errors import NoSilhouetteError
from dsil.results.result import averaged

WORST = -1.0


def scorer(
    *,
    average: str = "micro",
    metric: MetricLike | None = None,
    metric_params: Mapping[str, object] | None = None,
    scale: str | None = None,
    method: str = "exact",
    between: str = "nearest",
    tolerance: float | None = None,
    noise: object = "drop",
    missing: str | None = None,
    sample_size: int | None = None,
    random_state: Seed = None,
    client: object = None,
    n_jobs: int | None = None,
    memory: int | str | None = None,
    scratch: Path | None = None,
    **metric_keywords: object,
) -> "SilhouetteScorer":
    """Return a scorer for ``GridSearchCV``, ``cross_val_score`` and their like.

    It scores the held-out rows, on the features that a pipeline's clusterer sees. A clusterer that
    cannot predict, such as DBSCAN, is fitted again on them. A trial with no silhouette gets -1.

    Parameters
    ----------
    average : {"micro", "macro"}
        The mean over points, or the mean of the cluster means.
    metric : str or callable, optional
        By default each trial's own, or else Euclidean.
    noise : "drop", "cluster", or the noise labels
        Rows that are dropped count as 0. `silhouette` describes the other keywords.
    """
    keywords = keywords_of(locals())
    require_choice("average", average, ["micro", "macro"])
    # A search would turn an error in each trial into NaN.
    Options.of(keywords).refuse("a scorer", "out", "by", "reference", "sample_weight")
    return SilhouetteScorer(keywords, average)


@dataclass(frozen=True, repr=False, eq=False)
class SilhouetteScorer:
    keywords: dict[str, object]
    average: str

    def __call__(
        self,
        estimator: Estimator,
        X: object,
        y: object = None,
        sample_weight: np.ndarray | None = None,
    ) -> float:
        """Return the score of a fitted clusterer or pipeline on some rows."""
        clusterer, features = split(estimator)[1], features_of(estimator, X)
        keywords = with_own_metric(clusterer, self.keywords) | {"sample_weight": sample_weight}
        if hasattr(clusterer, "predict"):
            labels = clusterer.predict(features)
        else:
            clusterer = seeded_clone(clusterer, 0)
            clusterer.fit(features, **weighing(clusterer, sample_weight))
            labels = labels_of(clusterer, features)
        try:
            result = like_sklearn(features, labels, **keywords)
        except NoSilhouetteError:
            return WORST
        score = averaged(result, self.average)
        whole = result.n if result.weights is None else result.weights.sum()
        return float(score * result.sizes.sum() / whole)
