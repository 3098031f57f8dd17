"""xarray and AnnData: arrays that come with names for their rows and columns."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from dsil.errors import InputError
from dsil.inputs.arrays import Array, Tensor, decoded, is_encoded
from dsil.inputs.frames import PandasTable
from dsil.inputs.nodes import Index, Node, listing, option
from dsil.inputs.objects import as_node
from dsil.inputs.settings import skip

if TYPE_CHECKING:
    import xarray as xr

ENCODING = "_FillValue", "missing_value", "nodata", "scale_factor", "add_offset"


class Members(Node):
    """A mapping of names to Python objects."""

    def __init__(self, members: Mapping[Any, object], name: str) -> None:
        self._members, self.name = members, name

    def names(self) -> list[str]:
        return [name for name in self._members if isinstance(name, str)]

    def open(self, name: str) -> Node:
        return as_node(self._members[name], f"{self.name}/{name}")


class Dataset(Members):
    def __init__(self, dataset: "xr.Dataset", name: str) -> None:
        super().__init__({str(key): dataset[key] for key in dataset.variables}, name)
        self._variables = [str(key) for key, values in dataset.items() if values.ndim]
        self._shared = {key: dataset.attrs[key] for key in ENCODING if key in dataset.attrs}

    def open(self, name: str) -> Node:
        """`to_dataset("band")` moves the bands' encoding to the dataset. They are of one type."""
        array: Any = self._members[name]
        first: Any = self._members[self._variables[0]] if name in self._variables else None
        scaled = {"scale_factor", "add_offset"} & array.encoding.keys()
        is_band = first is not None and array.dtype == first.dtype and not scaled
        return Labelled(array, f"{self.name}/{name}", self._shared if is_band else None)

    def variables(self) -> list[str]:
        return self._variables

    def sole(self) -> Node:
        return self / self._variables[0] if len(self._variables) == 1 else self


class Labelled(Array):
    """An xarray array, decoded. Its coordinates can be named as labels.

    `shared` are attributes that it takes from its dataset where it is read as features.
    """

    def __init__(
        self, array: "xr.DataArray | xr.Variable", name: str, shared: dict[str, Any] | None = None
    ) -> None:
        import xarray

        self._array = array if isinstance(array, xarray.DataArray) else xarray.DataArray(array)
        super().__init__(self._array, name)
        self._shared = shared or {}
        self.key, self.dims = str(self._array.name or ""), tuple(map(str, array.dims))
        self._in_file = array.chunks is None and not self._array.variable._in_memory
        if self._in_file and (tiles := array.encoding.get("preferred_chunks")):
            self.tiles = tuple(tiles.get(dim, 1) for dim in array.dims)

    def lazy(self, chunks: tuple[int, ...] | None = None) -> Tensor:
        if not self._in_file:
            return Array(self._decoded(self._array.data, self._shared), self.name).lazy(chunks)
        sizes = dict(zip(self._array.dims, chunks or self.runs([0]), strict=True))
        return self._decoded(self._array.chunk(sizes, token=uuid4().hex).data, self._shared)

    def read(self) -> np.ndarray:
        return Array(self._decoded(self._array.data, {}), self.name).read()

    def _decoded(self, values: Tensor, shared: dict[str, Any]) -> Tensor:
        attrs = shared | self._array.attrs
        if attrs.get("nodata") is not None:  # as GDAL's tools call it
            attrs.setdefault("missing_value", attrs["nodata"])
        return (
            decoded(values, attrs) if is_encoded(attrs) and values.dtype.kind in "iuf" else values
        )

    def names(self) -> list[str]:
        return list(map(str, self._array.coords))

    def open(self, name: str) -> Node:
        return Labelled(self._array[name], f"{self.name}/{name}")

    def coordinate(self, dim: str) -> "Index | None":
        return self._array.indexes.get(dim)

    def scalars(self) -> dict[str, Any]:
        found = {}
        for key, coord in self._array.coords.items():
            if not coord.ndim and coord.dtype.kind in "biufUM":
                value = coord.values.astype(str) if coord.dtype.kind == "M" else coord.values
                attrs = json.loads(json.dumps(coord.to_dict(data=False)["attrs"], default=str))
                found[str(key)] = {"value": value.item(), "dtype": coord.dtype.str, "attrs": attrs}
        return found

    def row_table(self) -> Node:
        import pandas

        coords = self._array.coords.items()
        along = {key: coord.values for key, coord in coords if coord.dims == self.dims[:1]}
        return PandasTable(pandas.DataFrame(along), self.name)


class Annotated(Node):
    """An AnnData, stored or in memory. `obs` describes its rows, and `var` the columns of X."""

    def representation(self, use_rep: str | None, layer: str | None) -> Node:
        """Return the features that scanpy's keywords name."""
        if use_rep is not None and layer is not None:
            raise InputError("use_rep= and layer= both name the features; give only one")
        if layer is not None:
            return self / "layers" / layer
        if use_rep not in (None, "X"):
            return self / ("obsp" if self._has("obsp", str(use_rep)) else "obsm") / str(use_rep)
        if use_rep is None and (self._has("obsm", "X_pca") or not self.spelled("X")):
            choices = ["X"] * bool(self.spelled("X")) + self._inside("obsm")
            layers = self._inside("layers")
            raise InputError(
                f"{self.name} may have been clustered on any of {listing(choices)}. Name the one "
                f"to score, as with {option('use_rep', 'X_pca')}"
                + (f", or one of {listing(layers)} with layer= (--layer)" if layers else "")
            )
        return self / "X"

    def scopes(self) -> Iterator[Node]:
        yield self / "obs"
        yield from super().scopes()

    def names_along(self, axis: int, member: Node) -> "Index | None":
        lineage = member.lineage()
        part = lineage[lineage.index(self) - 1].key
        if part in ("X", "layers") or (axis == 0 and part in ("raw", "raw.X", "obsm", "obsp")):
            return (self / ("obs", "var")[axis]).index()
        return (self / "raw/var").index() if part == "raw" and member.key == "X" else None

    def _has(self, part: str, name: str) -> bool:
        return bool(self.spelled(part) and (self / part).spelled(name))

    def _inside(self, part: str) -> list[str]:
        return (self / part).names() if self.spelled(part) else []


class AnnData(Annotated, Members):
    pass


def from_anndata(value: Any, name: str) -> Node:
    keys = "X", "obs", "var", "obsm", "obsp", "layers"
    parts = {key: part for key in keys if (part := getattr(value, key, None)) is not None}
    if "obs" in parts:
        return AnnData(parts, name)
    import pandas

    return AnnData({**parts, "obs": pandas.DataFrame(index=value.obs_names)}, name) / "X"  # .raw


def from_backed(value: Any, name: str) -> Node:
    return as_node(value.group, name)


def representation(node: Node, use_rep: str | None, layer: str | None) -> Node:
    """Return the features inside an AnnData, and any other node as it is."""
    if isinstance(node, Annotated):
        return node.representation(use_rep, layer)
    if use_rep is not None or layer is not None:
        error = InputError(
            f"use_rep= and layer= choose among the arrays of an AnnData, but {node.name} is not "
            "one. Give the whole AnnData, or leave them out"
        )
        skip("use_rep", str(use_rep or layer), error)
    return node
