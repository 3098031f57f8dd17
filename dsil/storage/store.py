"""The life of `out`: claimed by a job, filled with checkpoints, and turned into a result.

Nothing is renamed or locked, since object stores can do neither. Each job keeps its checkpoints
under a name made from its content, and all that is read back is checked against a digest, so two
runs on one store cannot mix their values.
"""

import hashlib
import io
import json
import random
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np
from zarr.errors import ContainsArrayError

from dsil.errors import InputError, RunError
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.labels import Labels
from dsil.planning import Blocks
from dsil.results.result import Result
from dsil.storage.arrays import CHUNK_ROWS, digest, read_array
from dsil.storage.files import remove_matching
from dsil.storage.layout import (
    ARRAY_FILES,
    Header,
    arrays_of,
    is_outdated,
    is_whole,
    read_header,
    read_result,
    write_header,
    write_result,
)
from dsil.version import __version__

SAVED = "saved result"
"""The one key in the fingerprint of a result that `Result.save` stored."""
DESCRIPTIONS = ("row ids", "grid", "column types")
"""Keys of a fingerprint that an older dsil filled otherwise, or not at all, for the same input."""
HASH = "[0-9a-f]{16}"
WORK_FILES = rf"{HASH}/({HASH}-(plan\.json|\d+-\d+\.npz)|spare/(\w+/)?({ARRAY_FILES}))"


def open_result(location: Location) -> Result:
    for place, header in _copies(location):
        if result := read_result(place, header):
            return result
    own = read_header(location)
    if own is None:
        files, path = location.filesystem()
        problem = "is not a dsil result" if files.exists(path) else "does not exist"
        raise InputError(f"{location} {problem}. Give the path that out= (--out) wrote")
    state = "damaged" if own["complete"] else "unfinished"
    raise InputError(f"the result in {location} is {state}. Run the same job again to finish it")


def save_result(
    result: Result, path: str | PathLike[str], overwrite: bool, options: dict[str, Any] | None
) -> None:
    """Store a result from memory. Its features are gone, so its values are its fingerprint."""
    location = Location.of(path, options)
    digests = [digest(values) for values, _ in arrays_of(result).values()]
    store = Store(location, {SAVED: _name([digests, asdict(result.about)])}, overwrite)
    with storage_errors():
        retrying(require_ours, location)
        retrying(store.require_free)
        retrying(store.publish, result)


def require_ours(location: Location) -> None:
    """Refuse a path that holds anything but a dsil store."""
    files, path = location.filesystem()
    if not files.exists(path):
        return
    # Zarr writes through a ".partial" file, which a kill can leave behind.
    names = files.ls(path, detail=False)
    empty = not files.isfile(path) and all(name.endswith(".partial") for name in names)
    if not empty and read_header(location) is None:
        raise InputError(
            f"{location} exists and is not a dsil result, so dsil will not write there. "
            "Choose another path"
        )


def require_folder(location: Location) -> None:
    """Refuse a path that cannot hold several stores."""
    files, path = location.filesystem()
    if files.isfile(path) or any(files.exists(f"{path}/{n}") for n in ("zarr.json", ".zgroup")):
        raise InputError(
            f"{location} is a file or a store; give a folder for the candidates' stores"
        )


class Store:
    """One job's use of a store.

    `job`, the fingerprint, holds everything that decides the values. `labels` serve to know the
    same job in the store of an older dsil, which may have put them in another order.
    """

    def __init__(
        self, location: Location, job: dict[str, Any], overwrite: bool, labels: Labels | None = None
    ) -> None:
        self.location, self.overwrite, self.labels = location, overwrite, labels
        self.job = json.loads(json.dumps(job))  # as it will read back
        self.files, path = location.filesystem()
        self.name = _name(job)
        self.work = f"{path}/work/{self.name}"
        self.plan: dict[str, Any] | None = None

    def finished(self) -> Result | None:
        """Return this job's result if it is there. Refuse another job's store unless told to."""
        for place, header in _copies(self.location):
            if self._is_current(header) and (result := read_result(place, header)):
                if self.files.exists(self.work):  # a run was killed in its last steps
                    self.plan = header["plan"]
                    self.publish(result)
                return result
        self.require_free()
        return None

    def require_free(self) -> None:
        """Refuse a store that another job has claimed or filled, unless told to replace it."""
        if not self.overwrite and (header := read_header(self.location)):
            self._require_same_job(*_whole(self.location) or (self.location, header))

    def begin(self, proposed: Blocks, working: list[Any]) -> Blocks:
        """Claim the store, and return the plan that its checkpoints belong to.

        `working` tells the method and its unit, which can differ for the same values in another
        container. A plan and its checkpoints serve only runs that work in the same way.
        """
        self.way = _name([__version__, *working])
        plan = f"{self.work}/{self.way}-plan.json"
        header = read_header(self.location)
        if header is None or not (header["complete"] or _whole(self.location)):
            arrays = (header or {}).get("arrays", {})
            write_header(self.location, {"complete": False, "job": self.job, "arrays": arrays})
        try:
            stored = json.loads(self.files.cat_file(plan))
            self.blocks = Blocks(stored["cuts"], [(i, j) for i, j in stored["pairs"]])
        except (FileNotFoundError, ValueError, KeyError):
            self.blocks = proposed
            self.files.pipe_file(plan, json.dumps(asdict(proposed)).encode())
        self.plan = asdict(self.blocks)
        return self.blocks

    def save(self, block: int, arrays: dict[str, Any]) -> None:
        packed = io.BytesIO()
        np.savez(packed, **arrays)
        with suppress(FileNotFoundError):  # a twin run has finished, and is tidying up
            self.files.pipe_file(f"{self.work}/{self._checkpoint(block)}", packed.getvalue())

    def saved(self) -> list[int]:
        """Return the blocks that have a checkpoint."""
        names = {name.rpartition("/")[2] for name in self.files.find(self.work)}
        return [block for block in range(len(self.blocks)) if self._checkpoint(block) in names]

    def load(self, block: int, names: tuple[str, ...]) -> dict[str, Any] | None:
        """Return a checkpoint's arrays, or None if it fails its checksums."""
        try:
            content = self.files.cat_file(f"{self.work}/{self._checkpoint(block)}")
        except FileNotFoundError:
            return None
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = {name: archive.read(f"{name}.npy") for name in names}
        except Exception:  # damage to a zip file's directory raises errors of many kinds
            return None
        return {name: np.load(io.BytesIO(member)) for name, member in members.items()}

    def publish(self, result: Result) -> None:
        """Write the result. If it replaces one, one of the two is whole at every moment."""
        run = {"job": self.job, "plan": self.plan}
        for attempt in range(8):
            header = read_header(self.location)
            if header and self._is_current(header) and is_whole(self.location, header):
                with suppress(OSError):
                    remove_matching(self.location / "work", WORK_FILES)
                return
            time.sleep(attempt * random.random())  # lets a rival writer finish
            old = _whole(self.location)
            if old and not self.overwrite:
                self._require_same_job(*old)
            with suppress(FileNotFoundError, FileExistsError, ContainsArrayError):  # by a rival
                if old and not self._is_current(old[1]):
                    write_result(self.location / f"work/{self.name}/spare", result, run)
                write_result(self.location, result, run)
        raise RunError(f"another run keeps writing to {self.location}")

    def _is_current(self, header: Header) -> bool:
        """An older dsil's result for this very job may hold a fault that has been fixed since."""
        return header["job"] == self.job and not is_outdated(header)

    def _require_same_job(self, place: Location, header: Header) -> None:
        theirs = header["job"]
        different = [key for key in self.job | theirs if self.job.get(key) != theirs.get(key)]
        if is_outdated(header):
            excused = [*DESCRIPTIONS, *["labels"] * self._has_my_labels(place, header)]
            different = [key for key in different if key not in excused]
        if not different:
            return
        problem = f"belongs to a run that differs in: {', '.join(different)}"
        if SAVED in different:
            problem = "holds a saved result" if SAVED in theirs else "belongs to another run"
        raise InputError(
            f"{self.location} {problem}. Choose another path, or replace it with "
            "overwrite=True (--overwrite)"
        )

    def _has_my_labels(self, place: Location, header: Header) -> bool:
        """Tell whether each stored row has this job's label, or there is no result to lose."""
        if not header["complete"]:
            return True
        names, codes = (
            read_array(place, name, header["arrays"][name], keep=True)
            for name in ("label", "cluster_code")
        )
        if self.labels is None or names is None or codes is None:
            return False
        mine = {str(name): code for code, name in enumerate(self.labels.names.tolist())}
        recode = np.array([*(mine.get(str(name), -2) for name in names.tolist()), -1], np.int32)
        return len(codes) == len(self.labels.codes) and all(
            np.array_equal(recode[codes[i : i + CHUNK_ROWS]], self.labels.codes[i : i + CHUNK_ROWS])
            for i in range(0, len(codes), CHUNK_ROWS)
        )

    def _checkpoint(self, block: int) -> str:
        return "{}-{}-{}.npz".format(self.way, *self.blocks.span(block))


def _copies(location: Location) -> Iterator[tuple[Location, Header]]:
    """Yield the group, then any spare copy that stands in while its result is being replaced."""
    if header := read_header(location):
        yield location, header
        files, path = location.filesystem()
        for file in files.find(f"{path}/work"):
            if file.endswith("/spare/zarr.json"):
                spare = location / f"work/{file.split('/')[-3]}/spare"
                if header := read_header(spare):
                    yield spare, header


def _whole(location: Location) -> tuple[Location, Header] | None:
    """Return the place and header of the result that opening the store would give."""
    return next((copy for copy in _copies(location) if is_whole(*copy)), None)


def _name(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
