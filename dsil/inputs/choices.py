"""Read `columns=` and `exclude=`."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from dsil.errors import InputError
from dsil.inputs.nodes import listing, match, not_there
from dsil.inputs.settings import settings, skip
from dsil.inputs.source import Source
from dsil.inputs.tables import Table

Choice = Any
"""`columns=` or `exclude=`: names, numbers, ranges or a mask; one, a list, or text with commas."""


def _items(choice: Choice, names: Sequence[str], width: int, place: str) -> list[Choice]:
    """Return a choice as a list. A mask becomes the names, or else the numbers, that it picks."""
    items = (
        list(choice) if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
    )
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise InputError(f"{place} has {width} columns, but the mask has {len(items)} entries")
        return [slice(i, i + 1) for i in np.flatnonzero(items)]
    pieces: list[Choice] = []
    for item in items:
        cut = isinstance(item, str) and "," in item and not match(item, names)
        pieces += [part.strip() for part in item.split(",") if part.strip()] if cut else [item]
    return pieces


def chosen_names(choice: Choice, table: Table, *, excluding: bool = False) -> list[str]:
    if choice is None:
        return []
    names = table.names()
    known, columns = set(names), [name for name in names if name not in table.index_names]
    chosen = []
    for item in _items(choice, names, len(columns), table.name):
        if isinstance(item, slice):
            chosen += columns[item]
        elif name := str(item) if str(item) in known else table.spelled(str(item)):
            chosen.append(name)
        elif item != "":
            _absent(item, excluding, not_there(str(item), table))
    return chosen


def chosen_mask(
    choice: Choice, source: Source, headings: list[str], *, excluding: bool = False
) -> np.ndarray:
    width = source.shape[1]
    chosen, known, wanted = np.zeros(width, bool), set(headings), set()
    for item in _items(choice, headings, width, source.name):
        where = _position(item) if isinstance(item, str) and item not in known else item
        is_name = isinstance(item, str) and not isinstance(where, int | slice)
        if is_name and (name := item if item in known else match(str(item), headings)):
            wanted.add(name)
            continue
        if isinstance(where, slice):
            fits = all(abs(end or 0) <= width for end in (where.start, where.stop))
        else:
            fits = isinstance(where, Integral) and where in range(-width, width)
        if fits:
            chosen[where] = True
            continue
        by_name = f"by name ({listing(headings)}), " if headings else ""
        error = InputError(
            f"{source.name} has no column {item!r}. It is an array, so choose columns "
            f"{by_name}by number or by range within 0:{width}"
        )
        _absent(item, excluding, error)
    return chosen | [name in wanted for name in headings] if wanted else chosen


def require_excluded(names: Sequence[str], place: str) -> None:
    """Refuse a name in `exclude=` that the reference lacks, if the new rows lack it too."""
    for keyword, name in sorted(settings.get().skipped or ()):
        if keyword == "exclude" and not match(name, names):
            raise InputError(f"there is no {name!r} to exclude, in {place} or in the reference")


def _absent(item: Choice, excluding: bool, error: InputError) -> None:
    if not (excluding and isinstance(item, str) and _position(item) is None):
        raise error
    skip("exclude", item, error)


def _position(item: str) -> int | slice | None:
    if ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", item.strip()):
        return slice(*(end and int(end) for end in ends.groups()))
    return int(item) if re.fullmatch(r"-?\d+", item.strip()) else None


def ranges(chosen: np.ndarray) -> list[str]:
    runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    return [str(start) if stop == start + 1 else f"{start}:{stop}" for start, stop in runs]
