import re
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsil import InputError, planning


@given(
    st.integers(10, 10**8),
    st.integers(1, 4000),
    st.integers(1, 64),
    st.booleans(),
    st.integers(0, 10**10),
)
def test_the_smallest_budget_works_and_the_peak_stays_within_any(n, d, threads, remote, more):
    demand = planning.Demand(n, 4 * d, 8 * d + 32)

    def sized(memory):
        return planning.size(demand, planning.Machine(memory, threads, remote=remote))

    with pytest.raises(InputError) as refusal:
        sized(1)
    smallest = int(re.search(r"can is (\d+) MB", str(refusal.value))[1]) * planning.MB
    with pytest.raises(InputError):
        sized(smallest - planning.MB)
    for memory in smallest, smallest + more:
        assert sized(memory).peak <= memory
        assert sized(memory).batch_rows >= 16


@given(
    st.lists(st.integers(1, 30) | st.integers(1, 60_000), min_size=2, max_size=25),
    st.integers(256, 9000),
)
def test_blocks_cover_the_rows_and_pairs_cover_whole_clusters(sizes, rows):
    sizes = np.array(sizes)
    blocks = planning.cluster_blocks(sizes, rows, np.arange(len(sizes)))
    gains = dict.fromkeys(combinations(range(len(sizes)), 2), 1.0)
    blocks = planning.pair_clusters(blocks, sizes, gains)
    assert (blocks.cuts[0], blocks.cuts[-1]) == (0, sizes.sum())
    assert 0 < np.diff(blocks.cuts).min() <= np.diff(blocks.cuts).max() <= 2 * rows
    assert len(set(blocks.pairs)) == len(blocks.pairs)

    codes = np.repeat(np.arange(len(sizes)), sizes)
    covered, partners = Counter(), Counter()
    for i, j in blocks.pairs:
        left, right = (codes[slice(*blocks.span(block))] for block in (i, j))
        assert (left[0], right[0]) == (left[-1], right[-1])
        covered[left[0], right[0]] += len(left) * len(right)
        partners.update({i, j})
    assert all(count == sizes[c] * sizes[e] for (c, e), count in covered.items() if c != e)
    assert max(partners.values(), default=0) <= planning.MAX_PARTNERS


def test_a_huge_job_keeps_its_graph_small():
    n = 10**8
    rows = planning.block_rows(n, 56 * n, 0.083, planning.Machine(10**10, 1, 1000))
    blocks = planning.cluster_blocks(np.full(30, n // 30), rows, np.arange(30))
    assert 2000 < len(blocks) < len(blocks.pairs) < 1.2 * planning.MAX_PAIR_TASKS
