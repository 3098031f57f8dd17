"""From a row's sums of distances to a, b and the neighbour, whatever produced the sums."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from dsil.kernels import race
from dsil.kernels.jit import frozen
from dsil.metrics.base import Batch, Metric
from dsil.metrics.bounds import Bounds

WINDOW_ROWS = 1024
"""Small groups are scored together, about this many rows at a time."""


class Reduction:
    """Takes in the sums from a batch of prepared rows to whole clusters, in any order.

    It says which sums it needs, so a strategy may skip the others. As it stands it needs all, and
    keeps the nearest rival.
    """

    uses_bounds: ClassVar[bool] = False
    always_screens: ClassVar[bool] = False
    """Whether it needs few clusters even without bounds."""
    sign: ClassVar[int] = 1

    def __init__(self, question: "Question", rows: Batch, bounds: Bounds | None = None) -> None:
        self.question, self.rows, self.bounds = question, rows, bounds
        self.everyone = np.arange(len(rows))
        self.own, self.best = np.zeros(len(rows)), np.full(len(rows), np.inf)
        self.neighbor = np.full(len(rows), -1, np.int32)
        self.pairs = 0
        """For the strategy to count the distances that it evaluates."""
        groups = question.groups
        groups = np.zeros(len(question.totals), np.int32) if groups is None else groups
        self._clusters = frozen(self.sign * question.totals), frozen(groups)
        self._codes = frozen(rows.codes)

    def screen(self, metric: Metric) -> np.ndarray | None:
        """Return which clusters each row needs, its own included, (k, rows); None if all."""
        groups = self.question.groups
        return None if groups is None else groups[:, None] == groups[self.rows.codes]

    def narrow(self, metric: Metric, cluster: int, index: np.ndarray) -> np.ndarray:
        """Return those of some screened rows that still need a cluster, after the sums so far."""
        return index

    def add(
        self,
        sums: np.ndarray,
        clusters: np.ndarray,
        index: np.ndarray | None = None,
        *,
        are_means: bool = False,
    ) -> None:
        """Take in `sums[c, i]`, over the whole of `clusters[c]`, for row `index[i]`."""
        race.keep_nearest(
            *race.flattened(sums),
            are_means,
            frozen(clusters),
            *self._clusters,
            self.everyone if index is None else index,
            self._codes,
            self.own,
            self.best,
            self.neighbor,
        )

    def a(self, metric: Metric) -> np.ndarray:
        totals = self.question.totals.take(self._codes, mode="clip")
        if not self.question.among_members:
            return self.own / totals
        sums = np.maximum(self.own - metric.self_distance(self.rows), 0)
        return np.divide(sums, totals - 1, out=np.zeros(len(sums)), where=totals > 1)

    def b(self) -> np.ndarray:
        return self.best

    def _with_own(self, need: np.ndarray) -> np.ndarray:
        placed = np.flatnonzero(self._codes < len(need))
        need[self._codes[placed], placed] = True
        return need


class Nearest(Reduction):
    """b is the least mean, so a cluster that provably loses to another is not needed."""

    uses_bounds = True

    def screen(self, metric: Metric) -> np.ndarray | None:
        if self.bounds is None:
            return super().screen(metric)
        need, self.upper = self.bounds.screen(metric, self.rows)
        return self._with_own(need)

    def narrow(self, metric: Metric, cluster: int, index: np.ndarray) -> np.ndarray:
        if self.bounds is None:
            return index
        keep = self._codes[index] == cluster
        others = index[~keep]
        if len(others):
            bar = np.minimum(self.best[others], self.upper[others]) * (1 + race.MARGIN)
            keep[~keep] = ~(self.bounds.lower(metric, self.rows.values[others], cluster) > bar)
        return index[keep]


class Farthest(Reduction):
    """b is the greatest mean, and the neighbour is that cluster."""

    sign = -1

    def b(self) -> np.ndarray:
        return -self.best


class Mean(Reduction):
    """b is the mean over all rows of other clusters. The neighbour is the nearest of these."""

    def __init__(self, question: "Question", rows: Batch, bounds: Bounds | None = None) -> None:
        super().__init__(question, rows, bounds)
        self.sums, self.weight = np.zeros((2, len(rows)))

    def add(
        self,
        sums: np.ndarray,
        clusters: np.ndarray,
        index: np.ndarray | None = None,
        *,
        are_means: bool = False,
    ) -> None:
        super().add(sums, clusters, index, are_means=are_means)
        index = self.everyone if index is None else index
        (totals, groups), codes = self._clusters, self._codes[index]
        home = groups.take(codes, mode="clip")
        rival = (clusters[:, None] != codes) & (groups[clusters, None] == home)
        factors = totals[clusters] if are_means else np.ones(len(clusters))
        self.sums[index] += factors @ np.where(rival, sums, 0)
        self.weight[index] += totals[clusters] @ rival

    def b(self) -> np.ndarray:
        return self.sums / self.weight


class OwnCluster(Reduction):
    """Only a is wanted."""

    always_screens = True

    def screen(self, metric: Metric) -> np.ndarray:
        return self._with_own(np.zeros((len(self.question.totals), len(self.rows)), bool))


BETWEEN = {"nearest": Nearest, "mean": Mean, "farthest": Farthest}


@dataclass(frozen=True, repr=False)
class Question:
    """What is to be found for each row."""

    totals: np.ndarray
    """The weight of each cluster."""
    reduction: type[Reduction] = Nearest
    groups: np.ndarray | None = None
    """The group of each cluster, in ascending order. A row meets only those of its own group."""
    among_members: bool = True
    """Whether each row is a member of its cluster, so that a leaves out the row itself."""

    def windows(self, codes: np.ndarray) -> Iterator[tuple[slice, slice]]:
        """Cut rows with ascending codes between groups; yield the rows, and the clusters met."""
        assert self.groups is not None
        groups = self.groups[codes]
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        large = np.diff(starts, append=len(codes)) >= WINDOW_ROWS // 2
        cuts = starts[(np.diff(starts // WINDOW_ROWS, prepend=-1) > 0) | large | np.roll(large, 1)]
        for start, stop in pairwise([*cuts.tolist(), len(codes)]):
            first, last = self.groups.searchsorted([groups[start], groups[stop - 1] + 1]).tolist()
            yield slice(start, stop), slice(first, last)

    def window(self, clusters: slice) -> "Question":
        assert self.groups is not None
        groups = self.groups[clusters]
        several = groups if groups[0] != groups[-1] else None
        return replace(self, totals=self.totals[clusters], groups=several)


def silhouettes(a: np.ndarray, b: np.ndarray, alone: np.ndarray | bool) -> np.ndarray:
    """Return (b - a) / max(a, b); 0 where both are 0, and for a point alone in its cluster."""
    scale = np.maximum(a, b)
    scale[(scale == 0) | alone] = np.inf
    return np.divide(b - a, scale, out=scale) + 0.0  # no -0
