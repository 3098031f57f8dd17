"""Metrics whose mean distance to a cluster follows from its centroid and spread."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from dsil.engine.layouts import Layout
from dsil.engine.reductions import Reduction
from dsil.engine.runner import Runner
from dsil.engine.scorer import TABLE_CELLS, PartialSums, Scorer
from dsil.engine.staging import Staged, over_rows
from dsil.engine.strategies.base import Model, RunPlan, Strategy
from dsil.engine.survey import Survey
from dsil.metrics.base import Batch, Metric
from dsil.metrics.centroids import Centroids
from dsil.metrics.closed import Squares
from dsil.planning import Machine

MAX_VALUES = 2**23
"""In all centroids together."""


class Centroid(Strategy):
    needs_grouping = False

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        return isinstance(survey.metric, Squares) and survey.members.k * survey.d <= MAX_VALUES

    def model_bytes(self) -> int:
        return (6 + 6 * self.machine.threads) * self.table_bytes

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        assert isinstance(self.metric, Squares)
        centroids = self.centroids(plan, self.metric, runner)
        scorer = FromCentroids(self.metric, self.survey.question, None, centroids)
        return Model(scorer, members.layout)

    def centroids(self, plan: RunPlan, metric: Metric, runner: Runner) -> Centroids:
        # Each batch costs a table of centroids, so it should be no smaller than that table.
        step = max(plan.sizing.batch_rows, 2 * self.table_bytes // self.working_row_bytes)
        return over_rows(self.members, runner, partial(_centroids, metric), add, step)


@dataclass(frozen=True, repr=False)
class FromCentroids(Scorer[Layout]):
    metric: Squares
    centroids: Centroids | None
    """None if they have yet to be found in the metric's coordinates."""

    def centred_on(self, row: np.ndarray) -> "FromCentroids":
        return replace(self, metric=self.metric.centred_on(row), centroids=None)

    def sum_clusters(self, members: Layout, into: Reduction, found: list[PartialSums]) -> None:
        rows, clusters = into.rows, np.arange(len(self.question.totals))
        centroids = self.centroids or reduce(
            add, (_centroids(self.metric, batch) for batch in members.batches(*members.span))
        )
        step = max(2, TABLE_CELLS // 4 // len(clusters) // 32) * 32
        for start in range(0, len(rows), step):
            means = self.metric.means(rows.part(start, start + step), centroids)
            into.add(means, clusters, into.everyone[start : start + step], are_means=True)


def _centroids(metric: Metric, batch: Batch) -> Centroids:
    return Centroids.of(metric.prepare(batch))
