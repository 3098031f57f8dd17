import io
from dataclasses import replace
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgba_array

from dsil.errors import InputError
from dsil.plots.colors import MUTED
from dsil.plots.silhouette import band_middles
from dsil.results.about import About
from tests.results.made_up import UNUSUAL, result_of, unusual_result

LONG = [f"memory T cell of the lamina propria, {'very ' * 20}small, type {i}" for i in range(8)]
SHAPES = {
    "two": ([6000, 4000], None),
    "five hundred": ([20] * 500, None),
    "one holds 99%": ([99_000, *[100] * 9, 1], None),
    "long labels": ([5, 40, 300, 20, 100, 1, 50, 70], LONG),
}


def bands(ax):
    return [path.vertices for path in ax.collections[0].get_paths()]


def signed_area(band):
    x, y = band.T
    return np.trapezoid(x, y)


@pytest.mark.parametrize("shape", SHAPES)
def test_bands_are_true_to_their_clusters_and_labels_are_legible(shape):
    result = result_of(*SHAPES[shape], dropped=7)
    ax = result.plot()
    for band, cluster in zip(bands(ax), result.clusters, strict=True):
        values = band[1:-2, 0]
        assert (values[0], values[-1]) == pytest.approx((cluster["max"], cluster["min"]))
        assert (np.diff(values) <= 1e-12).all()
        assert np.ptp(band[:, 1]) == pytest.approx(cluster["size"])
    spans = sorted((band[:, 1].min(), band[:, 1].max()) for band in bands(ax))
    assert all(above[1] < below[0] for above, below in pairwise(spans))
    assert ax.get_xlim()[0] < min(0, np.nanmin(result.s))

    ax.figure.draw_without_rendering()
    for texts in ax.get_yticklabels(), ax.texts:
        boxes = [text.get_window_extent() for text in texts]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1 for box in boxes)
        assert len(boxes) >= min(len(result.names), 30)
    assert len({text.get_text() for text in ax.get_yticklabels()}) == len(ax.texts)
    assert ax.get_position().width > 0.5


def test_each_point_of_a_small_cluster_has_its_own_bar():
    result = result_of([1, 2, 30])
    areas = list(map(signed_area, bands(result.plot())))
    assert areas == pytest.approx(result.sizes * result.means)


@pytest.mark.parametrize("weight", [7.0, 2.35])
def test_weights_set_the_heights(weight):
    result = result_of([300, 500])
    result = replace(result, weights=np.where(result.codes == 0, weight, 1))
    drawn = bands(result.plot())
    assert [np.ptp(band[:, 1]) for band in drawn] == pytest.approx([300 * weight, 500])
    assert list(map(signed_area, drawn)) / result.sizes == pytest.approx(result.means, abs=0.005)


def test_captions_say_what_was_scored():
    about = About(metric="cosine", method="medoid", n_noise=5)
    result = result_of([1200, 30], ["x", "y"], dropped=5, about=about)
    _, own = pyplot.subplots()
    assert result.plot(own) is own
    assert len(pyplot.get_fignums()) == 1
    assert "Medoid silhouette (cosine)" in own.get_title()
    assert "Dropped as noise: 5" in own.get_xlabel()
    assert own.texts[0].get_text() == f"1,200 | {result.means[0]:.2f}"
    (line,) = own.lines
    assert (line.get_xdata()[0], line.get_color(), line.get_ls()) == (result.score, "red", "--")


def test_the_worst_of_many_clusters_is_labelled():
    result = result_of([5] * 3000)
    labels = [text.get_text() for text in result.plot().get_yticklabels()]
    assert str(result.means.argmin()) in labels


@pytest.mark.parametrize("sizes", [[2000] * 500, [990_000, *[20] * 500]], ids=["even", "uneven"])
def test_a_million_points_make_a_small_svg(sizes):
    svg = io.BytesIO()
    result_of(sizes).plot().figure.savefig(svg, format="svg")
    assert svg.tell() < 500_000


@pytest.mark.parametrize(
    ("colors", "expected"),
    [
        (["red", "blue"], ["red", "blue", "red"]),
        ("teal", ["teal"] * 3),
        ({"z": "red", "x": "blue"}, ["blue", MUTED, "red"]),
        ("flatui", ["#34495e", "#2ecc71", "#e74c3c"]),
        ("tab10", ["tab:blue", "tab:orange", "tab:green"]),
        (matplotlib.colormaps["viridis"], matplotlib.colormaps["viridis"]([0, 0.5, 1.0])),
    ],
)
def test_colors_can_be_chosen(colors, expected):
    ax = result_of([3, 3, 3], ["x", "y", "z"]).plot(colors=colors)
    assert ax.collections[0].get_facecolor() == pytest.approx(to_rgba_array(expected))


@pytest.mark.parametrize("colors", ["no such map", [], 3])
def test_other_colors_are_refused(colors):
    with pytest.raises(InputError, match="colour map"):
        result_of([3, 3]).plot(colors=colors)
    assert not pyplot.get_fignums()


def test_clusters_are_shown_in_the_order_of_their_names():
    names = ["low", "fair", "high"]
    result = result_of([30, 0, 10], names)
    ax = result.plot()
    assert [text.get_text() for text in ax.get_yticklabels()] == names
    assert sorted(ax.get_yticks()) == pytest.approx(band_middles(ax))
    assert ax.get_yticks() == pytest.approx(band_middles(ax))
    assert [text.get_text() for text in result.plot_neighbors().get_yticklabels()] == names


@pytest.mark.parametrize("plot", ["plot", "plot_neighbors"])
def test_captions_say_what_is_unusual(plot):
    ax = getattr(unusual_result(), plot)()
    assert "Approximate" in ax.get_title()
    assert [words for words in UNUSUAL if words not in ax.get_xlabel().replace("\n", " ")] == []
