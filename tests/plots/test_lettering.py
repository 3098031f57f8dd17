import warnings
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.text import Text

from dsil.plots.files import render
from dsil.results.about import About
from dsil.results.text import printable
from tests.results.made_up import AWKWARD, comparison_of, estimate_of, result_of

RESULT = result_of([5] * len(AWKWARD), AWKWARD, about=About(metric="$x^$"))
FIGURES = {
    "silhouette": lambda: RESULT.plot().figure,
    "neighbors": lambda: RESULT.plot_neighbors().figure,
    "comparison": lambda: comparison_of(
        {**dict.fromkeys(AWKWARD), "$x^$": RESULT, "_hidden": estimate_of(RESULT)}
    ).plot(),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", FIGURES)
def test_labels_stay_text_in_svg(kind):
    svg = ElementTree.fromstring(render(FIGURES[kind](), "svg"))
    assert {text.text for text in svg.findall(".//{*}text")} >= set(map(printable, AWKWARD))


@pytest.mark.parametrize("kind", FIGURES)
def test_labels_never_reach_tex(kind):
    with matplotlib.rc_context({"text.usetex": True}):
        texts = FIGURES[kind]().findobj(Text)
    labels = [text for text in texts if "$x^$" in text.get_text()]
    assert labels
    assert not any(text.get_usetex() for text in labels)


def test_another_font_supplies_missing_letters():
    # DejaVu Serif has no Hebrew; DejaVu Sans, which also comes with Matplotlib, does.
    with matplotlib.rc_context({"font.family": "DejaVu Serif"}), warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        render(result_of([2, 2], ["a", "שלם"]).plot().figure, "png")
