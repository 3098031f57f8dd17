"""What a strategy decides before a run, and what it makes during one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from dsil import planning
from dsil.engine.layouts import Layout
from dsil.engine.runner import Runner, Shared
from dsil.engine.scorer import Scorer
from dsil.engine.staging import Staged
from dsil.engine.survey import Survey
from dsil.planning import Blocks, Machine, Sizing

if TYPE_CHECKING:
    from dsil.storage.store import Store


@dataclass(frozen=True, repr=False)
class RunPlan:
    """How a job will run. `dsil.plan` shows it, and `run` follows it."""

    survey: Survey
    strategy: "Strategy"
    sizing: Sizing
    step: int
    """The most rows to score at a time."""
    blocks: Blocks
    """Of the queries. The fitted model may pair up more of them."""


@dataclass(frozen=True, repr=False)
class Model:
    """What a strategy has learnt of the clusters."""

    scorer: Scorer[Any]
    members: Shared[Layout]
    """What the scorer is given to measure distances to."""
    gains: dict[tuple[int, int], float] = field(default_factory=dict)
    """See `planning.pair_clusters`."""
    blocks: Blocks | None = None
    """Replaces the plan's, where fitting has shown that another way is quicker."""
    pairs: int = 0
    """The distances that fitting evaluated."""
    largest_error: float | None = None
    """For an approximation: the largest error of s among the `rows_checked`."""
    rows_checked: int = 0


class Strategy(ABC):
    """A way to get a row's sums to clusters. Only `fit` may read data or start tasks."""

    needs_grouping: ClassVar[bool] = True
    """Whether it reads the members cluster by cluster."""
    growth = 1, 0
    """The powers of n with which the time to fit, and then the time for each row, grow."""
    can_be_tried = True
    """Whether a sample of the rows is a smaller job of the same kind, for `dsil.plan` to time."""
    tried_by_the_block = False
    """Whether a row costs less in a larger batch, so that a trial's batches must be to scale."""

    def __init__(self, survey: Survey, machine: Machine) -> None:
        self.survey, self.machine, self.metric = survey, machine, survey.metric
        self.members, self.queries = survey.members, survey.queries
        self.grouped = self.needs_grouping or survey.groups is not None
        self.algorithm = survey.metric.algorithm
        """What `dsil.plan` calls it."""

    @classmethod
    @abstractmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        """Tell whether this can do a job, and is the best of those left in the table."""

    @abstractmethod
    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: "Store | None"
    ) -> Model:
        """Model the clusters. A long fit may keep checkpoints in `store`."""

    def plan(self) -> RunPlan:
        sizing = planning.size(self.demand(), self.machine)
        step = self.step(sizing)
        return RunPlan(self.survey, self, sizing, step, self.cut(step))

    def model_bytes(self) -> int:
        """Return the size of the model, which every process holds."""
        return 0

    def step(self, sizing: Sizing) -> int:
        return sizing.batch_rows

    def cut(self, step: int) -> Blocks:
        """Cut the queries into blocks. As it stands, for work that is k d a row."""
        source, machine = self.queries.source, self.machine
        n, edges = (self.queries.n, None) if self.grouped else (source.shape[0], source.edges)
        least = int(machine.tuning.shortest_block) // 4 // (self.members.k * self.survey.d)
        rows = max(min(step, max(64, least)), min(n // (8 * machine.slots), 2**20))
        return planning.even_blocks(n, rows, edges)

    def demand(self) -> planning.Demand:
        sides = [self.members] if self.queries is self.members else [self.members, self.queries]
        rows = sum(points.source.shape[0] for points in sides)
        job, weighted = self.survey.job, self.members.weights is not None
        metric_bytes = max(self.metric.model_bytes, job.choice.fitting_bytes(self.survey.d))
        return planning.Demand(
            rows,
            max(points.source.row_bytes for points in sides),
            self.working_row_bytes,
            model_bytes=self.model_bytes() + metric_bytes + 24 * rows * weighted,
            largest_unit=self.metric.batch_bytes,
            client_bytes=job.client_bytes + 24 * rows * (job.groups is not None),
        )

    @property
    def working_row_bytes(self) -> int:
        transform = self.metric.transform
        if transform.sparse:
            return 4 * self.members.source.row_bytes + 32
        return self.survey.d * max(4, np.dtype(transform.dtype).itemsize) + 32

    @property
    def table_bytes(self) -> int:
        """The size of a table with a float64 for each cluster and feature."""
        return 8 * self.members.k * self.survey.d
