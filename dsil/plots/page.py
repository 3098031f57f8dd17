"""One HTML page of sentences, pictures and tables, which asks the network for nothing."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

from dsil.errors import require
from dsil.plots.figures import file_figure
from dsil.plots.files import render
from dsil.plots.wording import Number
from dsil.results.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PHONE_INCHES = 4.4


@dataclass(frozen=True)
class Picture:
    """A figure, and perhaps a narrow one that phones show in its place."""

    description: str
    figure: Figure
    narrow: Figure | None = None

    @classmethod
    def of(
        cls,
        description: str,
        draw: Callable[[Figure], object],
        inches: tuple[float, float],
        phone_height: float | None = None,
    ) -> Picture:
        """Draw the figure; and again at a phone's width, if it is given a height there."""
        figure = file_figure(inches)
        draw(figure)
        if phone_height is None:
            return cls(description, figure)
        draw(narrow := file_figure((PHONE_INCHES, phone_height)))
        return cls(description, figure, narrow)


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, pictures and a table, in that order.

    The table is its columns by heading. Several pictures stand side by side where they fit.
    """

    heading: str
    paragraphs: list[str]
    pictures: Sequence[Picture] = ()
    table: Mapping[str, Sequence[str]] | None = None


def as_page(title: str, findings: list[str], notes: list[str], sections: list[Section]) -> str:
    """Return the page: the findings, the notes that qualify them, and the sections."""
    environment = require("jinja2", "plot").Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {"printable": printable, "image": _image}
    environment.tests["number_text"] = lambda text: isinstance(text, Number)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    parts = {"findings": findings, "notes": notes, "sections": sections}
    return template.render(title=title, zip=zip, **parts)


def _image(figure: Figure) -> str:
    # As an image, so that the ids and styles of one SVG cannot reach another or the page.
    return f"data:image/svg+xml;base64,{base64.b64encode(render(figure, 'svg')).decode()}"
