"""The silhouette plot (Rousseeuw 1987), drawn from quantiles so that n does not set its size."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dsil.errors import require
from dsil.plots.colors import Colors, cluster_colors
from dsil.plots.figures import shown_figure, size_in_points
from dsil.plots.lettering import caption, literal
from dsil.plots.rows import lay_out_rows, mark_scale
from dsil.results.result import Result
from dsil.results.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BARS = 800
"""The bars that the bands share by size: about one for each row of pixels."""
LEAST_BARS = 8
MOST_VECTOR_BANDS = 600
BANDS = "silhouette-bands"


def plot_silhouette(result: Result, ax: Axes | None = None, *, colors: Colors = None) -> Axes:
    """Draw a band for each cluster, as high as the cluster is large and sorted within."""
    rgba = cluster_colors(colors, result.names)
    ax = ax or shown_figure(silhouette_inches(result)).add_subplot()
    draw_bands(ax, result, result.score, rgba)
    title = (
        f"{result.about.title} ({result.metric})\n{counted(result.sizes.sum(), 'point')} in "
        f"{len(result.names):,} clusters, mean {result.score:.3f}"
    )
    ax.set_title(title, **literal(title, size=11))
    legend = "Silhouette value (dashed: the mean; on the right: size | mean)"
    below = caption([legend, *result.caveats()], size_in_points(ax)[0])
    ax.set_xlabel(below, **literal(below))
    return ax


def band_middles(ax: Axes) -> np.ndarray:
    """Return where on the y axis each cluster of the last plot drawn has its label, or would."""
    bands = next(found for found in ax.collections[::-1] if found.get_gid() == BANDS)
    heights = (np.asarray(path.vertices)[:, 1] for path in bands.get_paths())
    return np.array([(y.min() + y.max()) / 2 for y in heights])


def silhouette_inches(result: Result) -> tuple[float, float]:
    return 8, min(10, max(4.5, 2.5 + 0.25 * len(result.names))) + 0.15 * len(result.caveats())


def draw_bands(ax: Axes, result: Result, mean: float, rgba: np.ndarray) -> None:
    """Draw the plot without its captions, with the dashed line at `mean`."""
    middles = lay_out_rows(ax, result.sizes, result.names, result.sizes, result.means)
    bands = require("matplotlib.collections", "plot").PolyCollection(
        _outlines(result, middles - result.sizes / 2),
        facecolors=rgba,
        edgecolors=rgba,
        linewidths=np.clip(75 / len(rgba), 0.01, 0.8),  # shows what is under a pixel high
        snap=False,
        gid=BANDS,
        rasterized=len(rgba) > MOST_VECTOR_BANDS,
    )
    ax.add_collection(bands, autolim=False)
    mark_scale(ax, np.nanmin(result.s), mean)


def _outlines(result: Result, tops: np.ndarray) -> list[np.ndarray]:
    """Return a staircase for each cluster, from its highest value down to its lowest.

    A cluster with no more points than bars gets one bar for each point.
    """
    sizes = result.sizes
    bars = np.maximum(LEAST_BARS, BARS * (sizes / sizes.sum())).astype(int)
    if sizes.dtype.kind == "i":
        bars = np.minimum(bars, np.maximum(sizes, 2))
    cluster = np.repeat(np.arange(len(sizes)), bars)
    starts = np.cumsum(bars) - bars
    bar, last = np.arange(len(cluster)) - starts[cluster], bars[cluster] - 1
    values = np.nan_to_num(result.quantiles(1 - bar / last, cluster))

    # Bars meet halfway between the points that they stand for.
    size = sizes[cluster, None]
    point = np.minimum(1, size / (last[:, None] + 1))
    halfway = (bar[:, None] + [-0.5, 0.5]) / last[:, None] * (size - point) + point / 2
    y = tops[cluster, None] + np.clip(halfway, 0, size)
    corners = np.column_stack([np.repeat(values, 2), y.ravel()])
    return [
        np.concatenate([[(0, stairs[0, 1])], stairs, [(0, stairs[-1, 1])]])
        for stairs in np.split(corners, 2 * starts[1:])
    ]
