"""Distances that add up column by column: no pairs, and bounds from a table of knots."""

import numpy as np

from dsil.engine.layouts import Grouped
from dsil.engine.runner import Runner
from dsil.engine.staging import Staged
from dsil.engine.strategies.base import RunPlan
from dsil.engine.strategies.pairs import Pairs
from dsil.engine.survey import Survey
from dsil.kernels.knots import LANES
from dsil.metrics.base import Metric
from dsil.metrics.columnwise import Columnwise
from dsil.metrics.knots import KnotBounds, spread_knots
from dsil.planning import Machine

SAMPLED_RUNS, RUN_ROWS = 256, 8


class SortedColumns(Pairs):
    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        return isinstance(survey.metric, Columnwise)

    def wants_bounds(self) -> bool:
        """The table costs a row about as much as two clusters, and the row still needs two."""
        k = self.members.k * self.rivals / self.members.n
        return k > 4 and super().wants_bounds()

    def model_bytes(self) -> int:
        return 64 * (self.members.k + LANES) * self.survey.d * self._knots * self.bounded

    def fit_bounds(self, plan: RunPlan, members: Staged, runner: Runner) -> KnotBounds:
        shared = runner.share(self.metric), members.layout
        (knots,) = runner.map("sampling", _sample_knots, [(*shared, self._knots)])
        calls = [(*shared, knots, *clusters) for clusters in self.cluster_ranges()]
        return KnotBounds.joined(runner.map("bounding", _bound, calls))

    @property
    def _knots(self) -> int:
        return 64 if self.members.n >= 1024 * self.members.k else 16


def _sample_knots(metric: Metric, members: Grouped, count: int) -> np.ndarray:
    # Short runs of rows, since scratch is read by the chunk.
    n, runs = members.edges[-1], min(SAMPLED_RUNS, -(-members.step // RUN_ROWS))
    places = np.arange(runs)[:, None] * n // runs + np.arange(RUN_ROWS)
    return spread_knots(
        metric.prepare(members.take(np.unique(places.clip(0, n - 1)))).values, count
    )


def _bound(
    metric: Metric, members: Grouped, knots: np.ndarray, first: int, last: int
) -> KnotBounds:
    batches = members.batches(members.edges[first], members.edges[last])
    return KnotBounds.at(knots, map(metric.prepare, batches), first, last - first)
