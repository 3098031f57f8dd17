"""What a metric may know about the data when it picks its method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol, TypeVar

import numpy as np

from dsil.inputs.schema import Schema
from dsil.metrics.base import Batch
from dsil.metrics.transforms import Transform

T = TypeVar("T")

DENSE_VALUES = 2**20
"""The most values that a pass over the rows makes dense at a time."""


class Reduce(Protocol):
    """Maps a function over all rows as stored, batch by batch, and combines the results."""

    def __call__(self, function: Callable[[Batch], T], combine: Callable[[T, T], T], /) -> T: ...


@dataclass(frozen=True, repr=False)
class Facts:
    n: int
    d: int
    k: int
    dtype: np.dtype
    density: float | None
    """The share of values that are stored; None for dense input."""
    smallest: float
    """The smallest magnitude that is not 0."""
    largest: float
    has_nan: bool
    odd_rows: int
    """How many rows the metric's `RowCheck` found."""
    first_row: Callable[[], np.ndarray]
    reduce: Reduce
    method: str = "exact"
    schema: Schema | None = None
    scaled: bool = False
    """Whether these are the rows after `scale=`, which makes zeros of a constant column."""

    @property
    def sparse(self) -> bool:
        """Whether the input is so sparse and wide that dense batches would waste most work."""
        wide = self.d >= 512 and not self.past_float
        return wide and self.density is not None and self.density < 0.05

    @property
    def single(self) -> bool:
        """Whether float32 holds the values. A medoid or a centroid needs float64 all the same."""
        return self.dtype.kind == "f" and self.dtype.itemsize <= 4 and self.method == "exact"

    @property
    def lossless_dtype(self) -> type:
        small = self.dtype.kind != "f" and self.largest <= 2**24 and self.method == "exact"
        return np.float32 if self.single or small else np.float64

    @property
    def past_float(self) -> bool:
        """Whether there are integers that float64 cannot hold."""
        return self.dtype.kind in "iu" and self.largest >= 2**53

    @property
    def tiny_clusters(self) -> bool:
        """Whether visiting each cluster for each row costs more than evaluating all pairs."""
        least = 128 if self.n <= 2048 else 32  # a small job visits all clusters, a large one few
        return 500 < self.n < least * self.k

    @property
    def headroom(self) -> int:
        """The power of two that lets values be added up without overflow."""
        return -100 if self.largest > 2.0**900 else 0

    def origin(self) -> np.ndarray:
        """Return a point near the rows. For sparse rows it has only the values of an offset."""
        row = np.nan_to_num(self.first_row())
        if not self.sparse:
            return row
        sizes = np.abs(row.astype(float))
        return np.where(sizes > 1000 * sizes.min(where=sizes > 0, initial=self.largest), row, 0)

    def column(self, number: int) -> str:
        """Return what to call a column in a message."""
        return str(number) if self.schema is None else repr(self.schema.names[number])

    def over(
        self, transform: Transform, function: Callable[[Batch], T], combine: Callable[[T, T], T]
    ) -> T:
        """Like `reduce`, over the transformed rows."""
        return self.reduce(partial(_transformed, transform, function, combine), combine)


def _transformed(
    transform: Transform, function: Callable[[Batch], T], combine: Callable[[T, T], T], raw: Batch
) -> T:
    step = len(raw) if transform.sparse else max(1, DENSE_VALUES // raw.values.shape[1])
    parts = (raw.part(start, start + step) for start in range(0, len(raw), step))
    return reduce(combine, (function(part.through(transform)) for part in parts))
