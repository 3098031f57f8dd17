"""seuclidean and mahalanobis: Euclidean, after a linear map."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from dsil.errors import InputError
from dsil.metrics.base import Metric
from dsil.metrics.facts import Facts
from dsil.metrics.keywords import PerColumn, numbers, per_column
from dsil.metrics.norms import minkowski
from dsil.metrics.scaling import fit_after
from dsil.metrics.statistics import Moments, Ranges
from dsil.metrics.transforms import Transform

_euclidean = partial(minkowski, p=2)


def seuclidean(facts: Facts, V: PerColumn | None = None) -> Metric:
    if V is None:
        unit, factors = _unit_columns(facts, "seuclidean", facts.sparse)
        moments = Moments.of(facts, unit)
        variances = np.where(factors > 0, moments.scatter / (moments.weight - 1), 1)
        return fit_after(replace(unit, matrix=factors / np.sqrt(variances)), facts, _euclidean)
    variances = per_column("V", V, facts)
    if not variances.all():
        column = facts.column(int(variances.argmin()))
        raise InputError(f"V is 0 for column {column}, and seuclidean divides by it")
    return minkowski(facts, 2, 1 / np.sqrt(variances))


def mahalanobis(facts: Facts, VI: ArrayLike | None = None) -> Metric:
    if VI is None:
        return fit_after(_decorrelating(facts), facts, _euclidean)
    inverse = numbers("VI", VI, (facts.d, facts.d))
    sizes, values, vectors = _balanced_eigh((inverse + inverse.T) / 2)
    if values[0] < -1e-9 * values[-1] or values[-1] <= 0:
        raise InputError("VI is not positive semi-definite; pass the inverse of a covariance")
    return minkowski(facts, 2, sizes[:, None] * vectors * np.sqrt(values.clip(0)))


def _decorrelating(facts: Facts) -> Transform:
    unit, factors = _unit_columns(facts, "mahalanobis")
    constant = np.flatnonzero(factors == 0)
    if facts.n <= facts.d - len(constant):
        raise InputError(
            f"mahalanobis is undefined for {facts.n:,} rows of {facts.d:,} columns, whose "
            "covariance has no inverse. Reduce the columns, or pass VI"
        )
    covariance = _covariance(facts, unit)
    covariance[constant, constant] = 1
    deviations, values, vectors = _balanced_eigh(covariance)
    if values[0] < 1e-13 * values[-1]:
        shares = np.abs(vectors[:, 0])
        columns = map(facts.column, np.flatnonzero(shares > 1e-4 * shares.max())[:10])
        raise InputError(
            f"mahalanobis is undefined, because columns [{', '.join(columns)}] depend on each "
            "other and the covariance has no inverse. Leave one of them out, or pass VI"
        )
    matrix = (factors / deviations)[:, None] * vectors / np.sqrt(values)
    if values[0] < 1e-4 * values[-1]:
        # A covariance squares the rows' condition, so its small eigenvalues have lost digits, as
        # where a column is the rounded total of others. That of the nearly white rows has them.
        covariance = _covariance(facts, replace(unit, matrix=matrix))
        values, vectors = np.linalg.eigh(covariance)
        matrix = matrix @ vectors / np.sqrt(np.where(values > 1e-6, values, np.inf))
    return replace(unit, matrix=matrix)


def _unit_columns(facts: Facts, metric: str, sparse: bool = False) -> tuple[Transform, np.ndarray]:
    """Return a transform that brings the columns to about size 1, and its factors."""
    unit = Ranges.of(facts).about_unit_width(facts.origin(), sparse)
    assert unit.matrix is not None
    if not (unit.matrix.all() or facts.scaled):
        raise InputError(
            f"{metric} is undefined, because column {facts.column(int(unit.matrix.argmin()))} is "
            "constant. Leave it out"
        )
    return unit, unit.matrix


def _covariance(facts: Facts, transform: Transform) -> np.ndarray:
    moments = Moments.of(facts, transform, full=True)
    return moments.scatter / (moments.weight[0] - 1)


def _balanced_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Factor with ones on the diagonal, so that columns in different units cost no precision."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    return sizes, *np.linalg.eigh(matrix / np.outer(sizes, sizes))
