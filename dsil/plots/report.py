"""One HTML page that holds all of a result's diagnosis, and asks the network for nothing."""

import base64
import os
from importlib.resources import files
from pathlib import Path

import numpy as np

from dsil.errors import InputError, require
from dsil.plots.figures import file_figure
from dsil.plots.files import figure_of, render, writable
from dsil.plots.neighbors import neighbors_inches, plot_neighbors
from dsil.results.result import Result
from dsil.results.text import cell

MOST_CLUSTERS = 1000
MOST_PAIRS = 30
MOST_POINTS = 50


def write_report(result: Result, path: str | os.PathLike[str], title: str | None = None) -> None:
    """Write the summary, the plots, and the tables of clusters, neighbours and worst points."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the name of the report {path} must end in .html")
    file = writable(path, "report")
    environment = require("jinja2", "plot").Environment(autoescape=True, trim_blocks=True)
    environment.filters["cell"] = cell
    template = files("dsil.plots").joinpath("report.html").read_text("utf-8")

    heat_map = file_figure(neighbors_inches(result))
    plot_neighbors(result, heat_map.add_subplot())
    # As images, so that the ids and styles of one SVG cannot reach the other or the page.
    silhouette_plot, neighbor_plot = (
        f"data:image/svg+xml;base64,{base64.b64encode(render(figure, 'svg')).decode()}"
        for figure in (figure_of(result), heat_map)
    )
    lines, clusters = result.summary()
    page = environment.from_string(template).render(
        lines=lines,
        silhouette_plot=silhouette_plot,
        neighbor_plot=neighbor_plot,
        k=len(clusters),
        clusters=clusters[np.sort(np.argsort(clusters["mean"])[:MOST_CLUSTERS])],
        pairs=result.neighbors()[:MOST_PAIRS],
        worst=result.worst(MOST_POINTS),
    )
    Path(file.url).write_text(page, "utf-8")
