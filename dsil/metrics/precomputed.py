"""A row of features that is a row of the distance matrix."""

from dataclasses import dataclass, replace

import numpy as np

from dsil.errors import InputError
from dsil.inputs.source import Rows, Source, as_sparse
from dsil.kernels import race
from dsil.kernels.jit import frozen
from dsil.metrics.base import Batch, Metric
from dsil.metrics.facts import Facts
from dsil.metrics.transforms import Transform, dense


def precomputed(facts: Facts) -> Metric:
    transform = Transform(facts.lossless_dtype, facts.headroom)
    return Precomputed(transform=transform, exponent=-facts.headroom)


@dataclass(kw_only=True, repr=False)
class Precomputed(Metric):
    algorithm = "sums of the given matrix"
    pairwise = False

    def prepare(self, batch: Batch) -> Batch:
        """Clear the rounding from the diagonal, which a(i) would otherwise take in."""
        batch = super().prepare(batch)
        diagonal = np.arange(len(batch)), batch.places
        if batch.places is None or not batch.values[diagonal].any():
            return batch
        values = batch.values.copy()
        values[diagonal] = 0
        return replace(batch, values=values)

    def column_sums(self, values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return (clusters, rows), given each column's cluster and weight."""
        sums = np.zeros((len(values), codes.max() + 1))
        race.matrix_sums(frozen(values), frozen(codes), frozen(weights), sums)
        return sums.T


def audit(values: Rows, start: int, kept: np.ndarray) -> np.ndarray:
    """Check rows of a distance matrix, from row `start`, and return their part of the imbalance.

    For fixed random signs v, the imbalance is D v - D' v, with the rows' scales below it. It is 0
    if D is symmetric, and so shows asymmetry in one pass over rows, without reading a column.
    """
    count, n = values.shape
    diagonal = np.arange(count), np.arange(start, start + count)
    stored, values = values, dense(values)
    if not kept.all():
        values = np.where(kept[start : start + count, None] & kept, values, 0)
    lowest = values.min(axis=1).astype(float)
    if np.isnan(lowest).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise InputError(
            f"entry ({start + row}, {column}) of the distance matrix is NaN. Give the point at "
            "fault a missing label, and use missing='drop'"
        )
    values = values.astype(float, copy=False)
    # One far point must not excuse the errors among all others.
    scale = np.minimum(values.max(axis=1), values @ np.full(n, min(1, 10 / n))).clip(0)
    allowed = _allowed(stored.dtype, scale)
    if not isinstance(stored, np.ndarray):
        _require_all_pairs(stored, values, start, kept, allowed.max())
    for rows, problem, remedy in (
        (lowest < -allowed, "has a negative entry", "Pass distances"),
        (
            np.abs(values[diagonal]) > allowed,
            "is not 0 on the diagonal",
            "If these are similarities, convert them; otherwise use np.fill_diagonal(X, 0)",
        ),
    ):
        if rows.any():
            row = start + rows.argmax()
            raise InputError(f"row {row} of the distance matrix {problem}. {remedy}")
    imbalance = np.zeros((2, n))
    signs = np.random.default_rng(0).uniform(0.5, 1, n) * (-1) ** np.arange(n) / n
    imbalance[:, diagonal[1]] = values @ signs, scale
    imbalance[0] -= signs[diagonal[1]] @ values
    return imbalance


def require_symmetry(imbalance: np.ndarray, source: Source, kept: np.ndarray) -> None:
    """Follow the largest imbalance to a pair of entries, and refuse if they really differ."""
    n, rounding = source.shape[0], _rounding(source.dtype)
    excess = np.abs(imbalance[0]) - rounding * imbalance[1] / (4 * n)
    i = int(excess.argmax())
    if excess[i] <= 0:
        return
    row = dense(source.read(i, i + 1))[0].astype(float)
    pieces = source.scan(0, n, max(1, 2**21 // n))
    column = np.concatenate([dense(values[:, [i]])[:, 0] for values in pieces])
    gaps = np.where(kept, np.abs(row - column), 0)
    j, scale = int(gaps.argmax()), imbalance[1, i]
    if gaps[j] > max(10 * rounding * scale, _allowed(source.dtype, scale)):
        raise InputError(
            f"the distance matrix is not symmetric: entry ({i}, {j}) is {row[j]:g} but ({j}, {i}) "
            f"is {column[j]:g}. Pass (X + X.T) / 2 if their mean is what you intend"
        )


def _rounding(dtype: np.dtype) -> float:
    """The error, relative to a row's scale, that computing the matrix may have left."""
    return float(np.clip(100 * float(np.finfo(dtype).eps), 1e-7, 1e-3)) if dtype.kind == "f" else 0


def _allowed(dtype: np.dtype, scale: np.ndarray) -> np.ndarray:
    """Return how far from 0 a distance of 0 may be, in rows of some scale.

    One that was computed as 1 less a similarity has the rounding of 1, however small the others.
    """
    near_one = 100 * float(np.finfo(dtype).eps) if dtype.kind == "f" else 0
    return np.maximum(_rounding(dtype) * scale, np.minimum(near_one, scale / 10))


def _require_all_pairs(
    stored: Rows, values: np.ndarray, start: int, kept: np.ndarray, allowed: float
) -> None:
    """Refuse an entry that a sparse matrix leaves out, unless it is between two equal points.

    Their columns are equal, so a random blend of these rows has one value for both.
    """
    (count, n), entries = values.shape, as_sparse(stored).tocoo()
    absent = kept[start : start + count, None] & kept
    absent[entries.row, entries.col] = False
    blend = np.random.default_rng(0).normal(size=count) @ values / np.sqrt(count)
    absent &= np.abs(blend[start : start + count, None] - blend) > 10 * allowed
    if absent.any():
        row = int(absent.any(axis=1).argmax())
        others = np.count_nonzero(entries.col[entries.row == row] != start + row)
        raise InputError(
            f"row {start + row} of the sparse distance matrix holds {others} of its {n - 1} "
            "pairs, like a neighbour graph. The silhouette needs all: pass the features instead, "
            "or a dense matrix if the missing entries do mean 0"
        )
