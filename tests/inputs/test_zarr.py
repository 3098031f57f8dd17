import pickle
import shutil

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr

from dsil.errors import InputError
from dsil.inputs import load
from tests.inputs.checks import IDS, X, Y, assert_holds, assert_refused, labels_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:The Pickle codec")

LAYOUTS = [
    {"zarr_format": 2, "chunks": (16, 4)},
    {"zarr_format": 2, "chunks": (16, 3), "order": "F"},
    {"chunks": (60, 1)},
    {"chunks": (8, 2), "shards": (16, 4)},
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    array = zarr.create_array(tmp_path / "x", data=X, **layout)
    for given in array, tmp_path / "x":
        source = load(given, []).source
        assert_holds(source, X, resident=False)
        assert source.edges[1] == layout["chunks"][0]
        assert (source.to_dask() is None) == (layout["chunks"][1] == 4)


def test_a_store_in_memory_is_resident():
    assert_holds(load(zarr.array(X), [zarr.array(Y)]).source, X, resident=True)


def test_a_worker_reads_the_same_store_or_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = load(zarr.create_array("x.zarr", data=X), []).source
    monkeypatch.chdir("/")
    assert_holds(source, X)
    shutil.rmtree(tmp_path / "x.zarr")
    with pytest.raises(InputError, match="every worker"):
        pickle.loads(pickle.dumps(source)).read(0, 5)


def test_labels_beside_the_features(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("deep/X", data=X)
    group.create_array("kind", shape=60, dtype=str)[:] = np.array(IDS)
    assert labels_of(load(tmp_path / "a.zarr/deep/X", ["kind"])) == IDS
    assert_refused("no 'Z' in .* holds deep, kind", tmp_path / "a.zarr/Z")
    assert_refused("holds deep, kind", tmp_path / "a.zarr")


@pytest.mark.parametrize("layout", [*LAYOUTS[:2], LAYOUTS[3]])
@pytest.mark.parametrize("dtype", [float, int])
def test_absent_chunks(tmp_path, layout, dtype):
    array = zarr.create_array(tmp_path / "x", shape=X.shape, dtype=dtype, **layout)
    array[:16], array[16:48, 3:], array[48:] = 1, layout["chunks"][1] < 4, 1
    assert_refused("rows 16 to 47 .*fill_absent", array)
    assert_holds(load(array, [], fill_absent=True).source, array[:])


@pytest.mark.parametrize("shards", [None, (20,)])
@pytest.mark.parametrize(
    ("sizes", "lost", "believed"),
    [
        ((23, 17, 20), None, True),
        ((20, 20, 20), None, True),
        ((23, 27, 10), 3, False),
        ((0, 23, 37), 0, False),
        ((0, 30, 30), 5, False),
        ((7, 26, 27), 0, False),
    ],
)
def test_absent_labels_pass_only_within_a_run_of_zeros(tmp_path, sizes, lost, believed, shards):
    labels = np.repeat([0, 1, 2], sizes)
    array = zarr.create_array(tmp_path / "y", data=labels, chunks=(10,), shards=shards)
    if believed:
        assert labels_of(load(X, [array])) == labels.tolist()
    else:
        array[10 * lost : 10 * lost + 10] = 0
        assert_refused("fill_absent", X, array)


@pytest.mark.parametrize("top", [".", "a.zarr"])
def test_zipped(tmp_path, top):
    group = zarr.open_group(tmp_path / "in/a.zarr", mode="w")
    group["X"], group["y"] = X, Y
    root = tmp_path / ("in/a.zarr" if top == "." else "in")
    path = shutil.make_archive(tmp_path / "a.zarr", "zip", root, top if top != "." else None)
    inputs = load(f"{path}/X", ["y"])
    assert_holds(inputs.source, X, resident=False)
    assert labels_of(inputs) == Y.tolist()


def test_store_objects(tmp_path):
    stores = zarr.storage.LocalStore(tmp_path / "x"), zarr.storage.MemoryStore()
    with zarr.storage.ZipStore(tmp_path / "x.zip", mode="w") as zipped:
        for store in *stores, zipped:
            zarr.create_array(store, data=X)
    for store in *stores, zipped:
        assert_holds(load(store, [Y]).source, X)


def test_take_decodes_only_the_chunks_it_needs(tmp_path):
    array = zarr.create_array(tmp_path / "x", data=X, chunks=(16, 4))
    (tmp_path / "x/c/1/0").write_bytes(b"damaged")
    source = load(array, []).source
    np.testing.assert_array_equal(source.take(np.array([3, 40])), X[[3, 40]])
    with pytest.raises(InputError, match="cannot read"):
        source.read(0, 60)


def test_a_pickle_codec_is_refused(tmp_path):
    zarr.create_array(
        tmp_path / "x", shape=X.shape, dtype=float, zarr_format=2, compressors=numcodecs.Pickle()
    )
    assert_refused("pickle", tmp_path / "x")


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_decoded_as_xarray_would(tmp_path, zarr_format):
    values, labels = np.where(X > 1.5, np.nan, X), np.where(Y == 2, np.nan, Y)
    dims = ("point", "band")
    data = xr.Dataset({"a": (dims, values), "b": (dims, values), "y": ("point", labels)})
    encoding = {
        "a": {
            "dtype": "i2",
            "scale_factor": 0.01,
            "add_offset": 5,
            "_FillValue": -99,
            "chunks": (9, 2),
        },
        "b": {"_FillValue": -9999.0},
        "y": {"dtype": "i1", "_FillValue": -1},
    }
    path = tmp_path / "a.zarr"
    data.assign_coords(point=IDS).to_zarr(path, encoding=encoding, zarr_format=zarr_format)
    decoded = xr.open_zarr(path)
    for name in "ab":
        for given in (path / name, "y"), (decoded[name], decoded["y"]):
            inputs = load(given[0], given[1:])
            assert_holds(inputs.source, decoded[name].values)
            assert labels_of(inputs) == [0, 1, None] * 20
            assert inputs.ids.tolist() == IDS
