import subprocess
import sys
from contextlib import suppress

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from dsil.inputs import load
from dsil.inputs.formats import numpy_files
from tests.inputs.checks import N, X, Y, assert_holds, assert_refused, labels_of


def test_plain_arrays_import_nothing_heavy():
    code = (
        "import sys, numpy; from dsil.inputs import load; load(numpy.eye(3), [[0, 0, 1]]);"
        "print(*{'pandas', 'zarr', 'dask', 'pyarrow', 'fsspec', 'h5py'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", ">f8"])
def test_types_are_kept(dtype):
    values = np.abs(X * 9).astype(dtype)
    assert_holds(load(values, []).source, values.astype(values.dtype.newbyteorder("=")))


def test_lists_and_gaps():
    inputs = load([[1, 2], [None, 3], [4, 5]], [["a", np.nan, "b"]], weights=[1, 2, 3])
    assert_holds(inputs.source, np.array([[1, 2], [np.nan, 3], [4, 5]]))
    assert labels_of(inputs) == ["a", None, "b"]
    np.testing.assert_array_equal(inputs.weights, [1.0, 2.0, 3.0], strict=True)


@pytest.mark.parametrize("wrap", [np.ma.asarray, da.from_array])
def test_masked_values_are_missing(wrap):
    values = np.ma.masked_equal(np.arange(12).reshape(6, 2), 3)
    inputs = load(wrap(values), [wrap(values[:, 1:])])
    assert_holds(inputs.source, values.astype(float).filled(np.nan))
    assert labels_of(inputs) == [1, None, 5, 7, 9, 11]


@pytest.mark.parametrize(
    ("message", "features", "labels", "options"),
    [
        (r"reshape\(-1, 1\)", X[:, 0], Y, {}),
        ("complex128", X + 1j, Y, {}),
        ("real numbers", X.astype(str), Y, {}),
        ("datetime", X.astype(int).astype("M8[s]"), Y, {}),
        ("rows of one length", [[1, 2], [3]], [0, 1], {}),
        ("no data", X[:, :0], Y, {}),
        ("60 rows but labels has 50", X, Y[:50], {}),
        ("one value per row", X, X, {}),
        ("transpose it", X.T, Y, {}),
        ("one value per row", X, None, {}),
        ("weights has 2", X, Y, {"weights": [1, 2]}),
        ("not all numbers", X, Y, {"weights": ["a"] * N}),
        ("within 0:4", X, Y, {"columns": "0:30"}),
        ("no column 'a'", X, Y, {"exclude": "a"}),
        ("no id column", X, Y, {"id": "a"}),
        (r"n \(n - 1\) / 2", X[:5, 0], Y, {"precomputed": True}),
    ],
)
def test_refusals(message, features, labels, options):
    assert_refused(message, features, labels, **options)


@pytest.mark.parametrize(
    "choice",
    [{"columns": c} for c in ("0:2,3", [0, 1, -1], [slice(2), 3], np.array([3, 1, 0]))]
    + [{"exclude": 2}, {"columns": range(4), "exclude": "2:3"}],
)
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, da.from_array])
def test_columns_of_an_array(wrap, choice):
    inputs = load(wrap(X), [], **choice)
    assert_holds(inputs.source, X[:, [0, 1, 3]])
    assert (inputs.columns, inputs.columns_left_out) == (["0:2", "3"], ["2"])


@pytest.mark.parametrize("view", [np.s_[:], np.s_[7:50, 1:], np.s_[::-2, ::2]])
@pytest.mark.parametrize("turn", [False, True])
def test_views_of_a_memory_map_travel_by_file_name(tmp_path, view, turn):
    np.save(tmp_path / "x.npy", X.T if turn else X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_holds(load((mapped.T if turn else mapped)[view], []).source, X[view], resident=False)


def test_maps_that_differ_from_their_file_are_resident(tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="c")
    assert_holds(load(mapped * 2, []).source, X * 2, resident=True)
    mapped += 1
    assert_holds(load(mapped, []).source, X + 1, resident=True)


def test_dask_array_of_unknown_chunks():
    array = da.from_array(X, (7, 2))
    array = array[array[:, 0] > 0]
    inputs = load(array, [da.from_array(Y, 7)[da.from_array(X[:, 0] > 0, 7)]])
    assert inputs.source.deferred
    assert_holds(inputs.source, X[X[:, 0] > 0])
    assert np.isnan(array.shape[0])


def test_sparse_is_made_canonical_in_a_copy():
    matrix = sparse.csr_matrix(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 3, 4]), shape=(3, 3))
    source = load(matrix, []).source
    assert_holds(source, np.array([[2.0, 0, 4], [0, 0, 0], [0, 4, 0]]))
    assert (source.nonzeros, matrix.indices.tolist()) == (3, [2, 0, 2, 1])


def test_condensed_distances(tmp_path):
    np.save(tmp_path / "d.npy", pdist(X))
    for given, resident in (pdist(X), True), (tmp_path / "d.npy", False):
        source = load(given, [Y], precomputed=True).source
        assert_holds(source, squareform(pdist(X)), resident=resident)


def test_numpy_files(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "y.npz", Y)
    np.savez_compressed(tmp_path / "both.npz", X=X, y=Y)
    sparse.save_npz(tmp_path / "s.npz", sparse.csc_array(X))
    for features, labels in ("x.npy", tmp_path / "y.npz"), ("both.npz/X", "y"), ("s.npz", Y):
        inputs = load(tmp_path / features, [labels])
        assert_holds(inputs.source, X, resident=features != "x.npy")
        assert labels_of(inputs) == Y.tolist()
    assert_refused("holds X, y", tmp_path / "both.npz")
    assert_refused("holds X, y", tmp_path / "both.npz/X", "z")


def test_large_archives_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(numpy_files, "MAX_BYTES", 1000)
    np.savez(tmp_path / "x.npz", X)
    assert_refused("read whole", tmp_path / "x.npz")


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "y.npy", Y.astype(object))
    np.savez(tmp_path / "y.npz", Y.astype(object))
    assert_refused("Python objects", X, tmp_path / "y.npy")
    assert_refused("pickle", X, tmp_path / "y.npz")


def test_a_map_whose_file_was_replaced(tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    np.save(tmp_path / "new.npy", X + 1)
    with suppress(PermissionError):  # Windows does not allow it
        (tmp_path / "new.npy").replace(tmp_path / "x.npy")
    assert_holds(load(mapped, []).source, X)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_bfloat16(wrap):
    short = X.astype(ml_dtypes.bfloat16)
    assert_holds(load(wrap(short), []).source, short.astype("f4"))


def test_lists_keep_large_integers_and_long_texts_as_they_are():
    assert labels_of(load(X[:3], [[np.nan, 2**60, 2**60 + 1]])) == [None, 2**60, 2**60 + 1]
    assert load(X[:2], [["a", "b" * 2000]]).labels[0].dtype == object


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_distance_matrix_raises_a_question(wrap):
    matrix = squareform(pdist(X))
    assert_refused("--metric precomputed", wrap(matrix), Y, ask_if_distances=True)
    for features in matrix + np.eye(N), np.triu(matrix), 0 * matrix:
        assert load(wrap(features), [Y], ask_if_distances=True).source.shape == (N, N)
