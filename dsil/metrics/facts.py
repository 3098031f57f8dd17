"""What a metric may know about the data when it picks its method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsil.inputs.schema import Schema
from dsil.metrics.base import Batch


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
    reduce: Callable[[Callable[[Batch], Any], Callable[[Any, Any], Any]], Any]
    """Maps a function over all rows, batch by batch, and combines the results."""
    method: str = "exact"
    schema: Schema | None = None

    @property
    def sparse(self) -> bool:
        """Whether the input is so sparse and wide that dense batches would waste most work."""
        wide = self.d >= 512 and not self.past_float
        return wide and self.density is not None and self.density < 0.05

    def origin(self) -> np.ndarray:
        """Return a point near the rows. For sparse rows it has only the values of an offset."""
        row = self.first_row()
        if not self.sparse:
            return row
        sizes = np.abs(row.astype(float))
        return np.where(sizes > 1000 * sizes.min(where=sizes > 0, initial=self.largest), row, 0)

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
        return self.n > 2000 and self.n < 32 * self.k
