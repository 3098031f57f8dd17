"""Cosine and correlation: half the squared Euclidean distance between unit rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dsil.inputs.source import Rows
from dsil.kernels import directions
from dsil.kernels.jit import frozen
from dsil.metrics.base import Batch, Metric
from dsil.metrics.centroids import Centroids
from dsil.metrics.closed import Squares
from dsil.metrics.facts import Facts
from dsil.metrics.keywords import PerColumn, per_column
from dsil.metrics.rowchecks import constant_rows
from dsil.metrics.transforms import Transform, compressed, dense, repeated

PARALLEL = 1e-30
"""A mean distance below this is 0. It is an angle of 1.4e-15: float64's rounding of the rows."""


def cosine(facts: Facts, w: PerColumn | None = None) -> Metric:
    # Weights, scaling and taking means can all make a row of zeros that the survey has not seen.
    zero_rows = facts.odd_rows > 0 or w is not None or facts.scaled or facts.method == "centroid"
    transform = replace(_unit_rows(facts, w), sparse=facts.sparse, zero_rows=zero_rows)
    return Cosine(transform=transform, zero_rows=zero_rows)


def correlation(facts: Facts, w: PerColumn | None = None) -> Metric:
    transform = replace(_unit_rows(facts, w), exponent=facts.headroom, centre=True)
    if transform.columns is not None:
        constant_rows(transform.columns).require(facts, "correlation", "where w is above 0")
    return Cosine(transform=transform, zero_rows=False)


def _unit_rows(facts: Facts, w: PerColumn | None) -> "UnitRows":
    transform = UnitRows(facts.lossless_dtype, origin=facts.origin())
    if w is None:
        return transform
    weights = per_column("w", w, facts)
    shares = weights[weights > 0] / weights.max()
    columns = None if weights.all() else np.flatnonzero(weights)
    return replace(transform, columns=columns, shares=shares / shares.sum())


@dataclass(kw_only=True, repr=False)
class Cosine(Squares):
    exponent: float = -1
    zero_rows: bool
    """Whether the last column marks rows of zeros, which are at right angles even to each other."""

    def means(self, rows: Batch, centroids: Centroids) -> np.ndarray:
        means = super().means(rows, centroids)
        if self.zero_rows and len(zeros := np.flatnonzero(self.self_distance(rows))):
            means[:, zeros] = 2
        means[means < 2 * PARALLEL] = 0
        return means

    def self_distance(self, rows: Batch) -> np.ndarray | float:
        return 2 * dense(rows.values[:, -1:])[:, 0] if self.zero_rows else 0.0

    def doubtful(self, rows: Batch, scale: np.ndarray) -> np.ndarray:
        tiny = np.flatnonzero((scale > 0) & (scale < 1e-9))  # no row is more than 2 from the origin
        return tiny[super().doubtful(rows.take(tiny), scale[tiny])] if len(tiny) else tiny


@dataclass(frozen=True, repr=False)
class UnitRows(Transform):
    """Rows scaled to length 1, first centred if asked, less the origin's unit row.

    A row with no length becomes NaN, unless `zero_rows` gives it a direction of its own: a last
    column that is 0 for all others.
    """

    centre: bool = False
    zero_rows: bool = False
    columns: np.ndarray | None = None
    """Those that count, if some have no weight."""
    shares: np.ndarray | None = None
    """Their weights, which add up to 1."""

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        if self.sparse and not isinstance(values, np.ndarray):
            units, scales = self._sparse_units(values)
        else:
            units, scales = self._units(dense(values), shifts, self._base)
            units = self._weighed(units)
        units = self._levelled(units)
        if not self.zero_rows:
            if not scales.all():
                units = units * np.where(scales == 0, np.nan, 1)[:, None]
        elif isinstance(units, np.ndarray):
            units = np.column_stack([units, scales == 0])
        else:
            from scipy.sparse import hstack

            units = hstack([units, compressed((scales[:, None] == 0) * 1.0)], format="csr")
        return compressed(units) if self.sparse else units

    @cached_property
    def _base(self) -> np.ndarray:
        """The origin as the kernels take it: scaled, but neither centred nor weighed."""
        assert self.origin is not None
        return self._units(self.origin[None], None, np.zeros(len(self.origin)))[0][0]

    @cached_property
    def _pole(self) -> np.ndarray:
        """The origin's unit row."""
        return self._weighed(self._base[None].copy())[0]

    def _counted(self, values: Rows) -> Rows:
        return values if self.columns is None else values[:, self.columns]

    def _units(
        self, values: np.ndarray, shifts: np.ndarray | None, base: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows over their lengths less `base`, and the scales that they got."""
        values, lows = self._scaled(self._counted(values)), None
        if shifts is not None:  # the sum in two parts, of which the second is its rounding error
            anchors, shifts = values, self._scaled(self._counted(shifts))
            values = anchors + shifts
            back = values - anchors
            lows = frozen((anchors - (values - back)) + (shifts - back))
        units, scales = np.empty(values.shape), np.empty(len(values))
        if self.centre:
            directions.centred_unit_rows(frozen(values), lows, self.shares, base, units, scales)
            return units, scales
        directions.unit_rows(frozen(values), self.shares, base, units, scales)
        return (units if lows is None else units + lows * scales[:, None]), scales

    def _weighed(self, units: np.ndarray) -> np.ndarray:
        if self.centre:
            directions.centre_rows(units, self.shares)
        if self.shares is not None:
            units *= np.sqrt(self.shares)
        return units

    def _sparse_units(self, values: Rows) -> tuple[Rows, np.ndarray]:
        units = self._counted(values).astype(float)
        if self._base.any():  # store a 0 wherever the base has a value and the row has none
            units = (units + 1j * repeated(self._base, units.shape[0])).real
        stored, scales = frozen(units.data), np.empty(units.shape[0])
        shares = None if self.shares is None else self.shares[units.indices]
        units.data, base = np.empty(len(stored)), self._base[units.indices]
        starts = units.indptr.astype(np.intp)
        directions.sparse_unit_rows(stored, starts, shares, base, units.data, scales)
        if shares is not None:
            units.data *= np.sqrt(shares)
        return units, scales

    def _levelled(self, units: Rows) -> Rows:
        """Give rows beside the origin exactly its length, which rounded scales have missed."""
        pole = self._pole
        if not pole.any():
            return units
        peak = int(np.abs(pole).argmax())
        if not (np.abs(dense(units[:, peak : peak + 1])) < 1e-9).any():
            return units
        excess = units @ pole + (units * units).sum(axis=1) / 2
        excess[~(np.abs(excess) < 1e-12)] = 0  # a row with no length
        if isinstance(units, np.ndarray):
            return units - np.outer(excess, pole)
        return units - repeated(pole, len(excess)) * excess[:, None]
