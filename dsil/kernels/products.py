"""Euclidean distances as |x|^2 + |y|^2 - 2 x.y, in floats and exactly in bytes.

Each formula stands beside the function that lays out its operands.
"""

from typing import NamedTuple

import numpy as np

from dsil.kernels.formulas import Formula, Totals
from dsil.kernels.jit import frozen, jit_sums
from dsil.kernels.vector import Vector, Words

MOST_BYTES = 2**31 // 255**2
"""The most features for which a squared distance between rows of bytes fits a signed word."""


class Frame(NamedTuple):
    """An origin near the middle of some points, and how far each column lies from it."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray) -> "Frame":
        centre = sample.mean(axis=0, dtype=float)
        spread = np.abs(sample - centre.astype(sample.dtype)).mean(axis=0).astype(float)
        # Columns that repeat each other would round the same way every time, and the errors would
        # pile up. A slightly different centre for each makes them cancel like noise.
        jitter = np.sin(np.arange(len(centre)) ** 2) / 64
        return cls((centre + jitter * spread).astype(sample.dtype), spread)

    def moves(self) -> np.ndarray:
        """Return the columns (to, from) that put the widest ones last.

        A term that is added after theirs is rounded at their size, or lost altogether.
        """
        d, squares = len(self.spread), self.spread**2
        wide = np.flatnonzero(squares > squares.sum() / 32)
        last = np.arange(d - len(wide), d)
        vacated, displaced = wide[wide < d - len(wide)], last[squares[last] <= squares.sum() / 32]
        return np.concatenate([[last, wide[np.argsort(squares[wide])]], [vacated, displaced]], 1)


class ByProduct(Formula):
    """The distance over the root of 2, and its inverse, between rows from `centred`.

    Rounding costs a pair about eps |x|^2 / distance, so the sum of inverses tells the error.
    """

    outputs, norms, run = 2, 1, 25

    def step(self, x: Vector, y: Vector, total: Vector) -> Totals:
        return (total - x * y,)

    def finish(self, total: Vector, x_norm: Vector, y_norm: Vector) -> Totals:
        noise = x_norm * total.limits.epsneg + total.limits.tiny
        square = (total + y_norm + x_norm).max(noise)
        inverse = square.rough_rsqrt()
        return square.sqrt(inverse), inverse


def centred(values: np.ndarray, centre: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return values - centre with some columns moved, and half its square as a last column."""
    out = np.empty((len(values), len(centre) + 1), values.dtype)
    _centre(frozen(values), centre, moves, out)
    return out


@jit_sums
def _centre(values: np.ndarray, centre: np.ndarray, moves: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        square = 0.0
        for f in range(len(centre)):
            out[i, f] = offset = values[i, f] - centre[f]
            square += np.float64(offset) * offset
        for m in range(moves.shape[1]):
            out[i, moves[0, m]] = values[i, moves[1, m]] - centre[moves[1, m]]
        out[i, -1] = square / 2


class ByBytes(Formula):
    """The distance between rows from `as_words`. Its square is exact, and its root a float64."""

    norms = 1

    def step(self, x: Words, y: Words, total: Words) -> Totals:
        return (total.plus_dot8(x, y),)

    def finish(self, total: Words, x: Words, y: Words) -> Totals:
        return ((x + y - total - total).to_float64().sqrt(),)


def as_words(values: np.ndarray, *, members: bool) -> np.ndarray:
    """Return int8 or uint8 rows with four features to a word, and a last word for `ByBytes`.

    The instruction wants rows u from 0 to 255, and members v - 128 from -128 to 127. Then
    |u - v|^2 = u.(u - 256) + v.v - 2 u.(v - 128), and the last word is the first or second term.
    """
    words = np.empty((len(values), -(-values.shape[1] // 4) + 1), np.int32)
    to_unsigned = np.uint8(128 * (values.dtype == np.int8))
    _words(frozen(values.view(np.uint8)), to_unsigned, members, words.view(np.uint8), words)
    return words


@jit_sums
def _words(
    values: np.ndarray, to_unsigned: int, members: bool, out: np.ndarray, words: np.ndarray
) -> None:
    flip, less = (np.uint8(128), np.int32(0)) if members else (np.uint8(0), np.int32(256))
    for i in range(len(values)):
        words[i, -2] = 0
        row, packed, norm = values[i], out[i], np.int32(0)
        for f in range(len(row)):
            value = np.uint8(row[f] ^ to_unsigned)
            packed[f] = value ^ flip
            norm = np.int32(norm + value * (np.int32(value) - less))
        words[i, -1] = norm
