"""Mean Euclidean distances to a cluster from its leaves, each with a likely bound on its error.

With the sums U, F and G of w sqrt(m) times 1, r / m and (r / m)^2, the mean distance is U - y F,
for some y from 0 to 1: by Jensen's inequality, since sqrt(m - r) >= sqrt(m) - r / sqrt(m). y is
fitted to rows that were summed exactly, the probes. docs/tolerance.md has the whole method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsil.inputs.source import Rows
from dsil.metrics.frames import RANDOM_AXES, Frame
from dsil.metrics.leaves import Leaves

RANDOM_PROBES, HARD_PROBES = 192, 64
FEWEST_LEAVES = 32
SIGMAS = 3.5
"""A bound is the probes' largest error, and no less than so many times their usual one."""
GRAIN_SHARE = 0.24
"""A hidden lump is rare and seldom does its worst, so it may take several times the allowance."""
ROUNDING = 1e-6
FARTHEST = 1e15
"""In a frame's unit. The square of a larger distance may overflow float32."""
STRETCH_VALUES = 2**18
"""So many values of rows are taken through all steps at a time, to stay in the cache."""


class Terms(NamedTuple):
    """What leaves say of some points, in the frame's unit."""

    upper: np.ndarray
    slack: np.ndarray
    """F, the most by which the mean distance can be below `upper`."""
    rounding: np.ndarray
    features: np.ndarray
    """(6, points): what y is a linear function of."""


@dataclass(frozen=True, repr=False)
class Reader:
    """Leaves, made ready to be summed."""

    frame: Frame
    size: int
    sums: Callable[[Rows], np.ndarray]
    scatter: np.ndarray | None

    @classmethod
    def of(cls, leaves: Leaves) -> "Reader":
        total = leaves.weights.sum()
        sums = leaves.frame.summer(leaves.centres, leaves.squares, leaves.weights / total)
        scatter = np.asarray(leaves.scatter / total, np.float32)
        return cls(leaves.frame, len(leaves), sums, scatter if scatter.ndim else None)

    def terms(self, points: Rows) -> Terms:
        upper, slack, second = self.sums(points)
        features = np.zeros((6, len(upper)))
        divisor = slack.clip(1e-30)
        features[:3] = np.ones(len(upper)), second / divisor, slack / upper
        if self.scatter is not None:
            sketch = self.frame.sketch(points, RANDOM_AXES)
            inside = np.einsum("ij,ij->i", sketch @ self.scatter, sketch) / upper**2
            features[3:] = inside, inside * features[1], inside / (upper * divisor)
        return Terms(upper, slack, self.frame.rounding(points) + ROUNDING * upper, features)


@dataclass(frozen=True, repr=False)
class Level:
    """Leaves, with the correction that the probes call for."""

    reader: Reader
    grain: float
    coefficients: np.ndarray
    whitening: np.ndarray
    miss: float
    """The relative error, for a row whose `_risk` is 1."""

    @classmethod
    def of(cls, leaves: Leaves, probes: Rows, exact: np.ndarray, allowed: float) -> "Level":
        """Fit y to points with these exact mean distances, for the least relative error."""
        reader = Reader.of(leaves)
        upper, slack, rounding, features = reader.terms(probes)
        design, target = features * (slack / upper), 1 - exact / upper
        whitening = _whitening(design)
        coefficients = whitening.T @ (whitening @ design @ target)
        # Each probe is judged as if it had not been in the fit.
        errors = (np.abs(target - coefficients @ design) - rounding / upper).clip(0)
        errors /= (1 - _leverage(whitening, design)).clip(1e-9)
        whitening = _whitening(features)
        leverage = _leverage(whitening, features)
        risks = _risk(features, leverage / (1 - leverage).clip(1e-9)).clip(1e-30)
        misses = errors / risks
        usual = math.sqrt(np.average(misses**2, weights=features[2].clip(1e-30)))
        miss = max(misses[errors > allowed / 8].max(initial=0), SIGMAS * usual, allowed / 16)
        grain = leaves.grain / leaves.weights.sum()
        return cls(reader, grain, coefficients, whitening, miss)

    def means(self, points: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean distances and their relative error bounds, NaN where nothing holds."""
        upper, slack, rounding, features = self.reader.terms(points)
        means = upper - slack * (self.coefficients @ features).clip(0, 1)
        likely = upper * self.miss * _risk(features, _leverage(self.whitening, features))
        errors = np.minimum(np.maximum(likely, GRAIN_SHARE * self.grain), slack) + rounding
        return means, errors / means.clip(0)


@dataclass(frozen=True, repr=False)
class Summary:
    """One cluster's levels, the coarsest first. A row goes on to the next until it is sure."""

    levels: list[Level]
    allowed: float
    """The relative error that a mean distance may have."""
    cost: float
    """In leaves per row that asks, with the exact sums for the rows that no level is sure of."""

    @classmethod
    def of(
        cls, fine: Leaves, size: int, pool: Rows, probes: Rows, exact: np.ndarray, allowed: float
    ) -> "Summary":
        """Return the cheapest summary that can be made of a cluster's finest leaves.

        size : what a row's exact sum costs, in leaves
        pool : some of the rows that will ask for their mean distance to it
        probes, exact : rows, and their exact mean distances to it
        """
        frame = fine.frame
        with np.errstate(all="ignore"):
            pool, probes, exact = frame.points(pool), frame.points(probes), exact / frame.unit
            finest = Level.of(fine, probes, exact, allowed)
            means, errors = finest.means(pool)
            hopeless = ~(errors <= allowed)
            best = cls([finest], allowed, len(fine) + size * hopeless.mean())
            # With fewer leaves than this, the grain alone would leave most rows unsure.
            radius = np.average(np.sqrt(fine.squares), weights=fine.weights)
            most = GRAIN_SHARE * radius / (allowed * np.nanmedian(means))
            most = int(np.fmin(np.fmax(most, FEWEST_LEAVES), len(fine)))
            while most < min(len(fine) / 1.25, best.cost):
                level = Level.of(fine.merged(most), probes, exact, allowed)
                excess = np.nan_to_num(level.means(pool)[1] / allowed, nan=np.inf)
                cost = most + np.mean((excess > 1) * (len(fine) + size * hopeless))
                if cost < best.cost:
                    best = cls([level, finest], allowed, cost)
                most = math.ceil(most * np.quantile(excess.clip(1.2, 3), 0.9))
        return best

    def means(self, values: Rows, index: np.ndarray) -> tuple[np.ndarray, int]:
        """Return some rows' mean distances, NaN where no level is sure, and the pairs evaluated."""
        frame, pairs = self.levels[0].reader.frame, 0
        means, todo = np.full(len(index), np.nan), np.arange(len(index))
        step = max(1024, STRETCH_VALUES // (len(frame.centre) + 16) // 64 * 64)
        for level in self.levels:
            for first in range(0, len(todo), step):
                some = todo[first : first + step]
                with np.errstate(all="ignore"):  # a row may be too far off for float32
                    found, errors = level.means(frame.points(values, index[some]))
                means[some] = np.where(errors <= self.allowed, found * frame.unit, np.nan)
            pairs += len(todo) * level.reader.size
            todo = todo[np.isnan(means[todo])]
        return means, pairs


def probes_among(fine: Leaves, pool: Rows) -> np.ndarray:
    """Return which rows of a shuffled pool to sum exactly: the first, and those most at risk."""
    with np.errstate(all="ignore"):
        terms = Reader.of(fine.merged(max(FEWEST_LEAVES, len(fine) // 4))).terms(
            fine.frame.points(pool)
        )
        usable = np.flatnonzero(terms.upper + terms.features.sum(axis=0) < FARTHEST)
        features = terms.features[:, usable]
        risks = _risk(features, _leverage(_whitening(features), features))
    hardest = np.argsort(-risks[RANDOM_PROBES:], kind="stable")[:HARD_PROBES]
    return np.concatenate([usable[:RANDOM_PROBES], np.sort(usable[RANDOM_PROBES:][hardest])])


def _whitening(columns: np.ndarray) -> np.ndarray:
    """Return W, such that the rows of W columns are orthonormal, but for a slight ridge."""
    scales = np.linalg.norm(columns, axis=1).clip(1e-100)
    scaled = columns / scales[:, None]
    values, vectors = np.linalg.eigh(scaled @ scaled.T)
    return (vectors / np.sqrt(values.clip(0) + 1e-10)).T / scales


def _leverage(whitening: np.ndarray, columns: np.ndarray) -> np.ndarray:
    white = whitening @ columns
    return np.einsum("fi,fi->i", white, white)


def _risk(features: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Return what a point's error grows with: its slack, and how far outside the probes it is."""
    return np.sqrt(features[2] * (1 + leverage * ((RANDOM_PROBES + HARD_PROBES) / 24)))
