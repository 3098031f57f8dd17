"""Make summaries of clusters: one pass cuts them into leaves, and one sums their probes exactly."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from dsil import planning
from dsil.engine.layouts import Grouped
from dsil.engine.runner import Runner, Step
from dsil.engine.staging import Staged
from dsil.engine.strategies.checking import Pools, pool_size
from dsil.inputs.source import Rows
from dsil.metrics.base import Batch, Metric
from dsil.metrics.frames import FOLDED, Frame
from dsil.metrics.leaves import Leaves
from dsil.metrics.summaries import RANDOM_PROBES, Summary, probes_among

SHARE = 0.6
"""Of the tolerance, for the relative error of each mean. a and b seldom both come near it."""
TIGHTENING = 0.7
"""What a failed check leaves of an allowance. That takes about twice the leaves."""
CHUNK_VALUES, CHUNKS_PER_TASK = 2**21, 8
CHUNK_SHRINKAGE = 8, 64
"""A chunk has from so many to so many rows for each of its leaves, whatever its width."""
RUN_ROWS = 16

T = TypeVar("T")


class Fine(NamedTuple):
    """A cluster's finest leaves, and the rows to try them on."""

    leaves: Leaves
    pool: Rows
    probes: Rows


@dataclass(frozen=True)
class Recipe:
    """How finely to summarise one cluster. The machine has no say, so any run does the same."""

    cluster: int
    size: int
    d: int
    sparse_row_bytes: int | None
    allowed: float
    chunk_leaves: int
    """How many leaves a chunk of rows is cut into."""
    stretch: float = 1
    """Of the frame's unit, to bring a wild row, such as a fill value, within float32."""

    @classmethod
    def of(
        cls, cluster: int, size: int, d: int, sparse_row_bytes: int | None, tolerance: float
    ) -> "Recipe":
        recipe = cls(cluster, size, d, sparse_row_bytes, SHARE * tolerance, 0)
        return recipe._with_leaves(max(256, round(1 / tolerance)))

    @property
    def exact_cost(self) -> int:
        """The time for one row's exact sum, in that for one leaf. Sparse leaves fill up."""
        return self.size if self.sparse_row_bytes is None else self.size // 4

    @property
    def axes(self) -> int:
        """The main axes of wide rows.

        A row's direction beyond p axes goes unseen, and moves its mean by up to about 1 / (28 p).
        """
        return min(self.d, max(63, round(1 / (28 * self.allowed))))

    @property
    def leaves(self) -> int:
        """The most leaves in the finest level."""
        return self.chunk_leaves * min(4, self.chunks)

    @property
    def chunks(self) -> int:
        least, most = (factor * self.chunk_leaves for factor in CHUNK_SHRINKAGE)
        rows = min(max(least, 4 * CHUNK_VALUES // self._row_bytes), most)
        return max(1, round(self.size / rows))

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The rows of each task, counted from the cluster's first."""
        rows = math.ceil(self.size / self.chunks) * CHUNKS_PER_TASK
        return list(pairwise(planning.even_blocks(self.size, rows).cuts))

    @property
    def model_bytes(self) -> int:
        leaves = 4 * self.d * self.leaves
        width = self.d
        if self.sparse_row_bytes is not None:
            leaves, width = min(3 * leaves, self.size * self._row_bytes), FOLDED
        frame = 4 * min(width, self.axes) * (width + 4 * min(width, self.axes))
        return 3 * leaves + frame + 2 * pool_size(self.size) * self._row_bytes

    @property
    def task_bytes(self) -> int:
        sketch = 0 if self.sparse_row_bytes is None else 16 * min(self.axes, FOLDED)
        return self.size // self.chunks * (4 * self._row_bytes + sketch + 64)

    @property
    def _row_bytes(self) -> int:
        return 2 * self.sparse_row_bytes if self.sparse_row_bytes else 4 * self.d

    def after(self, summary: Summary | None) -> "Recipe | None":
        """Return what to try next, if a summary overflowed or leaves many rows to exact sums."""
        if summary is None:
            return replace(self, stretch=self.stretch * 1e6) if self.stretch < 1e29 else None
        finer = self._with_leaves(4 * self.chunk_leaves)
        pays = summary.cost > finer.chunk_leaves / 2
        return finer if pays and finer.chunk_leaves > 1.5 * self.chunk_leaves else None

    def is_repaid_by(self, summary: Summary | None) -> bool:
        """Exact sums can use a distance twice, and their kernels are faster."""
        return summary is not None and summary.cost < self.exact_cost / 3

    def _with_leaves(self, leaves: int) -> "Recipe":
        return replace(self, chunk_leaves=min(leaves, self.exact_cost // 4))


def memory_for(recipes: Collection[Recipe], threads: int) -> int:
    """Return the bytes that a process needs to make some summaries and to hold them."""
    task = max((recipe.task_bytes for recipe in recipes), default=0)
    return sum(recipe.model_bytes for recipe in recipes) + threads * task


class Summariser:
    """Holds each cluster's `Summary`, or None where exact sums are as cheap."""

    def __init__(
        self,
        recipes: dict[int, Recipe],
        pools: Pools,
        metric: Metric,
        members: Staged,
        runner: Runner,
        spare_bytes: int,
    ) -> None:
        self.recipes, self.pools, self.runner = dict(recipes), pools, runner
        self.rows = runner.share(metric), members.layout
        self.room = memory_for(recipes.values(), runner.machine.threads) + spare_bytes
        self.summaries, self.pairs = np.full(members.points.k, None), 0

    @property
    def clusters(self) -> list[int]:
        """Those that have a summary."""
        return np.flatnonzero(self.summaries).tolist()

    def summarise(self, clusters: list[int]) -> None:
        """Summarise some clusters, again and more finely while that pays and fits in memory."""
        while recipes := [self.recipes[c] for c in clusters]:
            clusters = []
            for recipe, summary in zip(recipes, self._follow(recipes), strict=True):
                c, another = recipe.cluster, recipe.after(summary)
                self.summaries[c] = summary if recipe.is_repaid_by(summary) else None
                if another is not None and self._fits(another):
                    self.recipes[c] = another
                    clusters.append(c)

    def tighten(self, values: Rows, met: np.ndarray) -> None:
        """Refine the clusters that some rows were too far off with; row i met the clusters met[i].

        Each call cuts an allowance, so at worst no row is sure of it, and the cluster is exact.
        """
        clusters = np.intersect1d(met, self.clusters).tolist() or self.clusters
        for c in clusters:
            self.recipes[c] = replace(self.recipes[c], allowed=self.recipes[c].allowed * TIGHTENING)
            self.pools = self.pools.led_by(c, values[np.flatnonzero((met == c).any(axis=1))])
        self.summarise(clusters)

    def _fits(self, recipe: Recipe) -> bool:
        recipes = self.recipes | {recipe.cluster: recipe}
        return memory_for(recipes.values(), self.runner.machine.threads) <= self.room

    def _follow(self, recipes: list[Recipe]) -> list[Summary | None]:
        pools = self.runner.share(self.pools)
        found = self._per_cluster("splitting", recipes, _split, self.rows, _merge, pools)
        fine = self.runner.share({r.cluster: f for r, f in zip(recipes, found, strict=True)})
        self.pairs += sum(r.size * f.probes.shape[0] for r, f in zip(recipes, found, strict=True))
        return self._per_cluster("probing", recipes, _probe, (*self.rows, fine), _calibrate, fine)

    def _per_cluster(
        self,
        name: str,
        recipes: list[Recipe],
        task: Callable[..., object],
        given: tuple[object, ...],
        gather: Callable[..., T],
        shared: object,
    ) -> list[T]:
        """Run `task(*given, recipe, span)` for each span, and `gather(shared, recipe, *those)`."""
        spans = Step(name, task, [(*given, r, span) for r in recipes for span in r.spans])
        ends = np.cumsum([0, *(len(recipe.spans) for recipe in recipes)]).tolist()
        calls, work = [(shared, r) for r in recipes], [r.size for r in recipes]
        needs, results = [range(*span) for span in pairwise(ends)], dict[int, T]()
        step = Step(f"{name} clusters", gather, calls, work, spans, needs)
        self.runner.each(step, results.__setitem__)
        return [results[number] for number in range(len(recipes))]


@np.errstate(all="ignore")  # what overflows is of no use, and is found out by `probes_among`
def _split(metric: Metric, members: Grouped, recipe: Recipe, span: tuple[int, int]) -> Leaves:
    first = int(members.edges[recipe.cluster])
    # Short runs of rows, since scratch is read by the chunk.
    count = max(16, 4 * recipe.axes // RUN_ROWS)
    runs = first + (recipe.size - RUN_ROWS) * np.arange(count) // count
    sample = members.take(np.unique(runs[:, None] + np.arange(RUN_ROWS)))
    frame = Frame.of(metric.prepare(sample).values, recipe.axes)
    frame = replace(frame, unit=frame.unit * recipe.stretch)
    rows = math.ceil(recipe.size / recipe.chunks)
    chunks = map(metric.prepare, members.batches(first + span[0], first + span[1], rows))
    parts = [Leaves.of(frame, chunk.values, chunk.weights, recipe.chunk_leaves) for chunk in chunks]
    return Leaves.joined(parts).merged(recipe.leaves)


@np.errstate(all="ignore")
def _merge(pools: Pools, recipe: Recipe, *parts: Leaves) -> Fine:
    leaves, pool = Leaves.joined(parts).merged(recipe.leaves), pools.of(recipe.cluster)
    return Fine(leaves, pool, pool[probes_among(leaves, pool)])


def _probe(
    metric: Metric, members: Grouped, fine: dict[int, Fine], recipe: Recipe, span: tuple[int, int]
) -> np.ndarray:
    first, values = int(members.edges[recipe.cluster]), fine[recipe.cluster].probes
    total = np.zeros(values.shape[0])
    probes = Batch(values, np.zeros(len(total), np.int32), np.ones(len(total)))
    for batch in members.batches(first + span[0], first + span[1]) if len(total) else ():
        total += metric.sums(probes, metric.prepare(batch))[0][0]
    return total


def _calibrate(fine: dict[int, Fine], recipe: Recipe, *sums: np.ndarray) -> Summary | None:
    leaves, pool, probes = fine[recipe.cluster]
    if probes.shape[0] < RANDOM_PROBES:
        return None
    exact = np.sum(sums, axis=0) / leaves.weights.sum()
    return Summary.of(leaves, recipe.exact_cost, pool, probes, exact, recipe.allowed)
