"""What scikit-learn's conventions say of a clusterer: its features, its metric and its labels."""

from collections.abc import Mapping
from inspect import signature
from typing import Any, TypeAlias

import numpy as np

from dsil.errors import InputError, require

Estimator: TypeAlias = Any
"""Anything with scikit-learn's interface, which is optional and has no types."""

ALIASES = {"p": "minkowski", "infinity": "chebyshev", "euclidean": None}
"""An estimator's default names no metric, so a matrix of distances still raises the question."""
AFFINITIES = {
    "cosine": "cosine",
    "laplacian": "manhattan",
    "precomputed_nearest_neighbors": "precomputed",
}
"""The distances behind a spectral clustering's affinities, where they are not Euclidean."""


def split(model: Estimator) -> tuple[list[Estimator], Estimator]:
    """Return the steps before the clusterer, through nested pipelines, and the clusterer."""
    steps, model = [], getattr(model, "best_estimator_", model)
    while hasattr(model, "steps"):
        *first, (_, model) = model.steps
        steps += [step for _, step in first if hasattr(step, "fit")]
    return steps, model


def with_own_metric(clusterer: Estimator, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's keywords, with the clusterer's metric if they name none."""
    if keywords.get("metric") is not None or not hasattr(clusterer, "fit"):
        return dict(keywords)
    metric, affinity = (getattr(clusterer, name, None) for name in ("metric", "affinity"))
    if affinity == "precomputed":
        raise InputError(
            f"{type(clusterer).__name__} with affinity='precomputed' takes similarities, and a "
            "silhouette needs distances or features. Cluster first, and give those and the labels "
            "to dsil.silhouette or dsil.compare"
        )
    metric = ALIASES.get(metric, metric) if metric else AFFINITIES.get(str(affinity))
    own = dict(getattr(clusterer, "metric_params", None) or {})
    if metric == "minkowski" and getattr(clusterer, "p", None):
        own = {"p": clusterer.p} | own
    given = dict(keywords.get("metric_params") or {})
    params = {name: value for name, value in own.items() if name not in keywords} | given
    return {**keywords, "metric": metric, "metric_params": params}


def seeded_clone(model: Estimator, seed: int | None) -> Estimator:
    """Return an unfitted copy, with a seed wherever it had none."""
    model = require("sklearn.base", "kmeans").clone(model)
    settings = model.get_params()
    unseeded = [s for s in settings if s.endswith("random_state") and settings[s] is None]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def weighing(model: Estimator, weights: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the keyword that gives weights to an estimator's `fit`, if it takes them."""
    if weights is None or "sample_weight" not in signature(model.fit).parameters:
        return {}
    return {"sample_weight": weights}


def fit_features(model: Estimator, X: object, y: object = None, **options: object) -> object:
    """Fit a clusterer or a pipeline in place, and return the features that the clusterer saw."""
    if not hasattr(model, "steps"):
        model.fit(X, y, **options)
        return features_of(model, X)  # a search may have chosen a pipeline
    *first, (name, last) = model.steps
    prefix = f"{name}__"
    theirs = {key: value for key, value in options.items() if not key.startswith(prefix)}
    own = {key.removeprefix(prefix): options[key] for key in options.keys() - theirs.keys()}
    if first:
        X = type(model)([*first, (name, "passthrough")]).fit_transform(X, y, **theirs)
    return fit_features(last, X, y, **own)


def features_of(model: Estimator, X: object) -> object:
    """Return the features that a fitted pipeline hands to its clusterer."""
    for step in split(model)[0]:
        X = step.transform(X)
    return X


def labels_of(clusterer: Estimator, features: object) -> np.ndarray:
    """Return a fitted clusterer's labels for the rows that it was fitted on."""
    known = hasattr(clusterer, "labels_")
    return np.asarray(clusterer.labels_ if known else clusterer.predict(features))
