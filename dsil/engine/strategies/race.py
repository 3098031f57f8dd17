"""Sum a metric's distances to grouped members, for only the clusters that a reduction needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dsil.engine.layouts import Grouped
from dsil.engine.reductions import Reduction
from dsil.engine.scorer import TABLE_CELLS, PartialSums, Scorer
from dsil.planning import Tuning


@dataclass(frozen=True, repr=False)
class Race(Scorer[Grouped]):
    tuning: Tuning

    def sum_clusters(self, members: Grouped, into: Reduction, found: list[PartialSums]) -> None:
        need, tuning = into.screen(self.metric), self.tuning
        start, stop = members.span
        few, k = stop - start <= tuning.one_call, len(members.sizes)
        fits = stop - start <= members.step and k * len(into.rows) <= TABLE_CELLS
        if few and fits and not found:
            self._sum_small(members, into, np.arange(k), need)
            return
        needed = np.ones(len(members.sizes), bool) if need is None else need.any(axis=1)
        found_in: dict[int, list[PartialSums]] = {}
        for part in found:
            found_in.setdefault(members.codes_at(np.array([part.start]))[0], []).append(part)
        large = members.sizes > min(tuning.one_call if few else tuning.large_cluster, members.step)
        large[list(found_in)] = True

        for clusters in _runs(members, np.flatnonzero(needed & ~large), len(into.rows)):
            self._sum_small(members, into, clusters, None if need is None else need[clusters])
        # Sums that are at hand cost nothing, and those in most demand are likeliest to win.
        # Taking them first lowers the bar that the rest must pass.
        wanted = np.flatnonzero(needed & large).tolist()
        if need is not None:
            wanted.sort(key=lambda c: (c not in found_in, -np.count_nonzero(need[c])))
        for c in wanted:
            index = into.everyone if need is None else np.flatnonzero(need[c])
            if c not in found_in:
                index = into.narrow(self.metric, c, index)
            self.sum_cluster(members, into, c, index, found_in.get(c, []))

    def sum_cluster(
        self, members: Grouped, into: Reduction, c: int, index: np.ndarray, found: list[PartialSums]
    ) -> None:
        """Give a reduction the sums from some of its rows to one large cluster."""
        metric, rows, cluster = self.metric, into.rows, np.array([c])
        own = rows.codes[index] == c
        whole = self.question.among_members and own.sum() == members.sizes[c]
        if whole and metric.symmetric and not found:
            sums, pairs = metric.within(rows.take(index[own]))
            into.add(sums[None], cluster, index[own])
            into.pairs += pairs
            index = index[~own]
        if not len(index):
            return
        total = sum((part.sums[index] for part in found), np.zeros(len(index)))
        ends = [members.edges[c], *sorted(end for part in found for end in part[:2])]
        ends.append(members.edges[c + 1])
        gaps = [(i, j) for i, j in zip(ends[::2], ends[1::2], strict=True) if j > i]
        asking = rows.take(index) if gaps else rows
        for start, stop in gaps:
            for batch in members.batches(start, stop):
                sums, pairs = metric.sums(asking, metric.prepare(batch))
                total += sums[0]
                into.pairs += pairs
        into.add(total[None], cluster, index)

    def _sum_small(
        self, members: Grouped, into: Reduction, clusters: np.ndarray, need: np.ndarray | None
    ) -> None:
        batch, index = self.metric.prepare(members.clusters(clusters)), into.everyone
        if need is not None and self.metric.pairwise:
            index = np.flatnonzero(need.any(axis=0))
            need = need if len(index) == len(into.rows) else need[:, index]
        sums, pairs = self.metric.sums(into.rows.take(index), batch, need)
        into.add(sums, clusters, index)
        into.pairs += pairs


def _runs(members: Grouped, clusters: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    """Cut a list of small clusters into runs that fit one batch and one table of sums."""
    most = max(1, TABLE_CELLS // rows)
    batch = np.cumsum(members.sizes[clusters]) // members.step
    starts = np.flatnonzero(np.diff(batch, prepend=-1) | (np.arange(len(clusters)) % most == 0))
    for i, j in pairwise([*starts, len(clusters)]):
        yield clusters[i:j]
