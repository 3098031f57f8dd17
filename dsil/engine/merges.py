"""What merging two clusters does to the score, for several pairs in one pass.

Only the rows of the two clusters change, and those that have one of them as their neighbour. Their
new a and b follow from their means to a few of the clusters as they are.
"""

from dataclasses import replace
from operator import add

import numpy as np

from dsil.engine.job import Job
from dsil.engine.layouts import Layout
from dsil.engine.reductions import Question, Reduction, silhouettes
from dsil.engine.run import run
from dsil.engine.runner import Runner
from dsil.engine.scorer import TABLE_CELLS, Scorer
from dsil.engine.staging import stage
from dsil.engine.strategies import make_plan
from dsil.engine.survey import survey
from dsil.errors import NoSilhouetteError
from dsil.kernels.race import MARGIN
from dsil.labels import LEFT_OUT, Labels
from dsil.metrics.base import Batch, Metric
from dsil.results.result import Result

ROUNDS = 8
"""A row whose bounds have misled it so often is summed to every cluster."""


def merged_scores(job: Job, result: Result, pairs: np.ndarray, runner: Runner) -> np.ndarray:
    """Return the score after each merge of two of a result's codes; NaN where there is none."""
    job = replace(job, describe_columns=False)
    scores = np.full(len(pairs), np.nan)
    if len(result.names) == 2:
        return scores
    # Otherwise a merge changes more than the sums that it adds up, such as a medoid.
    if job.method == "exact" and job.between == "nearest" and job.groups is None:
        scores = result.score + _changes(job, result, pairs, runner) / result.sizes.sum()
    for i in np.flatnonzero(~np.isfinite(scores)):
        scores[i] = _from_scratch(job, result.names[pairs[i]], runner)
    return scores


def _from_scratch(job: Job, pair: np.ndarray, runner: Runner) -> float:
    labels = job.rows.labels
    kept, gone = sorted(map(labels.names.tolist().index, pair.tolist()))
    codes = np.arange(len(labels.names))
    codes = np.append(np.where(codes == gone, kept, codes - (codes > gone)), LEFT_OUT)
    merged = Labels(codes.astype(np.int32)[labels.codes], np.delete(labels.names, gone))
    try:
        return run(replace(job, rows=replace(job.rows, labels=merged)), runner).score
    except NoSilhouetteError:
        return np.nan


def _changes(job: Job, result: Result, pairs: np.ndarray, runner: Runner) -> np.ndarray:
    """Return the change in the sum of s for each pair; NaN if one pass is not precise enough."""
    plan = make_plan(survey(job, runner), runner.machine)
    members = stage(plan.survey.members, plan.strategy.grouped, plan.sizing, runner)
    model = plan.strategy.fit(plan, members, members, runner, None)

    involved = np.isin(np.arange(len(result.names) + 1), pairs)
    affected = involved[result.codes] | involved[result.neighbor_codes]
    affected &= members.points.labels.codes >= 0  # a repeated row counts in its first one's weight
    places = np.flatnonzero(affected if members.order is None else affected[members.order])
    most = min(plan.step, max(1, 2 * TABLE_CELLS // len(result.names)))
    step = min(most, max(1024, len(places) // (4 * runner.machine.slots)))
    shared = runner.share(model.scorer), model.members, members.layout, runner.share(places), pairs
    calls = [(*shared, start, start + step) for start in range(0, len(places), step)]
    return runner.fold("merging", _changes_in_block, calls, add)


def _changes_in_block(
    scorer: Scorer[Layout],
    members: Layout,
    queries: Layout,
    places: np.ndarray,
    pairs: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    """Take bounds for the means, and sum those that the answer uses, until it uses no bound."""
    metric, bounds = scorer.metric, scorer.bounds
    table = _Means(scorer.question, metric.prepare(queries.take(places[start:stop])))
    if bounds is None:
        table.fill(scorer, members, ~table.exact)
    else:
        for cluster, means in enumerate(table.means):
            means[:] = np.fmax(bounds.lower(metric, table.rows.values, cluster), 0) * (1 - MARGIN)
    rounds = 0
    while True:
        changes, used = table.changes(metric, pairs)
        if not (wanted := used & ~table.exact).any():
            return changes
        rounds += 1
        table.fill(scorer, members, wanted if rounds < ROUNDS else wanted.any(0) & ~table.exact)


class _Means(Reduction):
    """Each row's mean distance to each cluster, (k, rows); a lower bound where not `exact`."""

    def __init__(self, question: Question, rows: Batch) -> None:
        super().__init__(question, rows)
        self.means = np.zeros((len(question.totals), len(rows)))
        self.exact = self.wanted = np.zeros(self.means.shape, bool)

    def fill(self, scorer: Scorer[Layout], members: Layout, wanted: np.ndarray) -> None:
        self.wanted = wanted
        scorer.sum_clusters(members, self, [])
        self.exact = self.exact | wanted

    def screen(self, metric: Metric) -> np.ndarray:
        return self.wanted

    def add(
        self,
        sums: np.ndarray,
        clusters: np.ndarray,
        index: np.ndarray | None = None,
        *,
        are_means: bool = False,
    ) -> None:
        cells = np.ix_(clusters, self.everyone if index is None else index)
        means = sums if are_means else sums / self.question.totals[clusters, None]
        self.means[cells] = np.where(self.wanted[cells], means, self.means[cells])

    def changes(self, metric: Metric, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the change in the rows' sum of s for each pair, and which means that rests on."""
        codes, everyone, totals = self.rows.codes, self.everyone, self.question.totals
        self.own = self.means[codes, everyone] * totals[codes]
        a, (rivals, means) = self.a(metric), self._three_nearest()
        before, scale = silhouettes(a, means[0], totals[codes] == 1), np.maximum(a, means[0])
        used, changes = np.zeros_like(self.exact), np.empty(len(pairs))
        used[codes, everyone] = used[rivals[0], everyone] = True
        for i, pair in enumerate(pairs):
            inside, weight = np.isin(codes, pair), totals[pair].sum()
            merged = totals[pair] @ self.means[pair] / weight
            other = np.isin(rivals, pair).argmin(axis=0), everyone  # the nearest of the rest
            nearest = ~inside & (merged < means[other])
            used[pair] |= inside | nearest
            used[rivals[other], everyone] |= ~nearest
            joint = np.maximum(merged * weight - metric.self_distance(self.rows), 0) / (weight - 1)
            new_a, new_b = np.where(inside, joint, a), np.where(nearest, merged, means[other])
            after = silhouettes(new_a, new_b, ~inside & (totals[codes] == 1))
            changes[i] = self.rows.weights @ (after - before)
            scale = np.minimum(scale, np.maximum(new_a, new_b))
        return changes * (np.nan if len(metric.doubtful(self.rows, scale)) else 1), used

    def _three_nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's three nearest other clusters, and the means; inf past the last."""
        left = self.means.copy()
        left[self.rows.codes, self.everyone] = np.inf
        rivals, means = np.empty((3, len(self.rows)), np.intp), np.empty((3, len(self.rows)))
        for rival, mean in zip(rivals, means, strict=True):
            rival[:] = left.argmin(axis=0)
            mean[:] = left[rival, self.everyone]
            left[rival, self.everyone] = np.inf
            rival[:] = np.where(np.isinf(mean), self.rows.codes, rival)
        return rivals, means
