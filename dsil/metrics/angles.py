"""Cosine and correlation: half the squared Euclidean distance between unit rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dsil.inputs.source import Rows, as_sparse
from dsil.kernels import directions
from dsil.kernels.jit import frozen
from dsil.metrics.base import Batch, Metric
from dsil.metrics.centroids import Centroids
from dsil.metrics.closed import Squares
from dsil.metrics.facts import Facts
from dsil.metrics.keywords import PerColumn, per_column
from dsil.metrics.rowchecks import constant_rows
from dsil.metrics.transforms import Transform, compressed, dense, peaks, repeated

PARALLEL = 1e-30
"""A mean distance below this is 0. It is an angle of 1.4e-15: float64's rounding of the rows."""
NEAR = 1e-9
"""Rows that are this near the origin's have the last rounding errors taken out."""


def cosine(facts: Facts, w: PerColumn | None = None) -> Metric:
    # Weights, scaling and taking means can all make a row of zeros that the survey has not seen.
    zero_rows = facts.odd_rows > 0 or w is not None or facts.scaled or facts.method == "centroid"
    transform = replace(_unit_rows(facts, w), sparse=facts.sparse, zero_rows=zero_rows)
    return Cosine(transform=transform, zero_rows=zero_rows)


def correlation(facts: Facts, w: PerColumn | None = None) -> Metric:
    transform = replace(_unit_rows(facts, w), centre=True)
    if transform.columns is not None:
        constant_rows(transform.columns).require(facts, "correlation", "where w is above 0")
    return Cosine(transform=transform, zero_rows=False)


def _unit_rows(facts: Facts, w: PerColumn | None) -> "UnitRows":
    extreme = facts.largest > 1e90 or facts.smallest < 1e-90
    transform = UnitRows(facts.lossless_dtype, origin=facts.origin(), extreme=extreme)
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
    extreme: bool = False
    """Whether squares could leave the range of floats, so that each row is first scaled."""
    columns: np.ndarray | None = None
    """Those that count, if some have no weight."""
    shares: np.ndarray | None = None
    """Their weights, which add up to 1."""

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        if self.sparse and not isinstance(values, np.ndarray):
            units, scales = self._sparse_units(values)
        else:
            units, scales = self._units(dense(values), shifts)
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
        row = self._counted(self.origin[None]).astype(float)[0]
        row = np.ldexp(row, -np.frexp(np.abs(row).max())[1])
        row -= row[0] * self.centre
        length = np.linalg.norm(self._centred(row) * self._roots)
        return row / length if length else 0 * row

    @cached_property
    def _roots(self) -> np.ndarray | float:
        return 1.0 if self.shares is None else np.sqrt(self.shares)

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return rows - np.average(rows, -1, self.shares, keepdims=True) if self.centre else rows

    def _counted(self, values: Rows) -> Rows:
        return values if self.columns is None else values[:, self.columns]

    def _units(
        self, values: np.ndarray, shifts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit rows less the origin's, and the scales that they got."""
        values, lows = self._scaled(self._counted(values)), None
        if shifts is not None:  # the sum in two parts, of which the second is its rounding error
            anchors, shifts = values, self._counted(shifts)
            values = anchors + shifts
            back = values - anchors
            lows = (anchors - (values - back)) + (shifts - back)
        if self.extreme:
            powers = -np.frexp(peaks(values))[1][:, None]
            values, lows = (
                np.ldexp(values, powers),
                lows if lows is None else np.ldexp(lows, powers),
            )
        base, units, notes = self._base, np.empty(values.shape), np.empty((2, len(values)))
        operands = self.shares, base, np.abs(self._centred(base)).argmax(), units, notes
        if self.centre:
            lows = lows if lows is None else frozen(lows)
            directions.centred_unit_rows(frozen(values), lows, *operands)
        else:
            directions.unit_rows(frozen(values), *operands)
            units = units if lows is None else units + lows * notes[0, :, None]
        if len(near := np.flatnonzero(np.abs(notes[1]) < NEAR)):
            units[near] = self._centred(units[near])
        if self.shares is not None:
            units *= self._roots
        if len(near):
            pole = self._centred(base) * self._roots
            units[near] -= np.outer(_excess(units[near], pole), pole)
        return units, notes[0]

    def _sparse_units(self, values: Rows) -> tuple[Rows, np.ndarray]:
        units, base = as_sparse(self._counted(values)).astype(float), self._base
        count = values.shape[0]
        if self.extreme:
            powers = np.repeat(-np.frexp(peaks(units))[1], np.diff(units.indptr))
            units.data = np.ldexp(units.data, powers)
        if base.any():  # store a 0 wherever the base has a value and the row has none
            units = (units + 1j * repeated(base, count)).real
        stored, scales, columns = frozen(units.data), np.empty(count), units.indices
        shares = np.ones(len(stored)) if self.shares is None else self.shares[columns]
        starts, units.data = units.indptr.astype(np.intp), np.empty(len(stored))
        directions.sparse_unit_rows(stored, starts, shares, base[columns], units.data, scales)
        if self.shares is not None:
            units.data *= np.sqrt(shares)
        if base.any():
            pole = base * self._roots
            units = units - repeated(pole, count) * _excess(units, pole)[:, None]
        return units, scales


def _excess(offsets: Rows, pole: np.ndarray) -> np.ndarray:
    """Return how much longer than the pole some rows are, given their offsets from it.

    This is the rounding of their scales, which would show in the tiniest distances.
    """
    excess = offsets @ pole + (offsets * offsets).sum(axis=1) / 2
    return np.where(np.abs(excess) < 1e-12, excess, 0)  # or else one of the two has no length
