"""What sets the clusters of a table apart, and whether one column drowns out the others."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from dsil.engine.job import Job
from dsil.engine.runner import Runner
from dsil.engine.staging import over_rows
from dsil.kernels import moments
from dsil.kernels.jit import frozen
from dsil.labels import Labels
from dsil.metrics.base import Batch
from dsil.metrics.transforms import dense
from dsil.results.result import Result

MOST_COLUMNS, MOST_VALUES = 200, 10**6
"""A wider table holds vectors, whose columns mean nothing one by one."""
DOMINANT = 0.9
IN_UNITS = frozenset(
    [
        "euclidean",
        "l2",
        "sqeuclidean",
        "nan_euclidean",
        "manhattan",
        "cityblock",
        "l1",
        "chebyshev",
        "minkowski",
        "cosine",
        "correlation",
        "braycurtis",
    ]
)
"""The metrics under which a column with larger numbers counts for more."""


def describe_columns(result: Result, job: Job, runner: Runner) -> Result:
    """Add each cluster's column means and each column's deviation, over the rows scored."""
    k, d = len(result.names), job.rows.source.shape[1]
    if job.schema is None or d > MOST_COLUMNS or k * d > MOST_VALUES:
        return result
    points = replace(job.rows, labels=Labels(result.codes, result.names))
    origin = np.nan_to_num(points.first_row().astype(float))
    weight, sums, squares = over_rows(points, runner, partial(_moments, origin, k), add)
    with np.errstate(all="ignore"):  # a cluster or a column may be empty
        mean = sums.sum(axis=0) / weight.sum(axis=0)
        variances = (squares.sum(axis=0) / weight.sum(axis=0) - mean**2).clip(0)
        means = origin + sums / weight
    is_category = np.isin(job.schema.kinds, ["category", "ordered"])
    means[:, is_category] = variances[is_category] = np.nan
    about = result.about
    if d > 1 and _depends_on_units(job) and np.nan_to_num(variances).any():
        widest = int(np.nanargmax(variances))
        if variances[widest] > DOMINANT * np.nansum(variances):
            about = replace(about, dominant_column=job.schema.names[widest])
    return replace(result, about=about, column_means=means, column_deviations=np.sqrt(variances))


def _depends_on_units(job: Job) -> bool:
    return (
        job.choice.scale is None
        and job.choice.name in IN_UNITS
        and not job.choice.keywords.keys() - {"p"}
    )


def _moments(origin: np.ndarray, k: int, batch: Batch) -> np.ndarray:
    """Return the weight of the values that are there, their sum and that of their squares."""
    offsets = dense(batch.values) - origin
    present = ~np.isnan(offsets)
    offsets[~present] = 0
    totals, zeros = np.zeros((3, k, len(origin))), np.zeros((k, len(origin)))
    with np.errstate(over="ignore"):
        for terms, total in zip((present.astype(float), offsets, offsets**2), totals, strict=True):
            moments.add_shifts(frozen(terms), batch.codes, frozen(batch.weights), zeros, total)
    return totals
