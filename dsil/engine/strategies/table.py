"""Evaluate all pairs in one pass, into a table of every row's sum to every cluster.

This skips nothing. It pays for a callable, whose every call counts, and for several clusterings
of the same rows. Their rows are grouped into cells, those with the same tuple of labels, and a sum
to a cell serves every clustering.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations_with_replacement, pairwise

import numpy as np

from dsil import planning
from dsil.engine.job import Job, Points, Sums
from dsil.engine.layouts import Grouped, InputOrder
from dsil.engine.reductions import BETWEEN, Reduction
from dsil.engine.runner import Runner, Step
from dsil.engine.scorer import TABLE_CELLS, PartialSums, Scorer
from dsil.engine.sorting import inverse
from dsil.engine.staging import Staged, reading_size, stage
from dsil.engine.strategies.base import Model, RunPlan, Strategy
from dsil.engine.survey import Survey, survey
from dsil.kernels.jit import frozen
from dsil.kernels.race import add_cells
from dsil.labels import encode
from dsil.metrics.base import Batch, Metric
from dsil.metrics.general import General
from dsil.planning import Machine

Span = tuple[int, int]

TILE_ROWS, COSTLY_ROWS, LARGE_CELL = 4096, 512, 512
ONE_PASS = 1.6
"""The time of the pass in a compiled metric, where that of n^2 distances in large tiles is 1."""
UNSAVED_WORK = 2e12
"""The pass has no checkpoints, so a job that keeps them takes it only if it is this short."""


class Table(Strategy):
    needs_grouping = False
    growth = 2, 0

    def __init__(self, survey: Survey, machine: Machine) -> None:
        super().__init__(survey, machine)
        self.algorithm += ", each pair once"

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        plain = survey.queries is survey.members and survey.groups is None
        if not plain or survey.reduction not in BETWEEN.values():
            return False
        fits = _fits(survey.members, survey.members.k, machine)
        return survey.job.sums is not None or (_is_costly(survey.metric) and fits)

    def model_bytes(self) -> int:
        return 8 * self.members.k * self.members.source.shape[0]

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        names = self.members.labels.names
        if (sums := self.survey.job.sums) is None:
            clusters = np.arange(len(names))[:, None]
            table, pairs = _tabulate(self.survey, clusters, plan.sizing, runner)
            sums = Sums(table, names, self.metric, pairs)
        table = (
            sums.table if len(names) == len(sums.names) else sums.table[np.isin(sums.names, names)]
        )
        scorer = FromTable(self.metric, self.survey.question, None, table)
        return Model(scorer, members.layout, pairs=sums.pairs)


@dataclass(frozen=True, repr=False)
class FromTable(Scorer[InputOrder]):
    table: np.ndarray

    def sum_clusters(self, members: InputOrder, into: Reduction, found: list[PartialSums]) -> None:
        assert into.rows.places is not None
        into.add(self.table.take(into.rows.places, axis=1), np.arange(len(self.table)))


def with_shared_sums(jobs: Sequence[Job], runner: Runner, checkpoints: bool) -> list[Job]:
    """Return jobs that differ only in their labels, with their sums if one pass is quicker."""
    first, machine = jobs[0], runner.machine
    firsts = np.cumsum([0, *(job.rows.k for job in jobs)])
    plain = first.method == "exact" and first.groups is first.reference is first.tolerance is None
    if (
        sum(job.rows.k > 1 for job in jobs) < 2
        or not plain
        or not _fits(first.rows, firsts[-1], machine)
    ):
        return list(jobs)
    costly = not first.choice.repeatable
    if not costly and (
        first.work < machine.tuning.duplicates_job or (checkpoints and first.work > UNSAVED_WORK)
    ):
        return list(jobs)
    joint = survey(replace(first, rows=_cells(jobs)), runner)
    metric, cells = joint.metric, joint.members
    # A metric that is fitted to the rows would differ between jobs that drop different ones.
    fixed = metric.transform.exact and not first.choice.entry.takes_categories
    apart = sum(_share_of_pairs(job, metric) for job in jobs)
    if not (
        fixed and metric.pairwise and (costly or apart > ONE_PASS * (1 + 16 * cells.k / cells.n))
    ):
        return list(jobs)
    codes = np.transpose([job.rows.labels.codes[cells.labels.first_rows()] for job in jobs])
    clusters = np.where(codes < 0, -1, codes + firsts[:-1])
    sizing = reading_size(cells.source, runner, as_float=cells.source.nonzeros is None)
    table, pairs = _tabulate(joint, clusters, sizing, runner, firsts[-1])
    return [
        replace(
            job,
            sums=Sums(table[i:j], job.rows.labels.names, metric, pairs // len(jobs)),
            client_bytes=job.client_bytes + table.nbytes,
        )
        for job, i, j in zip(jobs, firsts, firsts[1:], strict=False)
    ]


def _is_costly(metric: Metric) -> bool:
    return isinstance(metric, General) and callable(metric.function) and metric.transform.exact


def _fits(points: Points, clusters: int, machine: Machine) -> bool:
    return 8 * clusters * points.source.shape[0] < (machine.memory - planning.INTERPRETER) / 6


def _share_of_pairs(job: Job, metric: Metric) -> float:
    """Guess the share of n^2 that a job would evaluate by itself."""
    own = np.square(job.rows.sizes / max(1, job.rows.n)).sum()
    return min(0.5, 2.5 * own) if metric.bounds and BETWEEN[job.between].uses_bounds else 0.5


class _Cells(Points):
    def require_clusters(self) -> None:
        """Any number of cells will do: each job checks its own clusters."""


def _cells(jobs: Sequence[Job]) -> Points:
    """Return the rows labelled by cell. Those that every job leaves out stay out."""
    codes, used = np.zeros_like(jobs[0].rows.labels.codes), jobs[0].rows.labels.codes >= 0
    for job in jobs:
        labels = job.rows.labels
        cells = encode(codes * np.int64(job.rows.k + 1) + labels.codes + 1)
        codes, used = cells.codes, used | (labels.codes >= 0)
    rows = jobs[0].rows
    return _Cells(rows.source, cells.without(~used), rows.weights, rows.numbers)


def _tabulate(
    survey: Survey, clusters: np.ndarray, sizing: planning.Sizing, runner: Runner, count: int = 0
) -> tuple[np.ndarray, int]:
    """Return the sums, (clusters, rows), and the pairs evaluated.

    The survey's clusters are cells, and row c of `clusters` lists those that cell c is part of.
    """
    cells, metric = survey.members, survey.metric
    staged, count = stage(cells, True, sizing, runner), count or cells.k
    both = _is_costly(metric)
    rows = min(
        COSTLY_ROWS if both else TILE_ROWS,
        sizing.batch_rows,
        -(-cells.n // (2 * runner.machine.slots)),
    )
    blocks = planning.even_blocks(cells.n, rows)
    spans = [blocks.span(block) for block in range(len(blocks))]
    tiles = list(combinations_with_replacement(spans, 2)) if both else [(span,) for span in spans]
    table = np.zeros((count, cells.n))

    def add(number: int, sides: list[np.ndarray]) -> None:
        for span, sums in zip(tiles[number], sides, strict=False):
            table[:, slice(*span)] += sums

    shared = runner.share(metric), staged.layout, runner.share(clusters), count
    calls = [(*shared, *tile) for tile in tiles]
    runner.each(Step("tabulating", _both_sides if both else _one_side, calls), add)
    pairs = cells.n * (cells.n - 1) // 2 if both else cells.n**2
    places = inverse(staged.rows(0, cells.n), cells.source.shape[0])
    return table.take(places if survey.equal_to is None else places[survey.equal_to], axis=1), pairs


def _one_side(
    metric: Metric, members: Grouped, clusters: np.ndarray, count: int, span: Span
) -> list[np.ndarray]:
    """Return the sums from a block of rows to all members."""
    rows = metric.prepare(members.take(np.arange(*span)))
    sums = np.zeros((count, len(rows)))
    # A large cell goes alone, and small ones in runs that fit a table of sums.
    alone = members.sizes >= LARGE_CELL
    run = np.cumsum(~alone) // max(1, TABLE_CELLS // len(rows))
    starts = members.edges[:-1][alone | np.roll(alone, 1) | (np.diff(run, prepend=-1) > 0)]
    spans = pairwise([*starts.tolist(), members.span[1]])
    for batch in chain.from_iterable(members.batches(*span) for span in spans):
        to_cells = metric.sums(rows, metric.prepare(batch))[0]
        add_cells(frozen(to_cells), clusters[batch.codes[batch.edges[:-1]]], sums)
    return [sums]


def _both_sides(
    metric: General, members: Grouped, clusters: np.ndarray, count: int, left: Span, right: Span
) -> list[np.ndarray]:
    """Return the sums from each of two blocks to the other, or from one block to itself."""

    def summed(tile: np.ndarray, batch: Batch) -> np.ndarray:
        sums = np.zeros((count, tile.shape[1]))
        add_cells(frozen(tile * batch.weights[:, None]), clusters[batch.codes], sums)
        return sums

    x = metric.prepare(members.take(np.arange(*left)))
    y = x if left == right else metric.prepare(members.take(np.arange(*right)))
    tile = metric.distances(x, y)
    return [summed(tile.T, y)] if x is y else [summed(tile.T, y), summed(tile, x)]
