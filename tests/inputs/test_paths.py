from pathlib import PureWindowsPath

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr

from dsil.errors import InputError
from dsil.inputs import load
from dsil.inputs.failures import reading
from dsil.inputs.location import Location
from tests.inputs.checks import X, Y, assert_holds, assert_refused, labels_of


@pytest.mark.parametrize("name", ["a.zarr/X", "a.csv", "a.parquet/x", "a.h5ad", "no/such/place"])
def test_a_mistyped_path_creates_nothing(tmp_path, name):
    assert_refused("does not exist", tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "ending",
    [
        "npy",
        "npz",
        "parquet",
        "h5ad",
        "csv",
        "csv.gz",
        "zarr",
        "xls",
        "xlsx",
        "arrow",
        "zarr.zip",
        "nc",
        "tif",
    ],
)
def test_a_damaged_file_is_named(tmp_path, ending):
    (tmp_path / f"a.{ending}").write_bytes(b"\xff\xfe not what the name says" * 9)
    assert_refused(f"a.{ending}", tmp_path / f"a.{ending}")


def test_a_mistyped_name_is_not_sought_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"y": Y}).to_parquet("other.parquet")
    assert_refused("does not exist", X, "y.csv")
    assert_refused("name 'y', but X is an array", X, "y")


def test_a_link_tells_the_format(tmp_path):
    with open(tmp_path / "blob", "wb") as file:
        np.save(file, X)
    (tmp_path / "X.NPY").symlink_to(tmp_path / "blob")
    assert_holds(load(tmp_path / "X.NPY", []).source, X)


def test_urls(tmp_path):
    url = f"memory://{tmp_path.name}"
    group = zarr.open_group(f"{url}/a.zarr", mode="w")
    group["X"], group["y"] = X, Y
    with fsspec.open(f"{url}/b.parquet/part.0.parquet", "wb") as file:
        pd.DataFrame(X).rename(columns=str).assign(y=Y).to_parquet(file)
    for path in "a.zarr/X", "b.parquet":
        inputs = load(f"{url}/{path}", ["y"])
        assert_holds(inputs.source, X, resident=True)
        assert labels_of(inputs) == Y.tolist()


def test_credentials_stay_out_of_messages():
    with pytest.raises(InputError, match="does not exist") as caught:
        load("memory://me:secret@bucket/a.parquet?token=secret", [])
    assert "secret" not in str(caught.value)


def test_passing_storage_errors_are_not_the_users_fault():
    with pytest.raises(ConnectionError), reading(Location("s3://bucket/a.zarr")):
        raise TimeoutError


def test_a_windows_path_splits_into_its_folders(monkeypatch):
    class OnWindows(PureWindowsPath):
        expanduser = absolute = lambda self: self

    monkeypatch.setattr("dsil.inputs.location.Path", OnWindows)
    inside = Location.of(r"C:\data\cells.h5ad/obsm\X_pca", links=True)
    assert inside.parents()[1].url == "C:/data/cells.h5ad"
    assert inside.parents()[1].name == "cells.h5ad"
