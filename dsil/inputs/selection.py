"""Choose the columns that are features, and say which were chosen."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from dsil.errors import InputError
from dsil.inputs import guards
from dsil.inputs.arrays import unboxed
from dsil.inputs.choices import Choice, chosen_mask, chosen_names, ranges, require_excluded
from dsil.inputs.derived import NarrowedSource
from dsil.inputs.fields import HEAD, Field, is_gap
from dsil.inputs.nodes import Node, listing, match, option, text, texts
from dsil.inputs.reference import Reference
from dsil.inputs.source import Source
from dsil.inputs.tables import Table
from dsil.labels import Values, encode

_LABEL_NAME = re.compile(r"cluster|label|segment|class|group|predict|target|^y$", re.I)
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
_DATE = re.compile(rf"({_DAY})([T ]\d\d?:\d\d.*)?|\d\d:\d\d:\d\d(\.\d+)?")


@dataclass(frozen=True)
class Selection:
    source: Source
    used: list[str] | None = None
    left_out: list[str] | None = None
    fields: Sequence[Field] = ()
    """How the columns of a table became features."""
    headings: Sequence[str] = ()
    """The names of the columns of an array that has them."""


@dataclass(frozen=True)
class Selector:
    """What the caller asked for.

    With `every`, as in scikit-learn, a column that cannot be a feature is refused and none is left
    out. `guarded` stops at a column or a row that may not be data.
    """

    columns: Choice
    exclude: Choice
    every: bool
    guarded: bool
    categories: bool
    like: Reference | None

    def from_table(
        self, table: Table, reserved: Collection[str], companions: Sequence[tuple[str, Values]]
    ) -> Selection:
        """Take the named columns, or else all that can be features, but no `reserved` one.

        `companions` are the labels and weights with their names, which a column may be a copy of.
        """
        names = table.names()
        if self.like and (fields := self.like.fields_of(table)):
            require_excluded(names, table.name)
        else:
            excluded = chosen_names(self.exclude, table, excluding=True)
            barred = {*reserved, *table.index_names, *excluded}
            wanted = names if self.columns is None else chosen_names(self.columns, table)
            found = (
                self._field(table, name) for name in dict.fromkeys(wanted) if name not in barred
            )
            fields = [field for field in found if field]
            if not self.every and len(set(names) - barred) > 1:
                fields = self._checked(fields, table, companions)
        if not fields:
            raise InputError(
                f"{table.name} has no numeric column left to use as features; it holds "
                f"{listing(names)}"
            )
        if self.guarded:
            table.check_rows(fields, companions[0][1] if companions else None)
        used = [field.name for field in fields]
        shown = {*used, *table.index_names}
        left_out = [name for name in names if name not in shown]
        return Selection(table.rows(fields), used, left_out or None, fields)

    def from_array(self, source: Source, node: Node) -> Selection:
        found = node.headings()
        if all(given is None for given in (found, self.columns, self.exclude, self.like)):
            return Selection(source)
        names = texts(found) if found is not None and len(found) == source.shape[1] else []
        if self.like and (paired := self.like.columns_of(source, names)):
            require_excluded(names, source.name)
            return Selection(paired)
        # In `columns=` a number is a position, even where the bands are numbered.
        headings = names if found is not None and found.dtype.kind in "OSUT" else []
        used = np.ones(source.shape[1], bool)
        if self.columns is not None:
            used = chosen_mask(self.columns, source, headings)
        if self.exclude is not None:
            used &= ~chosen_mask(self.exclude, source, headings, excluding=True)
        if used.all():
            return Selection(source, headings=names)
        kept, rest = (
            [headings[i] for i in np.flatnonzero(mask)] if headings else ranges(mask)
            for mask in (used, ~used)
        )
        narrowed = NarrowedSource(source, np.flatnonzero(used))
        return Selection(narrowed, kept, rest, headings=list(compress(names, used)))

    def _field(self, table: Table, name: str) -> Field | None:
        asked = self.every or self.columns is not None
        field = table.field(name)
        if field is None and self.categories and _is_categorical(table.head(name)):
            field = _categories(table, name, asked)
        if field is None and asked:
            raise InputError(
                f"column {name!r} of {table.name} does not hold numbers, so it cannot be a "
                f"feature. Convert it, or leave it out with {option('exclude', name)}"
            )
        empty = self.categories and not asked and field and table.is_empty(name)
        return None if empty else field

    def _checked(
        self, fields: list[Field], table: Table, companions: Sequence[tuple[str, Values]]
    ) -> list[Field]:
        """Return the fields that are no copy of the labels; stop at one that may be no feature."""
        named = self.columns is not None
        heads = [(key, values, texts(values[:HEAD])) for key, values in companions]
        trusted = named or not self.guarded
        fields = [field for field in fields if not _is_copy(table, field, heads, trusted)]
        vectors = [field.name for field in fields if field.width is not None]
        if vectors and len(fields) > 1 and not named:
            others = [field.name for field in fields if field.name != vectors[0]]
            raise InputError(
                f"{table.name} has vectors in {vectors[0]!r}, and also {listing(others)}. Say "
                f"which are the features, as with {option('columns', vectors[0])}"
            )
        for field in () if trusted else fields:
            if field.kind == "number" and field.width is None:
                _refuse_id(table, field.name)
        return fields


def _refuse_id(table: Table, name: str) -> None:
    head = guards.whole_numbers(unboxed(table.head(name)))
    if head is None or len(np.unique(head)) <= 0.9 * len(head):
        return
    numbers = guards.whole_numbers(table.numbers(name))
    if numbers is not None and (evidence := guards.id_evidence(name, numbers)):
        raise _like_an_id(table, name, evidence)


def _like_an_id(table: Table, name: str, evidence: str) -> InputError:
    return InputError(
        f"column {name!r} of {table.name} looks like an id: {evidence}. Leave it out with "
        f"{option('exclude', name)} or {option('id', name)}, or name the features with "
        "columns= (--columns)"
    )


def _is_categorical(head: Values) -> bool:
    """Text, categories and the keys of folders are; dates, lists and records are not."""
    if not isinstance(head, np.ndarray) or head.ndim != 1 or head.dtype.kind not in "OSUT":
        return head.ndim == 1 and (not isinstance(head, np.ndarray) or head.dtype.kind == "i")
    filled = [cell for cell in texts(head) if not is_gap(cell)]
    dates = bool(filled) and all(map(_DATE.fullmatch, filled))  # a text file has no type for them
    return not dates and all(np.isscalar(cell) or not text(cell) for cell in head.tolist())


def _categories(table: Table, name: str, asked: bool) -> Field | None:
    """Return text as a feature. Unless asked for, one that never repeats is left out as an id."""
    head = table.head(name)
    trusted = asked or getattr(head, "ordered", False)
    if not trusted and len(set(texts(head))) == HEAD:
        return None
    values = table.categories(name)
    if not isinstance(values, np.ndarray) and values.ordered:  # unused levels have ranks too
        return Field(name, "ordered", np.dtype(float), levels=tuple(texts(values.categories)))
    labels = encode(values, fractions=True)
    distinct, filled = len(labels.names), np.count_nonzero(labels.codes >= 0)
    if not trusted and distinct == filled and (filled >= 10 or guards.named_like_id(name)):
        return None
    if not trusted and filled >= 20 and distinct > filled / 2:
        raise _like_an_id(table, name, "most of its texts are distinct")
    return Field(name, "category", np.dtype(float), levels=tuple(texts(labels.names)))


def _is_copy(
    table: Table, field: Field, companions: Sequence[tuple[str, Values, list[str]]], trusted: bool
) -> bool:
    """Tell whether a column holds the labels or the weights, though they were given apart.

    A `trusted` column does so only if it has their name too.
    """
    if field.width is not None or not companions:
        return False
    head = table.head(field.name)
    start = texts(head[:10])
    for key, values, words in companions:
        namesake = match(key, [field.name]) is not None
        if (
            (trusted and not namesake)
            or start != words[: len(start)]
            or texts(head) != words[: len(head)]
        ):
            continue
        ours = table.numbers(field.name) if field.levels is None else table.categories(field.name)
        ours, theirs = (encode(side, fractions=True) for side in (ours, values))
        places = {name: code for code, name in enumerate(texts(theirs.names))}
        recoded = np.array([*(places.get(name, -2) for name in texts(ours.names)), -1], np.int32)
        if not np.array_equal(recoded[ours.codes], theirs.codes):
            continue
        if len(places) == 2 and not (namesake or _LABEL_NAME.search(field.name)):
            raise InputError(
                f"column {field.name!r} of {table.name} equals the labels, so it is either a copy "
                f"of them or a feature that decides them. Use {option('exclude', field.name)}, or "
                "name the features with columns= (--columns)"
            )
        return namesake or len(places) > 1
    return False
