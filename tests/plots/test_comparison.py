from dataclasses import replace
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

from dsil.plots import comparison as module
from dsil.results.comparison import Measures
from tests.results.made_up import comparison_of, estimate_of, result_of


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_scores_against_k_above_a_panel_for_each():
    comparison = comparison_of(
        {
            1: None,
            **{k: result_of([9] * (k - 1) + [200 - 9 * k], seed=k) for k in range(20, 1, -1)},
        },
        "macro",
    )
    top, *panels = comparison.plot().axes
    curve, best, unscored = (line.get_xydata() for line in top.lines)
    np.testing.assert_equal(curve, sorted(comparison.scores.items()))
    assert best.tolist() == [[comparison.best, np.nanmax(curve[:, 1])]]
    assert unscored[:, 0].tolist() == [1]
    assert legend(top) == [f"Best: {comparison.best}", "No silhouette"]
    assert [len(ax.collections[0].get_paths()) for ax in panels] == list(comparison.results)
    assert len({ax.get_xlim() for ax in panels}) == 1


def test_the_dashed_line_follows_the_criterion():
    result = result_of([50, 2])
    assert comparison_of({"a": result}, "macro").plot().axes[1].lines[0].get_xdata()[0] == (
        pytest.approx(result.macro_score)
    )


def test_column_numbers_are_not_taken_for_k():
    top = comparison_of({0: result_of([3, 3]), 1: result_of([2, 2, 2])}).plot().axes[0]
    assert top.get_xlabel() == "Clustering"


def test_estimates_are_shown_as_estimates():
    estimates = {name: estimate_of(result_of([9] * 3, seed=len(name)), 1) for name in ("a", "bb")}
    figure = comparison_of(estimates).plot()
    top, panel, _ = figure.axes
    assert {"Estimates, with 95% intervals", "Too close to call"} <= set(legend(top))
    for ax, axis, expected in [
        (top, 1, [(estimate.low, estimate.high) for estimate in estimates.values()]),
        (panel, 0, estimates["a"].clusters[["low", "high"]].tolist()),
    ]:
        np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., axis], expected)
    assert "Estimated" in figure.get_supxlabel()


def test_only_the_best_of_too_many_get_a_panel(monkeypatch):
    monkeypatch.setattr(module, "MOST_PANELS", 1)
    figure = comparison_of({k: result_of([9] * k, seed=k) for k in (2, 3, 4)}).plot()
    _, panel = figure.axes
    assert panel.get_title().endswith("(best)")
    assert "best 1 of 3" in figure.get_supxlabel()


def test_a_notebook_shows_each_plot_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    setup = "from tests.results.made_up import *; r = result_of([3, 3]); c = comparison_of({2: r})"
    sources = [setup, "c.plot()", "figure = c.plot()", "r.plot()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.execute(notebook, cwd=Path(__file__).parents[2])
    images = [
        sum("image/png" in output.get("data", ()) for output in cell.outputs)
        for cell in notebook.cells
    ]
    assert images == [0, 1, 1, 1]


def test_every_column_of_the_table_has_its_curve_and_the_ring_follows_the_ranking():
    comparison = replace(
        comparison_of({2: result_of([9, 9], dropped=9), 3: result_of([9] * 3, dropped=3)}),
        measures={k: Measures(np.nan, 10 * k, 1 / k, k / 100, 0) for k in (2, 3)},
    )
    top, first, second, *_ = comparison.plot().axes
    *curves, ring = top.lines
    columns = "score", "score_with_noise", "baseline", "calinski_harabasz", "davies_bouldin"
    for line, column in zip([*curves, *first.lines, *second.lines], columns, strict=True):
        np.testing.assert_equal(line.get_ydata(), comparison.table[column])
    assert ring.get_ydata() == [comparison.table["score_with_noise"].max()]
