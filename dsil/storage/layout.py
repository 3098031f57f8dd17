"""A result as a Zarr group: docs/result-format.md in code."""

import json
import re
from dataclasses import asdict
from typing import Any

import numpy as np
import zarr
from zarr.errors import ContainsGroupError

from dsil.errors import InputError
from dsil.grid import Grid
from dsil.inputs.location import Location
from dsil.results.about import About
from dsil.results.result import Result
from dsil.results.text import compact
from dsil.storage.arrays import read_array, write_array
from dsil.storage.files import remove_matching
from dsil.version import __version__

Header = dict[str, Any]

FORMAT = 2
ARRAYS = {
    # name in the store: (attribute of Result, dimensions)
    "s": ("s", ["row"]),
    "a": ("a", ["row"]),
    "b": ("b", ["row"]),
    "cluster_code": ("codes", ["row"]),
    "neighbor_code": ("neighbor_codes", ["row"]),
    "label": ("names", ["cluster"]),
    "weight": ("weights", ["row"]),
    "id": ("ids", ["row"]),
    "row_number": ("rows", ["row"]),
    "group_code": ("group_codes", ["row"]),
    "group_label": ("group_names", ["group"]),
    "column_mean": ("column_means", ["cluster", "column"]),
    "column_deviation": ("column_deviations", ["column"]),
}
# Zarr writes through ".partial" files, which a kill can leave behind.
ARRAY_FILES = r"zarr\.json|c(/\d+)+|(zarr|c(/\d+)+)\.[0-9a-f]{32}\.partial"


def read_header(location: Location) -> Header | None:
    """Return dsil's attributes of a group; None if there is no group or it is not dsil's."""
    files, path = location.filesystem()
    try:
        header = json.loads(files.cat_file(f"{path}/zarr.json"))["attributes"]["dsil"]
        version = header["format"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    if version not in range(1, FORMAT + 1):
        raise InputError(
            f"{location} is in format {version}, and dsil {__version__} reads formats up to "
            f"{FORMAT}. Upgrade dsil"
        )
    return header


def write_header(location: Location, header: Header) -> None:
    """Replace dsil's attributes of a group, in one atomic write."""
    attributes: Any = {"dsil": {"format": FORMAT, "version": __version__, **header}}
    store = location.zarr_store(read_only=False)
    try:
        zarr.create_group(store, zarr_format=3, attributes=attributes)
    except ContainsGroupError:
        zarr.open_group(store, mode="r+", zarr_format=3).update_attributes(attributes)


def is_outdated(header: Header) -> bool:
    """Tell whether an older dsil wrote this header."""
    theirs, ours = (
        [int(number) for number in re.findall(r"\d+", version)[:3]]
        for version in (header.get("version", ""), __version__)
    )
    return header["format"] < FORMAT or theirs < ours


def arrays_of(result: Result) -> dict[str, tuple[np.ndarray, list[str]]]:
    """Return the arrays to store, by name, with their dimensions."""
    arrays = {name: (getattr(result, field), dims) for name, (field, dims) in ARRAYS.items()}
    if result.grid is not None:
        for axis, dim in enumerate(result.grid.dims):
            arrays[f"axis_{axis}"] = result.grid.coords.get(dim), [f"axis_{axis}"]
    return {name: entry for name, entry in arrays.items() if entry[0] is not None}


def write_result(location: Location, result: Result, run: Header) -> None:
    """Unmark the group, write the arrays, and mark it complete, in that order.

    The header names every array that is dsil's before that array exists. No other is touched.
    """
    arrays = arrays_of(result)
    files, path = location.filesystem()
    present = [name for name in arrays if files.exists(f"{path}/{name}")]
    earlier = (read_header(location) or {}).get("arrays", {})
    if in_the_way := [name for name in present if name not in earlier]:
        raise InputError(
            f"{location / in_the_way[0]} was not written by dsil, and the result needs that "
            "name. Move it, and run the same job again"
        )
    claimed = dict.fromkeys([*earlier, *arrays])
    write_header(location, {"complete": False, **run, "arrays": claimed})
    for name in earlier:
        if name in ARRAYS or re.fullmatch(r"axis_\d+", name):
            remove_matching(location / name, ARRAY_FILES)
    summary = {
        "arrays": {name: write_array(location, name, *entry) for name, entry in arrays.items()},
        "score": result.score,
        "macro_score": result.macro_score,
        "about": asdict(result.about),
        "pairs_evaluated": result.pairs_evaluated,
        "blocks_total": result.blocks_total,
        "grid": result.grid
        and {key: vars(result.grid)[key] for key in ("dims", "shape", "scalars")},
    }
    write_header(location, {"complete": True, **run, **summary})


def is_whole(location: Location, header: Header) -> bool:
    """Tell whether a group's result is complete and undamaged, without holding it in memory."""
    return header["complete"] and all(
        read_array(location, *entry, keep=False) is not None for entry in header["arrays"].items()
    )


def read_result(location: Location, header: Header) -> Result | None:
    """Return the result in a group, if it is complete and undamaged."""
    if not header["complete"]:
        return None
    arrays: dict[str, Any] = {}
    for name, expected in header["arrays"].items():
        if (values := read_array(location, name, expected, keep=True)) is None:
            return None
        arrays[name] = compact(values.tolist()) if _is_label_text(name, values) else values
    fields = {field: arrays[name] for name, (field, _) in ARRAYS.items() if name in arrays}
    if grid := header.get("grid"):
        axes = {dim: f"axis_{axis}" for axis, dim in enumerate(grid["dims"])}
        coords = {dim: arrays[name] for dim, name in axes.items() if name in arrays}
        fields["grid"] = Grid(tuple(axes), tuple(grid["shape"]), coords, grid.get("scalars", {}))
    return Result(
        **fields,
        about=About(**header["about"]),
        pairs_evaluated=header["pairs_evaluated"],
        blocks_total=header["blocks_total"],
        blocks_reused=header["blocks_total"],
    )


def _is_label_text(name: str, values: np.ndarray) -> bool:
    return name.endswith("label") and values.dtype == object
