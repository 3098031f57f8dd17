"""The heat map of which cluster is whose neighbour."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dsil.errors import require
from dsil.plots.figures import shown_figure, size_in_points
from dsil.plots.lettering import NARROW_POINTS, caption, literal, slant
from dsil.results.result import Result
from dsil.results.text import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLUSTERS = 30
NOTABLE_SHARE = 0.05
"""A smaller share gets its colour, but no number."""


def plot_neighbors(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the share of each cluster (a row) that has each other one (a column) as neighbour."""
    ax = ax or shown_figure(neighbors_inches(result)).add_subplot()
    codes, shares = _shares(result)
    shades = require("matplotlib", "plot").colormaps["Blues"].with_extremes(bad="0.85")
    image = ax.imshow(shares, shades, vmin=0, vmax=1, aspect="auto", interpolation="none")
    if roomy := size_in_points(ax)[0] > NARROW_POINTS:
        scale = ax.figure.colorbar(image, ax=ax, format=lambda share, _: f"{share:.0%}")
        scale.ax.tick_params(labelsize=9)
    ax.grid(False)

    width = size_in_points(ax)[0]
    style = literal(size=min(9, width / len(codes) / 3.4))
    for row, column in np.argwhere(shares >= NOTABLE_SHARE):
        share = shares[row, column]
        ink = "white" if share > 0.6 else "black"
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=ink, **style)

    names = [short(label, 24 if roomy else 14) for label in result.names[codes].tolist()]
    ax.set_xticks(range(len(names)), names, **literal(*names), **slant(names, width / len(names)))
    ax.set_yticks(range(len(names)), names, **literal(*names))
    ax.set_ylabel("Cluster", **literal())
    below = caption(
        ["Neighbour (colours and numbers: share of the cluster)", *result.caveats()], width
    )
    ax.set_xlabel(below, **literal(below))
    which = "Farthest" if result.about.between == "farthest" else "Nearest"
    title = f"{which} other clusters\n{result.about.title} ({result.metric})"
    if len(codes) < len(result.names):
        title += f"\nThe {len(codes)} of {len(result.names):,} clusters that overlap most"
    ax.set_title(title, **literal(title, size=11))
    return ax


def neighbors_inches(result: Result) -> tuple[float, float]:
    side = 5 + 0.17 * min(len(result.names), MOST_CLUSTERS)
    return side + 1, side + 0.15 * len(result.caveats())


def _shares(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters that the table of neighbours mentions first, and their shares."""
    pairs, k = result.neighbor_pairs(), len(result.names)
    mentions = np.append(np.column_stack([pairs["cluster"], pairs["neighbor"]]), np.arange(k))
    codes = np.sort(np.argsort(np.unique(mentions, return_index=True)[1])[:MOST_CLUSTERS])
    shown = np.isin(pairs["cluster"], codes) & np.isin(pairs["neighbor"], codes)
    rows, columns = (codes.searchsorted(pairs[side][shown]) for side in ("cluster", "neighbor"))
    shares = np.zeros((len(codes), len(codes)))
    shares[rows, columns] = pairs["share"][shown]
    np.fill_diagonal(shares, np.nan)
    return codes, shares
