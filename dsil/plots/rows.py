"""What the plots of a result and of an estimate share: clusters down, the silhouette across."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.plots.colors import CROWD, MARK, MUTED
from dsil.plots.figures import size_in_points
from dsil.plots.lettering import LINE_POINTS, NARROW_POINTS, literal, spaced_out
from dsil.results.text import count, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def lay_out_rows(
    ax: Axes, heights: np.ndarray, labels: np.ndarray, sizes: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Fit the y axis to a row for each cluster, label the rows, and return their middles."""
    k = len(labels)
    lines = max(1, size_in_points(ax)[1] / LINE_POINTS)
    order = np.arange(k) if k <= CROWD else np.argsort(-means, kind="stable")
    room = _room(heights, lines)
    middles = np.cumsum(room[order])[np.argsort(order)] - room / 2
    ax.set_ylim(room.sum(), 0)

    worst_then_largest = [int(np.nanargmin(means)), *np.argsort(-sizes, kind="stable")]
    shown = spaced_out(middles, worst_then_largest, room.sum() / lines)
    _label(ax, middles[shown], labels[shown], sizes[shown], means[shown])
    caption = "Cluster" if k <= CROWD else "Clusters by mean"
    if len(shown) < k:
        caption += f" ({len(shown)} of {k:,} labelled)"
    ax.set_ylabel(caption, **literal())
    return middles


def mark_scale(ax: Axes, lowest: float, mean: float) -> None:
    """Show the scale from below both zero and the lowest value, with a line at the mean."""
    ax.axvline(mean, color=MARK, linestyle="--", linewidth=1.2, zorder=2.5)
    ax.set_xlim(min(lowest, -0.05) - 0.05, 1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.vlines(0, *ax.get_ylim(), color=MUTED, linewidth=0.6, zorder=0.5)
    ax.tick_params(axis="x", labelsize=9)


def _room(heights: np.ndarray, lines: float) -> np.ndarray:
    """Return each row's height with its margins, on an axis that holds so many lines of text.

    A low row is given the room of a label where all labels can fit. Where they cannot, the low
    rows may still take a third of the axis, so that none is lost from view.
    """
    k, total = len(heights), heights.sum()
    padded = heights + total * min(0.02, 0.15 / k)
    if k > 0.8 * lines:
        return np.maximum(padded, total / (2 * k))
    # With the j highest rows left as they are, the others take a line each and they the rest.
    lines_left = 0.98 * lines - k + np.arange(1, k + 1)
    return np.maximum(padded, np.max(np.cumsum(np.sort(padded)[::-1]) / lines_left))


def _label(
    ax: Axes, middles: np.ndarray, labels: np.ndarray, sizes: np.ndarray, means: np.ndarray
) -> None:
    limit = 36 if size_in_points(ax)[0] > NARROW_POINTS else 14
    names = [short(label, limit) for label in labels.tolist()]
    ax.set_yticks(middles, names, **literal(*names))
    place: dict[str, Any] = {"x": 1.02, "ha": "left"}
    if ax.figure.get_layout_engine() is None:  # nothing will widen the margin, so stay inside
        backing = {"facecolor": ax.get_facecolor(), "alpha": 0.75, "linewidth": 0, "pad": 1}
        place = {"x": 0.99, "ha": "right", "bbox": backing}
    place |= {"va": "center", "transform": ax.get_yaxis_transform()}
    for middle, size, mean in zip(middles, sizes, means, strict=True):
        text = f"{count(size)} | {mean:z.2f}" if size else "no points"
        ax.text(y=middle, s=text, **place, **literal(size=8))
