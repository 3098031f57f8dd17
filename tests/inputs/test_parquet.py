import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from dsil.inputs import load
from tests.inputs.checks import IDS, X, Y, assert_holds, assert_refused, labels_of

FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)


def test_a_folder_is_read_in_natural_order(tmp_path):
    for part in range(12):
        FRAME[5 * part : 5 * part + 5].to_parquet(tmp_path / f"part.{part}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    inputs = load(tmp_path, [tmp_path / "y"])
    assert_holds(inputs.source, X, resident=False)
    assert inputs.source.edges.tolist() == list(range(0, 61, 5))
    assert labels_of(inputs) == Y.tolist()


def test_partition_folders_give_labels(tmp_path):
    FRAME.set_axis(IDS).to_parquet(tmp_path / "a.parquet", partition_cols=["y"])
    inputs, order = load(tmp_path / "a.parquet", ["y"]), np.argsort(Y, kind="stable")
    assert_holds(inputs.source, X[order])
    assert labels_of(inputs) == Y[order].tolist()
    assert inputs.ids.tolist() == np.array(IDS)[order].tolist()


@pytest.mark.parametrize("index", [pd.Index(np.arange(60) ** 2, name="key"), pd.RangeIndex(5, 65)])
def test_the_index_gives_ids(tmp_path, index):
    FRAME.set_axis(index).to_parquet(tmp_path / "a.parquet")
    inputs = load(tmp_path / "a.parquet", ["y"])
    assert (inputs.columns, inputs.ids.tolist()) == (list("abcd"), index.tolist())


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.float32())])
def test_vectors_with_a_gap(tmp_path, kind):
    vectors = pa.array([None, *X[1:].tolist()], kind)
    pq.write_table(pa.table({"vector": vectors, "y": Y}), tmp_path / "a.parquet", row_group_size=9)
    expected = np.r_[[[np.nan] * 4], X[1:]].astype("f4")
    assert_holds(load(tmp_path / "a.parquet/vector", ["y"]).source, expected)
    assert_refused("not a column of vectors", tmp_path / "a.parquet/y")


@pytest.mark.parametrize("statistics", [True, False])
def test_a_late_null_among_integers(tmp_path, statistics):
    table = pa.table({"whole": [7] * 3000, "gappy": [7] * 2999 + [None]})
    pq.write_table(table, tmp_path / "a.parquet", write_statistics=statistics)
    assert load(tmp_path / "a.parquet", [], columns="whole").source.dtype == np.int64
    last = load(tmp_path / "a.parquet", []).source.read(2999, 3000)
    np.testing.assert_array_equal(last, [[7, np.nan]])


def test_one_large_row_group_is_streamed(tmp_path):
    values = np.random.default_rng(0).random((20_000, 100))
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), 100)
    pq.write_table(pa.table({"v": vectors}), tmp_path / "a.parquet", compression="none")
    source = load(tmp_path / "a.parquet", []).source
    before = pa.total_allocated_bytes()
    peak = max(pa.total_allocated_bytes() for _ in source.scan(0, 20_000, 500))
    assert peak - before < values.nbytes / 2


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_patterns_lists_and_datasets(tmp_path, ending):
    paths = [tmp_path / f"p{part}.{ending}" for part in (2, 10)]
    write = {"parquet": pd.DataFrame.to_parquet, "arrow": pd.DataFrame.to_feather}[ending]
    for path, rows in zip(paths, (FRAME[:25], FRAME[25:]), strict=True):
        write(rows.reset_index(drop=True), path)
    dataset = ds.dataset(paths, format=ending)
    for given in tmp_path / f"p*.{ending}", paths, dataset, tmp_path:
        inputs = load(given, ["y"])
        assert_holds(inputs.source, X, resident=False)
        assert labels_of(inputs) == Y.tolist()
    assert_holds(load(dataset.filter(ds.field("y") > 0), ["y"]).source, X[Y > 0])
    assert_refused("does not exist", tmp_path / f"q*.{ending}")


def test_tensors_in_an_ipc_stream(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(60, 2, 2))
    table = pa.table({"image": tensors, "y": Y})
    with pa.ipc.new_stream(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table, 25)
    pq.write_table(table, tmp_path / "a.parquet")
    for given in tmp_path / "a.arrow", tmp_path / "a.parquet", tensors:
        assert_holds(load(given, [Y]).source, X)


@pytest.mark.parametrize("width", [4, 500])
def test_spark_vectors(tmp_path, width):
    expected = np.pad(np.maximum(X, 0), [(0, 0), (width - 4, 0)])
    vectors = [
        {"type": 0, "size": width, "indices": np.flatnonzero(row), "values": row[row > 0]}
        for row in expected
    ]
    vectors[1] = {"type": 1, "size": None, "indices": None, "values": expected[1]}
    vectors[2], expected[2] = None, [np.nan] + [0] * (width - 1)
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"features": vectors, "y": Y}), path, row_group_size=25)
    for given in path, pd.read_parquet(path):
        source = load(given, ["y"]).source
        assert_holds(source, expected)
        assert (source.nonzeros is None) == (width == 4)


@pytest.mark.parametrize("mark", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/a"])
def test_a_table_that_keeps_deleted_files_is_refused(tmp_path, mark):
    for name in mark, "data/year=2020/a.parquet":
        (tmp_path / name).parent.mkdir(parents=True)
        FRAME.to_parquet(tmp_path / name)
    for inside in "", "data", "data/year=2020", "data/*/*.parquet":
        assert_refused("deleted rows", tmp_path / inside, "y")
    assert_holds(load([tmp_path / "data/year=2020/a.parquet"], ["y"]).source, X)


def test_keys_of_folders_keep_their_spelling(tmp_path):
    for name in "007", "7", "12":
        (folder := tmp_path / f"t/code={name}").mkdir(parents=True)
        pd.DataFrame({"x": [0.5, 1.5]}).to_parquet(folder / "part.parquet")
    assert set(load(tmp_path / "t", ["code"]).labels[0].tolist()) == {"007", "7", "12"}
