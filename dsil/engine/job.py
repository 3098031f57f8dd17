"""What is asked of the engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsil.errors import NoSilhouetteError
from dsil.grid import Grid
from dsil.inputs.failures import retrying
from dsil.inputs.schema import Schema
from dsil.inputs.source import Rows, Source
from dsil.labels import Labels
from dsil.metrics.base import Metric
from dsil.metrics.catalog import Choice
from dsil.metrics.transforms import dense
from dsil.results.about import About


@dataclass(frozen=True, repr=False)
class Points:
    """Rows with their clusters. Those with the code -1, such as noise, are left out."""

    source: Source
    labels: Labels
    weights: np.ndarray | None = None
    numbers: np.ndarray | None = None
    """Where the rows are a sample: their numbers in the user's data."""

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cluster."""
        return self._count(None)

    @cached_property
    def totals(self) -> np.ndarray:
        """The weight of each cluster."""
        return self.sizes.astype(float) if self.weights is None else self._count(self.weights)

    @cached_property
    def n(self) -> int:
        """The number of rows that are not left out."""
        return int(self.sizes.sum())

    @property
    def edges(self) -> np.ndarray:
        """Where each cluster starts once the rows are grouped, and where the last one ends."""
        return np.concatenate(([0], self.sizes.cumsum()))

    @property
    def k(self) -> int:
        return len(self.labels.names)

    def number(self, row: int) -> int:
        """Return the number by which the user knows a row."""
        return int(row if self.numbers is None else self.numbers[row])

    def take(self, rows: np.ndarray) -> Rows:
        """Read a few distinct rows, in any order, on the client."""
        ascending = np.argsort(rows)
        return retrying(self.source.take, rows[ascending])[np.argsort(ascending)]

    def first_row(self) -> np.ndarray:
        """Read the first row that is not left out."""
        return dense(self.take(np.array([np.argmax(self.labels.codes >= 0)])))[0]

    def require_clusters(self) -> None:
        points = self.n if self.weights is None else self.totals.sum()
        if not 2 <= self.k <= points - 1:
            dropped = " that are left" if self.n < self.source.shape[0] else ""
            raise NoSilhouetteError(
                f"Number of labels is {self.k}, for the {points:,.0f} points{dropped}. Valid "
                "values are 2 to n_samples - 1 (inclusive): a silhouette needs two clusters, and "
                "one with two points",
                "fewer than two clusters" if self.k < 2 else "every point is its own cluster",
            )

    def _count(self, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.labels.codes + 1, weights, self.k + 1)[1:]


class Sums(NamedTuple):
    """Every row's sum of distances to every cluster, from a pass that served other jobs too."""

    table: np.ndarray
    names: np.ndarray
    metric: Metric
    pairs: int


@dataclass(frozen=True, repr=False)
class Job:
    """The rows to score, and the options that decide their values. `about` is for display alone."""

    rows: Points
    choice: Choice
    about: About
    method: str = "exact"
    between: str = "nearest"
    tolerance: float | None = None
    groups: Labels | None = None
    """Each row's group, where the clustering is scored inside each."""
    reference: Points | None = None
    """The clustering that the rows are scored against, where they are new points."""
    labelled: bool = True
    """If not, the rows' labels say only which to leave out, and each joins its nearest cluster."""
    drop_missing: bool = False
    require_symmetry: bool = True
    ids: np.ndarray | None = None
    schema: Schema | None = None
    grid: Grid | None = None
    client_bytes: int = 0
    """Memory that the caller holds beside this job, and that counts against the budget."""
    describe_columns: bool = False
    """Whether the result is to say how a table's columns differ between the clusters."""
    sums: Sums | None = None

    @property
    def work(self) -> float:
        return most_work(self.rows.source, (self.reference or self.rows).source, self.choice)


def most_work(rows: Source, members: Source, choice: Choice) -> float:
    """Return the work if no pair is skipped, in pairs x features, before the metric is fitted."""
    quick = choice.name in ("euclidean", "sqeuclidean", "cosine")
    cost = 1 if quick else 30 if choice.repeatable else 10_000
    return rows.shape[0] * members.shape[0] * (rows.shape[1] + 8) * cost
