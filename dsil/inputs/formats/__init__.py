"""Files and stores. A format is a module in this folder and a line in `READERS`."""

from collections.abc import Sequence
from contextlib import suppress
from glob import escape, has_magic
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dsil.errors import InputError
from dsil.inputs.failures import is_absent, is_storage_error, may_pass, reading
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node

TEXT = (".csv", ".tsv", ".txt", ".dat", ".data")
PARQUET, ARROW = (".parquet", ".pq"), (".arrow", ".feather", ".ipc")

READERS = {
    (*TEXT, *(f"{ending}.gz" for ending in TEXT)): "delimited:open_text",
    (".xlsx", ".xlsm"): "workbooks:Workbook",
    PARQUET + ARROW: "datasets:open_files",
    (".npy",): "numpy_files:open_npy",
    (".npz",): "numpy_files:open_npz",
    (".h5", ".h5ad", ".hdf5"): "hdf5:open_hdf5",
    (".nc", ".nc4"): "grids:open_netcdf",
    (".tif", ".tiff"): "grids:open_geotiff",
    (".zarr", ".zarr.zip"): "zarr_stores:open_zarr",
}
"""How a name ends, and the function here that takes a `Location` and returns a `Node`."""

ENDINGS = {ending: reader for endings, reader in READERS.items() for ending in endings}

UserPath = str | PathLike[str]


class NoSuchPathError(InputError):
    """No file or store lies on the path."""


class Files:
    """Opens paths, each file once, so that two paths into one file lead to the same nodes."""

    def __init__(self, storage_options: dict[str, Any] | None) -> None:
        self._options = storage_options
        self._opened: dict[Location, Node] = {}

    def open(self, path: UserPath | Sequence[UserPath]) -> Node:
        if not isinstance(path, str | PathLike):
            from dsil.inputs.formats.datasets import open_list

            return open_list([Location.of(file, self._options, links=True) for file in path])
        # A link's target may have lost the ending that tells the format.
        location = Location.of(path, self._options, links=True)
        with reading(location):
            file, ending = _file_on(location)
            key = file if has_magic(file.url) else Location.of(file.url)
            if key not in self._opened:
                self._opened[key] = resolve_name(f"{__name__}.{ENDINGS[ending]}")(file)
            return (self._opened[key] / location.url.removeprefix(file.url).strip("/")).sole()


def kind_of(location: Location) -> str | None:
    """Return "file", "directory" or None. fsspec's `exists` takes any failure for absence."""
    filesystem, path = location.filesystem()
    try:
        return "directory" if filesystem.info(path)["type"] == "directory" else "file"
    except Exception as error:
        if is_absent(error):
            return None
        raise


def refuse_versioned(folder: Location) -> None:
    """The folder of a Delta, Iceberg or Hudi table also holds the files that were deleted."""
    for place in (folder, *folder.parents()):
        filesystem, path = place.filesystem()
        with suppress(PermissionError):
            for pattern, table in _VERSIONED.items():
                if filesystem.glob(f"{escape(path)}/{pattern}"):
                    raise InputError(
                        f"{place} is {table}, whose folder also holds deleted rows. Pass the "
                        "current ones from its own library, as in "
                        "DeltaTable(path).to_pyarrow_dataset(), or write them out as plain Parquet"
                    )
        if "=" not in place.name and place.name != "data":  # so it is not inside a table
            return


_VERSIONED = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie": "a Hudi table",
}


def _file_on(location: Location) -> tuple[Location, str]:
    """Return the file or store that a path leads to or into, and its key in `ENDINGS`."""
    refusal = None
    for place in (location, *location.parents()):
        if _is_zarr(place):
            for parent in place.parents():  # labels and ids may lie anywhere in the store
                if _ending(place) == ".zarr" or not _is_zarr(parent):
                    break
                place = parent
            return place, ".zarr"
        try:
            kind, ending = kind_of(place), _ending(place)
        except Exception as error:  # a server may forbid what is not there, such as a column
            if not is_storage_error(error) or may_pass(error):
                raise
            refusal = refusal or error
            continue
        pattern = ending in PARQUET + ARROW and has_magic(place.url) and not place.on_web
        if ending and (kind or pattern):
            return place, ending
        if kind is None:
            continue
        if kind == "directory" and _is_dataset(place, location):
            return place, ".parquet"
        if place == location and kind == "directory":
            raise InputError(f"the folder {place} is neither Zarr nor Parquet; name a file in it")
        if kind == "file" and (place == location or not place.on_web):
            raise InputError(
                f"the format of {place} is not known. Its name must end in {', '.join(ENDINGS)}"
            )
        break
    raise refusal or NoSuchPathError(f"{location} does not exist")


def _is_dataset(folder: Location, asked: Location) -> bool:
    """A mistyped name beside some Parquet files must not make them all one table."""
    if folder != asked and (folder.url == Path.cwd().as_posix() or _ending(asked)):
        return False
    refuse_versioned(folder)
    filesystem, path = folder.filesystem()
    names = [entry.rstrip("/").rpartition("/")[2] for entry in filesystem.ls(path, detail=False)]
    names = [name.lower() for name in names if name and not name.startswith(("_", "."))]
    return bool(names) and all(name.endswith(PARQUET + ARROW) or "=" in name for name in names)


def _ending(location: Location) -> str | None:
    return next((ending for ending in ENDINGS if location.name.lower().endswith(ending)), None)


def _is_zarr(location: Location) -> bool:
    if _ending(location) not in (None, ".zarr"):
        return False
    for key in "zarr.json", ".zarray", ".zgroup":
        try:
            if kind_of(location / key) == "file":
                return True
        except Exception as error:  # the user's rights may end at the store
            if not is_storage_error(error) or may_pass(error):
                raise
    return False
