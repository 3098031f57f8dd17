"""Sizes in, blocks and projected memory out. Nothing here knows Dask, Zarr or a metric."""

import math
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, pairwise, product

import numpy as np

from dsil.errors import InputError

MB = 10**6
INTERPRETER = 330 * MB
"""Python with NumPy, Numba's compiler, Dask, Zarr and a file format's library loaded."""
CLIENT_BYTES_PER_ROW = 48
"""The results (32), the labels as given, and the grouped order."""
WORKER_BYTES_PER_ROW = 4
TASK_UNITS, TASK_EXTRA = 9, 16 * MB
"""A task holds a few copies of a batch of rows and of members, and one table of sums."""
SMALLEST_UNIT, LARGEST_UNIT = MB // 4, 16 * MB

BLOCK_ROWS = 2**15
LONGEST_BLOCK = 1e13
"""The most work in a block: a minute or two."""
MAX_PARTNERS = 40
MAX_PAIR_TASKS = 20_000
"""A scheduler spends up to a millisecond on each."""
MAX_SHARED_SUMS = 2**23
"""The most sums that cross-cluster pair tasks may leave waiting for their blocks."""


@dataclass(frozen=True)
class Tuning:
    """Thresholds that trade overhead against work, which is counted in pairs x features.

    None of them changes an exact value. Tests lower them, to take the paths of large jobs.
    """

    tiny_job: float = 4e8
    """Less work takes less time than starting threads."""
    one_task_job: float = 5e9
    """Less work takes one worker less time than a graph's round trips take a cluster."""
    shortest_block: float = 2e9
    shortest_pair_task: float = 5e7
    duplicates_job: float = 2e10
    """Less work does not repay the search for equal rows."""
    tree_job: float = 1e11
    """Less work does not repay loading the tree's kernels."""
    one_call: int = 2048
    """Up to this many members in all, one call sums every cluster."""
    large_cluster: int = 256
    """Above this size a cluster gets calls of its own, with just the rows that need it."""
    summarised_cluster: int = 4096
    """A smaller cluster is summed exactly, whatever the tolerance."""
    trial_rows: int = 200_000
    batch_rows: int | None = None
    block_rows: int | None = None
    in_memory: bool | None = None
    """These three replace what the planner would work out."""


TUNING = ContextVar("tuning", default=Tuning())  # noqa: B039


@dataclass(frozen=True)
class Machine:
    """What the job may use."""

    memory: int
    """Bytes per process."""
    threads: int
    """Tasks at a time in one process."""
    processes: int = 1
    remote: bool = False
    """Whether the tasks run outside the client's process."""
    tuning: Tuning = field(default_factory=TUNING.get)

    @property
    def slots(self) -> int:
        return self.threads * self.processes


@dataclass(frozen=True)
class Demand:
    """What the job needs."""

    rows: int
    row_bytes: int
    """Of a row as stored."""
    working_row_bytes: int
    """Of a row in a task, with its share of the task's tables."""
    model_bytes: int = 0
    """Centroids and bounds, which every process holds."""
    largest_unit: int = LARGEST_UNIT
    client_bytes: int = 0
    """What the client holds beside this job's own rows, such as other candidates' results."""

    @property
    def smallest_unit(self) -> int:
        return max(SMALLEST_UNIT, 16 * self.working_row_bytes)


@dataclass(frozen=True)
class Sizing:
    """How the job fits the machine."""

    in_memory: bool
    """Whether each process can hold a copy of all features."""
    batch_rows: int
    """How many rows a task works on at a time."""
    shuffle_rows: int
    """How many rows a task may hold while grouping them through scratch."""
    peak: int
    spare: int
    """Bytes that are still free at the peak."""


def smallest_budget(demand: Demand, machine: Machine) -> int:
    client = demand.rows * CLIENT_BYTES_PER_ROW + demand.client_bytes
    held = demand.rows * WORKER_BYTES_PER_ROW if machine.remote else client
    per_task = TASK_EXTRA + TASK_UNITS * demand.smallest_unit
    return INTERPRETER + held + demand.model_bytes + machine.threads * per_task


def size(demand: Demand, machine: Machine) -> Sizing:
    """Fit a job to a memory budget, or refuse with the smallest budget that works."""
    smallest = smallest_budget(demand, machine)
    if machine.memory < smallest:
        raise InputError(
            f"a memory budget of {machine.memory // MB} MB per process cannot work for this job "
            f"with {machine.threads} thread(s) each. The smallest that can is "
            f"{math.ceil(smallest / MB)} MB"
        )
    units, least = machine.threads * TASK_UNITS, demand.smallest_unit
    fixed = smallest - units * least
    free = machine.memory - fixed
    # A worker has two copies for a moment, while it sends or receives one.
    data = demand.rows * demand.row_bytes * (2 if machine.remote else 1)
    most = max(least, min(demand.largest_unit, demand.rows * demand.working_row_bytes))
    in_memory = data + units * max(least, most // 4) <= free
    held = data if in_memory else 0
    unit = min(most, (free - held) // units)
    shuffle = 0 if in_memory else min(256 * MB, free // (4 * machine.threads))
    peak = fixed + held + max(units * unit, 4 * machine.threads * shuffle)
    rows = machine.tuning.batch_rows
    return Sizing(
        in_memory if machine.tuning.in_memory is None else machine.tuning.in_memory,
        batch_rows=rows or max(1, unit // demand.working_row_bytes),
        shuffle_rows=3 * rows if rows else max(1, shuffle // (demand.row_bytes + 24)),
        peak=peak,
        spare=free - held - units * unit,
    )


@dataclass(frozen=True)
class Blocks:
    """Block i is rows `cuts[i]` to `cuts[i + 1]` of the stage, and the unit of checkpointing.

    A pair (i, j) of blocks, each within one cluster, gets a task that evaluates their distances
    once for both. Block i's own task then skips block j. Blocks of different clusters are paired
    only if all blocks of those clusters are.
    """

    cuts: list[int]
    pairs: list[tuple[int, int]]

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def span(self, block: int) -> tuple[int, int]:
        return self.cuts[block], self.cuts[block + 1]

    @property
    def pairs_saved(self) -> float:
        """How many distances the pair tasks spare by using each for both its ends."""
        rows = np.diff(self.cuts).astype(float)
        return sum(rows[i] * rows[j] / (1 + (i == j)) for i, j in self.pairs)


def block_rows(n: int, work_per_row: float, share: float, machine: Machine) -> int:
    """Return a block size that gives every slot several tasks, none too short or too long.

    `work_per_row` is that of all members, of which a row may need as little as `share`.
    """
    tuning, slots = machine.tuning, machine.slots
    shortest = max(tuning.shortest_block / work_per_row, min(2048, n / (2 * slots)))
    longest = min(BLOCK_ROWS, max(2048, LONGEST_BLOCK / (work_per_row * share)))
    return tuning.block_rows or math.ceil(max(shortest, min(longest, n / max(16, 4 * slots))))


def even_blocks(n: int, rows: int, edges: np.ndarray | None = None) -> Blocks:
    """Cut n rows into blocks of about `rows`, at the given edges if there are any."""
    cuts = np.linspace(0, n, math.ceil(n / rows) + 1).round().astype(int)
    if edges is not None:
        cuts = np.unique(edges[np.searchsorted(edges, cuts)])
    return Blocks(cuts.tolist(), [])


def cluster_blocks(
    sizes: np.ndarray, rows: int, apart: np.ndarray, tall: tuple[int, int] = (0, 0)
) -> Blocks:
    """Cut grouped rows into blocks, and pair up those of one cluster.

    Large clusters, and those listed in `apart`, share no block with another. `tall` is a size of
    cluster, and the larger size of block that such clusters get.
    """
    edges = np.concatenate(([0], np.cumsum(sizes)))
    alone = sizes >= max(min(1024, rows), rows // 4)
    alone[apart] = True
    starts_block = np.diff(edges[:-1] // rows, prepend=-1) > 0
    starts_block |= alone | np.roll(alone, 1)
    cuts: list[int] = []
    whole_clusters = []
    for c in np.flatnonzero(starts_block).tolist():
        most = max(rows, tall[1] if sizes[c] >= tall[0] else 0)
        starts = even_blocks(sizes[c], most).cuts[:-1] if alone[c] else [0]
        if alone[c]:
            whole_clusters.append(range(len(cuts), len(cuts) + len(starts)))
        cuts += [int(edges[c]) + start for start in starts]
    cuts.append(int(edges[-1]))

    pairs: list[tuple[int, int]] = []
    team = min(MAX_PARTNERS, max(1, 2 * MAX_PAIR_TASKS // len(cuts)))
    for blocks in whole_clusters:
        for low, high in pairwise(even_blocks(len(blocks), team).cuts):
            pairs += combinations_with_replacement(blocks[low:high], 2)
    return Blocks(cuts, pairs)


def pair_clusters(blocks: Blocks, sizes: np.ndarray, gains: dict[tuple[int, int], float]) -> Blocks:
    """Add the pairs of blocks of clusters that are cheaper done in full, once, than from each side.

    `gains` has the share of two clusters' distances that this spares. Each has blocks of its own.
    """
    if not gains:
        return blocks
    firsts = np.searchsorted(blocks.cuts, np.concatenate(([0], np.cumsum(sizes)))).tolist()
    pairs, partners, room = list(blocks.pairs), Counter[int](), MAX_SHARED_SUMS
    for c, e in sorted(gains, key=lambda pair: -gains[pair] * sizes[pair[0]] * sizes[pair[1]]):
        ours, theirs = range(firsts[c], firsts[c + 1]), range(firsts[e], firsts[e + 1])
        sums = sizes[c] * len(theirs) + sizes[e] * len(ours)
        most = max(partners[c], partners[e]) + len(ours) + len(theirs)
        if most <= MAX_PARTNERS and sums <= room:
            pairs += product(ours, theirs)
            partners.update({c: len(theirs), e: len(ours)})
            room -= sums
    return Blocks(blocks.cuts, pairs)


def axes_per_cluster(sizes: np.ndarray, d: int, spare_bytes: int) -> np.ndarray:
    """Return how many principal axes pay for themselves in each cluster's bound.

    -1 says that even finding them costs more than the sums that they could save.
    """
    affordable = min(spare_bytes // 4, 64 * MB) // (8 * d * len(sizes))
    ranks = np.minimum(sizes // 32, min(d, affordable, 64))
    ranks[sizes < 256] = 0
    worthwhile = (sizes >= 32) & (8 * np.minimum(sizes, d) < sizes.sum())
    fits = 40 * np.minimum(sizes, d) ** 2 <= max(spare_bytes // 2, TASK_EXTRA)
    return np.where(worthwhile & fits, ranks, -1)
