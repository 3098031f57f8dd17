"""Bounds for Manhattan distances, which leave most rows their own cluster and one other."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dsil.kernels import knots, race
from dsil.kernels.jit import frozen
from dsil.metrics.base import Batch, Metric
from dsil.metrics.bounds import Bounds


def spread_knots(sample: np.ndarray, count: int) -> np.ndarray:
    """Return quantiles of each column, (d, count), closer together in the tails."""
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    places = np.round(shares * (len(sample) - 1)).astype(int)
    return np.array(np.sort(sample, axis=0)[places].T, float, order="C")


@dataclass(frozen=True, repr=False)
class KnotBounds(Bounds):
    """Between two knots, a mean gap is at most the chord, and at least that less a sag."""

    knots: np.ndarray
    """(k, d, knots), the same for all clusters."""
    means: np.ndarray
    """The mean gap from each knot to the members, (k, d, knots)."""
    sags: np.ndarray
    """(k, d, knots + 1): before the first knot, between knots, and after the last."""

    @classmethod
    def at(cls, points: np.ndarray, batches: Iterable[Batch], first: int, count: int) -> Self:
        """Summarise `count` whole clusters from the code `first`, at some knots, (d, knots)."""
        bins = np.zeros((count, len(points), points.shape[1] + 1, 3))
        for batch in batches:
            places = (batch.codes - first).astype(np.int32)
            knots.add_bins(
                frozen(batch.values), places, frozen(batch.weights), frozen(points), bins
            )
        bins /= bins[:, :1, :, :1].sum(axis=2, keepdims=True)
        share, to_left, to_right = np.moveaxis(bins, 3, 0)
        # Only positive terms are added, so a far knot costs the near ones no precision.
        below = _gaps(points, share[..., :-1], to_right[..., :-1])
        above = _gaps(-points[:, ::-1], share[..., :0:-1], to_left[..., :0:-1])[..., ::-1]
        sags = to_left * (to_right / (np.abs(to_left) + np.abs(to_right)).clip(5e-324))
        sags[..., 0], sags[..., -1] = to_right[..., 0], to_left[..., -1]
        return cls(np.broadcast_to(points, below.shape), below + above, 2 * sags)

    def screen(self, metric: Metric, rows: Batch) -> tuple[np.ndarray, np.ndarray]:
        need, upper = np.empty((len(self.means), len(rows)), bool), np.empty(len(rows))
        values, codes = frozen(rows.values), frozen(rows.codes)
        knots.screen(values, codes, frozen(self.knots[0]), *self._tables, race.MARGIN, need, upper)
        return need, upper

    def lower(self, metric: Metric, values: np.ndarray, cluster: int) -> np.ndarray:
        return np.zeros(len(values))  # the screen has left hardly a cluster that could lose

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        k, d, count = self.means.shape
        padded = np.pad(self.means, [(0, -k % knots.LANES), (0, 0), (0, 1)])
        by_knot = np.moveaxis(padded.reshape(-1, knots.LANES, d, count + 1), 1, 3)
        return frozen(by_knot), frozen(self.sags.max(axis=0))


def _gaps(points: np.ndarray, share: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Return the gaps from each knot to the members below it, given those to the bin before it."""
    steps = nearest.copy()
    steps[..., 1:] += np.cumsum(share, axis=2)[..., :-1] * np.diff(points)
    return np.cumsum(steps, axis=2)
