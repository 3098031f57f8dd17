"""Turn the user's labels into cluster codes, 0 to k - 1, a block of rows at a time."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from dsil.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Values: TypeAlias = "np.ndarray | pd.Categorical"
"""A value per row. An array may be masked."""

LEFT_OUT = -1
"""The code of a row that is in no cluster: its label is missing, or it was dropped."""

BLOCK = 2**20


@dataclass(frozen=True)
class Labels:
    """Row i is in the cluster called `names[codes[i]]`. Every name is in use.

    Names are in the order to show them: a categorical's own, or else numbers ascending and text
    with "2" before "10".
    """

    codes: np.ndarray
    names: np.ndarray

    def without(self, rows: np.ndarray) -> "Labels":
        """Leave out some rows, and any cluster that this empties."""
        codes = self.codes.copy()
        codes[rows] = LEFT_OUT
        return _in_use(codes, self.names)

    def take(self, rows: np.ndarray) -> "Labels":
        return _in_use(self.codes[rows], self.names)

    def first_rows(self) -> np.ndarray:
        """Return the first row of each cluster."""
        first = np.empty(len(self.names) + 1, np.intp)
        for rows in reversed(list(_blocks(len(self.codes)))):
            first[self.codes[rows][::-1]] = np.arange(rows.start, rows.stop)[::-1]
        return first[:-1]

    def matching(self, wanted: Sequence[object]) -> np.ndarray:
        """Return the codes of the wanted labels. A number and its spelling are the same label."""
        names = self.names.tolist()
        if self.names.dtype.kind in "iuf":
            numbers = set(map(_as_number, wanted))
            return np.array([code for code, name in enumerate(names) if name in numbers], int)
        spellings = {str(label) for label in wanted}
        spellings |= {f"{label}.0" for label in spellings}
        return np.flatnonzero([str(name) in spellings for name in names])


def encode(values: Values, *, fractions: bool = False) -> Labels:
    """Encode a 1-D array or a pandas Categorical. None, NaN, masked and "" are missing labels.

    Floats that are not whole are refused unless `fractions` is set: they are more likely a
    measurement named by mistake than a clustering. So are dates, whose names are then text.
    """
    if not isinstance(values, np.ndarray) and hasattr(values, "categories"):
        kinds = encode(np.asarray(values.categories), fractions=fractions)
        named = kinds.codes >= 0
        places = np.where(named, np.cumsum(named) - 1, LEFT_OUT)
        codes = _recode(values.codes.astype(np.int32), places)
        return _in_use(codes, kinds.names[kinds.codes[named]])
    values = np.asanyarray(values)
    if values.dtype.kind in "OSUT":
        return _encode_objects(values, fractions)
    if fractions and values.dtype.kind in "Mm":
        ticks = _encode_numbers(np.ma.masked_where(np.isnat(values), values.view(np.int64)))
        times = ticks.names.view(values.dtype)
        is_date = values.dtype.kind == "M"
        return Labels(
            ticks.codes, np.datetime_as_string(times, "auto") if is_date else times.astype(str)
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"labels of type {values.dtype} are not supported; use integers or text")
    labels = _encode_numbers(values)
    return _whole(labels, fractions) if values.dtype.kind == "f" else labels


def by_cluster(codes: np.ndarray, k: int) -> np.ndarray:
    """Return the stable order that groups rows by code; rows that are left out come first."""
    return np.argsort(codes.astype(np.int16) if k < 2**15 else codes, kind="stable")  # radix sort


def natural(text: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts "-1" before "2", and "2" before "10"."""
    parts = re.split(r"((?:^-)?[0-9]{1,30})", text)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], text


def is_missing(value: object) -> bool:
    """Tell whether a single Python object stands for no value: None, NaN, or pandas' NA."""
    na = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is na or bool(value != value)


def _blocks(n: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, n)) for start in range(0, n, BLOCK))


def _present(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray | slice, np.ndarray]]:
    """Yield each block of rows, those in it that have a number, and these numbers."""
    for rows in _blocks(len(values)):
        block, gaps = np.asarray(values[rows]), np.ma.getmask(values[rows])
        if block.dtype.kind == "f":
            gaps = gaps | np.isnan(block)
        kept = ~np.asarray(gaps) if gaps.any() else slice(None)
        yield rows, kept, block[kept]


def _encode_numbers(values: np.ndarray) -> Labels:
    codes = np.full(len(values), LEFT_OUT, np.int32)
    if values.dtype.kind in "iu" and len(values):
        low, high = int(np.asarray(values).min()), int(np.asarray(values).max())
        if high - low <= min(len(values), BLOCK) and high < 2**62:  # counting beats sorting
            for rows, kept, block in _present(values):
                codes[rows][kept] = np.subtract(block, low, dtype=np.int64, casting="unsafe")
            return _in_use(codes, np.arange(low, high + 1).astype(values.dtype))
    distinct = [np.unique(block) for *_, block in _present(values)]
    names = np.unique(np.concatenate([np.asarray(values[:0]), *distinct]))
    for rows, kept, block in _present(values):
        codes[rows][kept] = names.searchsorted(block)
    return Labels(codes, names)


def _encode_objects(values: np.ndarray, fractions: bool) -> Labels:
    codes = np.empty(len(values), np.int32)
    seen: dict[object, int] = {}
    try:
        for rows in _blocks(len(values)):
            codes[rows] = [seen.setdefault(value, len(seen)) for value in values[rows].tolist()]
    except TypeError as error:
        raise InputError(f"each row needs one label, a number or a text ({error})") from None
    distinct = [value.decode() if isinstance(value, bytes) else value for value in seen]
    named = np.array([not (is_missing(value) or value == "") for value in distinct], bool)
    present = [value for value, has_name in zip(distinct, named, strict=True) if has_name]
    numeric = all(isinstance(value, Real | np.bool_) for value in present)
    if numeric and (numbers := np.array(present)).tolist() == present and numbers.dtype != object:
        kinds = encode(numbers, fractions=fractions)
    else:
        kinds = _encode_distinct([str(value) for value in present])
    places = np.full(len(seen), LEFT_OUT)
    places[named] = kinds.codes
    return Labels(_recode(codes, places), kinds.names)


def _encode_distinct(texts: list[str]) -> Labels:
    places = {text: place for place, text in enumerate(sorted(texts, key=natural))}
    if len(places) < len(texts):
        raise InputError("a label occurs both as a number and as text; convert to one type")
    # At a fixed width, one long label would make every name as long.
    compact = max(map(len, texts)) * len(texts) <= 2**22
    names = np.array(list(places), str if compact else np.dtypes.StringDType())
    return Labels(np.array([places[text] for text in texts], np.int32), names)


def _as_number(label: object) -> float | None:
    text = str(label)
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return None


def _whole(labels: Labels, fractions: bool) -> Labels:
    """Return float labels as integers, where the floats can be trusted to have been those."""
    names = labels.names
    whole = (names == np.floor(names)) & np.isfinite(names)
    exact = whole & (np.abs(names) < 2.0 ** (np.finfo(names.dtype).nmant + 1))
    if exact.all():
        return Labels(labels.codes, names.astype(np.int64))
    if fractions and np.isfinite(names).all():
        return labels
    row = labels.first_rows()[~exact].min()
    code = labels.codes[row]
    if whole[code]:
        raise InputError(
            f"the label of row {row} is {names[code]}, too large for a float to tell from its "
            "neighbors. Read the labels as text, or as integers that may have gaps (pandas' Int64)"
        )
    raise InputError(
        f"the label of row {row} is {names[code]}, not a whole number. "
        "Check that these are the cluster labels, or convert them to text"
    )


def _recode(codes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Replace each code c by places[c], in place. Rows that are left out stay so."""
    places = np.append(places, LEFT_OUT).astype(np.int32)
    for rows in _blocks(len(codes)):
        codes[rows] = places[codes[rows]]
    return codes


def _in_use(codes: np.ndarray, names: np.ndarray) -> Labels:
    """Drop the names that no row has. This takes over `codes`."""
    used = np.zeros(len(names) + 1, bool)
    for rows in _blocks(len(codes)):
        used[codes[rows]] = True
    used = used[:-1]
    return Labels(codes if used.all() else _recode(codes, np.cumsum(used) - 1), names[used])
