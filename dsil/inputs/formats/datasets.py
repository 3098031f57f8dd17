"""Parquet and Arrow IPC: one file, or a folder, a pattern, a list or an Arrow dataset of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from glob import has_magic
from typing import Any

from dsil.errors import InputError
from dsil.inputs.arrow import ArrowTable, pa
from dsil.inputs.failures import reading
from dsil.inputs.formats import ARROW, PARQUET, NoSuchPathError, kind_of, refuse_versioned
from dsil.inputs.formats.parts import Dataset, Part
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node
from dsil.inputs.settings import require_room
from dsil.labels import natural


def open_files(location: Location) -> Node:
    kind = kind_of(location)
    if kind == "file" and _is_stream(location):
        return ArrowTable(_read_stream(location), repr(location))
    if kind == "file":
        return Dataset([Part(location, location.name.lower().endswith(ARROW))], repr(location))
    filesystem, path = location.filesystem()
    folder = next(
        place for place in (location, *location.parents()) if kind or not has_magic(place.url)
    )
    refuse_versioned(folder)
    base = folder.filesystem()[1]
    found = _dataset(base, folder, pa.schema([])).files if kind else filesystem.glob(path)
    found = [name for name in found if name.lower().endswith(PARQUET + ARROW)] or found
    if not found:
        raise NoSuchPathError(f"{location} does not exist, or holds no files")
    files = [folder / name.removeprefix(base).lstrip("/") for name in sorted(found, key=natural)]
    return Dataset(_parts(files, folder), repr(location))


def open_list(files: Sequence[Location]) -> Node:
    name = f"{files[0]} and {len(files) - 1:,} more" if len(files) > 1 else repr(files[0])
    for file in files:
        with reading(file):
            if not file.name.lower().endswith(PARQUET + ARROW) or kind_of(file) != "file":
                raise InputError(f"a list of features names Parquet or Arrow files; {file} is none")
    above = (place for place in files[0].parents() if all(place in f.parents() for f in files))
    with reading(name):
        return Dataset(_parts(files, next(above, replace(files[0], url="/"))), name)


def from_object(dataset: Any, name: str) -> Node:
    """Stream the files of an Arrow dataset, if it is no more than those; else take its rows."""
    import pyarrow.dataset as ds

    kind = dataset.format if isinstance(dataset, ds.FileSystemDataset) else None
    with reading(name):
        if isinstance(kind, ds.ParquetFileFormat | ds.IpcFileFormat):
            with suppress(ValueError):  # one with a filter has no fragments
                is_ipc, local = (
                    kind.default_extname != "parquet",
                    dataset.filesystem.type_name == "local",
                )
                parts = [
                    Part(Location.of(piece.path), is_ipc, _keys(piece))
                    if local
                    else Part(
                        Location(f"arrow://{piece.path}"), is_ipc, _keys(piece), dataset.filesystem
                    )
                    for piece in dataset.get_fragments()
                ]
                table = Dataset(parts, name, dataset.schema.names)
                if table.length == dataset.count_rows():
                    return table
        return ArrowTable(dataset.to_table(), name)


def _dataset(files: str | list[str], folder: Location, schema: pa.Schema | None = None) -> Any:
    import pyarrow.dataset as ds

    filesystem, base = folder.filesystem()
    is_ipc = not isinstance(files, str) and files[0].lower().endswith(ARROW)
    return ds.dataset(
        files,
        schema,
        "ipc" if is_ipc else "parquet",
        filesystem,
        None if schema is not None else "hive",
        base,
    )


def _parts(files: Sequence[Location], folder: Location) -> list[Part]:
    keys: list[dict[str, object]] = [{}] * len(files)
    if any("=" in file.url.removeprefix(folder.url).rpartition("/")[0] for file in files):
        import pyarrow.dataset as ds

        paths = [file.filesystem()[1] for file in files]
        keys = list(map(_keys, _dataset(paths, folder).get_fragments()))
        # Arrow would read 007 as 7, and so merge two clusters or respell one.
        as_text = ds.HivePartitioning(pa.schema((name, pa.string()) for name in keys[0]))
        for name in keys[0]:
            texts = [ds.get_partition_keys(as_text.parse(path)).get(name) for path in paths]
            if any(
                text not in (None, str(k.get(name))) for text, k in zip(texts, keys, strict=True)
            ):
                keys = [k | {name: text} for text, k in zip(texts, keys, strict=True)]
    return [
        Part(file, file.name.lower().endswith(ARROW), k)
        for file, k in zip(files, keys, strict=True)
    ]


def _keys(fragment: Any) -> dict[str, object]:
    import pyarrow.dataset as ds

    return ds.get_partition_keys(fragment.partition_expression)


def _is_stream(location: Location) -> bool:
    """Hugging Face writes IPC's stream format, which has no index of its batches."""
    if not location.name.lower().endswith(ARROW):
        return False
    with location.stream() as file:
        return file.read(6) != b"ARROW1"


def _read_stream(location: Location) -> pa.Table:
    batches, size = [], 0
    with location.stream() as file, pa.ipc.open_stream(file) as reader:
        for batch in reader:
            require_room(location, size := size + batch.nbytes, "Parquet")
            batches.append(batch)
        return pa.Table.from_batches(batches, reader.schema)
