"""The columns' ranges, means and covariances, over all rows. Weights count, and gaps do not."""

from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from dsil.inputs.source import as_sparse
from dsil.metrics.base import Batch
from dsil.metrics.facts import Facts
from dsil.metrics.transforms import Transform, dense, safe_exponent


@dataclass(frozen=True, repr=False)
class Ranges:
    """Each column's lowest and highest value, as stored. Both are 0 for a column of gaps."""

    low: np.ndarray
    high: np.ndarray
    exponent: int
    """The power of two by which values are scaled, so that no width overflows."""

    @classmethod
    def of(cls, facts: Facts) -> "Ranges":
        low, high = np.nan_to_num(facts.reduce(_ends, _widest))
        return cls(low, high, safe_exponent(facts.smallest, facts.largest, -900, 900))

    def without_noise(self) -> "Ranges":
        """Make constant the columns that vary only by rounding, as a total of shares does."""
        if self.low.dtype.kind != "f":
            return self
        low, high = self.low.astype(float) / 2, self.high.astype(float) / 2
        noise = high - low <= 8 * np.finfo(float).eps * np.abs(high)
        return replace(self, high=np.where(noise, self.low, self.high))

    @property
    def inverse(self) -> np.ndarray:
        """1 over each column's scaled width; 0 for a constant column."""
        widths = Transform(float, self.exponent, self.low)(self.high[None])[0]
        return np.divide(1, widths, out=np.zeros(len(widths)), where=widths > 2.0**-1000)

    def about_unit_width(self, origin: np.ndarray, sparse: bool = False) -> Transform:
        """Return a transform to widths near 1, by powers of two, so that whole sums stay exact."""
        fraction, power = np.frexp(self.inverse)
        origin = np.clip(origin, self.low, self.high)  # a gap in it has been filled with 0
        return Transform(float, self.exponent, origin, np.ldexp(np.ceil(fraction), power), sparse)


def _ends(batch: Batch) -> np.ndarray:
    values = batch.values
    if isinstance(values, np.ndarray):
        return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    by_column = values.tocsc()
    return np.array([dense(end(axis=0)).ravel() for end in (by_column.nanmin, by_column.nanmax)])


def _widest(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.array([np.fmin(ours[0], theirs[0]), np.fmax(ours[1], theirs[1])])


@dataclass(frozen=True, repr=False)
class Moments:
    weight: np.ndarray
    """Per column, that of the rows which have a value."""
    mean: np.ndarray
    scatter: np.ndarray
    """The weighted sums of products of deviations from the mean: (d, d), or only the diagonal."""

    @classmethod
    def of(cls, facts: Facts, transform: Transform, *, full: bool = False) -> "Moments":
        """Return the moments of the transformed rows. Only the diagonal allows for gaps."""
        function = _of_sparse if transform.sparse else partial(_of_dense, full, facts.has_nan)
        return facts.over(transform, function, add)

    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight.clip(1)
        product = np.multiply if self.scatter.ndim == 1 else np.outer
        scatter = product(self.weight * share * gap, gap)
        scatter += self.scatter
        scatter += other.scatter
        # Whole numbers have whole sums, so their mean is exact wherever a float can hold it.
        mean = (self.weight * self.mean + other.weight * other.mean) / weight.clip(1)
        return Moments(weight, mean, scatter)


def _of_dense(full: bool, has_nan: bool, batch: Batch) -> Moments:
    values, weights = batch.values, batch.weights
    weight = np.full(values.shape[1], weights.sum())
    if has_nan:
        gaps = np.isnan(values)
        values, weight = np.where(gaps, 0, values), weights @ ~gaps
    mean = weights @ values / weight.clip(1)
    centred = values - mean
    if has_nan:
        centred[gaps] = 0
    if not full:
        return Moments(weight, mean, weights @ np.square(centred, out=centred))
    centred *= np.sqrt(weights)[:, None]
    return Moments(weight, mean, centred.T @ centred)


def _of_sparse(batch: Batch) -> Moments:
    stored, total = as_sparse(batch.values).tocoo(), batch.weights.sum()
    weights, d = batch.weights[stored.row], stored.shape[1]
    mean = np.bincount(stored.col, weights * stored.data, d) / total
    zeros = (total - np.bincount(stored.col, weights, d)).clip(0)
    scatter = np.bincount(stored.col, weights * (stored.data - mean[stored.col]) ** 2, d)
    return Moments(np.full(d, total), mean, scatter + zeros * mean**2)
