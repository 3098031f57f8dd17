"""From rows as stored to rows as a kernel takes them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from dsil.inputs.source import Rows, Sparse


def safe_exponent(smallest: float, largest: float, low: int, high: int) -> int:
    """Return the power of two that brings magnitudes between 2^low and 2^high; 0 if they are."""
    if largest == 0 or (smallest >= 2.0**low and largest <= 2.0**high):
        return 0
    return high - math.frexp(largest)[1]


def dense(values: Rows) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.toarray()


def compressed(values: Rows) -> Rows:
    from scipy.sparse import csr_array

    return csr_array(values) if isinstance(values, np.ndarray) else values


def repeated(row: np.ndarray, count: int) -> Rows:
    """Return a sparse array of `count` copies of a dense row."""
    return compressed(row[None])[np.zeros(count, np.intp)]


def peaks(values: Rows) -> np.ndarray:
    """Return the largest magnitude in each row. NaN is passed over."""
    if isinstance(values, np.ndarray):
        return np.fmax.reduce(np.abs(values), axis=1, initial=0)
    return dense(abs(values).max(axis=1)).ravel()


@dataclass(frozen=True, repr=False)
class Transform:
    """x -> (x - origin) 2^exponent matrix, as `dtype`. A 1-D matrix stands for its diagonal.

    The scaling is exact. The origin is for the steps that round: they then round the small
    difference, not the large value.
    """

    dtype: DTypeLike = np.float64
    exponent: int = 0
    origin: np.ndarray | None = None
    matrix: np.ndarray | None = None
    sparse: bool = False
    """Whether sparse rows stay sparse."""

    @property
    def exact(self) -> bool:
        """Whether differences between rows survive unrounded."""
        return self.origin is None

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        if self.sparse:
            return self._compressed(values, shifts)
        values = dense(values)
        values = self._scaled(values) if self.origin is None else self._from(self.origin, values)
        if shifts is not None:
            values = values + self._scaled(shifts)
        if self.matrix is None:
            return values
        return values * self.matrix if self.matrix.ndim == 1 else values @ self.matrix

    @property
    def nbytes(self) -> int:
        return 0 if self.matrix is None else self.matrix.nbytes

    def points(self, values: Rows) -> Rows:
        """Return rows between which Euclidean distances are most like the metric's."""
        return self(values)

    def centred_on(self, origin: np.ndarray) -> Self:
        """Return the same transform about another row. At a gap, the origin stays as it is."""
        if self.origin is not None and (gaps := np.isnan(origin)).any():
            origin = np.where(gaps, self.origin, origin)
        return replace(self, origin=origin)

    def _compressed(self, values: Sparse, shifts: np.ndarray | None) -> Sparse:
        values = compressed(values).astype(float)
        values.data = self._scaled(values.data)
        if self.origin is not None and self.origin.any():
            values = values - repeated(self._scaled(self.origin), values.shape[0])
        if shifts is not None:
            values = values + compressed(self._scaled(shifts))
        if self.matrix is not None:
            values.data *= self.matrix[values.indices]
        return values

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(self.dtype, copy=False)
        return np.ldexp(values, self.exponent) if self.exponent else values

    def _from(self, origin: np.ndarray, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind not in "iu" or values.dtype != origin.dtype:
            return self._scaled(values) - self._scaled(origin)
        # The size of an integer difference always fits the unsigned type, so this is exact.
        gap = np.maximum(values, origin) - np.minimum(values, origin)
        gap = self._scaled(gap.view(f"u{values.itemsize}"))
        return np.where(values < origin, -gap, gap)


@dataclass(frozen=True, repr=False)
class Sphere(Transform):
    """Latitude and longitude as points on the unit sphere: east, north and up.

    They are measured from the origin, by formulas that keep small angles precise.
    """

    degrees: bool = False

    exact = False

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        latitude, longitude = dense(values).astype(float).T
        home, meridian = (0.0, 0.0) if self.origin is None else self.origin.astype(float)
        rise, turn = latitude - home, longitude - meridian
        if self.degrees:
            turn -= 360 * np.round(turn / 360)
            rise, turn, latitude, home = map(np.radians, (rise, turn, latitude, home))
        radius = np.cos(latitude)
        inward = 2 * radius * np.sin(turn / 2) ** 2
        north = np.sin(rise) + np.sin(home) * inward
        down = 2 * np.sin(rise / 2) ** 2 + np.cos(home) * inward
        return np.column_stack([radius * np.sin(turn), north, -down])


class Presence(Transform):
    """1 where a feature is not 0, with the row's count of those as a last column."""

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        present = dense(values) != 0
        return np.column_stack([present, present.sum(axis=1, dtype=self.dtype)])

    def points(self, values: Rows) -> Rows:
        return self(values)[:, :-1]


class Proportions(Transform):
    """Rows that add up to 1."""

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        values = super().__call__(values, shifts)
        return values / values.sum(axis=1, keepdims=True)

    def points(self, values: Rows) -> Rows:
        return np.sqrt(self(values))  # Hellinger's distance, which is near Jensen and Shannon's


class AsStored(Transform):
    """Rows as the user gave them, for a callable."""

    def __call__(self, values: Rows, shifts: np.ndarray | None = None) -> Rows:
        if values.dtype.kind != "f":
            values = values.astype(float)
        values = values if shifts is None else values + shifts
        return compressed(values) if self.sparse else values
