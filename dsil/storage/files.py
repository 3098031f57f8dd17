"""Replace and remove files so that nothing is lost: not on a full disk, and nothing of a user's."""

import glob
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from dsil.errors import InputError
from dsil.inputs.location import Location


def require_writable(location: Location) -> None:
    """Refuse a folder, and a read-only file."""
    files, path = location.filesystem()
    read_only = location.is_local and files.exists(path) and not os.access(path, os.W_OK)
    if read_only or files.isdir(path):
        raise InputError(f"cannot write {location}: it is a folder or read-only; give another path")


def require_replaceable(
    location: Location, kind: str, is_ours: Callable[[IO[bytes]], bool]
) -> None:
    """Also refuse a file that `is_ours` does not know as dsil's, since it may be an input."""
    require_writable(location)
    files, path = location.filesystem()
    if files.exists(path) and files.size(path):
        with location.open() as file:
            if not is_ours(file):
                raise InputError(
                    f"{location} exists and is not a dsil {kind}, so dsil will not replace it. "
                    "Choose another path, or delete the file"
                )


@contextmanager
def replacing(location: Location) -> Iterator[IO[bytes]]:
    """Yield a file to write. It takes the place of the one at `location` only once it is whole."""
    target = Path(location.url)
    if not location.is_local:
        with tempfile.TemporaryDirectory(prefix="dsil-") as folder:
            with open(f"{folder}/content", "w+b") as file:
                yield file
            files, path = location.filesystem()
            files.put_file(file.name, path)
    elif target.exists() and not target.is_file():  # a pipe or a device must stay one
        with target.open("wb") as stream:
            yield stream
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".dsil-{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as draft:
                if target.exists():
                    shutil.copymode(target, partial)
                yield draft
                draft.flush()
                os.fsync(draft.fileno())  # a network disk may report only now that it is full
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def remove_matching(folder: Location, pattern: str) -> None:
    """Remove the files whose paths in a folder match, and the folders that this empties."""
    files, root = folder.filesystem()
    inside = (path.removeprefix(root).lstrip("/") for path in files.find(root))
    ours = [PurePosixPath(path) for path in inside if re.fullmatch(pattern, path)]
    if folder.is_local:
        for path in ours:
            Path(root, path).unlink(missing_ok=True)
        for parent in sorted({parent for path in ours for parent in path.parents}, reverse=True):
            with suppress(OSError):  # it holds something else
                Path(root, parent).rmdir()
    elif ours:
        files.rm([glob.escape(f"{root}/{path}") for path in ours])  # in one request
