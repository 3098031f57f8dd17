"""The files of `numpy.save`, `numpy.savez` and `scipy.sparse.save_npz`."""

from zipfile import ZipFile

import numpy as np

from dsil.errors import InputError
from dsil.inputs.arrays import Array
from dsil.inputs.failures import reading
from dsil.inputs.location import Location
from dsil.inputs.memmaps import FreshMap
from dsil.inputs.nodes import Node
from dsil.inputs.settings import require_room, require_size

MAX_BYTES = 4 * 10**9
"""The most that is read whole: an array of an .npz file, or an .npy file that is not local."""


def open_npy(location: Location) -> Node:
    if location.is_local:
        return Array(np.lib.format.open_memmap(location.url, "r").view(FreshMap), repr(location))
    filesystem, path = location.filesystem()
    _require_whole(location, filesystem.size(path) or 0, "Zarr")
    with location.stream() as file:
        return Array(np.lib.format.read_array(file, allow_pickle=False), repr(location))


def open_npz(location: Location) -> Node:
    archive = Archive(location)
    if not {"format", "shape", "data"} <= set(archive.names()):
        return archive
    from scipy import sparse

    _require_whole(location, sum(archive.sizes.values()), "AnnData's .h5ad or .zarr")
    with location.open() as file:
        matrix = sparse.load_npz(file)
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format()  # compiled code trusts the indices
    return Array(matrix, archive.name)


class Archive(Node):
    """Named arrays. One that is alone needs no name."""

    def __init__(self, location: Location) -> None:
        self._location, self.name = location, repr(location)
        with location.open() as file, ZipFile(file) as archive:
            entries = archive.infolist()
        self.sizes = {entry.filename.removesuffix(".npy"): entry.file_size for entry in entries}

    def names(self) -> list[str]:
        return list(self.sizes)

    def open(self, name: str) -> Node:
        _require_whole(self._location / name, self.sizes[name], ".npy or Zarr")
        with (
            reading(self._location / name),
            self._location.open() as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
        ):
            values = arrays[name]
        if not isinstance(values, np.ndarray):
            raise InputError(f"{self.name}/{name} is not a NumPy array; name another")
        return Array(values, f"{self.name}/{name}")

    def sole(self) -> Node:
        return self / self.names()[0] if len(self.sizes) == 1 else self


def _require_whole(location: Location, size: int, better: str) -> None:
    require_size(location, size, MAX_BYTES, better)
    require_room(location, size, better)
