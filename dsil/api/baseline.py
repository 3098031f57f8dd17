"""What a procedure scores on data without clusters, which has the extent of the user's.

As for the gap statistic (Tibshirani, Walther and Hastie, 2001), that is a uniform box along the
principal axes. Its sides match the variances, which outliers move less than they do the ranges.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from dsil.api.clusterers import Clusterer
from dsil.api.kmeans import sample_of
from dsil.engine.job import Job, Points
from dsil.engine.run import run
from dsil.engine.runner import Runner
from dsil.inputs.source import MemorySource, Rows, as_sparse
from dsil.labels import Labels, encode
from dsil.metrics.catalog import Choice
from dsil.metrics.transforms import compressed, dense
from dsil.results.result import averaged

ROWS, ROWS_FOR_A_CALLABLE, ROWS_PER_CLUSTER = 1500, 300, 10
VALUES, WIDE = 10**6, 512
DEVIATIONS = 3.0
"""The margin, in standard errors of the difference between two means of s."""
LUCK, LUCK_WITH_CATEGORIES = 0.05, 0.25
"""It also has this share of the baseline, since a clusterer ends in a better or worse optimum."""
ON_DIRECTIONS = "cosine", "correlation"
WITHOUT_UNITS = "seuclidean", "mahalanobis", "gower"


def baselines(
    clusterer: Clusterer, job: Job, average: str, runner: Runner
) -> dict[int, tuple[float, float]]:
    """Return k -> the baseline and its margin; nothing where the procedure cannot be repeated."""
    if not clusterer.reads_features or job.choice.name == "precomputed" or job.groups is not None:
        return {}
    points, source = job.rows, job.rows.source
    values = source.row_bytes // source.dtype.itemsize if _stays_sparse(job) else source.shape[1]
    count = min(ROWS if job.choice.repeatable else ROWS_FOR_A_CALLABLE, max(100, VALUES // values))
    count = min(points.n, max(count, ROWS_PER_CLUSTER * max(clusterer.ks)))
    random = np.random.default_rng(clusterer.seed).spawn(1)[0]
    sample = _sample(points, count, random)
    numbers = _measurements(sample, job)
    null = MemorySource(_structureless(sample, numbers, job, random))
    together = Labels(np.zeros(count, np.int32), np.zeros(1, int))
    job = replace(job, rows=Points(null, together), ids=None, grid=None, describe_columns=False)
    runner, found = runner.near(null), {}
    try:
        with warnings.catch_warnings(action="ignore"):  # they would be about rows of ours
            for k, labels in clusterer.cluster(job, runner)[1].items():
                if labels is not None and 2 <= len(np.unique(labels[labels != -1])) < count:
                    found[k] = _scored(job, labels, average, runner)
    except (ValueError, IndexError):  # the clusterer or the metric takes only the user's rows
        return {}
    errors = DEVIATIONS * math.sqrt(1 / points.n + 1 / count)
    luck = LUCK if numbers.all() else LUCK_WITH_CATEGORIES
    return {k: (score, errors * sd + luck * abs(score)) for k, (score, sd) in found.items()}


def _scored(job: Job, labels: np.ndarray, average: str, runner: Runner) -> tuple[float, float]:
    """Return the score, with any noise counted as 0, and the standard deviation of s."""
    clusters = encode(labels)
    clusters = clusters.without(np.isin(clusters.codes, clusters.matching([-1])))
    result = run(replace(job, rows=replace(job.rows, labels=clusters)), runner)
    score = averaged(result, average)
    return float(score * result.sizes.sum() / result.n), float(np.nanstd(result.s))


def _stays_sparse(job: Job) -> bool:
    return job.rows.source.nonzeros is not None and job.rows.source.shape[1] >= WIDE


def _sample(points: Points, count: int, random: np.random.Generator) -> Rows:
    if points.weights is None:
        return points.take(sample_of(points, count, random))
    shares = np.where(points.labels.codes >= 0, points.weights, 0)
    drawn = random.choice(len(shares), count, p=shares / shares.sum())
    rows, repeats = np.unique(drawn, return_inverse=True)
    return points.take(rows)[repeats]


def _structureless(
    sample: Rows, numbers: np.ndarray, job: Job, random: np.random.Generator
) -> Rows:
    """Return rows like a sample's. Categories, gaps and wide sparse rows are shuffled by column."""
    if _stays_sparse(job):
        (count, d), stored = sample.shape, as_sparse(sample).tocoo()
        shifts = np.asarray(random.integers(count, size=d))
        rows = (stored.row + shifts[stored.col]) % count
        return type(as_sparse(sample))(
            (stored.data, (rows.astype(stored.row.dtype), stored.col)), (count, d)
        )
    values = dense(sample)
    null = random.permuted(values, axis=0)
    if numbers.any():
        null = null.astype(float)
        uniform = _uniform(values[:, numbers].astype(float), job.choice, random)
        null[:, numbers] = np.where(np.isnan(null[:, numbers]), np.nan, uniform)
    return null if isinstance(sample, np.ndarray) else compressed(null)


def _measurements(sample: Rows, job: Job) -> np.ndarray:
    """Tell which columns the metric takes as amounts, and not as categories or presence."""
    choice = job.choice
    if choice.name != "gower" or _stays_sparse(job):
        amounts = choice.entry.sees in ("differences", "values") or choice.name == "haversine"
        return np.full(sample.shape[1], amounts and not _stays_sparse(job))
    values = dense(sample)
    binary = (np.isin(values, [0, 1]) | np.isnan(values)).all(axis=0)
    return ~binary if job.schema is None else ~binary & (np.array(job.schema.kinds) == "number")


def _uniform(values: np.ndarray, choice: Choice, random: np.random.Generator) -> np.ndarray:
    """Return a box in place of some numbers, made so that the metric sees the same extent."""
    means = np.ma.masked_invalid(values).mean(axis=0).filled(0)
    values = np.where(np.isnan(values), means, values)
    if choice.name in ON_DIRECTIONS and choice.scale is None:
        if choice.name == "correlation":
            values -= values.mean(axis=1, keepdims=True)
        values /= np.linalg.norm(values, axis=1, keepdims=True).clip(1e-300)
    box = _box(values, choice.scale is not None or choice.name in WITHOUT_UNITS, random)
    ends = np.array([values.min(axis=0), values.max(axis=0)])
    if choice.name == "gower" or choice.scale == "range":  # the ranges weigh the columns
        np.put_along_axis(box, random.random(box.shape).argsort(axis=0)[:2], ends, axis=0)
    if choice.entry.sees == "differences" or choice.name in (*ON_DIRECTIONS, "gower"):
        return box
    return box.clip(*ends)  # a negative share, say, would mean nothing


def _box(values: np.ndarray, standardise: bool, random: np.random.Generator) -> np.ndarray:
    """Return as many rows, uniform in a box, with the same means and covariance."""
    (count, d), mean = values.shape, values.mean(axis=0)
    offsets = values - mean
    peaks = np.abs(offsets).max(axis=0)
    deviations = peaks * (offsets / np.where(peaks > 0, peaks, 1)).std(axis=0)
    standard = offsets / np.where(deviations > 0, deviations, 1)
    # Without correlations the principal axes are arbitrary, and a tilted box scores differently.
    if np.linalg.norm(standard, 2) <= math.sqrt(count) + math.sqrt(d) + 2:
        return mean + random.uniform(-1, 1, values.shape) * math.sqrt(3) * deviations
    units = np.where(deviations > 0, deviations, 1) if standardise else deviations.max()
    _, lengths, axes = np.linalg.svd(offsets / units, full_matrices=False)
    box = random.uniform(-1, 1, (count, len(lengths))) * lengths * math.sqrt(3 / count)
    return mean + box @ axes * units * (deviations > 0)
