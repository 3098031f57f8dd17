"""The scores of candidate clusterings, above their silhouette plots."""

from __future__ import annotations

from collections.abc import Hashable
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from dsil.plots.colors import Colors, cluster_colors
from dsil.plots.figures import shown_figure
from dsil.plots.lettering import caption, literal
from dsil.plots.ranking import best_few, caveats, named_by_k
from dsil.plots.rows import lay_out_rows, mark_scale
from dsil.plots.scores import draw_scores, scores_inches
from dsil.plots.silhouette import draw_bands
from dsil.plots.wording import percent
from dsil.results.comparison import Comparison
from dsil.results.estimate import Estimate
from dsil.results.text import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 24
COLUMNS = 4


def plot_comparison(
    comparison: Comparison, figure: Figure | None = None, *, colors: Colors = None
) -> Figure:
    """Draw the scores with the best marked, and below them a panel for each scored candidate."""
    figure = figure or shown_figure(comparison_inches(comparison))
    names = best_few(comparison, MOST_PANELS)
    places = figure.add_gridspec(2, height_ratios=_heights(comparison))
    draw_scores(figure, places[0], comparison)
    grid = places[1].subgridspec(*_panel_grid(comparison))
    panels = {name: figure.add_subplot(grid[index]) for index, name in enumerate(names)}
    draw_panels(panels, comparison, colors)

    legend = "Silhouette values by cluster"
    if comparison.estimated:
        legend = "Estimated mean silhouette of each cluster, with its interval"
    legend += " (dashed: the score; on the right: size | mean)"
    if len(names) < len(comparison.results):
        legend += f". The best {len(names)} of {len(comparison.results)} candidates"
    text = caption([legend, *caveats(comparison)], 72 * figure.get_figwidth())
    figure.supxlabel(text, **literal(text))
    return figure


def comparison_inches(comparison: Comparison) -> tuple[float, float]:
    return max(8, 4 * _panel_grid(comparison)[1]), sum(_heights(comparison))


def draw_panels(
    panels: dict[Hashable, Axes], comparison: Comparison, colors: Colors = None
) -> None:
    """Draw each of these candidates on its axes, all to one scale."""
    for name, ax in panels.items():
        _draw_panel(ax, comparison, name, colors)
    left = min(ax.get_xlim()[0] for ax in panels.values())
    for ax in panels.values():
        ax.set_xlim(left=left)
        ax.locator_params(axis="x", nbins=4)


def _heights(comparison: Comparison) -> tuple[float, float]:
    return scores_inches(comparison), 3.6 * _panel_grid(comparison)[0]


def _panel_grid(comparison: Comparison) -> tuple[int, int]:
    panels = min(len(comparison.results), MOST_PANELS)
    rows = ceil(panels / COLUMNS)
    return rows, ceil(panels / rows)


def _draw_panel(ax: Axes, comparison: Comparison, name: Hashable, colors: Colors) -> None:
    result, score = comparison.results[name], comparison.scores[name]
    if isinstance(result, Estimate):
        _draw_cluster_means(ax, result, colors)
        value = f"about {score:.3f}"
    else:
        draw_bands(ax, result, score, cluster_colors(colors, result.names))
        value = f"{score:.3f}"
    title = f"{f'k = {name}' if named_by_k(comparison) else short(name, 20)}: {value}"
    if name == comparison.best:
        title += " (best)"
    if left_out := 1 - comparison.coverage[name]:
        title += f"\n{percent(left_out)} of the points left out"
    weight = "bold" if name == comparison.best else "normal"
    ax.set_title(title, fontweight=weight, **literal(title, size=10))


def _draw_cluster_means(ax: Axes, estimate: Estimate, colors: Colors) -> None:
    clusters = estimate.clusters
    rgba = cluster_colors(colors, clusters["label"])
    middles = lay_out_rows(
        ax, np.ones(len(clusters)), clusters["label"], clusters["size"], clusters["mean"]
    )
    ax.hlines(middles, clusters["low"], clusters["high"], colors=rgba.tolist())
    ax.scatter(clusters["mean"], middles, s=14, c=rgba)
    mark_scale(ax, max(-1, np.nanmin(clusters["low"])), estimate.score)
