"""The silhouette of every point, and what follows from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dsil.errors import InputError, require
from dsil.grid import Grid
from dsil.labels import by_cluster, encode
from dsil.results.text import Summarised, as_json, count, records

TITLES = {
    "exact": "Silhouette",
    "centroid": "Simplified (centroid) silhouette",
    "medoid": "Medoid silhouette",
}


@dataclass(frozen=True)
class About:
    """What was scored, and how."""

    metric: str = "euclidean"
    method: str = "exact"
    n_noise: int = 0
    n_missing: int = 0
    columns: list[str] | None = None
    columns_left_out: list[str] | None = None
    sampled_from: int | None = None
    features: str | None = None
    """Which array of a container was scored, such as "obsm/X_pca"."""
    scale: str | None = None
    dominant_column: str | None = None
    """The column of an unscaled table that holds over 90% of its variance."""
    between: str = "nearest"
    reference_rows: int | None = None
    """Where the rows are new points: the size of the clustering that they were scored against."""
    tolerance: float | None = None
    """What was asked for. The values are exact all the same where `largest_error` is None."""
    largest_error: float | None = None
    rows_checked: int = 0

    @property
    def title(self) -> str:
        return TITLES[self.method]

    def row_notes(self, rows: int) -> list[str]:
        """Return a line for each way in which the rows scored differ from the input's."""
        notes = []
        if self.sampled_from:
            notes.append(f"A sample drawn from {self.sampled_from:,} rows, scored against itself")
        for gone, cause in (self.n_noise, "as noise"), (self.n_missing, "for missing values"):
            if gone:
                notes.append(f"Dropped {cause}: {gone:,} of {rows:,} rows ({gone / rows:.1%})")
        return notes

    def notes(self, rows: int) -> list[str]:
        """Return a line for each way in which the job differs from the input."""
        notes = self.row_notes(rows)
        for names, fate in (self.columns, "used"), (self.columns_left_out, "left out"):
            if names:
                more = f", ... ({len(names):,} in all)" if len(names) > 30 else ""
                notes.append(f"Columns {fate}: {', '.join(names[:30])}{more}")
        return notes


@dataclass(frozen=True, repr=False, eq=False)
class Result(Summarised):
    """The silhouette of a clustering. Per-point arrays are in the input's row order.

    Attributes
    ----------
    s, a, b : (n,) float64
        The silhouette, the mean distance to the point's own cluster, and the mean distance to
        the nearest other one. NaN for a dropped row.
    names : (k,)
        The labels of the clusters, sorted.
    codes, neighbor_codes : (n,) int32
        Each row's own and nearest other cluster, as indices into `names`; -1 for a dropped row.
    weights : (n,) float64 or None
        How often each row counts.
    ids : (n,) or None
        The input's row ids, where it has any.
    pairs_evaluated : int
        The number of distances between two points that were computed.
    blocks_total, blocks_reused : int
        The blocks of the job, and how many of them came from an earlier run.
    """

    s: np.ndarray
    a: np.ndarray
    b: np.ndarray
    names: np.ndarray
    codes: np.ndarray
    neighbor_codes: np.ndarray
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None
    about: About = field(default_factory=About)
    pairs_evaluated: int = 0
    blocks_total: int = 1
    blocks_reused: int = 0
    rows: np.ndarray | None = None
    grid: Grid | None = None
    group_names: np.ndarray | None = None
    group_codes: np.ndarray | None = None
    column_means: np.ndarray | None = None
    column_deviations: np.ndarray | None = None

    @property
    def metric(self) -> str:
        return self.about.metric

    @property
    def method(self) -> str:
        return self.about.method

    @property
    def n(self) -> int:
        """The number of rows, dropped ones included."""
        return len(self.s)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's own label; None for a dropped row."""
        return self._named(self.codes)

    @cached_property
    def neighbor(self) -> np.ndarray:
        """The label of each row's nearest other cluster; None for a dropped row."""
        return self._named(self.neighbor_codes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of points in each cluster, weights counted."""
        return _whole_if_possible(np.bincount(self.codes + 1, self.weights)[1:])

    @cached_property
    def means(self) -> np.ndarray:
        """The mean of s in each cluster."""
        return self._total(self.s) / self.sizes

    @cached_property
    def score(self) -> float:
        """The mean of s over the points."""
        return float(self._total(self.s).sum() / self.sizes.sum())

    @cached_property
    def macro_score(self) -> float:
        """The mean of the cluster means."""
        return float(self.means.mean())

    @cached_property
    def clusters(self) -> np.ndarray:
        """A structured array with a row per cluster.

        Its fields are label, size, mean, min, q1, median, q3, max, share_negative and neighbor,
        the commonest neighbour of the cluster's points.
        """
        own, other, points = self._neighbor_counts
        first = np.searchsorted(own, np.arange(len(self.names)))
        quantiles = self.quantiles(np.linspace(0, 1, 5)).T
        return records(
            {
                "label": self.names,
                "size": self.sizes,
                "mean": self.means,
                **dict(zip(("min", "q1", "median", "q3", "max"), quantiles, strict=True)),
                "share_negative": self._total(self.s < 0) / self.sizes,
                "neighbor": self.names[other[np.lexsort((-points, own))[first]]],
            }
        )

    def quantiles(self, levels: Any, codes: np.ndarray | None = None) -> np.ndarray:
        """Return the quantiles of s in each cluster, (k, len(levels)), as `numpy.quantile` does.

        With `codes`, return one value for each pair of a level and a cluster's code instead.
        """
        ascending, ranks = self._ranked
        codes = np.arange(len(self.names))[:, None] if codes is None else codes
        edges = np.append(0, np.cumsum(np.bincount(self.codes + 1)[1:]))
        first, last = edges[codes], edges[codes + 1] - 1
        # Row i holds the ranks from ranks[i] to ranks[i + 1] - 1; values are linear in between.
        rank = ranks[first] + np.asarray(levels) * (ranks[last + 1] - 1 - ranks[first])
        row = np.clip(np.searchsorted(ranks, rank, side="right") - 1, first, last)
        low, high = ascending[row], ascending[np.minimum(row + 1, last)]
        return low + (high - low) * np.clip(rank - (ranks[row + 1] - 1), 0, 1)

    def worst(self, n: int = 10) -> np.ndarray:
        """Return the n lowest-scoring rows: their row number, id, cluster, neighbor, s, a and b."""
        if n < 0:
            raise InputError(f"the number of rows to list is {n}; give 0 or more")
        rows = np.argsort(self.s, kind="stable")[: min(n, np.count_nonzero(self.codes >= 0))]
        return records(
            {
                "row": rows,
                "id": rows if self.ids is None else self.ids[rows],
                "cluster": self.names[self.codes[rows]],
                "neighbor": self.names[self.neighbor_codes[rows]],
                **{name: getattr(self, name)[rows] for name in "sab"},
            }
        )

    def neighbors(self) -> np.ndarray:
        """Return which cluster is whose neighbour, the likeliest to merge first.

        A row per ordered pair that occurs: how many `points` of `cluster` have `neighbor` as
        their neighbour, their `share` of the cluster, and their `mean` silhouette. Rows are
        sorted by share x (1 - mean), which is high where much of a cluster leans on another.
        """
        own, other, points = self._neighbor_counts
        kept, _, pair = self._pairs
        mean = np.bincount(pair, self._weighted(self.s)[kept]) / points
        share = points / self.sizes[own]
        table = records(
            {
                "cluster": self.names[own],
                "neighbor": self.names[other],
                "points": points,
                "share": share,
                "mean": mean,
            }
        )
        return table[np.argsort(-share * (1 - mean), kind="stable")]

    def to_frame(self) -> Any:
        """Return a pandas data frame of cluster, neighbor, a, b and s, indexed by the row ids."""
        pandas = require("pandas", "tables")
        columns = {
            "cluster": pandas.Categorical.from_codes(self.codes, self.names),
            "neighbor": pandas.Categorical.from_codes(self.neighbor_codes, self.names),
            **{name: getattr(self, name) for name in "abs"},
        }
        frame = pandas.DataFrame(columns, index=self.ids)
        frame.attrs.update(metric=self.metric, method=self.method)
        return frame.rename_axis("row" if self.ids is None else "id")

    def to_dict(self) -> dict[str, Any]:
        """Return the summary in JSON's types."""
        return {
            "score": self.score,
            "macro_score": self.macro_score,
            "n": self.n,
            **vars(self.about),
            "pairs_evaluated": self.pairs_evaluated,
            "blocks_total": self.blocks_total,
            "blocks_reused": self.blocks_reused,
            "clusters": as_json(self.clusters),
        }

    def plot(self, ax: Any = None, *, colors: Any = None) -> Any:
        """Draw the silhouette plot, and return its Matplotlib axes.

        `colors` is a list of colours, a colour map or its name, or a mapping from label to colour.
        """
        from dsil.plots.silhouette import plot_silhouette

        return plot_silhouette(self, ax, colors=colors)

    def plot_neighbors(self, ax: Any = None) -> Any:
        """Draw the heat map of which cluster is whose neighbour, and return its axes."""
        from dsil.plots.neighbors import plot_neighbors

        return plot_neighbors(self, ax)

    def summary(self) -> tuple[list[str], np.ndarray]:
        return [
            f"{self.about.title} of {count(self.sizes.sum())} points "
            f"in {len(self.names):,} clusters ({self.metric})",
            f"Mean {self.score:.6f}; mean of the cluster means {self.macro_score:.6f}; "
            f"from {np.nanmin(self.s):.4f} to {np.nanmax(self.s):.4f}",
            *self.about.notes(self.n),
        ], self.clusters

    def _named(self, codes: np.ndarray) -> np.ndarray:
        if codes.min() >= 0:
            return self.names[codes]
        return np.array([*self.names.tolist(), None], object)[codes]

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def _total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes + 1, self._weighted(values))[1:]

    @cached_property
    def _ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """s in order of cluster, then value; and the points before each row, and in all."""
        rows = np.argsort(self.s)[: np.count_nonzero(self.codes >= 0)]
        rows = rows[by_cluster(self.codes[rows], len(self.names))]
        counts = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return self.s[rows], np.append(0, np.cumsum(counts))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows in a cluster, the (cluster, neighbour) pairs that occur, and each row's pair."""
        kept = self.codes >= 0
        pairs = encode(self.codes[kept] * np.int64(len(self.names)) + self.neighbor_codes[kept])
        return kept, pairs.names, pairs.codes

    @cached_property
    def _neighbor_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        kept, keys, pair = self._pairs
        points = np.bincount(pair, None if self.weights is None else self.weights[kept])
        own, other = np.divmod(keys, len(self.names))
        return own, other, _whole_if_possible(points)


def _whole_if_possible(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.int64) if (counts % 1 == 0).all() else counts
