"""Rasters: features and labels on a grid of cells, which become rows in NumPy's order."""

import math
from collections.abc import Sequence

import numpy as np

from dsil.errors import InputError
from dsil.grid import Grid
from dsil.inputs.arrays import Array, Tensor, is_dask
from dsil.inputs.fields import HEAD, Field, as_numbers, row_type
from dsil.inputs.nodes import Index, Node, is_a, listing
from dsil.inputs.pairing import by_coordinate
from dsil.inputs.source import Source
from dsil.inputs.tables import Table
from dsil.labels import Values

BAND_NAMES = {"band", "bands", "channel", "channels", "variable", "feature", "features"}
"""What the dimension of the features is called, for when no labels show which it is."""


def grid_of(features: Node, companions: Sequence[Node]) -> Grid | None:
    """Return the cells that the features lie on, or None where they are rows already."""
    if isinstance(features, Array) and len(features.shape) < 3 and not features.dims:
        return None
    members = [features / name for name in features.variables()] or [features]
    main = max(
        (m for m in members if isinstance(m, Array)), key=lambda m: len(m.shape), default=None
    )
    if main is None:
        return None
    maps = [node for node in companions if isinstance(node, Array)]
    named = next((_long_dims(node) for node in maps if _long_dims(node)), ())
    if main is features and len(main.shape) < 3 and not (main.dims and len(named) == 2):
        return None
    if not main.dims:  # the labels' names serve, since the cells pair by position
        shape = main.shape[:-1]
        model = next((node for node in maps if node.dims and node.shape == shape), None)
        return _grid(model, model.dims) if model else Grid(_numbered(shape), shape, {})
    if named and set(named) <= set(main.dims):
        whole = next(m for m in members if isinstance(m, Array) and set(named) <= set(m.dims))
        return _grid(whole, tuple(dim for dim in whole.dims if dim in named))
    bands = BAND_NAMES.intersection(main.dims) or (main.dims[-1:] if main is features else ())
    return _grid(main, tuple(dim for dim in main.dims if dim not in bands))


def features_on(grid: Grid, features: Node) -> Node:
    """Return the features with a row per cell."""
    return Flat(features, grid) if isinstance(features, Array) else Bands(features, grid)


def values_on(grid: Grid, node: Node, features: Node) -> Node:
    """Return labels, weights or ids with a value per cell. Flat ones are taken to be so."""
    if node.dims and node.dims != grid.dims and is_a(node.index(), "pandas", "MultiIndex"):
        raise InputError(f"{node.name} is stacked and {features.name} is not; unstack it")
    if not isinstance(node, Array) or (
        node.shape == (math.prod(grid.shape),) and node.dims != grid.dims
    ):
        return node
    values = node.read()
    if node.dims and grid.dims != _numbered(grid.shape):
        if not set(_long_dims(node)) <= set(grid.dims) <= set(node.dims):
            raise InputError(
                f"{features.name} has cells along {listing(grid.dims)}, but {node.name} along "
                f"{listing(node.dims)}. Give the dimensions the same names"
            )
        values = _cells_first(values, node.dims, grid)
        values = values.reshape(values.shape[: len(grid.dims)])
        for axis, dim in enumerate(grid.dims):
            order = by_coordinate(grid.coords.get(dim), node.coordinate(dim), dim, node, features)
            values = values if order is None else values.take(order, axis)
    if np.squeeze(values).shape != tuple(size for size in grid.shape if size != 1):
        raise InputError(
            f"{features.name} has cells of shape {grid.shape}, with its bands last, but "
            f"{node.name} has shape {node.shape}. Transpose bands that come first, as with "
            "np.moveaxis(X, 0, -1); for an image per point, use X.reshape(len(X), -1)"
        )
    flat = Array(values.reshape(-1), node.name)
    flat.key = node.key
    return flat


class Flat(Array):
    """An array with a row per cell, and a column for each value in a cell."""

    def __init__(self, array: Array, grid: Grid, share: int = 1) -> None:
        cells = [array.dims.index(dim) if array.dims else i for i, dim in enumerate(grid.dims)]
        values = array.lazy(array.runs(cells, share))
        values = _cells_first(values, array.dims, grid) if array.dims else values
        super().__init__(_rows(values, len(grid.shape)), array.name)
        bands = [dim for dim in array.dims if dim not in grid.dims]
        self._headings = array.coordinate(bands[0]) if len(bands) == 1 else None

    def headings(self) -> "Index | None":
        return self._headings


class Bands(Table):
    """The variables of a dataset, each as a column with a row per cell."""

    def __init__(self, dataset: Node, grid: Grid) -> None:
        self.name, self._grid = dataset.name, grid
        self._arrays = {name: dataset / name for name in dataset.variables()}
        self._columns = {}
        for name, array in self._arrays.items():
            if isinstance(array, Array) and set(grid.dims) <= set(array.dims):
                rows = Flat(array, grid, len(self._arrays)).values
                self._columns[name] = rows[:, 0] if len(array.dims) == len(grid.dims) else rows

    def names(self) -> list[str]:
        return list(self._arrays)

    def column(self, name: str) -> Values:
        return self._read(name, None)

    def head(self, name: str) -> Values:
        return self._read(name, HEAD)

    def index(self) -> "Index | None":
        return self._grid.coords.get(self._grid.dims[0]) if len(self._grid.dims) == 1 else None

    def field(self, name: str) -> Field | None:
        sample = as_numbers(self.head(name), name, self.name)
        return None if sample is None else Field.of_numbers(name, sample, has_gaps=False)

    def rows(self, fields: Sequence[Field]) -> Source:
        columns = [self._columns[field.name] for field in fields]
        if not any(map(is_dask, columns)) or any(field.levels for field in fields):
            return super().rows(fields)
        import dask.array as da

        stacked = da.concatenate([da.asarray(part).reshape(len(part), -1) for part in columns], 1)
        return Array(stacked.astype(row_type(fields)[1]).rechunk({1: -1}), self.name).source()

    def _read(self, name: str, rows: int | None) -> np.ndarray:
        if name not in self._columns:  # it does not lie on the grid, so no cell has a value
            return np.broadcast_to(np.array(None), math.prod(self._grid.shape))[:rows]
        return Array(self._columns[name][:rows], name).read()


def _long_dims(array: Array) -> tuple[str, ...]:
    """A GeoTIFF of classes has a dimension for its one band, which says nothing."""
    return tuple(dim for dim, size in zip(array.dims, array.shape, strict=False) if size != 1)


def _numbered(shape: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(f"axis_{axis}" for axis in range(len(shape)))


def _grid(array: Array, dims: tuple[str, ...]) -> Grid:
    shape = tuple(array.shape[array.dims.index(dim)] for dim in dims)
    coords = {dim: array.coordinate(dim) for dim in dims}
    known = {dim: np.asarray(at) for dim, at in coords.items() if at is not None}
    return Grid(dims, shape, known, array.scalars())


def _cells_first(values: Tensor, dims: tuple[str, ...], grid: Grid) -> Tensor:
    order = [*grid.dims, *(dim for dim in dims if dim not in grid.dims)]
    return values.transpose([dims.index(dim) for dim in order])


def _rows(values: Tensor, leading: int) -> Tensor:
    """Make the leading dimensions one of rows, and the others one of columns.

    Each chunk of a Dask array must be a run of whole rows.
    """
    width = math.prod(values.shape[leading:])
    if not is_dask(values):
        return values.reshape(math.prod(values.shape[:leading]), width)
    import dask.array as da

    return da.concatenate([block.reshape(-1, width) for block in values.blocks.ravel()])
