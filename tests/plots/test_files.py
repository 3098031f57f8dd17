import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

from dsil.errors import InputError
from dsil.plots.files import check_plot_path, save_plot
from tests.results.made_up import comparison_of, result_of

RESULT = result_of([3, 4])


@pytest.mark.parametrize(
    ("subject", "name", "magic"),
    [
        (RESULT, "a.PNG", b"\x89PNG"),
        (RESULT, "a.b.pdf", b"%PDF"),
        (comparison_of({2: RESULT}), "a.Svg", b"<?xml"),
    ],
    ids=["png", "pdf", "svg"],
)
def test_the_suffix_sets_the_format(tmp_path, monkeypatch, subject, name, magic):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)  # and so no display is needed
    save_plot(subject, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("plot.jpg", ".png, .svg, .pdf"),
        ("plot", ".png, .svg, .pdf"),
        ("absent/plot.png", "no folder absent"),
        ("folder.png", "is a folder"),
        ("memory://bucket/plot.png", "local path"),
    ],
)
def test_a_bad_path_is_refused(tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    Path("folder.png").mkdir()
    with pytest.raises(InputError, match=message):
        check_plot_path(path)


WITHOUT_THE_EXTRA = """
import sys
sys.modules["matplotlib"] = sys.modules["jinja2"] = None
from dsil.plots.files import check_plot_path
from dsil.plots.report import write_report
from tests.results.made_up import comparison_of, result_of

r = result_of([2, 2])
for call in (
    lambda: check_plot_path(sys.argv[1]),
    r.plot,
    r.plot_neighbors,
    comparison_of({2: r}).plot,
    lambda: write_report(r, sys.argv[1] + ".html"),
):
    try:
        call()
    except Exception as error:
        print(type(error).__name__, error)
"""


def test_without_the_extra_each_plot_gives_the_install_command(tmp_path):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, tmp_path / "plot.png"]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()
    assert [line.split()[0] for line in lines] == ["InputError", *["MissingExtraError"] * 4]
    assert all("pip install" in line for line in lines)


def test_an_earlier_plot_is_replaced_whatever_drew_it(tmp_path):
    pyplot.figure().savefig(path := tmp_path / "a.svg")
    save_plot(RESULT, path)
    assert "Silhouette" in path.read_text()
