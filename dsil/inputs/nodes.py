"""The things that a user can name: containers, tables, their columns, and arrays."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dsil.errors import InputError
from dsil.inputs.source import Source
from dsil.labels import Values

if TYPE_CHECKING:
    import pandas as pd

Index: TypeAlias = "pd.Index"
"""The names of rows or columns: a pandas Index, or an array or Categorical in its place."""


class Node:
    """An input, opened but not yet read. As it stands, a container; subclasses hold values."""

    name: str
    """What to call the node in a message; free of credentials."""
    key = ""
    """The node's own name, where it has one."""
    parent: "Node | None" = None
    dims: tuple[str, ...] = ()
    """The names of an array's dimensions, where it has them."""

    def names(self) -> list[str]:
        """Return the names of what is inside."""
        return []

    def spelled(self, name: str) -> str | None:
        """Return the exact name of the member that is meant, if there is one."""
        return match(name, self.names())

    def open(self, name: str) -> "Node":
        """Return the member that has exactly this name."""
        raise NotImplementedError

    def variables(self) -> list[str]:
        """Return the members that are data along named dimensions, as in an xarray Dataset."""
        return []

    def source(self) -> Source:
        """Return the node as features."""
        raise self._holds_several(example=0)

    def vector(self) -> Values:
        """Return the node as a value per row."""
        raise self._holds_several()

    def labels(self) -> Values:
        """Return `vector` in the form that suits few distinct values."""
        return self.vector()

    def weights(self) -> Values:
        """Return `vector` in the form that suits numbers."""
        return self.vector()

    def sole(self) -> "Node":
        """Return the node, or the one thing inside it that a path to it can only mean."""
        return self

    def coordinate(self, dim: str) -> "Index | None":
        """Return the positions along a named dimension, if they are known."""
        return None

    def scalars(self) -> dict[str, Any]:
        """Return the coordinates that have no dimension, as `Grid.scalars` holds them."""
        return {}

    def index(self) -> "Index | None":
        """Return the ids that the rows came with."""
        if self.dims:
            return self.coordinate(self.dims[0])
        return None if self.parent is None else self.parent.names_along(0, self)

    def headings(self) -> "Index | None":
        """Return the names of an array's columns."""
        if self.dims:
            return self.coordinate(self.dims[-1])
        return None if self.parent is None else self.parent.names_along(1, self)

    def names_along(self, axis: int, member: "Node") -> "Index | None":
        """Return the names that this container gives to the rows or columns of a member."""
        return None if self.parent is None else self.parent.names_along(axis, member)

    def row_table(self) -> "Node | None":
        """Return the table that says more about the node's rows."""
        return None

    def lineage(self) -> list["Node"]:
        """Return the node and the containers around it, innermost first."""
        return [self, *(self.parent.lineage() if self.parent else [])]

    def scopes(self) -> Iterator["Node"]:
        """Yield the places where a bare name is looked up, nearest first."""
        yield self
        if self.parent is not None:
            yield from self.parent.scopes()

    def __truediv__(self, path: str) -> "Node":
        """Go on inside the node. A column's name may itself hold a slash."""
        if not path:
            return self
        first, _, rest = (path, "", "") if match(path, self.names()) else path.partition("/")
        if (key := self.spelled(first)) is None:
            raise not_there(first, self)
        member = self.open(key)
        member.key, member.parent = key, self
        return member / rest

    def find(self, path: str) -> "Node | None":
        """Return what a bare name means to a user who has named this node as the features."""
        for scope in self.scopes():
            if match(path, scope.names()) or scope.spelled(path.partition("/")[0]):
                return scope / path
        return None

    def nearby(self) -> str:
        """Say which names `find` knows."""
        scopes = [scope for scope in self.scopes() if scope.names()]
        contents = [f"{scope.name} holds {listing(scope.names())}" for scope in scopes]
        return "; ".join(contents) or f"{self.name} has no named columns"

    def _holds_several(self, example: int = -1) -> InputError:
        names = self.names()
        hint = f", as in {shlex.quote(f'{self.name}/{names[example]}')}" if names else ""
        return InputError(
            f"{self.name} is not one array: it holds {listing(names)}. Name one{hint}"
        )


def is_a(value: object, module: str, *classes: str) -> bool:
    """Do `isinstance` with no import: an object's library has been loaded already."""
    found = (getattr(sys.modules.get(module), name, None) for name in classes)
    return isinstance(value, tuple(kind for kind in found if kind is not None))


def match(name: str, names: Sequence[str]) -> str | None:
    """Return the name that is meant: the same, or else the only one that differs just in case."""
    if name in names:
        return name
    alike = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def not_there(name: str, node: Node) -> InputError:
    contents = f", which holds {listing(node.names())}" if node.names() else ""
    return InputError(f"there is no {name!r} in {node.name}{contents}")


def listing(names: Sequence[str]) -> str:
    """Spell out names for a message. Both ends are kept, since labels often come last."""
    if len(names) > 40:
        names = [*names[:25], f"... ({len(names):,} in all)", *names[-15:]]
    return ", ".join(names) or "nothing"


def option(keyword: str, value: str) -> str:
    """Spell an option for Python and for the shell, so that either can be pasted."""
    flag = f"--{keyword.replace('_', '-')}{'=' if value.startswith('-') else ' '}"
    return f"{keyword}={value!r} ({flag}{shlex.quote(value)})"


def texts(values: Index) -> list[str]:
    """Return values as text, with "" for a missing one, and 7.0 spelled as 7."""
    cells = (values if isinstance(values, np.ndarray) else np.asarray(values, object)).tolist()
    return list(map(text, cells))


def text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float | np.floating):
        return "" if value != value else str(value).removesuffix(".0")
    return (
        ""
        if value is None or value is getattr(sys.modules.get("pandas"), "NA", None)
        else str(value)
    )
