"""Large clusters in two or three dimensions: the race, with a tree for each sum.

A tree is built for each batch of rows and batch of members, in time that grows with their sum and
not their product. So batches are as large as the clusters, if memory allows.
"""

from dataclasses import replace

import numpy as np

from dsil import planning
from dsil.engine.reductions import OwnCluster
from dsil.engine.strategies.pairs import Pairs
from dsil.engine.survey import Survey
from dsil.metrics.tiled import TiledEuclidean
from dsil.metrics.tree import TreeEuclidean, tree_pays
from dsil.planning import MB, Blocks, Machine

ROW_BYTES = {2: 400, 3: 500}
"""By the number of features: what a task holds for one row and one member, with their boxes."""
TABLE_BYTES = {2: 2 * MB, 3: 50 * MB}
"""The polynomials, while they are being computed."""
SMALL_CLUSTERS_BLOCK = 2**18
"""The rows in a block of several clusters."""


class Tree(Pairs):
    tried_by_the_block = True

    def __init__(self, survey: Survey, machine: Machine) -> None:
        assert isinstance(survey.metric, TiledEuclidean)
        super().__init__(replace(survey, metric=TreeEuclidean.of(survey.metric)), machine)
        self.growth = 1, 0

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        # The choice of a medoid turns on ties, which an error far below the promise would break.
        if not isinstance(survey.metric, TiledEuclidean) or survey.reduction is OwnCluster:
            return False
        sizes, d = survey.members.sizes.astype(float), survey.d
        size = sizes @ sizes / survey.members.n  # of the average row's cluster
        rows = size * survey.queries.n / survey.members.n
        work = survey.queries.n * size * survey.pair_work
        # Half of each, since pair tasks would use every distance twice.
        if work < machine.tuning.tree_job or not tree_pays(rows / 2, size / 2, d):
            return False
        demand = cls(survey, machine).demand()
        if planning.smallest_budget(demand, machine) > machine.memory:
            return False
        batch = planning.size(demand, machine).batch_rows
        return tree_pays(batch / 2, batch / 2, d)

    @property
    def working_row_bytes(self) -> int:
        return ROW_BYTES[self.survey.d] // planning.TASK_UNITS

    def demand(self) -> planning.Demand:
        demand, machine = super().demand(), self.machine
        demand = replace(demand, model_bytes=demand.model_bytes + TABLE_BYTES[self.survey.d])
        # The rows are small beside a task's share of them, so they keep their place in memory.
        free = machine.memory - planning.smallest_budget(demand, machine)
        free -= demand.rows * demand.row_bytes * (1 + machine.remote)
        room = max(demand.largest_unit, free // (planning.TASK_UNITS * machine.threads))
        return replace(demand, largest_unit=min(room, self._longest * self.working_row_bytes))

    def cut(self, step: int) -> Blocks:
        """Keep clusters whole where there are enough of them to keep every slot busy."""
        balanced = -(-self.queries.n // (2 * self.machine.slots))
        rows = self.machine.tuning.block_rows or min(step, balanced)
        return Blocks(planning.cluster_blocks(self.queries.sizes, rows, np.empty(0, int)).cuts, [])

    @property
    def _longest(self) -> int:
        return max(SMALL_CLUSTERS_BLOCK, int(self.members.sizes.max()))
