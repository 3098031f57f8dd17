"""The Calinski-Harabasz and Davies-Bouldin indices, from two passes over the rows."""

import math
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from dsil import planning
from dsil.engine.job import Points
from dsil.engine.runner import Runner
from dsil.engine.scorer import TABLE_CELLS
from dsil.engine.staging import over_rows
from dsil.metrics.base import Batch, Metric
from dsil.metrics.catalog import Choice
from dsil.metrics.centroids import Centroids

EUCLIDEAN = "euclidean", "l2", "sqeuclidean", "seuclidean", "mahalanobis"
TABLES = 6
"""Of centroids, in the client and in each task."""


def is_euclidean(choice: Choice) -> bool:
    """Tell whether a metric is Euclidean, once the columns are scaled, weighted or whitened."""
    return choice.name in EUCLIDEAN or (
        choice.name == "minkowski" and choice.keywords.get("p", 2) == 2
    )


def indices(
    points: Points, metric: Metric, runner: Runner, client_bytes: int = 0
) -> tuple[float, float]:
    """Return both indices in a metric's space; NaN if the centroids would not fit in memory."""
    (n, d), k, machine = points.source.shape, points.k, runner.machine
    row_bytes = 4 * points.source.row_bytes + 8 * k if metric.transform.sparse else 8 * d
    tables = TABLES * (1 + machine.threads) * 8 * k * d
    demand = planning.Demand(
        n, points.source.row_bytes, row_bytes + 32, tables, client_bytes=client_bytes
    )
    if planning.smallest_budget(demand, machine) > machine.memory:
        return math.nan, math.nan
    step = max(planning.size(demand, machine).batch_rows, 0 if metric.transform.sparse else k)
    centroids = over_rows(points, runner, partial(_centroids, metric), add, step)
    lengths = over_rows(points, runner, partial(_lengths, metric, centroids), add, step)
    centres = (centroids.anchor - centroids.anchor[0]) + centroids.shift
    centroids = replace(centroids, anchor=centres, shift=np.zeros_like(centres))
    return _calinski_harabasz(centroids), _davies_bouldin(centroids, lengths / centroids.weight)


def _centroids(metric: Metric, batch: Batch) -> Centroids:
    return Centroids.of(replace(batch, values=metric.as_points(batch.values)))


def _lengths(metric: Metric, centroids: Centroids, batch: Batch) -> np.ndarray:
    """Return each cluster's sum of the distances to its centroid."""
    values = metric.as_points(batch.values)
    if isinstance(values, np.ndarray):
        _, squares = centroids.offsets(values, batch.codes)
    else:
        squares = centroids.squares(values)[batch.codes, np.arange(len(batch))]
    return np.bincount(batch.codes, batch.weights * np.sqrt(squares), len(centroids.weight))


def _calinski_harabasz(centroids: Centroids) -> float:
    """Return the variance between clusters over that within; like scikit-learn, 1 if that is 0."""
    n, k = centroids.weight.sum(), len(centroids.weight)
    shares, centres = centroids.weight / n, centroids.anchor
    between = shares @ np.square(centres - shares @ centres).sum(axis=1)
    within = shares @ centroids.spread
    return float(between / within * (n - k) / (k - 1)) if within else 1.0


def _davies_bouldin(centroids: Centroids, radii: np.ndarray) -> float:
    """Return the mean over clusters of the largest (radius + other radius) / distance apart."""
    k, total = len(radii), 0.0
    for start in range(0, k, step := max(1, TABLE_CELLS // k)):
        part = slice(start, start + step)
        apart = np.sqrt(centroids.squares(centroids.anchor[part]))
        apart[apart == 0] = np.inf  # itself, and as in scikit-learn any with the same centroid
        total += ((radii[:, None] + radii[part]) / apart).max(axis=0).sum()
    return float(total / k)
