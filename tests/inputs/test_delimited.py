import gzip

import numpy as np
import pandas as pd
import pytest

from dsil.inputs import label_columns, load
from dsil.inputs.formats import text as text_files
from tests.inputs.checks import IDS, N, X, Y, assert_holds, assert_refused, labels_of

CLEAN = "x,y,kind\n1.5,2,a\n-0.25,4,b\n3.125,6,a\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VALUES = np.array([[1.5, 2], [-0.25, 4], [3.125, 6]])


@pytest.fixture
def file(tmp_path):
    def write(text, name="a.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("kind", " KIND"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "\ufeff" + SEMICOLONS.replace("\n", "\r\n"),
        "Customers, by kind\n\n" + SEMICOLONS,
        "Customers,,\n,,\n" + CLEAN,
        CLEAN.replace("-", "\u2212"),
        "sep=;\n" + SEMICOLONS,
        'x,y,kind\n"1,5",2,a\n"-0,25",4,b\n"3,125",6,a',
    ],
)
def test_as_spreadsheets_save_it(file, text):
    inputs = load(file(text, "A.CSV"), ["kind"])
    assert_holds(inputs.source, VALUES)
    assert (labels_of(inputs), inputs.columns) == (list("aba"), ["x", "y"])


def test_dates_are_left_out(file):
    assert load(file("day,x\n15.01.2024,1\n16.01.2024,2\n"), []).columns_left_out == ["day"]


def test_compressed(file):
    assert_holds(load(file(gzip.compress(CLEAN.encode()), "a.csv.gz"), ["kind"]).source, VALUES)


@pytest.mark.parametrize("header", [",x,y", '"","x","y"', "x,y", "Unnamed: 0,x,y", ",0,1"])
def test_an_index_column_gives_ids(file, header):
    inputs = load(file(f"{header}\n7,1.5,2\n8,-0.25,4\n9,3.125,6\n"), [])
    assert_holds(inputs.source, VALUES)
    assert inputs.ids.tolist() == [7, 8, 9]


@pytest.mark.parametrize("header", ["", "0,1\n"])
def test_no_header_or_that_of_pandas(file, header):
    assert_holds(load(file(f"{header}1.5,2\n-0.25,4\n3.125,6\n"), []).source, VALUES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cluster\n1\n-1\n2\n", [1, -1, 2]),
        ("1\n-1\n2", [1, -1, 2]),
        ("T cell\nB cell\nT cell\n", ["T cell", "B cell", "T cell"]),
        ("1.0e+00\n2.0e+00\n1.0e+00\n", [1, 2, 1]),
        (",0\n0,5\n1,6\n2,5\n", [5, 6, 5]),
        ("k\n1\nNA\n2\n", [1, None, 2]),
        ('k\na\n""\nb\n', ["a", None, "b"]),
        ("k\nEU\nNA\nNone\n", ["EU", "NA", "None"]),
        ("k\na\nA\na\n", ["a", "A", "a"]),
        ("k\n1\nNA\nna\n", [1, None, None]),
        ("k\nCluster 1\nCluster 2\nCluster 1\n", ["Cluster 1", "Cluster 2", "Cluster 1"]),
        ("k\ncaf\xe9\ncafe\u0301\nbar\n", ["caf\xe9", "caf\xe9", "bar"]),
        ('"x"\n"1" 2\n"2" 2\n"3" 1\n', [2, 2, 1]),
        ("k\n007\n7\n07\n", ["007", "7", "07"]),
        ("k\n1.10\n1.1\n2\n", ["1.10", "1.1", "2"]),
    ],
)
def test_a_file_of_labels(file, text, expected):
    assert labels_of(load(VALUES, [file(text)])) == expected


@pytest.mark.parametrize("other", ["CAF\xc9", "caf\xe9.", "\uff43af\xe9"])
def test_labels_typed_in_two_ways(file, other):
    path = file(f"x,kind\n1.5,caf\xe9\n2.5,bar\n3.5,{other}\n")
    assert_refused("line 2 and .* line 4 .* Spell them alike", path, "kind")
    assert len(set(load(path, [], id="kind").ids)) == 3


def test_the_label_column_spelled_as_a_path(file):
    path = file("x,km/h\n1.5,1\n2.5,2\n")
    assert load(path, [path / "km/h"]).columns == ["x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        (CLEAN + "\n1,2\n", "line 6 .* has 2 fields"),
        (CLEAN + "\n1,two,b\n", "line 6 has 'two'"),
        ("x;y\n1.234;1,5\n2.345;2,5\n", "line 2 has '1.234'"),
        ('x,y\n"1,234",1\n"2,345",2\n', "line 2 has '1,234'"),
        ("x,y\n$1.50,1\n$2.50,2\n", "no units"),
        ('x,k\n1,a\n2,"b\n', "never closed"),
        ("My data\n1.5 2 3\n2.5 4 1\n", "delete any title"),
        ("x,x\n1,2\n3,4\n", "several columns named 'x'"),
        ("0,1\n5,6\n7,8\n", "header that pandas writes"),
        (CLEAN.replace("a", "é").encode("latin-1"), "line 2 .* not UTF-8.*--encoding"),
    ],
)
def test_refusals(file, text, message):
    assert_refused(message, file(text))


def test_a_large_file_is_refused(file, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_BYTES", 10)
    assert_refused("Convert it to Parquet", file(CLEAN))


def test_as_numpy_saves_it(tmp_path):
    np.savetxt(tmp_path / "a.txt", VALUES, header="x y")
    assert_holds(load(tmp_path / "a.txt", []).source, VALUES)


def test_as_r_writes_a_missing_label(file):
    inputs = load(file('"x","kind"\n1.5,"NA"\n2.5,NA\nNA,NA\n3.5,"EU"\n'), ["kind"])
    assert labels_of(inputs) == ["NA", None, None, "EU"]
    assert_holds(inputs.source, np.array([[1.5], [2.5], [np.nan], [3.5]]))


FRAME = pd.DataFrame(X, columns=list("abcd")).assign(name=IDS)


@pytest.mark.parametrize("name", ["a.txt", "a.dat", "a.data.gz"])
@pytest.mark.parametrize("form", ["%d", "%9d", "%12.1f"])
def test_runs_of_spaces(tmp_path, name, form):
    whole = (X * 100).round()
    np.savetxt(tmp_path / name, whole, form)
    np.testing.assert_array_equal(load(tmp_path / name, []).source.read(0, N), whole)


def test_as_r_writes_a_table(file):
    rows = '"x" "y" "kind"\n"r1" 1.5 2 "T cell"\n"r2" -0.25 4 "5\\" disk"\n"r3" 3.125 6 NA\n'
    inputs = load(file(rows, "a.txt"), ["kind"])
    assert_holds(inputs.source, VALUES)
    assert labels_of(inputs) == ["T cell", '5" disk', None]
    assert inputs.ids.tolist() == ["r1", "r2", "r3"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_by_name(file, encoding):
    path = file(CLEAN.replace("b", "Z\xfcrich").encode(encoding))
    assert labels_of(load(path, ["kind"], encoding=encoding)) == ["a", "Z\xfcrich", "a"]
    assert_refused("no encoding 'klingon'", path, encoding="klingon")


def test_faults_past_the_first_block_are_placed(file, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK", 100)
    rows = "x,y,kind\n" + "1.5,2,a\n\n" * 200
    assert_refused("line 402 .* not UTF-8", file(rows.encode() + b"1,2,\xe9\n"))
    assert_refused("line 402 has 'x'", file(rows + "x,2,a\n"))
    assert_refused("line 402 .* has 2 fields", file(rows + "1,2\n"))


@pytest.mark.parametrize("block", [50, 10**6])
@pytest.mark.parametrize("columns", [["name", *"abcd"], [*"ab", "name", *"cd"], [*"abcd", "name"]])
def test_quotes_swallow_no_rows(file, monkeypatch, block, columns):
    monkeypatch.setattr(text_files, "BLOCK", block)
    names = ['"Big sale', *IDS[1:30], 'TV 55"', *IDS[31:50], '"open', *IDS[51:]]
    rows = [columns, *FRAME.assign(name=names)[columns].to_numpy()]
    stray = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    notes = [f'note {row}, "a"\n1, 2, 3\n' for row in range(N)]
    proper = FRAME.assign(name=notes)[columns].to_csv(index=False)
    for text, expected in (stray, names), (proper, [note.strip() for note in notes]):
        inputs = load(file(text), [], id="name")
        assert_holds(inputs.source, X)
        assert inputs.ids.tolist() == expected


@pytest.mark.parametrize("headings", [(2021, 2022, 2023, 2024), (400.5, 410.5, 420.5, 430.5)])
def test_headings_that_are_numbers(file, headings):
    inputs = load(file(pd.DataFrame(X, columns=headings).assign(name=IDS).to_csv(index=False)), [])
    assert_holds(inputs.source, X)
    assert inputs.columns == list(map(str, headings))
    like_years = pd.DataFrame((2020 + 9 * X).astype(int), columns=range(2019, 2023))
    assert_refused("header of words", file(like_years.to_csv(index=False)))


@pytest.mark.parametrize("summary", ["sum", "mean"])
@pytest.mark.parametrize("row", [0, N])
def test_a_row_of_totals_is_known_by_its_values(file, summary, row):
    frame = FRAME.assign(**{key: FRAME[key] + 9 for key in "abcd"})
    extra = frame[list("abcd")].agg([summary]).assign(name="Summe")
    text = pd.concat([frame[:row], extra, frame[row:]]).to_csv(index=False, float_format="%.3f")
    assert_refused(f"line {row + 2} .* totals or the means", file(text))


def test_subtotals(file):
    parts = [pd.DataFrame(part + 9, columns=list("abcd")) for part in np.split(X, 3)]
    rows = pd.concat([pd.concat([part, part.agg(["sum"])]) for part in parts])
    assert_refused("line 22 .* totals", file(rows.to_csv(index=False)))


def test_ordinary_rows_are_no_totals(file):
    assert load(file(FRAME.assign(name=[*IDS[1:], "Total"]).to_csv(index=False)), []).source
    for seed in range(20):
        answers = np.random.default_rng(seed).integers(1, 6, (8 + seed, 3))
        answers[-1] = 3
        assert load(file(pd.DataFrame(answers, columns=list("abc")).to_csv(index=False)), []).source


def test_the_memory_budget_holds_or_refuses(file):
    path = file(FRAME.to_csv(index=False))
    assert_refused("memory budget.*Parquet", path, memory=10_000)
    assert_holds(load(path, [], memory=10**6).source, X)


def test_every_label_column_of_a_file(file):
    path = file(pd.DataFrame({"id": IDS, "k2": Y % 2, "k3": Y}).to_csv())
    assert label_columns(path) == {name: f"{path}/{name}" for name in ("k2", "k3")}
    assert label_columns("k2") == {}


def test_condensed_distances_in_one_column(file):
    source = load(file('"","x"\n"1",3\n"2",4\n"3",5\n'), [[0, 0, 1]], precomputed=True).source
    assert_holds(source, np.array([[0, 3, 4], [3, 0, 5], [4, 5, 0]]))


def test_workbooks(tmp_path):
    frame, path = FRAME.assign(kind=Y, day=pd.Timestamp(2024, 1, 31)), tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        frame.to_excel(book, sheet_name="Q1", index=False, startrow=2, startcol=7)
        book.sheets["Q1"].write(0, 0, "Customers, first quarter")
        book.book.add_worksheet("Empty")
        book.book.add_worksheet("Notes").write(0, 0, "From the shops")
    for given in path, path / "Q1":
        inputs = load(given, [path / "kind"])
        assert_holds(inputs.source, X)
        assert (labels_of(inputs), inputs.features) == (Y.tolist(), "Q1")
    with pd.ExcelWriter(path) as book:
        FRAME.to_excel(book, sheet_name="Q1", index=False)
        frame[["name", "kind"]][::-1].to_excel(book, sheet_name="Kinds", index=False)
    assert_refused("holds Q1, Kinds", path)
    assert_refused("--id name", path / "Q1", path / "Kinds/kind")
    assert labels_of(load(path / "Q1", [path / "Kinds/kind"], id="name")) == Y.tolist()


def test_a_gap_makes_no_header(file):
    source = load(file(",2\n-0.25,4\n3.125,6\n"), []).source
    assert_holds(source, np.r_[[[np.nan, 2]], VALUES[1:]])
