"""A cluster, or a part of one, as a few hundred leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dsil.inputs.source import Rows, stack
from dsil.kernels import leaves
from dsil.kernels.splitting import split
from dsil.metrics.frames import RANDOM_AXES, Frame


@dataclass(frozen=True, repr=False)
class Leaves:
    """Rows are leaves of radius 0. Leaves of one frame can be joined, and merged into fewer."""

    frame: Frame
    centres: Rows
    weights: np.ndarray
    squares: np.ndarray
    """Each leaf's mean squared radius."""
    scatter: np.ndarray | float = 0.0
    """The variance of the squared distance inside the leaves, as a form in a row's sketch."""
    grain: float = 0.0
    """The largest weight x radius: the most by which a lump that hides in a leaf moves a sum."""

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def of(cls, frame: Frame, values: Rows, weights: np.ndarray, most: int) -> "Leaves":
        """Cut rows into at most so many leaves."""
        return cls(frame, frame.points(values), weights, np.zeros(len(weights))).merged(most)

    @classmethod
    def joined(cls, parts: Sequence["Leaves"]) -> "Leaves":
        return cls(
            parts[0].frame,
            stack([part.centres for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.squares for part in parts]),
            sum(part.scatter for part in parts),
            sum(part.grain for part in parts),  # a lump may have some of its rows in each part
        )

    def merged(self, most: int) -> "Leaves":
        """Return at most so many leaves, each made of some of these."""
        if len(self) <= most:
            return self
        sketch = self.frame.sketch(self.centres)
        pieces = split(sketch, self.weights, self.squares, most)
        weights = np.bincount(pieces, self.weights)
        main = sketch if self.frame.basis is None else np.ascontiguousarray(sketch[:, RANDOM_AXES:])
        centres, offsets = leaves.merged(main, self.weights, pieces, weights)
        lengths = offsets + self.squares
        squares = np.bincount(pieces, self.weights * lengths) / weights
        excess = lengths - squares[pieces]
        scatter = leaves.scatter(main, self.weights, pieces, centres, excess, squares)
        if self.frame.basis is not None:
            centres, between = self.frame.merged(self.centres, self.weights, pieces, weights)
            squares = (between + np.bincount(pieces, self.weights * self.squares)) / weights
        grain = max(self.grain, (weights * np.sqrt(squares)).max())
        return Leaves(self.frame, centres, weights, squares, self.scatter + scatter, grain)
