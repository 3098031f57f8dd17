"""Euclidean distance in two or three dimensions, by a tree where both sides are large."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from dsil.kernels.multipole import tree_sums
from dsil.metrics.base import Batch
from dsil.metrics.tiled import TiledEuclidean

POINT_COSTS = {2: 4_000, 3: 10_000}
"""By the number of features: a tree's time for one row or member, in distances."""


def tree_pays(rows: float, members: float, d: int) -> bool:
    """Tell whether a tree takes less time than every distance from rows to members."""
    return d in POINT_COSTS and rows * members > POINT_COSTS[d] * (rows + members)


@dataclass(kw_only=True, repr=False)
class TreeEuclidean(TiledEuclidean):
    algorithm = "multipole tree"

    @classmethod
    def of(cls, metric: TiledEuclidean) -> Self:
        return cls(**{field.name: getattr(metric, field.name) for field in fields(metric)})

    def sums(
        self, rows: Batch, members: Batch, need: np.ndarray | None = None
    ) -> tuple[np.ndarray, int]:
        if len(members.edges) > 2 or not tree_pays(len(rows), len(members), rows.values.shape[1]):
            return super().sums(rows, members, need)
        sums, pairs = tree_sums(rows.values, members.values, members.weights)
        return sums[None], pairs

    def within(self, rows: Batch) -> tuple[np.ndarray, int]:
        half = len(rows) / 2  # tiles use each distance twice
        if not tree_pays(half, half, rows.values.shape[1]):
            return super().within(rows)
        return tree_sums(rows.values, rows.values, rows.weights)
