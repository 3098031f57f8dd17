"""What a task does with a block of rows. A strategy supplies only the sums."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Generic, NamedTuple, Self, TypeVar, cast

import numpy as np

from dsil.engine.layouts import Grouped, Layout
from dsil.engine.reductions import Nearest, Question, Reduction
from dsil.metrics.base import Batch, Metric
from dsil.metrics.bounds import Bounds, sliced
from dsil.metrics.transforms import dense

Members = TypeVar("Members", bound=Layout)

TABLE_CELLS = 2**18
"""The most sums that a task holds at a time."""


class Scores(NamedTuple):
    """Of some rows, in the metric's working unit."""

    a: np.ndarray
    b: np.ndarray
    neighbor: np.ndarray
    cluster: np.ndarray
    pairs: int

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        nothing = cls(np.empty(0), np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32), 0)
        *arrays, pairs = zip(nothing, *parts, strict=True)
        return cls._make([*map(np.concatenate, arrays), sum(pairs)])


class PartialSums(NamedTuple):
    """Each row's sum over members `start` to `stop`, all of one cluster, from a pair task."""

    start: int
    stop: int
    sums: np.ndarray
    pairs: int = 0

    def of(self, rows: slice) -> "PartialSums":
        return self._replace(sums=self.sums[rows])


@dataclass(frozen=True, repr=False)
class Scorer(ABC, Generic[Members]):
    """A fitted strategy. Fields that subclasses add have an entry per cluster, or are scalars."""

    metric: Metric
    question: Question
    bounds: Bounds | None

    @abstractmethod
    def sum_clusters(self, members: Members, into: Reduction, found: list[PartialSums]) -> None:
        """Give a reduction the sums that it needs, from its prepared rows to whole clusters."""

    def score(self, members: Members, raw: Batch, found: list[PartialSums]) -> Scores:
        """Score a batch of rows as stored."""
        if raw.codes[0] == len(self.question.totals):  # no labels: each joins its nearest cluster
            nearest = replace(self, question=replace(self.question, reduction=Nearest))
            first = nearest._precisely(members, raw, found)
            scores = self._precisely(members, replace(raw, codes=first.neighbor), found)
            return scores._replace(pairs=scores.pairs + first.pairs)
        if self.question.groups is None or not isinstance(members, Grouped):
            return self._precisely(members, raw, found)
        parts = []
        for rows, clusters in self.question.windows(raw.codes):
            some = replace(raw.part(rows.start, rows.stop), codes=raw.codes[rows] - clusters.start)
            a, b, neighbor, _, pairs = self.window(clusters)._precisely(
                cast(Members, members.window(clusters)), some, [part.of(rows) for part in found]
            )
            parts.append(Scores(a, b, neighbor + clusters.start, raw.codes[rows], pairs))
        return Scores.joined(parts)

    def window(self, clusters: slice) -> Self:
        """Return the scorer of only some clusters, which make up whole groups."""
        own = {f.name: sliced(getattr(self, f.name), clusters) for f in fields(self)[3:]}
        question = self.question.window(clusters)
        bounds = sliced(self.bounds, clusters) if question.groups is None else None
        return replace(self, question=question, bounds=bounds, **own)

    def centred_on(self, row: np.ndarray) -> "Scorer[Members]":
        """Return a scorer that is at its most precise near one raw row."""
        # The bounds are in the old coordinates.
        return replace(self, metric=self.metric.centred_on(row), bounds=None)

    def reduction(self, raw: Batch) -> Reduction:
        return self.question.reduction(self.question, self.metric.prepare(raw), self.bounds)

    def _precisely(self, members: Members, raw: Batch, found: list[PartialSums]) -> Scores:
        scores, doubtful = self._once(members, raw, found)
        # A transform that rounds is exact near its origin. So move the origin to a doubtful row,
        # and score again the rows that this brings much nearer to it.
        reach = self.metric.reach(raw.take(doubtful)) if len(doubtful) else np.empty(0)
        while len(doubtful):
            rows = raw.take(doubtful)
            careful = self.centred_on(dense(rows.values[:1])[0])
            nearer = careful.metric.reach(rows)
            near = np.union1d(0, np.flatnonzero(nearer < reach / 8))
            again, still = careful._once(members, rows.take(near), [])
            for values, better in zip(scores[:3], again[:3], strict=True):
                values[doubtful[near]] = better
            scores = scores._replace(pairs=scores.pairs + again.pairs)
            reach[near] = nearer[near]
            settled = np.delete(near, still[still > 0])
            doubtful, reach = np.delete(doubtful, settled), np.delete(reach, settled)
        return scores

    def _once(
        self, members: Members, raw: Batch, found: list[PartialSums]
    ) -> tuple[Scores, np.ndarray]:
        into = self.reduction(raw)
        self.sum_clusters(members, into, found)
        a, b = into.a(self.metric), into.b()
        doubtful = self.metric.doubtful(into.rows, np.maximum(a, np.where(into.neighbor < 0, 0, b)))
        return Scores(a, b, into.neighbor, raw.codes, into.pairs), doubtful


def score_block(
    scorer: Scorer[Members],
    members: Members,
    queries: Layout,
    span: tuple[int, int],
    step: int,
    *pair_tasks: dict[int, PartialSums],
) -> Scores:
    """Score a range of the queries, `step` rows at a time."""
    found = [sides[span[0]] for sides in pair_tasks]
    parts, first = [], 0
    for raw in queries.batches(*span, step):
        rows = slice(first, first + len(raw))
        parts.append(scorer.score(members, raw, [part.of(rows) for part in found]))
        first = rows.stop
    scores = Scores.joined(parts)
    return scores._replace(pairs=int(scores.pairs + sum(part.pairs for part in found)))


def sum_pair(
    metric: Metric, members: Grouped, left: tuple[int, int], right: tuple[int, int]
) -> dict[int, PartialSums]:
    """Evaluate the distances between two blocks once. Return each one's sums, by its first row."""
    ours = np.zeros(left[1] - left[0])
    theirs = ours if left == right else np.zeros(right[1] - right[0])
    pairs, x_start = 0, 0
    for x in map(metric.prepare, members.batches(*left)):
        x_rows, y_start = slice(x_start, x_start + len(x)), 0
        if left == right:
            sums, count = metric.within(x)
            ours[x_rows] += sums
            pairs, y_start = pairs + count, x_rows.stop
        for y in map(metric.prepare, members.batches(right[0] + y_start, right[1])):
            x_sums, y_sums = metric.mutual(x, y)
            ours[x_rows] += x_sums
            theirs[y_start : y_start + len(y)] += y_sums
            pairs, y_start = pairs + len(x) * len(y), y_start + len(y)
        x_start = x_rows.stop
    return {right[0]: PartialSums(*left, theirs), left[0]: PartialSums(*right, ours, pairs)}
