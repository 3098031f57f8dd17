"""A result's per-point values as a pandas data frame and as an xarray data set."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from dsil.errors import require
from dsil.results.text import compact

if TYPE_CHECKING:
    import pandas
    import xarray

    from dsil.results.result import Result


def label_columns(result: Result) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the columns that hold labels, each as its codes and their names."""
    columns = {
        "cluster": (result.codes, result.names),
        "neighbor": (result.neighbor_codes, result.names),
    }
    if result.group_codes is not None and result.group_names is not None:
        columns["group"] = result.group_codes, result.group_names
    return columns


def row_columns(result: Result) -> dict[str, np.ndarray]:
    """Return the columns that tell which row is which: the ids, or row numbers, or both."""
    if result.ids is None:
        return {"row": np.arange(result.n) if result.rows is None else result.rows}
    return {"id": result.ids} if result.rows is None else {"id": result.ids, "row": result.rows}


def attributes(result: Result) -> dict[str, str | float]:
    """Return what a table of the values must say of them."""
    return {"metric": result.metric, "method": result.method, **result.about.departures()}


def to_frame(result: Result) -> pandas.DataFrame:
    pandas = require("pandas", "tables")
    (key, index), *numbers = row_columns(result).items()
    columns = dict(numbers)
    for name, (codes, names) in label_columns(result).items():
        columns[name] = pandas.Categorical.from_codes(codes, _plain(names))
    columns |= {"a": result.a, "b": result.b, "s": result.s}
    frame = pandas.DataFrame(columns, pandas.Index(_plain(index), name=key, tupleize_cols=False))
    frame.attrs.update(attributes(result))
    return frame


def to_xarray(result: Result) -> xarray.Dataset:
    grid = result.grid

    def spread(values: np.ndarray, fill: float) -> np.ndarray:
        if grid is None:
            return values
        if result.rows is not None:  # a sample leaves the other cells empty
            values, sample = np.full(prod(grid.shape), fill, values.dtype), values
            values[result.rows] = sample
        return values.reshape(grid.shape)

    maps = {name: spread(getattr(result, name), np.nan) for name in "sab"}
    for name, (codes, names) in label_columns(result).items():
        maps[name] = with_gaps(names, spread(codes, -1))
    dims = ("row",) if grid is None else grid.dims
    coords: dict[str, tuple[object, ...]]
    if grid is None:
        coords = {name: ("row", _plain(values)) for name, values in row_columns(result).items()}
    else:
        coords = {dim: (dim, _plain(values)) for dim, values in grid.coords.items()}
        for name in grid.scalars.keys() - maps.keys():
            scalar = grid.scalars[name]
            coords[name] = (), np.array(scalar["value"], scalar["dtype"]), scalar["attrs"]
    variables = {name: (dims, values) for name, values in maps.items()}
    return require("xarray", "xarray").Dataset(variables, coords, attributes(result))


def with_gaps(names: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the names of codes in a type that files can hold: -1 is NaN, or "" among text."""
    if codes.min() >= 0:
        return compact(names)[codes]
    if names.dtype.kind in "biuf" and (np.abs(names.astype(float)) < 2**53).all():
        return np.append(names, np.nan)[codes]
    return np.array([*map(str, names.tolist()), ""], object)[codes]


def _plain(values: np.ndarray) -> np.ndarray:
    """pandas does not know NumPy's strings of variable width."""
    return values.astype(object) if values.dtype.kind == "T" else values
