import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from dsil.errors import InputError
from dsil.plots import report
from dsil.plots.colors import PALETTE
from dsil.results.about import About
from dsil.results.text import printable
from tests.results.made_up import AWKWARD, result_of


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    about = About(metric="<b>", columns=["<b>", "x"])
    ids = np.array([f"<b>{row}" for row in range(9 * len(AWKWARD))])
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write_report(result_of([9] * len(AWKWARD), AWKWARD, ids=ids, about=about), path)
    return path


def cells(text):
    return [html.unescape(cell) for cell in re.findall("<td>(.*?)</td>", text)]


def assert_labels_are_text(text):
    assert "<b>" not in text
    assert set(cells(text)) >= set(map(printable, AWKWARD))


def test_the_page_is_whole_and_self_contained(page):
    text = page.read_text("utf-8")
    assert_labels_are_text(text)
    assert (text.count("<table>"), text.count("<img")) == (3, 2)
    assert set(re.findall(r'(?:src|href)="(.{5})', text)) == {"data:"}
    assert not re.search(r"<script|url\(|@import", text)


def test_of_too_many_clusters_the_worst_are_listed(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_CLUSTERS", 1)
    result = result_of([5] * 4)
    report.write_report(result, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "1 of 4 clusters" in text
    assert cells(text)[0] == str(result.means.argmin())


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        report.write_report(result_of([2, 2]), tmp_path / "absent" / "report.html")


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
        "--window-size=1000,900",
        "--dump-dom",
        page.as_uri(),
    ]
    assert_labels_are_text(subprocess.check_output(command, encoding="utf-8", timeout=120))
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"))
    first_band = (pixels == list(bytes.fromhex(PALETTE[0][1:]))).all(axis=-1)
    assert first_band.sum() > 1000


def test_a_table_is_not_written_over(tmp_path):
    (tmp_path / "data.csv").write_text("x")
    with pytest.raises(InputError, match=r"end in \.html"):
        report.write_report(result_of([2, 2]), tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "x"
