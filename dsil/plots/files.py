"""Plots as files, made without pyplot and so without a display."""

from __future__ import annotations

import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from dsil.errors import InputError, MissingExtraError, redact, require
from dsil.inputs.location import Location
from dsil.plots.comparison import comparison_inches, plot_comparison
from dsil.plots.figures import file_figure
from dsil.plots.silhouette import plot_silhouette, silhouette_inches
from dsil.results.comparison import Comparison
from dsil.results.result import Result
from dsil.storage.files import replacing, require_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_path(path: str | os.PathLike[str]) -> None:
    """Refuse now what would keep a plot from being saved after a long run."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(
            f"cannot tell the format of the plot {redact(path)}; "
            f"end its name in one of {', '.join(SUFFIXES)}"
        )
    writable(path)
    try:
        require("matplotlib", "plot")
    except MissingExtraError as error:
        raise InputError(str(error)) from error


def save_plot(subject: Result | Comparison, path: str | os.PathLike[str]) -> None:
    """Save the plot of a result or a comparison, in the format that the suffix names."""
    check_plot_path(path)
    content = render(figure_of(subject), Path(path).suffix[1:].lower())
    with replacing(Location.of(path)) as file:
        file.write(content)


def figure_of(subject: Result | Comparison) -> Figure:
    if isinstance(subject, Comparison):
        return plot_comparison(subject, file_figure(comparison_inches(subject)))
    figure = file_figure(silhouette_inches(subject))
    plot_silhouette(subject, figure.add_subplot())
    return figure


def render(figure: Figure, format: str) -> bytes:
    """Return the figure as a file's content. In SVG, text stays text that can be searched."""
    content = io.BytesIO()
    as_text = require("matplotlib", "plot").rc_context({"svg.fonttype": "none"})
    with as_text, warnings.catch_warnings():
        if format == "svg":  # the viewer's fonts draw it, not the ones installed here
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(content, format=format, dpi=150)
    return content.getvalue()


def writable(path: str | os.PathLike[str]) -> Location:
    """Return the place of a local plot or report that can be written, or say why it cannot."""
    folder = Path(path).expanduser().parent
    if "://" in str(path):
        raise InputError(f"cannot write {redact(path)}: give a local path, not a URL")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {folder}; create it first")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only; give another path")
    location = Location.of(path)
    require_writable(location)
    return location
