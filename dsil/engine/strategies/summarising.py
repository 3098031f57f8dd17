"""Make summaries of clusters: one pass cuts them into leaves, and one sums their probes exactly."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from dsil import planning
from dsil.engine.layouts import Grouped
from dsil.engine.runner import Runner, Step
from dsil.engine.staging import Staged
from dsil.engine.strategies.checking import Pools, pool_size
from dsil.inputs.source import Rows
from dsil.metrics.base import Batch, Metric
from dsil.metrics.frames import Frame
from dsil.metrics.leaves import Leaves
from dsil.metrics.summaries import RANDOM_PROBES, Summary, probes_among

SHARE = 0.7
"""Of the tolerance, for the relative error of each mean. a and b seldom both come near it."""
CHUNK_VALUES, CHUNKS_PER_TASK = 2**21, 8
CHUNK_SHRINKAGE = 8, 64
"""A chunk has from so many to so many rows for each of its leaves, whatever its width."""
FRAME_RUNS, FRAME_RUN_ROWS = 16, 16

Fine = tuple[Leaves, Rows, Rows]
"""A cluster's finest leaves, its pool and its probes."""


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

    @classmethod
    def of(
        cls, cluster: int, size: int, d: int, sparse_row_bytes: int | None, tolerance: float
    ) -> "Recipe":
        leaves = min(size // 4, max(256, round(1 / tolerance)))
        return cls(cluster, size, d, sparse_row_bytes, SHARE * tolerance, leaves)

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
        if self.sparse_row_bytes is not None:  # with the basis of the sketch
            leaves = min(3 * leaves, self.size * self._row_bytes) + 2**18
        return 3 * leaves + 2 * pool_size(self.size) * self._row_bytes

    @property
    def task_bytes(self) -> int:
        sketch = 0 if self.sparse_row_bytes is None else 1024
        return self.size // self.chunks * (4 * self._row_bytes + sketch + 64)

    @property
    def _row_bytes(self) -> int:
        return 2 * self.sparse_row_bytes if self.sparse_row_bytes else 4 * self.d

    def finer(self, summary: Summary | None) -> "Recipe | None":
        """Return a recipe for more leaves, if a summary leaves too many rows to exact sums."""
        leaves = min(self.size // 4, 4 * self.chunk_leaves)
        if summary is None or leaves < 1.5 * self.chunk_leaves or summary.cost < leaves / 2:
            return None
        return replace(self, chunk_leaves=leaves)

    def is_repaid_by(self, summary: Summary | None) -> bool:
        return summary is not None and summary.cost < self.size / 2


def summarise(
    recipes: list[Recipe], pools: Pools, metric: Metric, members: Staged, runner: Runner
) -> tuple[list[Summary | None], int]:
    """Return a summary by each recipe, None where float32 cannot hold one, and the pairs summed."""
    parts = [(recipe, span) for recipe in recipes for span in recipe.spans]
    ends = np.cumsum([0, *(len(recipe.spans) for recipe in recipes)]).tolist()
    needs = [range(*span) for span in pairwise(ends)]
    rows = runner.share(metric), members.layout

    def run(name: str, task: Any, gather: Any, given: tuple[object, ...], shared: object) -> Any:
        """Call a task for each span, and gather each cluster's results."""
        first = Step(name, task, [(*given, *part) for part in parts])
        calls, results = [(shared, recipe) for recipe in recipes], dict[int, Any]()
        work = [recipe.size for recipe in recipes]
        runner.each(
            Step(f"{name} clusters", gather, calls, work, first, needs), results.__setitem__
        )
        return {recipe.cluster: results[number] for number, recipe in enumerate(recipes)}

    fine = run("splitting", _split, _merge, rows, runner.share(pools))
    shared = runner.share(fine)
    summaries = run("probing", _probe, _calibrate, (*rows, shared), shared)
    pairs = sum(recipe.size * fine[recipe.cluster][2].shape[0] for recipe in recipes)
    return list(summaries.values()), pairs


@np.errstate(all="ignore")  # what overflows is of no use, and is found out by `probes_among`
def _split(metric: Metric, members: Grouped, recipe: Recipe, span: tuple[int, int]) -> Leaves:
    first = int(members.edges[recipe.cluster])
    # Short runs of rows, since scratch is read by the chunk.
    runs = first + (recipe.size - FRAME_RUN_ROWS) * np.arange(FRAME_RUNS) // FRAME_RUNS
    sample = members.take(np.unique(runs[:, None] + np.arange(FRAME_RUN_ROWS)))
    frame, rows = Frame.of(metric.prepare(sample).values), math.ceil(recipe.size / recipe.chunks)
    chunks = map(metric.prepare, members.batches(first + span[0], first + span[1], rows))
    parts = [Leaves.of(frame, chunk.values, chunk.weights, recipe.chunk_leaves) for chunk in chunks]
    return Leaves.joined(parts).merged(recipe.leaves)


@np.errstate(all="ignore")
def _merge(pools: Pools, recipe: Recipe, *parts: Leaves) -> Fine:
    leaves, pool = Leaves.joined(parts).merged(recipe.leaves), pools.of(recipe.cluster)
    return leaves, pool, pool[probes_among(leaves, pool)]


def _probe(
    metric: Metric, members: Grouped, fine: dict[int, Fine], recipe: Recipe, span: tuple[int, int]
) -> np.ndarray:
    first, values = int(members.edges[recipe.cluster]), fine[recipe.cluster][2]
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
    return Summary.of(leaves, recipe.size, pool, probes, exact, recipe.allowed)
