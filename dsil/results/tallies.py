"""Totals over a result's rows, a slice at a time, so that their memory does not grow with n."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

STEP = 2**16
"""Rows whose temporaries stay in a core's cache."""


class Tally(NamedTuple):
    """For each key: its points, the sum of their s, and how many of them are below 0."""

    points: np.ndarray
    total: np.ndarray
    negative: np.ndarray


@dataclass(frozen=True)
class Points:
    """The silhouettes `s` of rows in the clusters `codes`, or in none where the code is -1."""

    s: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None

    def slices(self, *others: np.ndarray, least: int = 0) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield s, codes, weights and other per-row arrays, for the rows in a cluster."""
        step = max(STEP, least)
        ones = np.ones(min(step, len(self.s)))
        for start in range(0, len(self.s), step):
            part = slice(start, start + step)
            s, codes = self.s[part], self.codes[part]
            weights = ones[: len(s)] if self.weights is None else self.weights[part]
            arrays = s, codes, weights, *(other[part] for other in others)
            if codes.min() < 0:
                kept = np.flatnonzero(codes >= 0)
                arrays = tuple(array[kept] for array in arrays)
            yield arrays

    def tally(self, keys: np.ndarray, size: int) -> Tally:
        """Add up the rows by their keys, which run from 0 to `size` - 1."""
        sums = np.zeros((3, size))
        for s, _, weights, key in self.slices(keys, least=size):
            sums += _sums(key.astype(np.intp), size, weights, weights * s, weights * (s < 0))
        return Tally(*sums)

    def pairs(self, neighbors: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        """Return the clusters and neighbours that occur together, their points and sum of s."""
        every_pair = k * k <= STEP
        pairs = np.arange(k * k if every_pair else 0)
        sums = np.zeros((2, len(pairs)))
        for s, codes, weights, neighbor in self.slices(
            neighbors, least=0 if every_pair else 64 * k
        ):
            pair = codes * np.intp(k) + neighbor
            if every_pair:
                sums += _sums(pair, k * k, weights, weights * s)
            else:
                pairs, pair = np.unique(np.append(pairs, pair), return_inverse=True)
                sums = _sums(pair, len(pairs), *np.hstack([sums, [weights, weights * s]]))
        occurs = sums[0] > 0
        return *np.divmod(pairs[occurs], k), *sums[:, occurs]

    def lowest(self, n: int) -> np.ndarray:
        """Return the n rows with the lowest s, in that order; the earlier one where they tie."""
        rows, bar, step = np.empty(0, np.intp), np.inf, max(STEP, n)
        for start in range(0, len(self.s) if n else 0, step):
            rows = np.append(rows, start + np.flatnonzero(self.s[start : start + step] < bar))
            rows = rows[np.argsort(self.s[rows], kind="stable")[:n]]
            if len(rows) == n:
                bar = self.s[rows[-1]]
        return rows


def points_by(keys: np.ndarray, size: int, weights: np.ndarray | None) -> np.ndarray:
    """Return the points that have each key, in a cluster or not. The key -1 is none."""
    parts = Points(keys, keys, weights).slices(least=size)
    return sum((np.bincount(key, weight, size) for _, key, weight in parts), np.zeros(size))


def ratio(amounts: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return amounts per point; NaN where there are no points."""
    return np.divide(amounts, points, out=np.full(len(points), np.nan), where=points > 0)


def whole_if_possible(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.int64) if (counts % 1 == 0).all() else counts


def _sums(keys: np.ndarray, size: int, *columns: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(keys, column, size) for column in columns], float)
