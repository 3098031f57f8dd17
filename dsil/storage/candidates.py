"""The folder that a comparison writes: a store for each candidate, and an index of them."""

import hashlib
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from dsil.errors import InputError
from dsil.inputs.location import Location
from dsil.results.result import Result
from dsil.storage.files import replacing, require_replaceable
from dsil.storage.layout import read_header
from dsil.storage.store import open_result, require_folder, require_ours

INDEX = "dsil-comparison.json"
OPENING = b'{"dsil_comparison": '


@dataclass(frozen=True)
class Index:
    """What a comparison knows beyond its candidates' results. `extras` must fit in JSON."""

    names: list[Hashable]
    average: str = "micro"
    unscored: dict[Hashable, str] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)


def candidate_store(folder: Location, name: Hashable) -> Location:
    """Return the place for a candidate's store, once it is clear that dsil may write there."""
    store = folder / _store_name(name)
    require_folder(folder)
    require_replaceable(folder / INDEX, "index", _is_index)
    require_ours(store)
    return store


def has_index(folder: Location) -> bool:
    files, path = (folder / INDEX).filesystem()
    return bool(files.isfile(path))


def write_index(folder: Location, index: Index) -> None:
    """Record a comparison whose scored candidates all have their stores."""
    candidates = []
    for name in index.names:
        entry: dict[str, Any] = {"name": name if isinstance(name, int | float) else str(name)}
        if name in index.unscored:
            entry["unscored"] = index.unscored[name]
        else:
            entry |= {"store": _store_name(name), "job": _job(folder / _store_name(name))}
        candidates.append(entry)
    content = {"dsil_comparison": 1, "average": index.average, "candidates": candidates}
    require_replaceable(folder / INDEX, "index", _is_index)
    with replacing(folder / INDEX) as file:
        file.write(json.dumps(content | {"extras": index.extras}, default=_listed).encode())


def open_index(folder: Location) -> tuple[Index, dict[Hashable, Result]]:
    """Return a folder's index, and the result of each candidate that has one."""
    again = "Run the same comparison again"
    files, path = (folder / INDEX).filesystem()
    try:
        content = json.loads(files.cat_file(path))
        entries = {entry["name"]: entry for entry in content["candidates"]}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} has no readable {INDEX}. {again}") from None
    unscored = {name: entry["unscored"] for name, entry in entries.items() if "unscored" in entry}
    results = {}
    for name, entry in entries.items():
        if name not in unscored:
            store = folder / _store_name(name)
            results[name] = open_result(store)
            if _job(store) != entry["job"]:
                raise InputError(f"{store} has been replaced since the comparison. {again}")
    return Index(list(entries), content["average"], unscored, content["extras"]), results


def _store_name(name: Hashable) -> str:
    """A name that is no plain file name gets a hash as well."""
    plain = re.sub(r"[^a-z0-9_=-]", "_", str(name).lower())[:60]
    if plain != str(name) or not plain:
        plain += "-" + hashlib.sha256(str(name).encode()).hexdigest()[:8]
    return f"{plain}.zarr"


def _job(store: Location) -> dict[str, Any] | None:
    return (read_header(store) or {}).get("job")


def _is_index(file: IO[bytes]) -> bool:
    return file.read(len(OPENING)) == OPENING


def _listed(values: np.ndarray | np.generic) -> object:
    return values.tolist()
