"""Zarr stores, of format 2 or 3."""

import base64
from functools import cached_property
from typing import Any
from zipfile import ZipFile

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, ZipStore

from dsil.errors import InputError
from dsil.inputs.failures import reading
from dsil.inputs.formats.chunks import require_chunks
from dsil.inputs.formats.hierarchy import node_for
from dsil.inputs.formats.stored import Stored
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node
from dsil.inputs.settings import settings

Item = zarr.Array | zarr.Group


def open_zarr(location: Location) -> Node:
    if not location.name.lower().endswith(".zip"):
        return node_for(InZarr(location.zarr_store(), "", location, repr(location)))
    if not location.is_local:
        raise InputError(f"{location} is a zipped store, which must be a local file; download it")
    with ZipFile(location.url) as archive:  # `zip -r` puts the store's own folder on top
        marks = [name for name in archive.namelist() if name.endswith(_METADATA)]
    top = min(marks, key=lambda name: name.count("/"), default="").rpartition("/")[0]
    return node_for(InZarr(ZipStore(location.url, mode="r"), top, location, repr(location)))


def from_store(store: Store, name: str) -> Node:
    if isinstance(store, ZipStore):
        return open_zarr(Location.of(store.path))
    with reading(name):
        return from_object(zarr.open(store, mode="r"), name)


def from_object(item: Item, name: str) -> Node:
    store = item.store
    if isinstance(store, LocalStore):
        root = Location.of(store.root)
        store = root.zarr_store()
    elif isinstance(store, FsspecStore):
        root = Location(store.fs.unstrip_protocol(store.path))
    elif isinstance(store, ZipStore) and store.read_only:
        root = Location.of(store.path)
        store = ZipStore(root.url, mode="r")
    else:
        return node_for(InZarr(store, item.path, Location(f"memory://{name}"), name, item))
    return node_for(InZarr(store, item.path, root, repr(root / item.path).rstrip("/")))


_METADATA = ("zarr.json", ".zarray", ".zgroup")


class InZarr(Stored):
    """A worker reads the metadata anew: without the store it must fail, not read fill values."""

    picks_rows = True

    def __init__(
        self, store: Store, path: str, root: Location, name: str, opened: Item | None = None
    ) -> None:
        self._store, self._path, self._root = store, path, root
        self.name, self.resident = name, root.in_memory
        if opened is not None:
            self.opened = self._harmless(opened)
        item = self.opened
        self.attrs, self.is_group = dict(item.attrs), isinstance(item, zarr.Group)
        if isinstance(item, zarr.Array):
            self.shape, self.dtype, self.chunks = item.shape, item.dtype, item.chunks
            dims = self.attrs.get(
                "_ARRAY_DIMENSIONS", getattr(item.metadata, "dimension_names", ())
            )
            self.dims = tuple(dims) if dims and all(dims) else ()
            if self.dims and self.dtype.kind in "iuf":
                self._note_fill_value(item)

    @cached_property
    def opened(self) -> Any:
        with reading(self._root):
            return self._harmless(zarr.open(self._store, path=self._path, mode="r"))

    def keys(self) -> list[str]:
        async def listed() -> list[str]:
            return [name async for name in self._store.list_dir(self._path)]

        if self._root.on_web:  # where only consolidated metadata lists
            members = self.opened.metadata.consolidated_metadata
            return sorted(members.metadata) if members else []
        with reading(self._root):  # This opens no member, so a broken one hides no other.
            names = sync(listed())
        return sorted(name for name in names if name != "zarr.json" and not name.startswith("."))

    def hides(self, key: str) -> bool:
        with reading(self._root):
            return self._root.on_web and key not in (".", "..") and key in self.opened

    def __truediv__(self, key: str) -> "InZarr":
        with reading(self._root):
            member = self.opened[key] if self.resident or self._root.on_web else None
        path = f"{self._path}/{key}".strip("/")
        return InZarr(self._store, path, self._root, f"{self.name}/{key}", member)

    def __getitem__(self, selection: Any) -> np.ndarray:
        with reading(self._root):
            return self.opened.oindex[selection] if self.shape else np.array(self.opened[...])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if self.resident or key != "opened"}

    def require_chunks(self, values: np.ndarray | None = None) -> None:
        if not settings.get().fill_absent:
            with reading(self._root):
                require_chunks(self.opened, self.name, values)

    def _harmless(self, item: Item) -> Item:
        metadata = item.metadata.to_dict()
        if "pickle" in str([metadata.get(key) for key in ("codecs", "filters", "compressor")]):
            raise InputError(
                f"{self.name} is pickled, and unpickling can run any code. Write it as numbers "
                "or strings"
            )
        return item

    def _note_fill_value(self, array: zarr.Array) -> None:
        """Put the no-data value among the attributes, wherever xarray has stored it."""
        format_2 = array.metadata.zarr_format == 2
        fill = self.attrs.pop("_FillValue", array.fill_value if format_2 else None)
        if isinstance(fill, str):  # JSON has no NaN, so format 3 spells floats in base 64
            fill = np.frombuffer(base64.b64decode(fill), "<f8")[0]
        if fill is not None and not np.isnan(fill):
            self.attrs["_FillValue"] = array.dtype.type(fill)
