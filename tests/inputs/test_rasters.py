import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

from dsil.inputs import arrays, load
from tests.inputs.checks import X, Y, assert_holds, assert_refused, labels_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COORDS = {"y": 50.05 - 0.1 * np.arange(6), "x": 8.05 + 0.1 * np.arange(10)}
IMAGE = xr.DataArray(X.T.reshape(4, 6, 10), COORDS, ("band", "y", "x"))
CLASSES = xr.DataArray(Y.reshape(6, 10), COORDS, ("y", "x"))


def assert_raster(inputs, expected=X, dims=("y", "x")):
    assert_holds(inputs.source, expected)
    assert labels_of(inputs) == Y.tolist()
    assert inputs.grid.dims == dims


@pytest.mark.parametrize("cells", [(6, 10), (3, 4, 5)])
@pytest.mark.parametrize("kind", ["numpy", "dask", "zarr", "npy"])
def test_any_number_of_leading_dimensions(tmp_path, monkeypatch, kind, cells):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 12 * 32)

    def stored(values, name):
        if kind == "zarr":
            return zarr.create_array(tmp_path / name, data=values, chunks=(3,) * values.ndim)
        if kind == "npy":
            np.save(tmp_path / name, values)
            return tmp_path / f"{name}.npy"
        return da.from_array(values, 3) if kind == "dask" else values

    given = stored(X.reshape(*cells, 4), "x"), [stored(Y.reshape(cells), "y")]
    inputs = load(*given, weights=Y + 1, fill_absent=True)
    assert_raster(inputs, dims=tuple(f"axis_{axis}" for axis in range(len(cells))))
    assert (inputs.grid.shape, inputs.source.resident) == (cells, kind == "numpy")


def test_bands_that_come_first_need_transposing():
    assert_refused("np.moveaxis", IMAGE.values, CLASSES.values)
    assert_refused("an image per point", X.reshape(60, 2, 2), Y)
    stacked = [array.stack(cell=("y", "x")) for array in (IMAGE, CLASSES)]
    assert_refused(r"transpose\('cell'", *stacked)
    assert_refused("unstack", IMAGE, stacked[1])


def test_xarray_pairs_by_name_and_coordinate():
    rounded = CLASSES.assign_coords(x=CLASSES.x.astype("f4"))
    for labels in CLASSES.T, CLASSES[::-1], rounded[:, ::-1], CLASSES.values, Y:
        inputs = load(IMAGE, [labels])
        assert_raster(inputs)
        np.testing.assert_array_equal(inputs.grid.coords["y"], COORDS["y"])
    assert_refused("x coordinate .* is not in", IMAGE, CLASSES.assign_coords(x=CLASSES.x + 0.1))
    assert_refused("same names", IMAGE, CLASSES.rename(y="lat", x="lon"))
    square = xr.DataArray(X[:36].reshape(6, 6, 4)), [xr.DataArray(Y[:36].reshape(6, 6)).T]
    assert labels_of(load(*square)) == Y[:36].tolist()
    assert load(IMAGE, []).grid.shape == (6, 10)


def test_stacked_in_another_order():
    features, labels = IMAGE.stack(cell=("y", "x")).T, CLASSES.stack(cell=("x", "y"))
    assert labels_of(load(features, [labels])) == Y.tolist()
    assert_refused("different order", features.reset_index("cell"), labels.reset_index("cell"))


@pytest.mark.parametrize("kind", ["memory", "nc", "zarr"])
def test_the_variables_of_a_dataset_are_bands(tmp_path, kind):
    bands = {name: IMAGE[i] for i, name in enumerate("rgbn")}
    given = xr.Dataset({**bands, "kind": CLASSES.T, "crs": 0, "edges": ("x", np.arange(10.0))})
    if kind != "memory":
        path = tmp_path / f"a.{kind}"
        given.to_zarr(path) if kind == "zarr" else given.to_netcdf(path)
        given = path
    inputs = load(given, ["kind"], columns="r,g,b,n")
    assert_raster(inputs)
    assert inputs.source.resident == (kind == "memory")
    inputs = load(given, [CLASSES], exclude="n")
    assert (sorted(inputs.columns), sorted(inputs.columns_left_out)) == (
        list("bgr"),
        ["edges", "kind", "n"],
    )


@pytest.mark.parametrize("attribute", ["_FillValue", "missing_value", "nodata"])
def test_the_no_data_value_is_missing(attribute):
    image = IMAGE.where(IMAGE < 1, -9999).assign_attrs({attribute: -9999})
    inputs = load(image, [CLASSES.assign_attrs({attribute: 2})])
    assert_holds(inputs.source, np.where(X < 1, X, np.nan))
    assert labels_of(inputs) == [0, 1, None] * 20


def test_geotiff(tmp_path):
    import rioxarray  # noqa: F401

    IMAGE.where(IMAGE < 1, -9999).rio.write_nodata(-9999).rio.to_raster(tmp_path / "a.tif")
    CLASSES.astype("u1").rio.to_raster(tmp_path / "b.tif")
    inputs = load(tmp_path / "a.tif", [tmp_path / "b.tif"], columns="0:3")
    assert_raster(inputs, np.where(X < 1, X, np.nan)[:, :3])
    assert not inputs.source.resident


@pytest.mark.parametrize("room", [50, 20, 5, 1])
def test_a_stored_raster_is_read_in_runs_that_match_its_tiles(tmp_path, monkeypatch, room):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", room * 32)
    IMAGE.rename("image").to_zarr(tmp_path / "a.zarr", encoding={"image": {"chunks": (1, 4, 5)}})
    inputs = load(tmp_path / "a.zarr/image", [CLASSES])
    assert_raster(inputs)
    assert inputs.source.edges[1] <= max(4 * room, 10)
