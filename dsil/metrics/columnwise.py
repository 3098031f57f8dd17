"""Distances that add up column by column, summed from each cluster's sorted columns."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dsil.inputs.source import Rows
from dsil.kernels import columns, formulas
from dsil.metrics.base import Batch, Metric
from dsil.metrics.facts import Facts
from dsil.metrics.keywords import PerColumn, per_column
from dsil.metrics.knots import KnotBounds
from dsil.metrics.tiled import Tiled
from dsil.metrics.transforms import Transform, dense

MOST_LEVELS = 32
"""The most columns that one category becomes for k-means. Further levels share them."""


@dataclass(kw_only=True, repr=False)
class Columnwise(Metric):
    """A column adds its factor times x != y if it is `nominal`, and times |x - y| if not."""

    factors: np.ndarray | float = 1.0
    nominal: np.ndarray | bool = False

    algorithm = "sorted columns"
    batch_bytes = 250 * 10**6  # every batch sorts the members that it needs again
    pairwise = False

    def __post_init__(self) -> None:
        if np.all(self.factors == 1) and not np.any(self.nominal):
            self.bounds = KnotBounds

    def sums(
        self, rows: Batch, members: Batch, need: np.ndarray | None = None
    ) -> tuple[np.ndarray, int]:
        d = rows.values.shape[1]
        kinds = np.full(d, self.factors, float), np.full(d, self.nominal)
        sums = np.zeros((len(members.edges) - 1, len(rows)))
        for c, (start, stop) in enumerate(pairwise(members.edges)):
            cluster = columns.sorted_columns(
                members.values[start:stop], members.weights[start:stop]
            )
            if need is None:
                columns.add_sums(rows.columns, *cluster, *kinds, sums[c])
                continue
            index = np.flatnonzero(need[c])
            some = np.zeros(len(index))
            columns.add_sums(columns.transposed(rows.values, index), *cluster, *kinds, some)
            sums[c], sums[c, index] = np.inf, some
        return sums, 0


def hamming(facts: Facts, w: PerColumn | None = None) -> Metric:
    weights = np.ones(facts.d) if w is None else per_column("w", w, facts)
    weights = weights / weights.max()
    exponent, whole = -np.log2(weights.sum()), facts.dtype.kind != "f" or facts.schema is not None
    levels = int(2 * facts.largest) + 1 if whole and facts.largest < MOST_LEVELS else MOST_LEVELS
    levels = 0 if facts.smallest >= facts.largest else levels
    if facts.tiny_clusters and not facts.past_float and w is None:
        transform = Codes(levels=levels, weights=weights)
        return Tiled(transform=transform, exponent=exponent, formula=formulas.Mismatches())
    dtype = facts.dtype if facts.past_float else facts.lossless_dtype
    transform = Codes(dtype, levels=levels, weights=weights)
    return Columnwise(transform=transform, exponent=exponent, factors=weights, nominal=True)


@dataclass(frozen=True, repr=False, kw_only=True)
class Codes(Transform):
    """Values of which only equality counts."""

    levels: int
    """How many columns each becomes for k-means; 0 if all are binary and stay as they are."""
    weights: np.ndarray

    def points(self, values: Rows) -> Rows:
        if not self.levels:
            return np.sign(dense(values).astype(float)) * np.sqrt(self.weights)
        points = one_hot(dense(values), self.levels)
        return points * np.repeat(np.sqrt(self.weights), points.shape[1] // len(self.weights))


def one_hot(values: np.ndarray, levels: int) -> np.ndarray:
    """Return columns for each column, such that unequal values lie 1 apart. A gap is all NaN."""
    levels, values = min(levels, MOST_LEVELS), values.astype(float)
    scrambled = (values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
    scrambled ^= values.view(np.uint64) >> np.uint64(44)
    places = np.where(values == values.round(), values, scrambled) % levels
    points = (places[..., None] == np.arange(levels)) * 0.5**0.5
    points[np.isnan(values)] = np.nan
    return points.reshape(len(values), -1)
