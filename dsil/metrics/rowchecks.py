"""The kinds of row for which some metric has no distance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dsil.errors import InputError
from dsil.inputs.source import Rows
from dsil.metrics.base import Batch
from dsil.metrics.facts import Facts
from dsil.metrics.transforms import dense

Find = Callable[[Rows], np.ndarray]
"""Marks some of the rows that it is given."""


@dataclass(frozen=True)
class RowCheck:
    """A kind of row that the survey counts, and how many of them a metric can bear."""

    find: Find
    allowed: float = math.inf
    problem: str = ""
    """Completes the sentence "The metric is undefined for row 7, which ..."."""

    def require(self, facts: Facts, metric: str, when: str) -> int:
        """Count such rows where the survey cannot, and refuse too many. `when` says where."""
        count, example = facts.reduce(partial(_found, self.find), _joined)
        if count > self.allowed:
            raise InputError(
                f"{metric} is undefined for a row that, {when}, reads {example} and {self.problem}"
            )
        return math.ceil(count)


def _found(find: Find, batch: Batch) -> tuple[float, str]:
    rows = np.flatnonzero(find(batch.values))
    return batch.weights[rows].sum(), brief(batch.values[rows[:1]]) if len(rows) else ""


def _joined(ours: tuple[float, str], theirs: tuple[float, str]) -> tuple[float, str]:
    return ours[0] + theirs[0], ours[1] or theirs[1]


def brief(row: Rows) -> str:
    """Return one row's first values, for a message."""
    values = dense(row).ravel()
    return f"[{', '.join(f'{x:g}' for x in values[:5])}{', ...' * (len(values) > 5)}]"


def _ends(values: Rows) -> tuple[np.ndarray, np.ndarray]:
    return dense(values.min(axis=1)).ravel(), dense(values.max(axis=1)).ravel()


def _zero(values: Rows) -> np.ndarray:
    dense_rows = isinstance(values, np.ndarray)
    return np.logical_not(values.any(axis=1) if dense_rows else (values != 0).sum(axis=1))


def _constant(columns: np.ndarray | None, values: Rows) -> np.ndarray:
    return np.equal(*_ends(values if columns is None else values[:, columns]))


def _no_distribution(values: Rows) -> np.ndarray:
    low, high = _ends(values)
    return (low < 0) | (high == 0)


def _off_the_globe(right_angle: float, values: Rows) -> np.ndarray:
    if values.shape[1] != 2:  # the metric has its own message for that
        return np.zeros(values.shape[0], bool)
    limits = np.array([1, 4]) * right_angle * (1 + 1e-4)  # a pole's latitude is often rounded up
    return (np.abs(dense(values).astype(float)) > limits).any(axis=1)


def constant_rows(columns: np.ndarray | None = None) -> RowCheck:
    return RowCheck(
        partial(_constant, columns), 0, "is constant, so it has no correlation. Drop it"
    )


ZERO_ROWS = RowCheck(_zero)
ONE_ZERO_ROW = RowCheck(
    _zero, 1, "is all zeros and not the only such row, and their distance is 0 / 0. Drop them"
)
DISTRIBUTIONS = RowCheck(
    _no_distribution, 0, "has a negative value or only zeros, so it is no distribution. Drop it"
)
RADIANS = RowCheck(
    partial(_off_the_globe, math.pi / 2),
    0,
    "has a latitude beyond pi / 2 or a longitude beyond 2 pi. Latitude comes first. For degrees, "
    "pass degrees=True (--degrees) or convert them with np.radians",
)
DEGREES = RowCheck(
    partial(_off_the_globe, 90),
    0,
    "has a latitude beyond 90 degrees or a longitude beyond 360. Latitude comes first",
)
