"""Give new rows the columns of their reference: the same names, order and codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dsil.errors import InputError
from dsil.inputs.derived import NarrowedSource
from dsil.inputs.fields import Field, trimmed
from dsil.inputs.nodes import listing, option, texts
from dsil.inputs.source import Source
from dsil.inputs.tables import Table
from dsil.labels import encode


@dataclass(frozen=True)
class Reference:
    """The `fields` of a table, or the `headings` of an array, or neither for a bare array."""

    fields: Sequence[Field]
    headings: Sequence[str]

    def fields_of(self, table: Table) -> list[Field] | None:
        """Return a table's columns in the reference's order; None if they pair by position."""
        if self.fields:
            return [_field_like(model, table) for model in self.fields]
        if not _both_named(self.headings, table.names()):
            return None
        return [
            _field_like(Field(name, "number", np.dtype(float)), table) for name in self.headings
        ]

    def columns_of(self, source: Source, headings: list[str]) -> Source | None:
        """Return an array's columns in the reference's order; None if they are yet to be chosen."""
        if any(field.levels for field in self.fields):
            raise InputError(f"the reference has categories, so give {source.name} as a table too")
        names = list(self.headings) or [field.name for field in self.fields]
        if any(field.width for field in self.fields) or not _both_named(names, headings):
            return source if self.fields else None
        if names == headings:
            return source
        places = {name: place for place, name in enumerate(headings)}
        if absent := [name for name in names if name not in places]:
            raise InputError(
                f"{source.name} lacks the reference's columns {listing(absent)}. Name them alike, "
                "or give a bare array to pair them by position"
            )
        if len(places) < len(headings) or len(set(names)) < len(names):
            raise InputError(f"{source.name} or the reference repeats a column's name; rename it")
        return NarrowedSource(source, np.array([places[name] for name in names]))


def _both_named(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Columns that a library called 0, 1, ... have no names, unless the other side shares some."""
    counted = any(all(name == str(i) for i, name in enumerate(side)) for side in (ours, theirs))
    return not (counted and set(ours).isdisjoint(theirs))


def _field_like(model: Field, table: Table) -> Field:
    """Return the column of the same name as one of the reference, with the same codes."""
    if (name := table.spelled(model.name)) is None:
        raise InputError(f"the reference has a column {model.name!r}, but {table.nearby()}")
    place = f"column {name!r} of {table.name}"
    if model.levels is None:
        field = table.field(name)
        if field is None and table.is_empty(name):
            return replace(model, name=name, dtype=np.dtype(float))
        if field is None or field.width != model.width:
            raise InputError(f"{place} does not hold numbers like the reference's; convert it")
        counts = model.kind == "boolean" != field.kind
        if counts and set(texts(table.numbers(name))) - {"0", "1", ""}:
            raise InputError(f"{place} is not true or false like the reference's; convert it")
        return replace(field, kind=model.kind, sparse=field.sparse and model.sparse)
    known = set(map(trimmed, model.levels))
    levels = texts(encode(table.categories(name), fractions=True).names)
    unseen = [level for level in levels if trimmed(level) not in known]
    if unseen and model.kind == "ordered":
        raise InputError(
            f"{place} holds {unseen[0]!r}, which has no rank among the reference's "
            f"{listing(model.levels)}. Add it to the reference's categories"
        )
    # Rows of one new category are ordinary; several, with none in common, are another spelling.
    familiar = {"true", "false", *map(str.casefold, known)}
    if unseen and unseen == levels and (unseen[1:] or trimmed(unseen[0]).casefold() in familiar):
        raise InputError(
            f"{place} holds {listing(levels)}, and the reference's only {listing(model.levels)}. "
            f"Spell them alike, or leave the column out with {option('exclude', name)}"
        )
    return replace(model, name=name, levels=(*model.levels, *unseen))
