"""HDF5 files, AnnData's .h5ad among them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from dsil.errors import require
from dsil.inputs.arrays import Array
from dsil.inputs.failures import reading
from dsil.inputs.formats.hierarchy import node_for
from dsil.inputs.formats.stored import Stored
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node

h5py = require("h5py", "anndata")


def open_hdf5(location: Location) -> Node:
    return node_for(InHdf5(location, ""))


def from_object(item: Any, name: str) -> Node:
    # A file that is open for writing is locked against workers, and may not yet be flushed.
    if isinstance(item, h5py.Dataset) and (item.file.mode != "r" or item.file.driver != "sec2"):
        return Array(item[...], name)
    return node_for(InHdf5(Location.of(item.file.filename), item.name.rstrip("/")))


class InHdf5(Stored):
    """The file is opened for each read, so that no handle or lock outlives it."""

    def __init__(self, location: Location, path: str) -> None:
        self._location, self._path = location, path
        self.name, self.resident = f"{location}{path}", location.in_memory
        with self._opened() as item:
            self.attrs = {key: _plain(value) for key, value in item.attrs.items()}
            self.is_group = isinstance(item, h5py.Group)
            if not self.is_group:
                self.shape, self.dtype, self.chunks = item.shape, item.dtype, item.chunks

    def keys(self) -> list[str]:
        with self._opened() as group:
            return list(group)

    def __truediv__(self, key: str) -> "InHdf5":
        return InHdf5(self._location, f"{self._path}/{key}")

    def __getitem__(self, selection: Any) -> np.ndarray:
        with self._opened() as array:
            is_text = h5py.check_string_dtype(array.dtype)
            return (array.asstr("utf-8") if is_text else array)[selection]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        location = self._location
        with reading(location), ExitStack() as stack:
            file = location.url if location.is_local else stack.enter_context(location.open())
            yield stack.enter_context(h5py.File(file, "r"))[self._path or "/"]


def _plain(attribute: object) -> object:
    """Return an attribute in a form that pickles."""
    if isinstance(attribute, bytes):
        return attribute.decode(errors="replace")
    return None if isinstance(attribute, h5py.Reference) else attribute
