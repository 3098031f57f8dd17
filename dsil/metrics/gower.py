"""Gower's distance between rows of numbers, categories and booleans, as R's daisy defines it."""

from dataclasses import dataclass, replace
from functools import partial
from operator import or_

import numpy as np
from numpy.typing import ArrayLike

from dsil.errors import InputError
from dsil.inputs.source import Rows
from dsil.kernels import mixtures
from dsil.metrics.base import Batch, Metric
from dsil.metrics.columnwise import Columnwise, one_hot
from dsil.metrics.facts import Facts
from dsil.metrics.keywords import PerColumn, chosen_columns, per_column
from dsil.metrics.statistics import Ranges
from dsil.metrics.tiled import Tiled
from dsil.metrics.transforms import Transform, dense

NO_WEIGHT = 1e-280
"""Lost beside any real weight, yet enough to make 0 of what would be 0 / 0."""


def gower(facts: Facts, w: PerColumn | None = None, asymmetric: ArrayLike | None = None) -> Metric:
    weights = np.ones(facts.d) if w is None else per_column("w", w, facts)
    weights = weights / weights.max()
    weights /= weights.sum()
    kinds = np.array(["number"] * facts.d if facts.schema is None else facts.schema.kinds)
    traits = chosen_columns("asymmetric", asymmetric, facts)
    _require_traits(facts, traits, kinds)
    nominal, ranges = traits | np.isin(kinds, ["category", "boolean"]), Ranges.of(facts)
    step = 2.0**ranges.exponent
    factors = weights * np.where(nominal, 1 / step, ranges.inverse)
    origin = np.where(nominal, 0, ranges.low) if facts.past_float else None
    transform = Mixed(
        float, ranges.exponent, origin, nominal=nominal, ranges=ranges, shares=weights
    )
    if not (facts.has_nan or traits.any() or (facts.tiny_clusters and facts.n > 2048)):
        factors = np.where(nominal, weights, factors)
        return Columnwise(transform=transform, factors=factors, nominal=nominal)
    columns = np.column_stack([np.where(nominal, step, np.inf), factors, weights])
    if traits.any():
        transform = replace(transform, traits=np.flatnonzero(traits))
        columns = np.vstack([columns, [0, 0, NO_WEIGHT]])
    return GowerTiles(transform=transform, formula=mixtures.Gower(), columns=columns)


def _require_traits(facts: Facts, traits: np.ndarray, kinds: np.ndarray) -> None:
    if not traits.any():
        return
    others = facts.reduce(partial(_not_binary, np.flatnonzero(traits)), or_)
    if len(wrong := np.flatnonzero(traits)[others | (kinds[traits] == "category")]):
        raise InputError(
            f"asymmetric has the column {facts.column(wrong[0])}, which does not say what is "
            "present. Make it true and false, or 1 and 0"
        )


def _not_binary(columns: np.ndarray, batch: Batch) -> np.ndarray:
    values = dense(batch.values[:, columns])
    return ((values != 0) & (values != 1) & (values == values)).any(axis=0)


@dataclass(frozen=True, repr=False, kw_only=True)
class Mixed(Transform):
    """Values as they are, since the factors are applied to their gaps, which rounds nothing.

    An absent trait becomes infinite, and a present one 0. A last column, 0 in the rows that
    lack some trait and NaN in the rest, then keeps two such rows from being at 0 / 0.
    """

    nominal: np.ndarray
    ranges: Ranges
    shares: np.ndarray
    traits: np.ndarray | None = None

    exact = True

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        values = super().__call__(values)
        if self.traits is None:
            return values
        absent = values[:, self.traits] == 0
        values = np.column_stack([values, np.where(absent.any(axis=1), 0, np.nan)])
        values[:, self.traits] = np.where(absent, np.inf, 0 * values[:, self.traits])
        return values

    def points(self, values: Rows) -> Rows:
        """A column's largest squared gap is its weight, be it a number or a category."""
        values, ranges, roots = dense(values), self.ranges, np.sqrt(self.shares)
        spread = self.nominal & (ranges.high > 1)
        numbers = Transform(float, ranges.exponent, ranges.low, ranges.inverse * roots)(values)
        categories = (
            one_hot(values[:, [f]], int(ranges.high[f]) + 1) * roots[f]
            for f in np.flatnonzero(spread)
        )
        return np.hstack([numbers[:, ~spread], *categories])


@dataclass(kw_only=True, repr=False)
class GowerTiles(Tiled):
    """For gaps and asymmetric columns, which give each pair a denominator of its own."""

    columns: np.ndarray
    """Each column's cap, factor and weight, (d, 3)."""

    batch_bytes = 4 * 10**6

    def operands(self, members: Batch) -> np.ndarray:
        packed = np.empty((*members.values.shape, self.formula.parts))
        packed[..., 0], packed[..., 1:] = members.values, self.columns
        return packed.reshape(len(members), -1)
