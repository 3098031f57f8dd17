"""A Zarr store for rows that do not fit in memory. It lives for one run."""

import hashlib
import os
import re
import socket
import tempfile
import uuid
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import psutil
import zarr
from fsspec import AbstractFileSystem
from numpy.typing import DTypeLike
from zarr.abc.buffer import Buffer
from zarr.codecs import Crc32cCodec
from zarr.errors import ContainsArrayError
from zarr.storage import WrapperStore

from dsil.errors import InputError, RunError
from dsil.inputs.location import Location
from dsil.inputs.source import Rows, Source, csr_rows, stack

CHUNK_BYTES = 2**20
EVERY_CHUNK: Any = {"write_empty_chunks": True}
FOLDER = re.compile(r"dsil-scratch-(\w{8})-(\w{8})-(\d+)(?:\.(\d+))?-\w{8}")
"""Digests of `out` and of the host, the owner's process id and start, and a random part."""
IN_USE = "in-use"
"""A file that is in the folder from its making until its removal begins."""


@dataclass(frozen=True)
class Scratch:
    """A folder of its own, whose name tells the process that owns it."""

    location: Location

    @classmethod
    def create(cls, parent: Location | None, out: Location | None) -> "Scratch":
        """Make the folder: under `parent`, else beside `out`, else among the temporary files."""
        parent = _parent(parent, out)
        owner = f"{_tag(socket.gethostname())}-{os.getpid()}.{_start_of(os.getpid())}"
        scratch = cls(parent / f"dsil-scratch-{_tag(out)}-{owner}-{uuid.uuid4().hex[:8]}")
        files, path = scratch.location.filesystem()
        try:
            if parent.is_local:
                os.makedirs(path, mode=0o700)  # a copy of the user's data
            files.pipe_file(f"{path}/{IN_USE}", b"")
            zarr.create_group(scratch.location.zarr_store(read_only=False))
        except BaseException:  # a signal too: the caller has nothing to remove yet
            scratch.remove()
            raise
        return scratch

    def prove(self) -> None:
        """Check that this process sees the folder. Its random name exists nowhere else."""
        files, path = self.location.filesystem()
        if not files.exists(f"{path}/{IN_USE}"):
            raise InputError(
                f"the data does not fit in a worker's memory, and the worker on "
                f"{socket.gethostname()} cannot see the scratch folder {self.location}. Set "
                "scratch= (--scratch) to a shared disk or bucket, or give the workers more memory"
            )

    def remove(self) -> None:
        """Remove the folder. A write that is still under way then removes what it leaves."""
        _remove(*self.location.filesystem())

    def create_array(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, **layout: Any
    ) -> zarr.Array:
        """Create an array, or open the one that an earlier try at the same task created."""
        store = _WhileInUse(self.location.zarr_store(read_only=False))
        settings: dict[str, Any] = {"shape": shape, "dtype": dtype, "compressors": Crc32cCodec()}
        try:
            return zarr.create_array(store, name=name, config=EVERY_CHUNK, **settings, **layout)
        except ContainsArrayError:
            return zarr.open_array(store, path=name).with_config(EVERY_CHUNK)

    def write(self, name: str, values: Rows, chunk_rows: int | None = None) -> "ScratchRows":
        """Store dense or CSR rows. Small chunks, if asked for, share one file."""
        if isinstance(values, np.ndarray):
            self._write(name, values, chunk_rows)
        else:
            per_row = max(1, values.nnz // values.shape[0])
            self._write(f"{name}.data", values.data, chunk_rows and chunk_rows * per_row)
            self._write(f"{name}.indices", values.indices, chunk_rows and chunk_rows * per_row)
            self._write(f"{name}.indptr", values.indptr, chunk_rows)
        return ScratchRows(self.location, name, values)

    def _write(self, name: str, values: np.ndarray, chunk_rows: int | None) -> None:
        length, rest = max(1, len(values)), values.shape[1:]
        rows = min(length, chunk_rows or max(1, CHUNK_BYTES // max(1, values[:1].nbytes)))
        shards = (-(-length // rows) * rows, *rest) if chunk_rows else None
        array = self.create_array(
            name, values.shape, values.dtype, chunks=(rows, *rest), shards=shards
        )
        array[...] = values


def clear_abandoned(parent: Location | None, out: Location | None) -> None:
    """Remove the scratch of killed runs: this host's, and earlier attempts at the same `out`."""
    files, path = _parent(parent, out).filesystem()
    with suppress(OSError):
        for folder in files.ls(path, detail=False):
            if match := FOLDER.fullmatch(folder.rstrip("/").rpartition("/")[2]):
                job, host, pid, start = match.groups()
                if host == _tag(socket.gethostname()):
                    abandoned = _has_ended(int(pid), start)
                else:
                    abandoned = out is not None and job == _tag(out)
                if abandoned:
                    _remove(files, folder)


class ScratchRows(Source):
    """Rows in scratch."""

    def __init__(self, location: Location, name: str, like: Rows) -> None:
        self.location, self.name = location, name
        self.shape, self.dtype = like.shape, like.dtype
        self.nonzeros = getattr(like, "nnz", None)

    def read(self, start: int, stop: int) -> Rows:
        try:
            return self._read(start, stop)
        except (FileNotFoundError, ValueError) as error:  # no folder, or a checksum that fails
            problem = "is damaged or has gone; run the job again"
            raise RunError(f"scratch in {self.location} {problem}") from error

    def _read(self, start: int, stop: int) -> Rows:
        if self.nonzeros is None:
            return _open(self.location, self.name)[start:stop]
        data, indices, indptr = (
            _open(self.location, f"{self.name}.{part}") for part in ("data", "indices", "indptr")
        )
        return csr_rows(data, indices, indptr, start, stop, self.shape[1])


class Chain(Source):
    """Sources, one below the other."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape, self.dtype = (int(self.starts[-1]), parts[0].shape[1]), parts[0].dtype
        if parts[0].nonzeros is not None:
            self.nonzeros = sum(part.nonzeros or 0 for part in parts)

    def read(self, start: int, stop: int) -> Rows:
        first, last = np.searchsorted(self.starts, [start, stop - 1], side="right") - 1
        pieces = []
        for part, top in zip(self.parts[first : last + 1], self.starts[first:], strict=False):
            pieces.append(part.read(int(max(start - top, 0)), int(min(stop - top, part.shape[0]))))
        return stack(pieces)


class _Whole(WrapperStore):  # type: ignore[type-arg]
    """Every chunk of scratch was written, so an absent one is lost, and not a fill value."""

    async def get(self, key: str, *arguments: Any, **keywords: Any) -> Any:
        value = await super().get(key, *arguments, **keywords)
        if value is None:
            raise RunError(f"{key} has gone from the scratch folder; was it cleaned up mid-run?")
        return value


class _WhileInUse(WrapperStore):  # type: ignore[type-arg]
    """A write makes the folders that it needs, so a late one would bring removed scratch back.

    It is undone without an error, since nobody waits for it. Reading it would raise one.
    """

    async def set(self, key: str, value: Buffer) -> None:
        await self._watched(super().set(key, value))

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        await self._watched(super().set_if_not_exists(key, value))

    async def _watched(self, write: Awaitable[None]) -> None:
        try:
            await write
        except OSError:
            if await self.exists(IN_USE):
                raise
        if not await self.exists(IN_USE):
            with suppress(OSError):
                await self.delete_dir("")


@lru_cache(maxsize=1024)
def _open(location: Location, name: str) -> Any:
    return zarr.open_array(_Whole(location.zarr_store()), path=name, mode="r", zarr_format=3)


def _parent(parent: Location | None, out: Location | None) -> Location:
    if parent is None and out is not None:
        return next(iter(out.parents()), out / "work")
    return parent or Location.of(tempfile.gettempdir())


def _tag(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:8]


def _start_of(pid: int) -> str:
    """Return a process's start, in hundredths of a second. Setting the clock changes nothing."""
    since = psutil.boot_time() if psutil.LINUX else 0
    return str(round(100 * (psutil.Process(pid).create_time() - since)))


def _has_ended(pid: int, start: str | None) -> bool:
    """An id alone does not tell: in a container that restarts, every run is process 1."""
    if start is None:  # the folder of an older dsil
        return pid == os.getpid() or not psutil.pid_exists(pid)
    try:
        return _start_of(pid) != start
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def _remove(files: AbstractFileSystem, path: str) -> None:
    with suppress(OSError):
        files.rm_file(f"{path}/{IN_USE}")
    with suppress(OSError):  # whatever is left, the next run clears
        files.rm(path, recursive=True)
