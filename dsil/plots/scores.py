"""The scores of candidate clusterings as curves, with any other indices below them."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.plots.colors import MARK, MUTED, PALETTE
from dsil.plots.figures import size_in_points
from dsil.plots.lettering import LINE_POINTS, caption, literal, slant, spaced_out
from dsil.plots.ranking import has_column, named_by_k
from dsil.results.comparison import Comparison, Measures
from dsil.results.estimate import Estimate
from dsil.results.text import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.gridspec import SubplotSpec

CURVES = {
    # column of the table: (legend, marker, line, colour)
    "score": ("Score", "o", "-", PALETTE[0]),
    "score_with_noise": ("With points left out counted as 0", "s", "-", PALETTE[1]),
    "baseline": ("Baseline: data with no structure", "v", ":", "0.4"),
}
INDICES = {
    "calinski_harabasz": "Calinski-Harabasz\n(higher is better)",
    "davies_bouldin": "Davies-Bouldin\n(lower is better)",
}


def draw_scores(figure: Figure, place: SubplotSpec, comparison: Comparison) -> None:
    """Fill a place on a figure with the scores and the other indices."""
    if not (indices := _indices(comparison)):
        _draw_curves(figure.add_subplot(place), comparison)
        return
    grid = place.subgridspec(2, len(indices), height_ratios=[2.5, 1])
    _draw_curves(figure.add_subplot(grid[0, :]), comparison)
    for column, index in enumerate(indices):
        _draw_index(figure.add_subplot(grid[1, column]), comparison, index)


def scores_inches(comparison: Comparison) -> float:
    return 5.4 if _indices(comparison) else 3.6


def _indices(comparison: Comparison) -> list[str]:
    return [name for name in INDICES if has_column(comparison, name)]


def _draw_curves(ax: Axes, comparison: Comparison) -> None:
    """Draw a point for each candidate, and ring the best."""
    table, by_k = comparison.table, named_by_k(comparison)
    names, scores = list(comparison.labels), table["score"]
    x, best = _positions(comparison), names.index(comparison.best)

    ranked, order = np.array(list(comparison.ranked.values())), np.argsort(x)
    for column, (label, marker, line, color) in CURVES.items():
        if has_column(comparison, column):
            style: dict[str, Any] = {"marker": marker, "linestyle": line if by_k else ""}
            if sum(has_column(comparison, other) for other in CURVES) > 1:
                style["label"] = label
            ax.plot(x[order], table[column][order], color=color, markersize=4, **style)
    if has_column(comparison, "baseline"):
        margins = [comparison.measures.get(name, Measures()).margin for name in names]
        edges = table["baseline"][order], (table["baseline"] + margins)[order]
        ax.fill_between(x[order], *edges, color="0.9", label="Within reach of chance")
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
    _add_legend(ax)
    _name_candidates(ax, comparison)
    ax.set_xlabel("Number of clusters, k" if by_k else comparison.kind.title()[:-1], **literal())
    ax.set_ylabel(comparison.criterion.capitalize(), **literal())
    title = comparison.summary()[0][0]
    ax.set_title(caption([title], 0.9 * size_in_points(ax)[0]), **literal(title, size=11))


def _add_legend(ax: Axes) -> None:
    """Put the legend in room of its own above the curves, where it hides none of them."""
    width, height = size_in_points(ax)
    columns = max(1, int(width / 170))
    texts = ax.legend(loc="upper left", ncols=columns, fontsize=9, markerscale=0.7).get_texts()
    for text in texts:
        text.set(**literal(text.get_text()))
    ax.margins(y=0.1)
    low, high = ax.get_ylim()
    room = min(0.5, (ceil(len(texts) / columns) + 1) * LINE_POINTS / height)
    ax.set_ylim(top=low + (high - low) / (1 - room))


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
