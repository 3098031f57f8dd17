"""xarray and AnnData: arrays that come with names for their rows and columns."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from dsil.errors import InputError
from dsil.inputs.arrays import Array, decoded, is_encoded
from dsil.inputs.frames import PandasTable
from dsil.inputs.nodes import Index, Node, listing, option
from dsil.inputs.objects import as_node

if TYPE_CHECKING:
    import xarray as xr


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
        super().__init__({key: dataset[key] for key in dataset.variables}, name)
        self._variables = [str(key) for key, values in dataset.items() if values.ndim]

    def variables(self) -> list[str]:
        return self._variables

    def sole(self) -> Node:
        return self / self._variables[0] if len(self._variables) == 1 else self


class Labelled(Array):
    """An xarray array, decoded. Its coordinates can be named as labels."""

    def __init__(self, array: "xr.DataArray", name: str) -> None:
        import xarray

        self._array = array = xarray.DataArray(array) if not hasattr(array, "coords") else array
        self.key, self.dims = str(array.name or ""), tuple(map(str, array.dims))
        if array.ndim > 1 and array.chunks is None and not array.variable._in_memory:
            array = _chunked(array)
        attrs = dict(array.attrs)
        if attrs.get("nodata") is not None:  # as GDAL's tools call it
            attrs.setdefault("missing_value", attrs["nodata"])
        encoded = is_encoded(attrs) and array.dtype.kind in "iuf"
        super().__init__(decoded(array.data, attrs) if encoded else array.data, name)

    def names(self) -> list[str]:
        return list(map(str, self._array.coords))

    def open(self, name: str) -> Node:
        return Labelled(self._array[name], f"{self.name}/{name}")

    def coordinate(self, dim: str) -> "Index | None":
        return self._array.indexes.get(dim)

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


def _chunked(array: "xr.DataArray") -> "xr.DataArray":
    """Return an array that is still in its file as a Dask array, in multiples of its own chunks."""
    from dask.array.core import normalize_chunks

    own = array.encoding.get("preferred_chunks") or {}
    stored = tuple(own.get(dim, size) for dim, size in array.sizes.items()) if own else None
    chunks = normalize_chunks("16MB", array.shape, dtype=array.dtype, previous_chunks=stored)
    return array.chunk(dict(zip(array.dims, chunks, strict=True)), token=uuid4().hex)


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
        raise InputError(
            f"use_rep= and layer= choose among the arrays of an AnnData, but {node.name} is not "
            "one. Give the whole AnnData, or leave them out"
        )
    return node
