"""Squared Euclidean distances, whose sums follow from centroids."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dsil.metrics.base import Batch, Metric
from dsil.metrics.centroids import Centroids


@dataclass(kw_only=True, repr=False)
class Squares(Metric):
    """The mean is the squared distance to the centroid, plus the spread."""

    algorithm = "closed form from centroids"
    pairwise = False
    degree = 2

    def sums(
        self, rows: Batch, members: Batch, need: np.ndarray | None = None
    ) -> tuple[np.ndarray, int]:
        # Centroids are dense even where rows are not, so take no more than fit beside the rows.
        step = max(1, max(2**18, rows.values.size, members.values.size) // rows.values.shape[1])
        parts = []
        for start, stop in pairwise([*members.edges[:-1:step], len(members)]):
            centroids = Centroids.of(members.part(start, stop))
            parts.append(self.means(rows, centroids))
            parts[-1] *= centroids.weight[:, None]
        return parts[0] if len(parts) == 1 else np.vstack(parts), 0

    def means(self, rows: Batch, centroids: Centroids) -> np.ndarray:
        """Return the mean distances, (clusters, rows)."""
        means = centroids.squares(rows.values)
        means += centroids.spread[:, None]
        return means
