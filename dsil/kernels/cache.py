"""Machine code on disk, in a form that any number of processes can fill at once.

Numba lists a function's files in one index and numbers them, without a lock, so two writers can
leave an entry that points at the other's code. Here there is no index. Each file is named after
the signature, the CPU and the source that it was made for, and holds that key too.
"""

import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

# Numba notices an edit to a kernel's own file, but not to the code it calls.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
EDITION = f"{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCES)):08x}"


class KernelCache(FunctionCache):
    """Numba's choice of folder and its keys, with `CodeFiles` in place of its index."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = CodeFiles(Path(self.cache_path), self._impl.filename_base)  # type: ignore[assignment]


class CodeFiles:
    """The compiled versions of one function. What cannot be read or written is compiled again."""

    def __init__(self, folder: Path, function: str) -> None:
        self.folder, self.function = folder, function

    def load(self, key: object) -> object:
        with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
            made_for, code = pickle.loads(self._path(key).read_bytes())
            if made_for == key:
                return code
        return None

    def save(self, key: object, code: object) -> None:
        unfinished = self.folder / f"{EDITION}-{uuid4().hex}.nbc"
        with suppress(OSError):
            try:
                unfinished.write_bytes(dumps((key, code)))
                os.replace(unfinished, self._path(key))
            finally:
                unfinished.unlink(missing_ok=True)
            for path in self.folder.glob("*.nb[ci]"):
                if not path.name.startswith(EDITION):
                    path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return self.folder / f"{EDITION}-{self.function}-{digest[:24]}.nbc"
