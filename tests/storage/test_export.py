import csv
import errno
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dsil.errors import InputError
from dsil.results.about import About
from dsil.results.result import Result
from dsil.storage.export import export
from tests.results.made_up import UNUSUAL, result_of, unusual_result

S = np.array([0.1, -1 / 3, np.nan, 0.5])
RESULT = Result(
    s=S,
    a=S + 1,
    b=S + 2,
    names=np.array([-1, 4]),
    codes=np.array([0, 1, -1, 1], np.int32),
    neighbor_codes=np.array([1, 0, -1, 0], np.int32),
    about=About(),
)


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "A.TSV"])
def test_values_survive(tmp_path, name):
    path = tmp_path / name
    export(replace(RESULT, ids=np.array(["w", "x", "y", "z"])), path)
    if name == "a.parquet":
        frame = pd.read_parquet(path)
    else:
        frame = pd.read_csv(path, sep="\t" if "TSV" in name else ",")
    assert list(frame) == ["id", "cluster", "neighbor", "a", "b", "s"]
    assert frame["id"].tolist() == list("wxyz")
    np.testing.assert_array_equal(frame["cluster"], [-1, 4, np.nan, 4])
    np.testing.assert_allclose(frame["s"], S, rtol=1e-15)


def test_another_method_is_named(tmp_path):
    export(replace(RESULT, about=About(method="medoid")), tmp_path / "a.csv")
    first = rows(tmp_path / "a.csv")[0]
    assert (first["row"], first["cluster"], first["method"]) == ("0", "-1", "medoid")


def test_text_does_not_become_a_formula(tmp_path):
    ids = np.array(["=1+1", "@SUM(A1)", 7, "\t-2+3"], object)
    export(replace(RESULT, ids=ids, names=np.array(["+cmd", "-1"])), tmp_path / "a.csv")
    written = rows(tmp_path / "a.csv")
    assert [row["id"] for row in written] == ["'=1+1", "'@SUM(A1)", "7", "'\t-2+3"]
    assert [row["cluster"] for row in written] == ["'+cmd", "-1", "", "-1"]


def test_bad_paths(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        export(RESULT, tmp_path / "a.json")
    assert not list(tmp_path.iterdir())
    (tmp_path / "a.csv").mkdir()
    with pytest.raises(InputError, match="cannot write"):
        export(RESULT, tmp_path / "a.csv")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_only_an_export_is_replaced(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    export(replace(RESULT, about=About(method="medoid")), path)
    export(RESULT, path)
    frame = getattr(pd, f"read_{ending}")(path)
    assert "method" not in frame
    getattr(frame.assign(spend=1), f"to_{ending}")(path, index=False)
    before = path.read_bytes()
    with pytest.raises(InputError, match="not a dsil export"):
        export(RESULT, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_what_is_unusual_is_named_in_every_row(tmp_path, monkeypatch, ending):
    monkeypatch.setattr("dsil.storage.export.BATCH_ROWS", 10)
    result, path = unusual_result(), tmp_path / f"a.{ending}"
    export(result, path)
    export(result, path)
    frame = getattr(pd, f"read_{ending.replace('xlsx', 'excel')}")(path)
    assert frame["row"].tolist() == result.rows.tolist()
    assert frame["group"].tolist() == result.group_names[result.group_codes].tolist()
    np.testing.assert_allclose(frame["s"], result.s, rtol=1e-14)
    assert frame.iloc[:, -6:].drop_duplicates().to_dict("records") == [
        {"features": "obsm/X_pca", "scale": "range", "between": "mean", "reference_rows": 900}
        | {"tolerance": 0.01, "largest_error": 0.0042}
    ]


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "https://example.org", "<r><t>x</t></r>", "1e5"]
    export(result_of([3, 3], [5, 2**60 + 1], ids=np.array(texts, object)), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["Points"]
    cells = [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"][1:]]
    assert cells == [(text, "s", None) for text in texts]
    assert {cell.value for cell in sheet["B"][1:]} == {5, str(2**60 + 1)}


def test_a_workbook_explains_itself_and_is_the_users_once_edited(tmp_path):
    export(unusual_result(), tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert [words for words in UNUSUAL if words not in str(list(book["About"].values))] == []
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="not a dsil export"):
        export(RESULT, tmp_path / "a.xlsx")


def test_what_excel_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="1,048,575"):
        export(replace(RESULT, s=np.zeros(2**20)), tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="32,767"):
        export(replace(RESULT, ids=np.array(["x" * 2**15, *"abc"], object)), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


WITH_LITTLE_ROOM = """
import resource, sys
from dsil.plots.files import save_plot
from dsil.plots.report import write_report
from dsil.storage.export import export
from tests.results.made_up import result_of

writers = {"csv": export, "parquet": export, "xlsx": export, "svg": save_plot, "html": write_report}
for ending, write in writers.items():
    write(result_of([2, 2]), f"{sys.argv[1]}/earlier.{ending}")
print(flush=True)
input()
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
for ending, write in writers.items():
    try:
        write(result_of([500, 500]), f"{sys.argv[1]}/earlier.{ending}")
    except OSError as error:
        print(error.errno)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_the_earlier_file_and_no_other(tmp_path):
    command = [sys.executable, "-B", "-c", WITH_LITTLE_ROOM, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as child:
        child.stdout.readline()
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert child.communicate("\n")[0].split() == [str(errno.EFBIG)] * 5
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
