"""The general strategy: evaluate the metric, skip clusters by bounds, and use distances twice."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np

from dsil import planning
from dsil.engine.layouts import Grouped
from dsil.engine.runner import Runner
from dsil.engine.scorer import Scorer
from dsil.engine.staging import Staged
from dsil.engine.strategies.base import Model, RunPlan, Strategy
from dsil.engine.strategies.race import Race
from dsil.engine.survey import Survey
from dsil.metrics.base import Batch, Metric
from dsil.metrics.bounds import Bounds
from dsil.metrics.integers import FEWEST_MEMBERS, RoundedEuclidean
from dsil.planning import Blocks, Machine, Sizing

BOUND_TABLES = 10
PAIRED_CLUSTERS, PAIRED_GROUPS, PROBED_ROWS = 48, 32, 48


class Pairs(Strategy):
    def __init__(self, survey: Survey, machine: Machine) -> None:
        super().__init__(survey, machine)
        self.growth = 1, int(self.metric.pairwise)
        self.groups = np.zeros(self.members.k, int) if survey.groups is None else survey.groups
        sizes = np.bincount(self.groups, self.members.sizes)
        self.rivals = float(sizes @ sizes) / self.members.n
        """How many members a row meets on average, if none is skipped."""
        self.bounded = self.metric.bounds is not None and self.wants_bounds()
        if self.bounded:
            least = planning.smallest_budget(self.demand(), machine)
            self.bounded = max(least, 4 * self.model_bytes()) <= machine.memory
        self.algorithm += ", skipping clusters by bounds" if self.bounded else ""

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        return True

    def wants_bounds(self) -> bool:
        k = self.members.k * self.rivals / self.members.n
        many = k > 2 and self.rivals > max(self.machine.tuning.one_call, 8 * k)
        return many and self.survey.reduction.uses_bounds

    def model_bytes(self) -> int:
        return BOUND_TABLES * self.table_bytes * self.bounded

    def step(self, sizing: Sizing) -> int:
        """Each row may need a mark for every cluster of its group."""
        rows, k = sizing.batch_rows, int(np.bincount(self.groups).max())
        marked = self.bounded or self.survey.reduction.always_screens
        return min(rows, max(16, 2 * rows * self.working_row_bytes // k)) if marked else rows

    def cut(self, step: int) -> Blocks:
        n, machine = self.queries.n, self.machine
        if not self.metric.pairwise:
            # Each block reads all members, so blocks are as large as memory and balance allow.
            turns = -(-n // (step * machine.slots))
            return planning.even_blocks(n, max(1024, -(-n // (turns * machine.slots))))
        work = self.rivals * self.survey.pair_work
        if n * work < machine.tuning.shortest_block / 4:
            return Blocks([0, n], [])
        own = float(np.square(self.members.sizes / self.members.n).sum())
        share = min(1, 2.5 * own * self.members.n / self.rivals) if self.bounded else 1
        rows = planning.block_rows(n, work, share, machine)
        if not self._shares_distances:
            return planning.even_blocks(n, rows)
        apart = np.array([c for clusters in self._pairable() for c in clusters], int)
        # Rounded products need many members in a call, and are worth it while every slot has work.
        rounds = isinstance(self.metric, RoundedEuclidean) and not machine.tuning.block_rows
        tallest = min(2 * planning.BLOCK_ROWS, max(planning.BLOCK_ROWS, n // (8 * machine.slots)))
        busy = 2 * n >= machine.slots * tallest
        tall = FEWEST_MEMBERS, tallest if rounds and busy else 0
        return planning.cluster_blocks(self.members.sizes, rows, apart, tall)

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        bounds = self.fit_bounds(plan, members, runner) if self.bounded else None
        scorer = Race(self.metric, self.survey.question, bounds, self.machine.tuning)
        sets = self._pairable() if plan.blocks.pairs else []
        needs = [np.ones((len(clusters), len(clusters))) for clusters in sets]
        if bounds is not None and sets:
            shared = runner.share(scorer), members.layout
            needs = runner.map("probing", _probe, [(*shared, clusters) for clusters in sets])
        gains = {
            (clusters[i], clusters[j]): gain
            for clusters, need in zip(sets, needs, strict=True)
            for i, j in combinations(range(len(clusters)), 2)
            if (gain := need[i, j] + need[j, i] - 1) > 0
        }
        return Model(scorer, members.layout, gains)

    def fit_bounds(self, plan: RunPlan, members: Staged, runner: Runner) -> Bounds:
        assert self.metric.bounds is not None
        spare = plan.sizing.spare // self.machine.threads
        ranks = planning.axes_per_cluster(self.members.sizes, self.survey.d, spare)
        shared = runner.share(self.metric), members.layout
        calls = [(*shared, i, j, ranks[i:j].astype(np.int16)) for i, j in self.cluster_ranges()]
        return self.metric.bounds.joined(runner.map("bounding", _bound, calls))

    def cluster_ranges(self) -> list[tuple[int, int]]:
        """Cut the clusters into runs of about equal size, a few for each slot."""
        n, edges = self.members.n, self.members.edges
        rows = max(2**18 // self.survey.d, n // (8 * self.machine.slots))
        return list(
            pairwise(edges.searchsorted(planning.even_blocks(n, rows, edges).cuts).tolist())
        )

    @property
    def _shares_distances(self) -> bool:
        return self.metric.symmetric and self.queries is self.members

    def _pairable(self) -> list[list[int]]:
        """Return, group by group, the clusters that are large enough for tasks between them."""
        sizes, work = self.members.sizes, self.machine.tuning.shortest_pair_task
        least = max(PROBED_ROWS, (work / self.survey.pair_work) ** 0.5)
        if len(sizes) > PAIRED_CLUSTERS:  # pairing a few small ones would only break up the blocks
            least = max(least, 1024)
        sets: dict[int, list[int]] = {}
        for c in np.argsort(-sizes)[: np.count_nonzero(sizes >= least)].tolist():
            sets.setdefault(self.groups[c], []).append(c)
        found = [sorted(clusters[:PAIRED_CLUSTERS]) for clusters in sets.values()]
        return [] if self.survey.reduction.always_screens else found[:PAIRED_GROUPS]


def _bound(metric: Metric, members: Grouped, first: int, last: int, ranks: np.ndarray) -> Bounds:
    def batches() -> Iterator[Batch]:
        step = max(1, members.step // 2)  # the moments are in float64
        return map(metric.prepare, members.batches(members.edges[first], members.edges[last], step))

    assert metric.bounds is not None
    return metric.bounds.of(metric, batches, members.sizes[first:last], ranks)


def _probe(scorer: Scorer[Grouped], members: Grouped, chosen: list[int]) -> np.ndarray:
    """Return the share of each cluster's rows (a column) that needs each cluster (a row)."""
    clusters = np.array(chosen)
    if scorer.question.groups is not None:
        ((_, window),) = scorer.question.windows(clusters)
        scorer, members = scorer.window(window), members.window(window)
        clusters -= window.start
    # Short runs of rows, since scratch is read by the chunk.
    runs = members.edges[clusters, None] + members.sizes[clusters, None] * np.arange(4) // 4
    into = scorer.reduction(
        members.take((runs.reshape(-1, 1) + np.arange(PROBED_ROWS // 4)).ravel())
    )
    screened = into.screen(scorer.metric)
    assert screened is not None
    need = np.zeros((len(clusters), len(into.rows)))
    for row, c in zip(need, clusters.tolist(), strict=True):
        row[into.narrow(scorer.metric, c, np.flatnonzero(screened[c]))] = 1
    return need.reshape(len(clusters), len(clusters), -1).mean(axis=2)
