"""Worker processes open each kind of file for themselves."""

import shutil

import pandas as pd
import pytest
import xarray as xr
import zarr

import dsil
from tests.helpers import assert_right, blobs, in_pieces

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, LABELS = blobs(n=240, d=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import rioxarray  # noqa: F401

    folder = tmp_path_factory.mktemp("files")
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.to_feather(folder / "a.arrow", chunksize=100)
    frame[:100].to_parquet(folder / "p1.parquet", index=False)
    frame[100:].to_parquet(folder / "p2.parquet", index=False)
    zarr.create_array(folder / "a.zarr", data=X, chunks=(100, 3))
    shutil.make_archive(folder / "a.zarr", "zip", folder / "a.zarr")
    coords = {"y": range(12), "x": range(20)}
    image = xr.DataArray(X.T.reshape(3, 12, 20), coords, ("band", "y", "x"), "X")
    image.to_netcdf(folder / "a.nc")
    image.to_zarr(folder / "image.zarr")
    image.rio.to_raster(folder / "a.tif")
    return folder


@pytest.mark.parametrize(
    "name", ["a.arrow", "p*.parquet", "a.zarr.zip", "a.nc", "image.zarr/X", "a.tif"]
)
def test_out_of_core_on_a_cluster(folder, name, client, tmp_path):
    with in_pieces(batch=100, block=240, scratch=True):
        result = dsil.silhouette(folder / name, LABELS, client=client, scratch=tmp_path)
    assert_right(result, X, LABELS)
