"""The silhouette of every point, and what follows from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.errors import InputError
from dsil.grid import Grid
from dsil.results import labelled
from dsil.results.about import About
from dsil.results.quantiles import quantiles
from dsil.results.tallies import Points, Tally, points_by, ratio, whole_if_possible
from dsil.results.text import Summarised, compact, counted, records

if TYPE_CHECKING:
    from os import PathLike

    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike
    from pandas import DataFrame
    from xarray import Dataset

    from dsil.plots.colors import Colors


@dataclass(frozen=True, repr=False, eq=False)
class Result(Summarised):
    """The silhouette of a clustering. Per-point arrays are in the input's row order.

    Attributes
    ----------
    s, a, b : (n,) float64
        The silhouette, the mean distance to the point's own cluster, and the mean distance to
        the nearest other one. NaN for a dropped row.
    names : (k,)
        The labels of the clusters, in the order in which they are shown.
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
    rows : (n,) int64 or None
        Under ``sample_size``, the rows' numbers in the input.
    grid : Grid or None
        The shape and coordinates of a raster.
    group_names, group_codes : (g,) and (n,) int32, or None
        Under ``by``, the groups, and each row's index into them.
    column_means, column_deviations : (k, d) and (d,), or None
        For a table, each column's mean in each cluster, and its standard deviation over all rows.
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
        return whole_if_possible(self._tally.points)

    @cached_property
    def means(self) -> np.ndarray:
        """The mean of s in each cluster; NaN in a reference's cluster that got no new point."""
        return ratio(self._tally.total, self._tally.points)

    @property
    def score(self) -> float:
        """The mean of s over the points."""
        return float(self._tally.total.sum() / self._tally.points.sum())

    @property
    def macro_score(self) -> float:
        """The mean of the cluster means."""
        return float(np.nanmean(self.means))

    @cached_property
    def clusters(self) -> np.ndarray:
        """A structured array with a row per cluster.

        Its fields are label, size, mean, min, q1, median, q3, max, share_negative and neighbor,
        the commonest neighbour of the cluster's points.
        """
        own, other, points, _ = self._pairs
        commonest, rarest_first = np.full(len(self.names), -1), np.lexsort((-other, points))
        commonest[own[rarest_first]] = other[rarest_first]
        levels = {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}
        return records(
            {
                "label": self.names,
                "size": self.sizes,
                "mean": self.means,
                **dict(zip(levels, self.quantiles(list(levels.values())).T, strict=True)),
                "share_negative": ratio(self._tally.negative, self._tally.points),
                "neighbor": self._named(commonest),
            }
        )

    @cached_property
    def groups(self) -> np.ndarray | None:
        """Under ``by``, a row per group: group, size, mean and share_negative.

        The last two are NaN for a group that has no silhouette.
        """
        if self.group_names is None or self.group_codes is None:
            return None
        scored, total, negative = self._points.tally(self.group_codes, len(self.group_names))
        every = points_by(self.group_codes, len(self.group_names), self.weights)
        return records(
            {
                "group": self.group_names,
                "size": whole_if_possible(np.where(scored > 0, scored, every)),
                "mean": ratio(total, scored),
                "share_negative": ratio(negative, scored),
            }
        )

    def quantiles(self, levels: ArrayLike, codes: np.ndarray | None = None) -> np.ndarray:
        """Return the quantiles of s in each cluster, (k, len(levels)), as `numpy.quantile` does.

        With `codes`, return one value for each pair of a level and a cluster's code instead.
        """
        codes = np.arange(len(self.names))[:, None] if codes is None else codes
        return quantiles(self._points, self._tally.points, codes, np.asarray(levels))

    def worst(self, n: int = 10) -> np.ndarray:
        """Return the n lowest-scoring rows: their row number, id, cluster, neighbor, s, a and b."""
        if n < 0:
            raise InputError(f"the number of rows to list is {n}; give 0 or more")
        lowest = self._points.lowest(n)
        rows = lowest if self.rows is None else self.rows[lowest]
        labels = labelled.label_columns(self).items()
        return records(
            {
                "row": rows,
                "id": rows if self.ids is None else self.ids[lowest],
                **{name: compact(names)[codes[lowest]] for name, (codes, names) in labels},
                **{name: getattr(self, name)[lowest] for name in "sab"},
            }
        )

    def neighbors(self) -> np.ndarray:
        """Return which cluster is whose neighbour, the pairs that overlap most first.

        A row per ordered pair that occurs: how many `points` of `cluster` have `neighbor` as
        their neighbour, their `share` of the cluster, and their `mean` silhouette. Rows are
        sorted by share x (1 - mean), which is high where much of a cluster leans on another.
        """
        pairs, names = self.neighbor_pairs(), compact(self.names)
        return records(pairs | {side: names[pairs[side]] for side in ("cluster", "neighbor")})

    def neighbor_pairs(self) -> dict[str, np.ndarray]:
        """Return the columns of `neighbors`, with the clusters as indices into `names`."""
        own, other, points, total = self._pairs
        share, mean = points / self.sizes[own], total / points
        order = np.argsort(-share * (1 - mean), kind="stable")
        columns = {"cluster": own, "neighbor": other, "points": whole_if_possible(points)}
        return {name: c[order] for name, c in (columns | {"share": share, "mean": mean}).items()}

    def to_frame(self) -> DataFrame:
        """Return a pandas data frame of cluster, neighbor, a, b and s, indexed by the row ids."""
        return labelled.to_frame(self)

    def to_xarray(self) -> Dataset:
        """Return s, a, b, cluster and neighbor: for a raster, as maps with its coordinates."""
        return labelled.to_xarray(self)

    def save(
        self,
        path: str | PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Store the result for `dsil.open`. `overwrite` replaces a dsil result and nothing else."""
        from dsil.storage.store import save_result

        save_result(self, path, overwrite, storage_options)

    def plot(self, ax: Axes | None = None, *, colors: Colors = None) -> Axes:
        """Draw the silhouette plot, and return its Matplotlib axes.

        `colors` is a list of colours, a colour map or its name, or a mapping from label to colour.
        """
        from dsil.plots.silhouette import plot_silhouette

        return plot_silhouette(self, ax, colors=colors)

    def plot_neighbors(self, ax: Axes | None = None) -> Axes:
        """Draw the heat map of which cluster is whose neighbour, and return its axes."""
        from dsil.plots.neighbors import plot_neighbors

        return plot_neighbors(self, ax)

    def report(self, path: str | PathLike[str], title: str | None = None) -> None:
        """Write one HTML page that explains the result to a reader who is new to silhouettes."""
        from dsil.plots.report import write_report

        write_report(self, path, title)

    def caveats(self) -> list[str]:
        """Return the lines without which the values would be misread."""
        lines = self.about.caveats(self.n)
        if self.groups is not None:
            without = self.groups["size"][np.isnan(self.groups["mean"])]
            lines.append(f"Scored separately inside each of {len(self.groups):,} groups")
            if len(without):
                points = counted(without.sum(), "point")
                lines[-1] += f"; no silhouette in {len(without):,} ({points})"
        return lines

    def contents(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "macro_score": self.macro_score,
            "n": self.n,
            **vars(self.about),
            "pairs_evaluated": self.pairs_evaluated,
            "blocks_total": self.blocks_total,
            "blocks_reused": self.blocks_reused,
            "clusters": self.clusters,
            **({} if self.groups is None else {"groups": self.groups}),
        }

    def summary(self) -> tuple[list[str], np.ndarray]:
        about, clusters = self.about, self.clusters
        lines = [
            f"{about.title} of {counted(self.sizes.sum(), 'point')} "
            f"in {len(self.names):,} clusters ({self.metric})",
            f"Mean {self.score:.6f}; mean of the cluster means {self.macro_score:.6f}; "
            f"from {np.nanmin(clusters['min']):.4f} to {np.nanmax(clusters['max']):.4f}",
            *self.caveats(),
        ]
        if about.tolerance is not None and not about.approximate:
            lines.append(f"The values are exact; the tolerance of {about.tolerance:g} was not used")
        return lines + about.column_notes(), clusters

    def more_tables(self) -> list[np.ndarray]:
        return [] if self.groups is None else [self.groups]

    def _named(self, codes: np.ndarray) -> np.ndarray:
        if codes.min() >= 0:
            return compact(self.names)[codes]
        return np.array([*self.names.tolist(), None], object)[codes]

    @property
    def _points(self) -> Points:
        return Points(self.s, self.codes, self.weights)

    @cached_property
    def _tally(self) -> Tally:
        return self._points.tally(self.codes, len(self.names))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return self._points.pairs(self.neighbor_codes, len(self.names))


def averaged(result: Result, average: str) -> float:
    """Return the mean over points for "micro", and the mean of the cluster means for "macro"."""
    return result.score if average == "micro" else result.macro_score
