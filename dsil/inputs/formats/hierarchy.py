"""Groups in Zarr and HDF5, and what AnnData means by them.

The elements are read here, by their published layout. `anndata.io` would read lost chunks as zeros,
unpickle what a store tells it to, and pass on a sparse matrix's indices unchecked.
"""

from functools import cached_property

import numpy as np

from dsil.errors import require
from dsil.inputs.arrays import Array
from dsil.inputs.formats.stored import Stored, StoredArray, StoredCsr
from dsil.inputs.labelled import Annotated
from dsil.inputs.nodes import Node
from dsil.inputs.settings import require_room
from dsil.inputs.source import Source
from dsil.inputs.tables import Table
from dsil.labels import Values


def node_for(item: Stored) -> Node:
    if not item.is_group:
        return Records(item) if item.dtype.names else StoredArray(item)
    encoding = _encoding(item)
    if encoding in ("csr", "csc"):
        return Sparse(item)
    if encoding == "dataframe":
        return DataFrame(item)
    if encoding == "categorical" or encoding.startswith("nullable"):
        return Array(_column(item), item.name)
    group = Group(item)
    return StoredAnnData(item) if group.spelled("obs") and group.spelled("var") else group


class Group(Node):
    def __init__(self, group: Stored) -> None:
        self.group, self.name = group, group.name

    def names(self) -> list[str]:
        return self._names

    def spelled(self, name: str) -> str | None:
        return super().spelled(name) or (name if self.group.hides(name) else None)

    def open(self, name: str) -> Node:
        return node_for(self.group / name)

    def variables(self) -> list[str]:
        members = {name: self.group / name for name in self.names()}
        described = (str(member.attrs.get("coordinates", "")) for member in members.values())
        coordinates = " ".join([*described, str(self.group.attrs.get("coordinates", ""))]).split()
        return [
            name
            for name, member in members.items()
            if member.dims and name not in (*member.dims, *coordinates)
        ]

    @cached_property
    def _names(self) -> list[str]:
        return self.group.keys()


class StoredAnnData(Annotated, Group):
    pass


class Sparse(Node):
    def __init__(self, group: Stored) -> None:
        self.group, self.name = group, group.name

    def source(self) -> Source:
        attrs = self.group.attrs
        rows, columns = map(int, attrs["shape" if "shape" in attrs else "h5sparse_shape"])
        parts = [self.group / key for key in ("data", "indices", "indptr")]
        for part in parts:
            part.require_chunks()
        if _encoding(self.group) == "csr":
            return StoredCsr(parts, (rows, columns), self.name)
        turned = StoredCsr(parts, (columns, rows), self.name)
        require_room(self.name, 2 * turned.nbytes, "CSR")
        return Array(turned.read(0, columns).T, self.name).source()


class DataFrame(Table):
    def __init__(self, group: Stored) -> None:
        self.group, self.name = group, group.name
        self.index_names = [group.attrs["_index"]]

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.index_names, *map(str, self.group.attrs["column-order"])]))

    def column(self, name: str) -> Values:
        item = self.group / name
        if not item.is_group and "categories" in item.attrs:  # as anndata 0.7 wrote them
            return _categorical(_column(item), (self.group / "__categories" / name)[...])
        return _column(item)


class Records(Table):
    """A structured array: `obs` and `obsm` before anndata 0.7, with categories kept in `uns`."""

    def __init__(self, array: Stored) -> None:
        self.name, self._records = array.name, StoredArray(array).read()
        self.index_names = [name for name in self.names() if name == "index"]

    def names(self) -> list[str]:
        return list(self._records.dtype.names or ())

    def column(self, name: str) -> Values:
        categories = self.parent and self.parent.spelled("uns") and self.parent / "uns"
        if categories and categories.spelled(f"{name}_categories"):
            return _categorical(self._records[name], (categories / f"{name}_categories").vector())
        return self._records[name]


def _encoding(group: Stored) -> str:
    encoding = group.attrs.get("encoding-type", group.attrs.get("h5sparse_format", ""))
    return str(encoding).removesuffix("_matrix")


def _column(item: Stored) -> Values:
    if not item.is_group:
        return StoredArray(item).read()
    # No chunk is stored for a mask that hides nothing, or for the codes of a single category.
    if _encoding(item) != "categorical":
        return np.ma.masked_array(_column(item / "values"), (item / "mask")[...])
    categories = _column(item / "categories")
    codes = _column(item / "codes") if len(categories) > 1 else (item / "codes")[...]
    return _categorical(codes, categories, bool(item.attrs.get("ordered")))


def _categorical(codes: np.ndarray, categories: np.ndarray, ordered: bool = False) -> Values:
    """Code -1 is a missing value, to pandas as to AnnData."""
    names = [name.decode() if isinstance(name, bytes) else name for name in categories.tolist()]
    return require("pandas", "tables").Categorical.from_codes(codes, names, ordered)
