"""Get labels for each k from somebody else's clusterer."""

from inspect import signature
from typing import Any

import numpy as np

from dsil.api.request import Request
from dsil.engine.layouts import ranges
from dsil.engine.runner import Runner
from dsil.engine.staging import reading_size
from dsil.errors import InputError, require
from dsil.inputs import Inputs
from dsil.inputs.failures import retrying
from dsil.inputs.source import Rows, Source

TRAINING_ROWS, TRAINING_VALUES = 100_000, 10**7


def cluster(
    clusterer: Any,
    ks: list[int],
    seed: int | None,
    request: Request,
    inputs: Inputs,
    runner: Runner,
) -> dict[int, Any]:
    """Return k -> labels; None where there are fewer rows than that."""
    source = inputs.source
    n, drop = source.shape[0], request.options.missing == "drop"
    possible = [k for k in ks if k <= n]
    if isinstance(clusterer, str):
        if clusterer != "kmeans" or request.choice.name == "precomputed":
            raise InputError(
                f"cannot cluster with {clusterer!r} here. Give 'kmeans' (for features), an "
                "estimator, a function (X, k) -> labels or a linkage matrix"
            )
        found = _kmeans(possible, seed, inputs, runner, drop)
    elif hasattr(clusterer, "fit") or callable(clusterer):
        X = retrying(source.read, 0, n)
        whole_only = drop and not request.choice.entry.takes_nan
        kept = np.flatnonzero(_finite(X)) if whole_only else np.arange(n)
        weights = None if inputs.weights is None else inputs.weights[kept]
        found = [_spread(_apply(clusterer, X[kept], k, seed, weights), kept, n) for k in possible]
    else:
        found = _cut(clusterer, possible, n)
    return dict.fromkeys(ks) | dict(zip(possible, found, strict=True))


def _spread(labels: Any, rows: np.ndarray, n: int) -> np.ndarray:
    """Return a label for each of n rows, from those of some; the others are missing."""
    labels = np.asarray(labels)
    if labels.shape != rows.shape:
        raise InputError(f"the clusterer gave labels of shape {labels.shape}, not {rows.shape}")
    if len(rows) == n:
        return labels
    spread = np.ma.masked_all(n, labels.dtype)
    spread[rows] = labels
    return spread


def _apply(clusterer: Any, X: Rows, k: int, seed: int | None, weights: np.ndarray | None) -> Any:
    if not hasattr(clusterer, "fit"):
        return clusterer(X, k)
    model = require("sklearn.base", "kmeans").clone(clusterer)
    settings = model.get_params()
    # In a pipeline, the clusterer is the last step that has such a setting.
    counts = [
        s
        for name in ("n_components", "n_clusters")
        for s in settings
        if s.rpartition("__")[2] == name
    ]
    if not counts:
        raise InputError(
            f"{type(model).__name__} has no n_clusters or n_components to set. Pass a function "
            "(X, k) -> labels, or use dsil.compare"
        )
    unseeded = [s for s in settings if s.endswith("random_state") and settings[s] is None]
    model.set_params(**{counts[-1]: k}, **dict.fromkeys(unseeded, seed))
    takes_weights = weights is not None and "sample_weight" in signature(model.fit).parameters
    options = {"sample_weight": weights} if takes_weights else {}
    if hasattr(model, "fit_predict"):
        return model.fit_predict(X, **options)
    return labels_of(model.fit(X, **options), X)


def labels_of(model: Any, X: Any) -> Any:
    """Return a fitted clusterer's labels for the rows that it was fitted on."""
    clusterer = last_step(model)
    return clusterer.labels_ if hasattr(clusterer, "labels_") else model.predict(X)


def last_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


def _cut(linkage: Any, ks: list[int], n: int) -> list[Any]:
    from scipy.cluster import hierarchy

    if np.shape(linkage) != (n - 1, 4) or not hierarchy.is_valid_linkage(
        np.asarray(linkage, float)
    ):
        raise InputError(f"the clusterer is not a SciPy linkage matrix of these {n} rows")
    return [hierarchy.fcluster(np.asarray(linkage, float), k, "maxclust") for k in ks]


def _kmeans(
    ks: list[int], seed: int | None, inputs: Inputs, runner: Runner, drop: bool
) -> list[Any]:
    """Fit on a sample, which does not depend on memory or workers, and label range by range."""
    require("sklearn.cluster", "kmeans")
    source = inputs.source
    n = source.shape[0]
    count = min(TRAINING_ROWS, TRAINING_VALUES * source.dtype.itemsize // source.row_bytes)
    count = min(n, max(count, 20 * max(ks, default=1)))
    rows = np.sort(np.random.default_rng(seed).choice(n, count, replace=False))
    values = retrying(source.take, rows)
    usable = _finite(values)
    if not usable.all() and not drop:
        raise InputError(
            f"row {rows[usable.argmin()]} of the features has a missing or infinite value. "
            "Correct it, or leave out missing values with missing='drop' (--missing drop)"
        )
    weights = None if inputs.weights is None else inputs.weights[rows[usable]]
    training = runner.share((values[usable], weights))
    fitted = [k for k in ks if k <= usable.sum()]
    models = runner.map("clustering", _fit, [(training, k, seed) for k in fitted])

    reader, step = runner.near(source), reading_size(source, runner).batch_rows
    shared = reader.share(tuple(models)), reader.share(source)
    calls = [(*shared, *span, step) for span in ranges(source, step)]
    table = np.hstack(reader.map("labelling", _predict, calls))
    labels = {
        k: np.ma.masked_less(r, 0) if r.min() < 0 else r for k, r in zip(fitted, table, strict=True)
    }
    return [labels.get(k) for k in ks]


def _fit(training: tuple[Rows, Any], k: int, seed: int | None) -> tuple[Any, Any]:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    values, weights = training
    # scikit-learn's distances cancel far from the origin.
    origin = np.median(values[:1000], axis=0) if isinstance(values, np.ndarray) else None
    with threadpool_limits(1, "openmp"):  # which also makes the result repeatable
        model = KMeans(k, n_init=3, random_state=seed)
        return model.fit(_less(values, origin), sample_weight=weights), origin


def _predict(
    models: tuple[Any, ...], source: Source, start: int, stop: int, step: int
) -> np.ndarray:
    from threadpoolctl import threadpool_limits

    parts = []
    for values in source.scan(start, stop, step):
        usable = _finite(values)
        parts.append(np.full((len(models), len(usable)), -1, np.int32))
        if usable.any() and models:
            values = _less(values[usable], models[0][1])
            with threadpool_limits(1, "openmp"):
                parts[-1][:, usable] = [model.predict(values) for model, _ in models]
    return np.hstack(parts)


def _less(values: Rows, origin: Any) -> Rows:
    values = values.astype(np.float32 if values.dtype == np.float32 else float)
    return values if origin is None else values - origin.astype(values.dtype)


def _finite(values: Rows) -> Any:
    if isinstance(values, np.ndarray):
        return np.isfinite(values).all(axis=1)
    return np.isfinite((values * 0).sum(axis=1))
