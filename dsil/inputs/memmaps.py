"""Memory maps, which a worker reopens by file name."""

import mmap
import os
import sys
from typing import Any

import numpy as np

from dsil.inputs.source import Rows, Source, readable


class MemmapSource(Source):
    """A strided view of a file.

    Each read maps the file anew and copies: pages of a map that stays open count towards the
    process's memory, and Dask would pause or kill the worker.
    """

    def __init__(self, view: np.ndarray, whole: np.memmap, name: str) -> None:
        self.name = name
        self.shape = (view.shape[0], view.shape[1])
        self.dtype = readable(view.dtype)
        self._file = os.fspath(whole.filename or "")
        # A slice inherits the `offset` of the whole map, so its own comes from the addresses.
        offset = whole.offset + view.ctypes.data - whole.ctypes.data
        self._layout: dict[str, Any] = {
            "dtype": view.dtype,
            "offset": offset,
            "strides": view.strides,
        }

    @classmethod
    def of(cls, view: np.ndarray, name: str) -> "MemmapSource | None":
        """Return a source for the array, if a file holds the very values that it shows."""
        whole: Any = view
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        if not (isinstance(view, np.memmap) and isinstance(whole.base, mmap.mmap)):
            return None
        if whole.mode == "c" or not whole.filename:
            return None
        if not (isinstance(view, FreshMap) or _still_named(whole)):
            return None
        return cls(view, whole, name)

    def read(self, start: int, stop: int) -> Rows:
        return np.array(self._view()[start:stop], self.dtype, order="C")

    def take(self, rows: np.ndarray) -> Rows:
        return self._view()[rows].astype(self.dtype, copy=False)

    def _view(self) -> np.ndarray:
        return np.ndarray(self.shape, buffer=np.memmap(self._file, mode="r"), **self._layout)


class FreshMap(np.memmap):
    """A map that dsil has just opened, so that its file cannot have been replaced since."""


def _still_named(whole: np.memmap) -> bool:
    """Tell whether the map's file name is known to lead to the file that is mapped."""
    if sys.platform == "win32":  # which locks a mapped file
        return True
    if sys.platform != "linux":
        return False
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, *_, path = line.rstrip(b"\n").split(maxsplit=5)
            start, stop = (int(address, 16) for address in span.split(b"-"))
            if start <= whole.ctypes.data < stop:  # a replaced file shows as "name (deleted)"
                return os.fsdecode(path) == os.path.realpath(whole.filename or "")
    return False
