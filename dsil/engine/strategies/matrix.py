"""Sums of the rows of a precomputed distance matrix, whose columns are the members."""

from dataclasses import dataclass

import numpy as np

from dsil.engine.layouts import InputOrder
from dsil.engine.reductions import Reduction
from dsil.engine.runner import Runner
from dsil.engine.scorer import PartialSums, Scorer
from dsil.engine.staging import Staged
from dsil.engine.strategies.base import Model, RunPlan, Strategy
from dsil.engine.survey import Survey
from dsil.metrics.precomputed import Precomputed
from dsil.planning import Machine


class Matrix(Strategy):
    can_be_tried = False

    def __init__(self, survey: Survey, machine: Machine) -> None:
        super().__init__(survey, machine)
        self.grouped = False

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        return isinstance(survey.metric, Precomputed)

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        assert isinstance(self.metric, Precomputed)
        return Model(FromMatrix(self.metric, self.survey.question, None), members.layout)


@dataclass(frozen=True, repr=False)
class FromMatrix(Scorer[InputOrder]):
    metric: Precomputed
    medoids: np.ndarray | None = None
    """The column that stands for each cluster, if one does."""

    def sum_clusters(self, members: InputOrder, into: Reduction, found: list[PartialSums]) -> None:
        values, clusters = into.rows.values, np.arange(len(self.question.totals))
        if self.medoids is not None:
            into.add(values[:, self.medoids].T.astype(float), clusters, are_means=True)
            return
        weights = np.ones(len(members.codes)) if members.weights is None else members.weights
        into.add(self.metric.column_sums(values, members.codes, weights), clusters)
