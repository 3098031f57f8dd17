"""What holds for every kind of table."""

import shlex

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dsil.inputs import frames, load
from tests.inputs.checks import IDS, N, X, Y, assert_holds, assert_refused, labels_of

FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
SHUFFLE = np.random.default_rng(1).permutation(N)


@pytest.fixture(
    params=["pandas", "polars", "dask", "large dask", "arrow", "parquet", "feather", "csv"]
)
def table(request, tmp_path, monkeypatch):
    if request.param == "large dask":
        monkeypatch.setattr(frames, "MAX_GATHERED", 100)

    def make(frame, name="table"):
        path = tmp_path / f"{name}.{request.param}"
        match request.param:
            case "pandas":
                return frame
            case "polars":
                return pl.from_pandas(frame)
            case "dask" | "large dask":
                with dask.config.set({"dataframe.convert-string": False}):
                    return dd.from_pandas(frame, npartitions=3, sort=False)
            case "arrow":
                return pa.Table.from_pandas(frame, preserve_index=False)
            case "parquet":
                frame.to_parquet(path, row_group_size=25)
            case "feather":
                frame.reset_index(drop=True).to_feather(path, chunksize=25)
            case "csv":
                frame.to_csv(path, index=False)
        return path

    make.kind = request.param
    return make


def test_numeric_columns_are_the_features(table):
    inputs = load(table(FRAME.assign(w=Y + 1, note=IDS)), ["Y"], weights="w")
    assert_holds(inputs.source, X, resident=table.kind not in ("large dask", "parquet", "feather"))
    assert labels_of(inputs) == Y.tolist()
    assert inputs.weights.tolist() == (Y + 1).tolist()
    assert (inputs.columns, inputs.columns_left_out) == (list("abcd"), ["y", "w", "note"])


def test_choosing_columns(table):
    given = table(FRAME.assign(note=IDS))
    assert_holds(load(given, ["y"], columns="d, a, y").source, X[:, [3, 0]])
    assert_holds(load(given, ["y"], exclude=["a"]).source, X[:, 1:])
    assert_refused("no 'e' in .* holds a, b, c, d, y", given, "y", exclude="e")
    assert_refused("holds a, b, c, d, y", given, "cluster")
    assert_refused("'note' .* does not hold numbers", given, "y", columns="a,note")


def test_a_copy_of_the_label_column_is_no_feature(table):
    assert load(table(FRAME), [FRAME["y"]]).columns == list("abcd")
    assert load(table(FRAME), [Y]).columns == list("abcd")
    assert load(table(FRAME), [Y], columns="a,y").columns == list("ay")
    assert load(table(FRAME), [np.r_[Y[:-1], 0]]).columns == list("abcdy")
    assert_refused("'paid' .* equals the labels", table(FRAME.assign(paid=Y % 2)), Y % 2)


def test_large_integers_stay_exact(table):
    values = 2**60 + np.c_[Y, Y + 1]
    assert_holds(load(table(pd.DataFrame(values, columns=["a", "b"])), []).source, values)


def test_gaps_are_nan(table):
    gappy = pd.array([1] * (N - 1) + [None], "Int64")
    inputs = load(table(pd.DataFrame({"a": gappy, "b": Y > 0, "y": gappy})), ["y"])
    assert_holds(inputs.source, np.c_[[1] * (N - 1) + [np.nan], Y > 0])
    assert labels_of(inputs)[-2:] == [1, None]


def test_an_id_like_column_stops_the_run(table):
    given = table(FRAME.assign(customer=SHUFFLE))
    assert_refused("'customer' .* looks like an id", given, "y")
    assert load(given, ["y"], id="customer").ids.tolist() == SHUFFLE.tolist()
    assert_refused("'customer' .* looks like an id", given, "y", exclude="a")
    for options in {"columns": "a,customer"}, {"check_index": False}, {"precomputed": True}:
        assert "customer" in load(given, ["y"], **options).columns


def test_a_stray_word_is_an_error(table):
    given = table(FRAME.assign(b=["1.5"] * 7 + ["oops"] + ["2"] * (N - 8)))
    assert_refused("'b' .*('oops' in row 7|line 9 has 'oops')", given, "y")
    assert load(given, ["y"], exclude="b").columns == list("acd")


def test_a_column_of_vectors(table):
    if table.kind != "csv":
        given = table(pd.DataFrame({"vector": list(X.astype("f4")), "y": Y}))
        assert_holds(load(given, ["y"]).source, X.astype("f4"))
        ragged = table(pd.DataFrame({"vector": [[1.0, 2.0]] * 5 + [[1.0]] * (N - 5)}), "ragged")
        assert_refused("row 5 .* has 1 values", ragged)


def test_join_by_id(table):
    features = table(FRAME.drop(columns="y").assign(key=IDS))
    other = pd.DataFrame({"key": IDS, "y": Y}).iloc[SHUFFLE].reset_index(drop=True)

    def labels(frame):
        given = table(frame, "other")
        return (
            given / "y"
            if table.kind in ("csv", "parquet", "feather")
            else frame.set_index("key")["y"]
        )

    inputs = load(features, [labels(other)], id="key")
    assert (labels_of(inputs), inputs.ids.tolist()) == (Y.tolist(), IDS)
    assert labels_of(load(features, [table(other, "whole")], id="key")) == Y.tolist()
    assert_refused("is not in", features, labels(other[1:]), id="key")
    assert_refused("repeated", features, labels(pd.concat([other, other[:1]])), id="key")


@pytest.mark.parametrize("index", [None, IDS])
def test_pandas_objects_in_different_order(index):
    frame = pd.DataFrame(X, index)
    labels = pd.Series(Y, index).iloc[SHUFFLE]
    assert_refused("different order", frame, labels)
    assert labels_of(load(frame, [labels], check_index=False)) == Y[SHUFFLE].tolist()
    inputs = load(frame, [pd.Categorical(Y)])
    assert index == (inputs.ids if inputs.ids is None else inputs.ids.tolist())


def test_an_index_without_a_name_is_joined_unless_it_is_the_frames_own():
    frame = FRAME.assign(key=100 + SHUFFLE)
    by_key = pd.Series(Y, frame["key"].to_numpy()).sort_index()
    assert labels_of(load(frame, [by_key], id="key")) == Y.tolist()
    assert labels_of(load(frame[::2], [frame["y"][::2]], id="key")) == Y[::2].tolist()


def test_the_drop_ins_leave_no_column_out():
    assert load(FRAME, [FRAME["y"]], check_index=False).columns == list("abcdy")
    assert_refused("'note'", FRAME.assign(note=IDS), Y, check_index=False)


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array, lambda y: dd.from_pandas(pd.Series(y), 2)]
)
def test_series_as_labels(series):
    assert labels_of(load(X, [series(["a", "NA", None] * 20)])) == ["a", "NA", None] * 20


def test_a_shuffled_index_that_could_be_row_numbers(table):
    shuffled = pd.Series(Y).iloc[SHUFFLE]
    counting = table(FRAME.assign(key=range(N)))
    assert labels_of(load(counting, [shuffled], id="key")) == Y.tolist()
    assert_refused("Name it 'key'", table(FRAME.assign(key=range(N)[::-1])), shuffled, id="key")


def test_an_id_with_a_gap_still_stops_the_run(table):
    gappy = pd.array([None, *range(1, N)], "Int64")
    assert_refused("'customer' .* looks like an id", table(FRAME.assign(customer=gappy)), "y")


def test_a_bare_array_takes_the_ids_of_its_labels():
    assert load(X, [pd.Series(Y, IDS)]).ids.tolist() == IDS
    assert load(X, [pd.Series(Y)]).ids is None


RANDOM = np.random.default_rng(3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Customer ID", RANDOM.choice(10**6, 8)),
        ("ref", np.arange(30) * 100.0),
        ("ref", RANDOM.choice(400, 300, replace=False)),
        ("ref", RANDOM.choice(10**7, 300).astype(float)),
        ("phone", RANDOM.integers(10**9, 9 * 10**9, 20)),
    ],
)
def test_ids_are_known_by_their_name_or_their_spacing(name, values):
    frame = pd.DataFrame({"a": RANDOM.normal(size=len(values)), name: values})
    assert_refused(f"looks like an id.*--exclude {shlex.quote(name)}", frame)


@pytest.mark.parametrize("n", [6, 30, 200])
def test_distinct_whole_measurements_are_no_ids(n):
    for seed in range(10):
        random = np.random.default_rng(seed)
        columns = {
            "income": random.integers(20_000, 900_000, n),
            "a": np.sort(random.lognormal(13, 0.6, n).astype(int)),
            "b": (random.normal(size=n) * 1e4 + 1e5 * (np.arange(n) % 4)).round(),
        }
        assert load(pd.DataFrame(columns), []).columns == list(columns)


def test_large_labels_beside_a_gap(table):
    labels = [None, *(2**60 + Y[1:]).tolist()]
    assert labels_of(load(table(FRAME.assign(y=pd.array(labels, "Int64"))), ["y"])) == labels


def test_vectors_and_other_numbers_need_a_choice(table):
    if table.kind != "csv":
        given = table(pd.DataFrame({"vector": list(X), "age": Y, "size": Y}))
        assert_refused("--columns vector", given, exclude="size")
        assert_holds(load(given, [], columns="vector,age").source, np.c_[X, Y])


def test_tuples_are_labels_and_polars_categories_have_no_order():
    assert labels_of(load(X[:2], [pd.Series([(1, 2), (3, 4)])])) == ["(1, 2)", "(3, 4)"]
    inputs = load(X[:2], [pl.Series(["10", "2"], dtype=pl.Categorical)])
    assert list(inputs.labels[0].categories) == ["2", "10"]


def test_distances_that_equal_the_labels_stay():
    matrix = pd.DataFrame([[0, 0, 1], [0, 0, 1], [1, 1, 0]])
    assert load(matrix, [[0, 0, 1]], precomputed=True).source.shape == (3, 3)


def test_a_mask_chooses_columns():
    assert load(FRAME, [], columns=FRAME.std() > 0.9).columns == list(
        FRAME.columns[FRAME.std() > 0.9]
    )
    assert_refused("mask has 2", FRAME, columns=[True, False])


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ({"key": IDS}, {"key": IDS}, "--id key"),
        ({"key": IDS}, {"Customer": IDS}, "call both columns 'key'"),
        ({"Customer ID": range(N)}, {"customer id": range(N)}, "--id 'customer id'"),
        ({"shop": Y, "day": np.arange(N) // 3}, {"shop": Y, "day": np.arange(N) // 3}, "one order"),
    ],
)
def test_tables_that_share_keys_in_another_order(tmp_path, ours, theirs, message):
    FRAME.drop(columns="y").assign(**ours).to_parquet(tmp_path / "a.parquet")
    labels, paths = pd.DataFrame({**theirs, "y": Y}), (tmp_path / "a.parquet", tmp_path / "b.csv/y")
    labels.to_csv(tmp_path / "b.csv", index=False)
    assert labels_of(load(paths[0], paths[1:], columns="a")) == Y.tolist()
    labels.iloc[SHUFFLE].to_csv(tmp_path / "b.csv", index=False)
    assert_refused(message, *paths, columns="a")


def test_indexes_that_nearly_match():
    frame, labels = pd.DataFrame(X), pd.Series(Y)
    assert_refused("different rows", frame.drop(5), labels.drop(6))
    assert_refused("different rows", frame.iloc[SHUFFLE].drop(5), labels[:-1])
    for part in frame.drop(5), frame.iloc[SHUFFLE[:45]], frame.set_axis(IDS):
        fresh = pd.Series(Y[: len(part)])
        assert labels_of(load(part, [fresh])) == fresh.tolist()


def test_a_dask_frame_is_computed_once():
    calls = []
    frame = dd.from_map(lambda i: calls.append(i) or FRAME[i : i + 20], [0, 20, 40], meta=FRAME[:0])
    assert_holds(load(frame, ["y"]).source, X)
    assert sorted(calls) == [0, 20, 40]


MIXED = pd.DataFrame(
    {
        "a": X[:, 0],
        "plan": ["p10", "p2", None] * 20,
        "grade": pd.Categorical.from_codes(2 * (Y % 2), ["low", "fair", "high"], ordered=True),
        "paid": pd.array([True, False, None, True] * 15, "boolean"),
        "name": IDS,
        "empty": np.nan,
    }
)


def test_categories_as_features(table):
    inputs = load(table(MIXED), [], categories=True)
    ranked = table.kind not in ("csv", "polars")
    assert inputs.schema.names == ("a", "plan", "grade", "paid")
    assert inputs.schema.kinds == (
        "number",
        "category",
        "ordered" if ranked else "category",
        "boolean",
    )
    grades = 2 * (Y % 2) if ranked else inputs.source.read(0, N)[:, 2]
    assert_holds(inputs.source, np.c_[X[:, 0], [1, 0, np.nan] * 20, grades, [1, 0, np.nan, 1] * 15])
    nearly = table(MIXED.assign(name=[*IDS[1:], "p1"]), "nearly")
    assert_refused("'name' .* looks like an id", nearly, categories=True)


def test_new_rows_take_the_columns_and_codes_of_their_reference(table):
    reference = load(MIXED, [], categories=True)
    new = MIXED.iloc[:3, ::-1].assign(plan=["p10", "new", "p10"], more=7)
    expected = np.c_[X[:3, 0], [1, 2, 1], [0, 2, 0], [1, 0, np.nan]]
    assert_holds(load(table(new), [], categories=True, like=reference).source, expected)
    assert_refused("has a column 'a'", table(new.drop(columns="a"), "b"), like=reference)
    assert_refused("no rank", table(new.assign(grade="best"), "c"), like=reference)


def test_an_array_of_text_under_hamming():
    source = load(np.array([["a", "1"], ["b", "1"], ["a", "0"]]), [], categories=True).source
    assert_holds(source, np.array([[0.0, 1], [1, 1], [0, 0]]))
