"""Each compiled distance, stated once for every vector width and precision.

A formula folds `step` over the features of a row x and a member y, from totals that `start` gives,
and `finish` turns the totals into the distance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from dsil.kernels.vector import Vector

Totals = tuple[Vector, ...]
Stage = tuple[int, Callable[..., Totals]]
"""A number of features, and a step that takes so many of x, then of y, then the totals."""


@dataclass(frozen=True)
class Formula:
    totals: ClassVar[int] = 1
    outputs: ClassVar[int] = 1
    """How many values `finish` returns. Each is summed; the first is the distance."""
    parts: ClassVar[int] = 1
    """How many numbers a member holds per feature."""
    norms: ClassVar[int] = 0
    """How many last columns, in rows and members, bypass `step` and go to `start` and `finish`."""
    rescaled: ClassVar[bool] = False
    """Whether each pair's differences are divided by their largest, so no power overflows."""
    run: ClassVar[int] = 16
    """How many float32 terms are added in a row before the rounding errors start afresh."""
    tallest: ClassVar[int] = 6
    """The most members in a tile."""
    cost: ClassVar[float] = 1
    """Time per feature, where Euclidean's is 1."""
    stretch: ClassVar[float] = 1
    """The most by which the distance exceeds a norm of the difference."""

    def step(self, *operands: Any) -> Totals:
        raise NotImplementedError

    def finish(self, *totals: Any) -> Totals:
        return totals

    def start(self, zero: Vector, *norms: Vector) -> Totals:
        return (zero,) * self.totals

    @property
    def stages(self) -> list[Stage]:
        """What one turn of the loop over features does."""
        return [(1, self.step)]

    @property
    def _numba_type_(self) -> "FormulaType":
        return _type_of(self)


class FormulaType(types.Opaque):
    """Each formula is a type of its own, so that Numba compiles and caches one loop for it."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        super().__init__(repr(formula))


_type_of = cache(FormulaType)
register_model(FormulaType)(models.OpaqueModel)
unbox(FormulaType)(lambda kind, value, context: NativeValue(value))


class Squared(Formula):
    def step(self, x: Vector, y: Vector, total: Vector) -> Totals:
        difference = x - y
        return (total + difference * difference,)


class Euclidean(Squared):
    def finish(self, total: Vector) -> Totals:
        return (total.sqrt(),)


class SquaredToCentroid(Squared):
    """The member is a centroid in two parts: an anchor, and a shift from it."""

    parts = 2

    def step(self, x: Vector, high: Vector, low: Vector, total: Vector) -> Totals:  # type: ignore[override]
        return super().step(x - high, low, total)


class NanEuclidean(Formula):
    """Euclidean on the features that both rows have, scaled up to all of them."""

    totals, cost = 3, 3

    def step(self, x: Vector, y: Vector, total: Vector, used: Vector, seen: Vector) -> Totals:
        gap = x - y
        return (
            gap.where("==", gap, total + gap * gap, total),
            gap.where("==", gap, used + 1, used),
            seen + 1,
        )

    def finish(self, total: Vector, used: Vector, seen: Vector) -> Totals:
        return ((total * seen / used) ** 0.5,)


class Haversine(Squared):
    """The angle between two unit vectors, from the chord."""

    cost, stretch = 8, math.pi / 2

    def finish(self, total: Vector) -> Totals:
        return ((total.sqrt() * 0.5).min(1).arcsin() * 2,)


class Manhattan(Formula):
    def step(self, x: Vector, y: Vector, total: Vector) -> Totals:
        return (total + abs(x - y),)


class Mismatches(Formula):
    def step(self, x: Vector, y: Vector, total: Vector) -> Totals:
        return (x.where("==", y, total, total + 1),)


class Chebyshev(Formula):
    def step(self, x: Vector, y: Vector, largest: Vector) -> Totals:
        return (largest.max(abs(x - y)),)


@dataclass(frozen=True)
class Minkowski(Formula):
    p: float
    rescaled, cost = True, 8

    def step(self, x: Vector, y: Vector, total: Vector) -> Totals:
        return (total + abs(x - y) ** self.p,)

    def finish(self, total: Vector) -> Totals:
        return (total ** (1 / self.p),)


class Canberra(Formula):
    cost = 8

    def step(self, x: Vector, y: Vector, total: Vector) -> Totals:
        size = abs(x) + abs(y)
        return (total + abs(x - y) / size.where(">", 0, size, 1),)


class BrayCurtis(Formula):
    totals, cost = 2, 3

    def step(self, x: Vector, y: Vector, apart: Vector, together: Vector) -> Totals:
        return apart + abs(x - y), together + abs(x + y)

    def finish(self, apart: Vector, together: Vector) -> Totals:
        undefined = apart.where(">", 0, float("nan"), 0)
        return (together.where(">", 0, apart / together, undefined),)


class Overlap(Formula):
    """A ratio of counts, on features that are 0 or 1 with their count as the norm."""

    norms = 1

    def ratio(self, both: Vector, only_x: Vector, only_y: Vector) -> tuple[Vector, Vector]:
        raise NotImplementedError

    def step(self, x: Vector, y: Vector, both: Vector) -> Totals:
        return (both + x * y,)

    def finish(self, both: Vector, x_count: Vector, y_count: Vector) -> Totals:
        above, below = self.ratio(both, x_count - both, y_count - both)
        return (above / below.max(1),)


@dataclass(frozen=True)
class Tversky(Overlap):
    """Jaccard's distance at a `weight` of 1, Dice's at 1/2, and Sokal and Sneath's at 2."""

    weight: float

    def ratio(self, both: Vector, only_x: Vector, only_y: Vector) -> tuple[Vector, Vector]:
        return only_x + only_y, both * (1 / self.weight) + only_x + only_y


@dataclass(frozen=True)
class RogersTanimoto(Overlap):
    d: int

    def ratio(self, both: Vector, only_x: Vector, only_y: Vector) -> tuple[Vector, Vector]:
        return (only_x + only_y) * 2, only_x + only_y + self.d


@dataclass(frozen=True)
class RussellRao(Overlap):
    d: int

    def ratio(self, both: Vector, only_x: Vector, only_y: Vector) -> tuple[Vector, Vector]:
        return self.d - both, both.like(self.d)


@dataclass(frozen=True)
class Yule(Overlap):
    d: int

    def ratio(self, both: Vector, only_x: Vector, only_y: Vector) -> tuple[Vector, Vector]:
        neither = self.d - both - only_x - only_y
        return only_x * only_y * 2, only_x * only_y + both * neither
