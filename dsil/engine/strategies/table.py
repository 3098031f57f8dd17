"""Evaluate all pairs in one pass, into a table of every row's sum to every cluster.

This skips nothing. It pays for a callable, whose every call counts, and for several clusterings
of the same rows. Their rows are grouped into cells, those with the same tuple of labels, and a sum
to a cell serves every clustering.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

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
from dsil.labels import LEFT_OUT, Labels, encode
from dsil.metrics.base import Batch, Metric
from dsil.metrics.general import General
from dsil.planning import Machine

Span = tuple[int, int]

TILE_ROWS, COSTLY_ROWS, LARGE_CELL = 4096, 512, 256
ONE_PASS = 1.6
"""The time of the pass in a compiled metric, where that of n^2 distances in large tiles is 1."""
UNSAVED_WORK = 2e12
"""The pass has no checkpoints, so a job that keeps them takes it only if it is this short."""


class Part(NamedTuple):
    """What a task adds to some clusters' lines of the table, for a range of rows."""

    lines: np.ndarray | slice
    columns: slice
    sums: np.ndarray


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
    cells, rows = cells.without(~used), jobs[0].rows
    large_first = np.argsort(np.bincount(cells.codes + 1)[1:] < LARGE_CELL, kind="stable")
    codes = np.append(inverse(large_first, len(large_first)), np.int32(LEFT_OUT))[cells.codes]
    return _Cells(rows.source, Labels(codes, cells.names), rows.weights, rows.numbers)


def _tabulate(
    survey: Survey, clusters: np.ndarray, sizing: planning.Sizing, runner: Runner, count: int = 0
) -> tuple[np.ndarray, int]:
    """Return the sums, (clusters, rows), and the pairs evaluated.

    The survey's clusters are cells, and row c of `clusters` lists those that cell c is part of.
    """
    cells, metric = survey.members, survey.metric
    staged, count = stage(cells, True, sizing, runner), count or cells.k
    rows = min(sizing.batch_rows, -(-cells.n // (2 * runner.machine.slots)))
    calls: list[tuple[object, ...]]
    if _is_costly(metric):
        spans = pairwise(planning.even_blocks(cells.n, min(rows, COSTLY_ROWS)).cuts)
        task: Callable[..., list[Part]] = _both_sides
        calls, pairs = list(combinations_with_replacement(spans, 2)), cells.n * (cells.n - 1) // 2
    else:
        large = cells.edges[: np.cumprod(cells.sizes >= LARGE_CELL).sum() + 1]
        cuts = np.union1d(planning.even_blocks(cells.n, min(rows, TILE_ROWS)).cuts, large)
        pieces = runner.share(cuts[cuts <= large[-1]])
        task, calls = _by_cell, [(pieces, span) for span in pairwise(cuts.tolist())]
        pairs = cells.n**2 - int(large[-1]) ** 2 // 2
    table = np.zeros((count, cells.n))

    def add(_: int, parts: list[Part]) -> None:
        for lines, columns, sums in parts:
            table[lines, columns] += sums

    shared = runner.share(metric), staged.layout, runner.share(clusters), count
    runner.each(Step("tabulating", task, [(*shared, *call) for call in calls]), add)
    places = inverse(staged.rows(0, cells.n), cells.source.shape[0])
    return table.take(places if survey.equal_to is None else places[survey.equal_to], axis=1), pairs


def _by_cell(
    metric: Metric, members: Grouped, clusters: np.ndarray, count: int, cuts: np.ndarray, span: Span
) -> list[Part]:
    """Return the sums from a block of rows to all members.

    `cuts` part the large cells, which come first, into blocks. Two of those use each distance
    for both ends, in the task of the earlier one.
    """
    rows = metric.prepare(members.take(np.arange(*span)))
    sums, own = np.zeros((count, len(rows))), clusters[rows.codes[0]]
    parts, is_large = [Part(slice(None), slice(*span), sums)], span[0] < cuts[-1]
    if is_large:
        theirs = np.zeros(cuts[-1] - span[1])
        add_cells(frozen(metric.within(rows)[0][None]), own[None], sums)
        for start, stop in pairwise(cuts[cuts >= span[1]].tolist()):
            batch = metric.prepare(members.take(np.arange(start, stop)))
            ours, theirs[start - span[1] : stop - span[1]] = metric.mutual(rows, batch)
            add_cells(frozen(ours[None]), clusters[batch.codes[:1]], sums)
        parts.append(Part(own[own >= 0], slice(span[1], cuts[-1]), theirs))
    # The small cells go in runs that fit a table of sums.
    small = members.edges[members.edges >= cuts[-1]].tolist()
    ends = [*([] if is_large else cuts[:-1]), *small[: -1 : max(1, TABLE_CELLS // len(rows))]]
    for start, stop in pairwise([*ends, small[-1]]):
        for batch in members.batches(start, stop):
            to_cells = metric.sums(rows, metric.prepare(batch))[0]
            add_cells(frozen(to_cells), clusters[batch.codes[batch.edges[:-1]]], sums)
    return parts


def _both_sides(
    metric: General, members: Grouped, clusters: np.ndarray, count: int, left: Span, right: Span
) -> list[Part]:
    """Return the sums from each of two blocks to the other, or from one block to itself."""

    def summed(span: Span, tile: np.ndarray, batch: Batch) -> Part:
        sums = np.zeros((count, tile.shape[1]))
        add_cells(frozen(tile * batch.weights[:, None]), clusters[batch.codes], sums)
        return Part(slice(None), slice(*span), sums)

    x = metric.prepare(members.take(np.arange(*left)))
    y = x if left == right else metric.prepare(members.take(np.arange(*right)))
    tile = metric.distances(x, y)
    return [summed(left, tile.T, y), *([] if x is y else [summed(right, tile, x)])]
