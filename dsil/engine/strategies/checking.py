"""Draw rows at random: some to fit the summaries to, and others to check the result on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsil.engine.layouts import Grouped
from dsil.engine.reductions import silhouettes
from dsil.engine.runner import Runner
from dsil.engine.scorer import Scorer
from dsil.engine.staging import Staged
from dsil.inputs.source import Rows, stack
from dsil.metrics.base import Batch
from dsil.metrics.summaries import HARD_PROBES

CHECKED_ROWS = 3000
"""If a thousandth of all rows were off, 19 times in 20 one of so many would be."""
NEAR_MISS, MOST_NEAR_MISSES = 0.75, 6
"""More rows beyond this share of the tolerance suggest that others, unseen, are beyond it all."""


def pool_size(rows: int) -> int:
    """Return how many rows to try the summary of a cluster of this size on."""
    return min(max(512, rows // 64), 4096)


@dataclass(frozen=True, repr=False)
class Pools:
    """For each cluster, prepared rows in random order, like those that will ask for it."""

    values: Rows
    rows: dict[int, np.ndarray]

    def of(self, cluster: int) -> Rows:
        return self.values[self.rows[cluster]]

    def led_by(self, cluster: int, values: Rows) -> "Pools":
        """Put some more rows at the head of a pool, where they are sure to become probes."""
        values = values[:HARD_PROBES]
        rows = np.append(self.values.shape[0] + np.arange(values.shape[0]), self.rows[cluster])
        return Pools(stack([self.values, values]), self.rows | {cluster: rows})


class Check(NamedTuple):
    """Of some rows that were scored both ways."""

    errors: np.ndarray
    clusters: np.ndarray
    """(rows, 4): a row's cluster and its neighbour, by each way."""
    values: Rows
    pairs: int

    def failures(self, tolerance: float) -> np.ndarray:
        """Return the rows that call for finer summaries; none if the check is passed."""
        near = np.flatnonzero(~(self.errors <= NEAR_MISS * tolerance))
        passed = len(near) <= MOST_NEAR_MISSES and (self.errors <= tolerance).all()
        return near[:0] if passed else near


class Examiner:
    """Draws rows, with a fixed seed, and none of them twice."""

    def __init__(
        self, exact: Scorer[Grouped], members: Staged, queries: Staged, step: int, runner: Runner
    ) -> None:
        self.exact, self.members, self.queries = runner.share(exact), members, queries
        self.step, self.runner = step, runner
        self.random, self.seen = np.random.default_rng(0), np.empty(0, int)

    def pools(self, clusters: list[int]) -> Pools:
        """Return the pools of some clusters.

        Each has some of the cluster's own rows, and those of a sample of all rows that need it.
        """
        sizes = self.members.points.sizes
        wanted = {c: pool_size(sizes[c]) for c in clusters}
        firsts = np.cumsum(sizes) - sizes
        counts = {c: min(sizes[c], max(256, wanted[c] // 2)) for c in clusters}
        own = [firsts[c] + self.random.choice(sizes[c], counts[c], replace=False) for c in clusters]
        places, among_members = np.concatenate(own), self.queries is self.members
        asking = self._draw(sum(wanted.values()) // (4 if among_members else 1))
        if among_members:
            self.seen = asking = np.union1d(asking, places)
        calls = self._calls(self.queries, asking, clusters)
        if not among_members:
            calls += self._calls(self.members, np.sort(places), clusters)
        parts = self.runner.map("sampling", _askers, calls)
        starts = np.cumsum([0, *(values.shape[0] for values, _ in parts)])
        # Members come last in the pools of new points, for a cluster that few of these need.
        keys = self.random.random(starts[-1]) + (np.arange(starts[-1]) >= len(asking))
        rows = {}
        for number, c in enumerate(clusters):
            found = [
                start + needs[number] for start, (_, needs) in zip(starts, parts, strict=False)
            ]
            askers = np.concatenate(found)
            rows[c] = askers[np.argsort(keys[askers])[: wanted[c]]]
        return Pools(stack([values for values, _ in parts]), rows)

    def check(self, scorer: Scorer[Grouped]) -> Check:
        """Score new rows by a scorer and exactly."""
        given = self.runner.share(scorer), self.members.layout
        calls = self._calls(self.queries, self._draw(CHECKED_ROWS), *given)
        errors, clusters, values, pairs = zip(
            *self.runner.map("checking", _check, calls), strict=True
        )
        return Check(np.concatenate(errors), np.vstack(clusters), stack(values), sum(pairs))

    def _draw(self, count: int) -> np.ndarray:
        """Return places among the queries: so many evenly, and half as many by their weight."""
        points, order = self.queries.points, self.queries.order
        free = points.n - len(self.seen)
        if free < count:  # refining has used up the rows, which takes a job of very few
            self.seen, free = self.seen[:0], points.n
        ranks = self.random.choice(free, min(count, free), replace=False)
        places = ranks + np.searchsorted(self.seen - np.arange(len(self.seen)), ranks, "right")
        if points.weights is not None:
            ends = points.weights[order].cumsum()
            heavy = ends.searchsorted(self.random.random(count // 2) * ends[-1])
            places = np.union1d(places, np.setdiff1d(heavy, self.seen))
        self.seen = np.union1d(self.seen, places)
        return np.sort(places)

    def _calls(self, side: Staged, places: np.ndarray, *given: object) -> list[tuple[object, ...]]:
        tasks = max(min(self.runner.machine.slots, len(places) // 64), -(-len(places) // self.step))
        parts = np.array_split(places, tasks)
        return [(self.exact, side.layout, self.runner.share(part), *given) for part in parts]


def _askers(
    exact: Scorer[Grouped], layout: Grouped, places: np.ndarray, clusters: list[int]
) -> tuple[Rows, list[np.ndarray]]:
    """Return some rows, prepared, and those of them that need each of some clusters."""
    raw, whole = layout.take(places), exact.question.groups is None
    windows = [(slice(0, len(raw)), slice(0, len(exact.question.totals)))]
    askers = {c: np.empty(0, int) for c in clusters}
    for rows, window in windows if whole else exact.question.windows(raw.codes):
        scorer = exact if whole else exact.window(window)
        codes = raw.codes[rows] - window.start
        into = scorer.reduction(Batch(raw.values[rows], codes, raw.weights[rows]))
        need = into.screen(exact.metric)
        for c in askers.keys() & range(window.start, window.stop):
            index = into.everyone if need is None else np.flatnonzero(need[c - window.start])
            askers[c] = rows.start + into.narrow(exact.metric, c - window.start, index)
    return exact.metric.prepare(raw).values, list(askers.values())


def _check(
    exact: Scorer[Grouped],
    queries: Grouped,
    places: np.ndarray,
    scorer: Scorer[Grouped],
    members: Grouped,
) -> Check:
    raw = queries.take(places)
    right, found = exact.score(members, raw, []), scorer.score(members, raw, [])
    errors = np.abs(silhouettes(found.a, found.b, False) - silhouettes(right.a, right.b, False))
    clusters = np.column_stack([right.cluster, right.neighbor, found.cluster, found.neighbor])
    return Check(errors, clusters, exact.metric.prepare(raw).values, right.pairs + found.pairs)
