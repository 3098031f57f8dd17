"""The simplified and the medoid silhouette, in which one point stands for each cluster."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dsil.engine.layouts import Grouped
from dsil.engine.reductions import OwnCluster
from dsil.engine.runner import Runner
from dsil.engine.scoring import score
from dsil.engine.staging import Staged
from dsil.engine.strategies.base import Model, RunPlan, Strategy
from dsil.engine.strategies.centroids import Centroid
from dsil.engine.strategies.matrix import FromMatrix
from dsil.engine.strategies.race import Race
from dsil.engine.survey import Survey
from dsil.inputs.source import MemorySource, Rows
from dsil.metrics.base import Metric
from dsil.metrics.transforms import Transform, dense, safe_exponent
from dsil.planning import Blocks, Machine, Sizing

if TYPE_CHECKING:
    from dsil.storage.store import Store

TIE = 1e-12
"""Mean distances this close are equal but for rounding, as both are in a cluster of two."""


class Simplified(Centroid):
    """Distances to the mean of each cluster's rows."""

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        return survey.job.method == "centroid"

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        points, largest, sparse = self.members, self.survey.largest, self.metric.transform.sparse
        if points.source.dtype.kind in "iu" and largest >= 2**53:
            # No float holds these, so each centroid is a shift from a row as stored.
            rows = dense(points.take(points.labels.first_rows()))
            plain = Transform(origin=rows[0])
            found = self.centroids(plan, Metric(transform=plain), runner)
            return _standing_for(plan, runner, rows, (found.anchor - plain(rows)) + found.shift)
        exponent = safe_exponent(largest, largest, -400, 400)
        plain = Transform(float, exponent, sparse=sparse)
        found = self.centroids(plan, Metric(transform=plain), runner)
        anchors, shifts = np.ldexp(found.anchor, -exponent), np.ldexp(found.shift, -exponent)
        return _standing_for(plan, runner, anchors, shifts)


class Medoids(Strategy):
    """Distances to the first row of each cluster with the least mean distance to the others.

    Those means are the a of another job, which takes most of the time and has checkpoints too.
    """

    def __init__(self, survey: Survey, machine: Machine) -> None:
        from dsil.engine.strategies import make_plan

        super().__init__(survey, machine)
        job = replace(survey.job, method="exact", tolerance=None, labelled=True)
        inner = replace(survey, job=job, queries=survey.members, reduction=OwnCluster)
        self.inner = make_plan(inner, machine)
        within = self.inner.strategy
        self.grouped, self.can_be_tried = within.grouped, within.can_be_tried
        self.growth = max(within.growth[0], within.growth[1] + 1), 0

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        return survey.job.method == "medoid"

    def model_bytes(self) -> int:
        return self.inner.strategy.model_bytes()

    def step(self, sizing: Sizing) -> int:
        return self.inner.step

    def cut(self, step: int) -> Blocks:
        same = self.queries is self.members
        return Blocks(self.inner.blocks.cuts, []) if same else super().cut(step)

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: "Store | None"
    ) -> Model:
        within = self.inner.strategy.fit(self.inner, members, members, runner, store)
        scores = score(self.inner, within, members, runner, store)[0]
        rows = np.flatnonzero(scores.cluster >= 0)
        a, codes = scores.a[rows], scores.cluster[rows]
        least = np.full(self.members.k, np.inf)
        np.fmin.at(least, codes, a)
        tied = ~(a > least[codes] * (1 + TIE))
        medoids = np.full(self.members.k, np.iinfo(np.intp).max)
        np.minimum.at(medoids, codes[tied], rows[tied])
        if isinstance(within.scorer, FromMatrix):
            question = replace(self.survey.question, among_members=False)
            return replace(
                within, scorer=replace(within.scorer, question=question, medoids=medoids)
            )
        return replace(_standing_for(plan, runner, self.members.take(medoids)), pairs=scores.pairs)


def _standing_for(
    plan: RunPlan, runner: Runner, values: Rows, shifts: np.ndarray | None = None
) -> Model:
    """Return the model whose members are one point per cluster, with that cluster's weight."""
    question = replace(plan.survey.question, among_members=False)
    edges = np.arange(len(question.totals) + 1)
    points = Grouped(
        MemorySource(values), question.totals, plan.sizing.batch_rows, False, edges, shifts
    )
    scorer = Race(plan.survey.metric, question, None, plan.strategy.machine.tuning)
    return Model(scorer, runner.share(points))
