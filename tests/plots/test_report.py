import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from dsil.errors import InputError
from dsil.plots import comparison_report, result_report
from dsil.plots.colors import PALETTE
from dsil.plots.report import write_report
from dsil.results.about import About
from dsil.results.comparison import Measures
from dsil.results.text import printable
from tests.results.made_up import (
    AWKWARD,
    UNUSUAL,
    comparison_of,
    estimate_of,
    result_of,
    unusual_result,
)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    about = About(metric="<b>", columns=["<b>", "x"])
    ids = np.array([f"<b>{row}" for row in range(9 * len(AWKWARD))])
    path = tmp_path_factory.mktemp("report") / "report.html"
    result_of([9] * len(AWKWARD), AWKWARD, ids=ids, about=about).report(path, "<b>Spring")
    return path


def cells(text):
    return [html.unescape(cell) for cell in re.findall("(?s)<td[^>]*>(.*?)</td>", text)]


def assert_labels_are_text(text):
    assert "<b>" not in text
    assert set(cells(text)) >= set(map(printable, AWKWARD))


def test_the_page_is_whole_and_self_contained(page):
    text = page.read_text("utf-8")
    assert_labels_are_text(text)
    assert "<h1>&lt;b&gt;Spring</h1>" in text
    assert (text.count("<table>"), text.count("<img")) == (3, 2)
    assert set(re.findall(r'(?:src|srcset|href)="(.{5})', text)) == {"data:"}
    assert not re.search(r"<script|url\(|@import", text)


def test_of_too_many_clusters_the_worst_are_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(result_report, "MOST_ROWS", 1)
    result = result_of([5] * 4)
    write_report(result, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "1 of 4 clusters" in text
    assert cells(text)[0] == str(result.means.argmin())


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        write_report(result_of([2, 2]), tmp_path / "absent" / "report.html")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_shows_the_page(page, tmp_path):
    command = [
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--screenshot={tmp_path / 'page.png'}",
        "--window-size=1000,1600",
        "--dump-dom",
        page.as_uri(),
    ]
    assert_labels_are_text(subprocess.check_output(command, encoding="utf-8", timeout=120))
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"))
    first_band = (pixels == list(bytes.fromhex(PALETTE[0][1:]))).all(axis=-1)
    assert first_band.sum() > 1000


def test_a_users_table_is_not_written_over(tmp_path):
    (tmp_path / "data.csv").write_text("x")
    with pytest.raises(InputError, match=r"end in \.html"):
        write_report(result_of([2, 2]), tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "x"


def test_the_opening_is_drawn_from_the_numbers():
    result = result_of([10, 10, 20], ["x", "y", "z"])
    result.s[:] = np.array([0.9, 0.1, 0.6])[result.codes]
    result.s[np.flatnonzero(result.codes == 1)[:2]] = -0.4
    subject, overall, weak, closer = result_report.findings(result)
    assert "40 points fit the 3 clusters" in subject
    assert "are well separated: the average score is 0.5" in overall
    assert weak.startswith("One cluster is weak")
    assert re.findall(r"“(.)” \((.*?)\)", weak) == [("y", "0.00"), ("x", "0.90")]
    assert closer.startswith("2 points (5.0%) sit closer to another cluster")


def opening(subject, path):
    write_report(subject, path)
    return html.unescape(path.read_text("utf-8").partition("</header>")[0])


def test_what_is_unusual_is_said_first_and_a_tables_clusters_are_described(tmp_path):
    text = opening(unusual_result(), tmp_path / "report.html")
    assert [words for words in [*UNUSUAL, "“spend”"] if words not in text] == []
    described = cells((tmp_path / "report.html").read_text("utf-8"))
    assert {"Lower spend: 10, against 32 overall", "lone"} <= set(described)
    assert not any("visits" in text or "nan" in text for text in described)


def test_a_trait_shows_the_digits_that_differ():
    columns = {
        "column_means": np.array([[48.851], [48.853]]),
        "column_deviations": np.array([1e-3]),
    }
    result = replace(result_of([2, 2], about=About(columns=["lat"])), **columns)
    assert re.fullmatch(
        r"Lower lat: 48\.8510*, against 48\.8520* overall",
        result_report.traits(result).table["What stands out"][0],
    )


def test_a_comparison_names_the_best_and_its_rivals(tmp_path):
    results = {name: estimate_of(result_of([9] * 3, seed=len(name)), 1) for name in ("<b>", "bb")}
    comparison = comparison_of({**results, "none": None})
    text = opening(comparison, tmp_path / "report.html")
    assert f"about {comparison.scores[comparison.best]:.3f}, for “{comparison.best}”" in text
    assert f"too close to call against “{comparison.too_close[0]}”" in text
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<b>" not in page
    assert "no silhouette: one cluster" in cells(page)


def test_a_comparison_says_when_chance_does_as_well(tmp_path):
    comparison = comparison_of({k: result_of([9] * k, seed=k) for k in (2, 3)})
    for baseline, words in (0.9, "may be no real clusters"), (-0.5, "That beats chance"):
        measures = Measures(np.nan, 12.5, 0.75, baseline, margin=0.01)
        with_baseline = replace(comparison, measures=dict.fromkeys([2, 3], measures))
        assert words in " ".join(comparison_report.findings(with_baseline))
    with_baseline.report(tmp_path / "report.html")
    assert {"12.5", "0.75"} <= set(cells((tmp_path / "report.html").read_text("utf-8")))
