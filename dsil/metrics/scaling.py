"""Map the columns by statistics of the data, and fit any metric to the rows that come out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from dsil.inputs.source import Rows
from dsil.metrics.base import Metric
from dsil.metrics.facts import Facts
from dsil.metrics.statistics import Moments, Ranges
from dsil.metrics.transforms import Transform, dense

SCALES = "standard", "range"


@dataclass(frozen=True, repr=False)
class Centring(Transform):
    """For an origin that no float holds: `rest` is what the transform leaves of it."""

    rest: np.ndarray | float = 0

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        return super().__call__(values, shifts) - self.rest


@dataclass(frozen=True, repr=False, kw_only=True)
class Chained(Transform):
    first: Transform
    then: Transform
    movable: bool
    """Whether the metric sees only differences, so that the origin of `first` may be any point."""

    @property
    def exact(self) -> bool:
        return self.then.exact and not self.movable

    @property
    def nbytes(self) -> int:
        return self.first.nbytes + self.then.nbytes

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        return self.then(self.first(values, shifts))

    def points(self, values: Rows) -> Rows:
        return self.then.points(self.first(values))

    def centred_on(self, origin: np.ndarray) -> Self:
        if self.movable:
            return replace(self, first=self.first.centred_on(origin))
        return replace(self, then=self.then.centred_on(dense(self.first(origin[None]))[0]))


def scaler(facts: Facts, scale: str, movable: bool) -> Transform:
    """Return the transform to mean 0 and variance 1, or to the range from 0 to 1.

    A constant column becomes 0. If `movable`, the result may be off by a constant per column, which
    lets sparse rows stay sparse.
    """
    ranges = Ranges.of(facts).without_noise()
    sparse = facts.sparse and not facts.has_nan
    origin, factors = ranges.low, ranges.inverse
    if scale == "standard":
        unit = ranges.about_unit_width(facts.origin(), sparse)
        assert unit.origin is not None
        assert unit.matrix is not None
        moments = Moments.of(facts, unit)
        deviations = np.sqrt(moments.scatter / moments.weight.clip(1))
        gains = np.divide(1, deviations, out=np.zeros(facts.d), where=deviations > 0)
        origin, factors = unit.origin, unit.matrix * gains
        if not facts.past_float:
            offset = moments.mean / np.where(unit.matrix > 0, unit.matrix, np.inf)
            start = np.ldexp(origin.astype(float), unit.exponent)
            origin = np.ldexp(start + offset, -unit.exponent)
        if not movable:
            rest = (moments.mean - dense(unit(origin[None]))[0]) * gains
            rest[np.abs(rest) < 1e-14] = 0  # a value that equals the mean must become 0
            return Centring(float, unit.exponent, origin, factors, rest=rest)
    if sparse and movable:  # only a column without zeros can be far from 0, beside its width
        origin = np.where((ranges.low > 0) | (ranges.high < 0), origin, 0)
    sparse = sparse and int(np.count_nonzero(origin)) < 0.05 * facts.d
    return Transform(float, ranges.exponent, origin, factors, sparse)


def fit_after(
    first: Transform, facts: Facts, fit: Callable[[Facts], Metric], movable: bool = True
) -> Metric:
    """Fit a metric to the rows as a scaler or a whitening leaves them, and put that in front."""
    assert first.matrix is not None
    gains = np.abs(first.matrix.reshape(facts.d, -1)).max(axis=1)
    least = np.ldexp(facts.smallest, first.exponent) * gains.min(where=gains > 0, initial=np.inf)

    def first_row() -> np.ndarray:
        # Where `first` has the origin, a second one would only round the values again.
        return np.zeros(facts.d) if movable else dense(first(facts.first_row()[None]))[0]

    metric = fit(
        replace(
            facts,
            dtype=np.dtype(float),
            density=facts.density if first.sparse else None,
            smallest=float(np.clip(least, 2.0**-1000, 1)),
            largest=2.0**50,  # above any standard score, with room for new rows far outside
            first_row=first_row,
            reduce=partial(facts.over, first),
            scaled=True,
        )
    )
    then = metric.transform
    metric.transform = Chained(
        then.dtype, sparse=then.sparse, first=first, then=then, movable=movable
    )
    return metric
