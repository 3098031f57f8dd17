"""The scores of candidate clusterings, above their silhouette plots."""

from __future__ import annotations

from collections.abc import Hashable
from math import ceil
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.plots.colors import MARK, MUTED, PALETTE, Colors, cluster_colors
from dsil.plots.figures import shown_figure, size_in_points
from dsil.plots.lettering import LINE_POINTS, caption, literal, slant, spaced_out
from dsil.plots.rows import lay_out_rows, mark_scale
from dsil.plots.silhouette import draw_bands
from dsil.results.comparison import Comparison
from dsil.results.estimate import Estimate
from dsil.results.text import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 24
COLUMNS = 4
CURVES = {
    # column of the table: (legend, marker, line, colour)
    "score": ("Score", "o", "-", PALETTE[0]),
    "score_with_noise": ("With dropped noise counted as 0", "s", "-", PALETTE[1]),
    "baseline": ("Baseline: data with no structure", "v", ":", "0.4"),
}
INDICES = {
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
}


def plot_comparison(
    comparison: Comparison, figure: Figure | None = None, *, colors: Colors = None
) -> Figure:
    """Draw the scores with the best marked, and below them a panel for each scored candidate."""
    figure = figure or shown_figure(comparison_inches(comparison))
    names, rows, columns = panels_of(comparison)
    indices = indices_of(comparison)
    above, *middle, under = figure.add_gridspec(
        2 + bool(indices), height_ratios=_heights(comparison)
    )
    draw_scores(figure.add_subplot(above), comparison)
    if indices:
        for place, index in zip(middle[0].subgridspec(1, len(indices)), indices, strict=True):
            _draw_index(figure.add_subplot(place), comparison, index)
    grid = under.subgridspec(rows, columns)
    panels = [figure.add_subplot(grid[index]) for index in range(len(names))]
    for ax, name in zip(panels, names, strict=True):
        draw_panel(ax, comparison, name, colors)
    left = min(ax.get_xlim()[0] for ax in panels)
    for ax in panels:
        ax.set_xlim(left=left)
        ax.locator_params(axis="x", nbins=4)

    legend = "Silhouette values by cluster"
    if comparison.estimated:
        legend = "Estimated mean silhouette of each cluster, with its interval"
    legend += " (dashed: the score; on the right: size | mean)"
    if len(names) < len(comparison.results):
        legend += f". The best {len(names)} of {len(comparison.results)} candidates"
    lines = [legend, *comparison.about.definition(), *accuracy(comparison)]
    below = caption(lines, 72 * figure.get_figwidth())
    figure.supxlabel(below, **literal(below))
    return figure


def comparison_inches(comparison: Comparison) -> tuple[float, float]:
    return max(8, 4 * panels_of(comparison)[2]), sum(_heights(comparison))


def _heights(comparison: Comparison) -> list[float]:
    """Return the inches for the scores, for any other indices, and for the panels."""
    return [3.6, *[1.8] * bool(indices_of(comparison)), 3.6 * panels_of(comparison)[1]]


def indices_of(comparison: Comparison) -> list[str]:
    """Return the table's other measures of a clustering."""
    return [name for name in INDICES if has_column(comparison, name)]


def ranked_scores(comparison: Comparison) -> dict[Hashable, float]:
    """Return the figure by which each candidate is ranked: with dropped noise counted as 0."""
    table = comparison.table
    column = "score_with_noise" if has_column(comparison, "score_with_noise") else "score"
    return dict(zip(table["name"], table[column].tolist(), strict=True))


def has_column(comparison: Comparison, name: str) -> bool:
    return name in (comparison.table.dtype.names or ())


def accuracy(comparison: Comparison) -> list[str]:
    """Return a line on the largest error of any candidate, if some are approximate."""
    found = [r.about for r in comparison.results.values() if r.about.approximate]
    return max(found, key=lambda about: about.largest_error or 0).accuracy() if found else []


def panels_of(comparison: Comparison) -> tuple[list[Hashable], int, int]:
    """Return the candidates that get a panel, and the rows and columns that these fill."""
    scores = ranked_scores(comparison)
    best = sorted(comparison.results, key=lambda name: -scores[name])[:MOST_PANELS]
    rows = ceil(len(best) / COLUMNS)
    return [name for name in comparison.labels if name in best], rows, ceil(len(best) / rows)


def named_by_k(comparison: Comparison) -> bool:
    """Tell names that are k from column numbers. A clusterer may find fewer than k, not more."""
    return all(isinstance(name, Integral) for name in comparison.labels) and all(
        len(result.clusters) <= int(str(name)) for name, result in comparison.results.items()
    )


def draw_scores(ax: Axes, comparison: Comparison) -> None:
    """Draw a point for each candidate, and ring the best."""
    table, by_k = comparison.table, named_by_k(comparison)
    names, scores = list(comparison.labels), table["score"]
    x, best = _positions(comparison), names.index(comparison.best)

    ranked, order = np.array(list(ranked_scores(comparison).values())), np.argsort(x)
    for column, (label, marker, line, color) in CURVES.items():
        if has_column(comparison, column):
            style: dict[str, Any] = {"marker": marker, "linestyle": line if by_k else ""}
            if sum(has_column(comparison, other) for other in CURVES) > 1:
                style["label"] = label
            ax.plot(x[order], table[column][order], color=color, markersize=4, **style)
    estimates = [r for r in comparison.results.values() if isinstance(r, Estimate)]
    if estimates:
        label = f"Estimates, with {estimates[0].confidence * 100:g}% intervals"
        reach = [scores - table["low"], table["high"] - scores]
        ax.errorbar(x, scores, reach, fmt="none", color=PALETTE[0], capsize=4, label=label)
    ring: dict[str, Any] = {"marker": "o", "markersize": 12, "fillstyle": "none", "linestyle": ""}
    ax.plot(x[best], ranked[best], color=MARK, label=f"Best: {short(comparison.best)}", **ring)
    if close := [names.index(name) for name in comparison.too_close]:
        ax.plot(x[close], ranked[close], color=MUTED, label="Too close to call", **ring)
    if unscored := [names.index(name) for name in comparison.unscored]:
        floor: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": MUTED}
        ax.plot(x[unscored], [0.05] * len(unscored), "X", label="No silhouette", **floor)
    ax.margins(y=0.15)
    for text in ax.legend(fontsize=9).get_texts():
        text.set(**literal(text.get_text()))

    _name_candidates(ax, comparison)
    ax.set_xlabel("Number of clusters, k" if by_k else "Clustering", **literal())
    ax.set_ylabel(comparison.criterion.capitalize(), **literal())
    title = comparison.summary()[0][0]
    ax.set_title(caption([title], 0.9 * size_in_points(ax)[0]), **literal(title, size=11))


def _draw_index(ax: Axes, comparison: Comparison, index: str) -> None:
    x = _positions(comparison)
    order, style = np.argsort(x), "o-" if named_by_k(comparison) else "o"
    ax.plot(x[order], comparison.table[index][order], style, color=PALETTE[2], markersize=4)
    ax.margins(y=0.15)
    _name_candidates(ax, comparison)
    ax.set_title(INDICES[index], **literal(size=10))


def _positions(comparison: Comparison) -> np.ndarray:
    names = list(comparison.labels)
    return np.array(names) if named_by_k(comparison) else np.arange(len(names))


def _name_candidates(ax: Axes, comparison: Comparison) -> None:
    names, x = list(comparison.labels), _positions(comparison)
    best, width = names.index(comparison.best), size_in_points(ax)[0]
    ax.set_xlim(x.min() - 0.5, x.max() + 0.5)
    ax.tick_params(axis="y", labelsize=9)
    shown = spaced_out(x, [best, *range(len(x))], 2 * LINE_POINTS * (np.ptp(x) + 1) / width)
    texts = [short(names[index], 24) for index in shown]
    ax.set_xticks(x[shown], texts, **literal(*texts), **slant(texts, width / len(shown)))


def draw_panel(ax: Axes, comparison: Comparison, name: Hashable, colors: Colors) -> None:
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
