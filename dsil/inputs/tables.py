"""Tables: named columns, each of its own type."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dsil.errors import InputError
from dsil.inputs.fields import HEAD, ColumnsSource, Field, as_numbers, is_gap
from dsil.inputs.nodes import Index, Node, option, texts
from dsil.inputs.source import Rows, Source
from dsil.labels import Values

INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
"""What a column is called when it is an index that pandas or R wrote."""


class Table(Node):
    """Subclasses give `names` and `column`; those not in memory `head`, `field` and `rows` too."""

    index_names: Sequence[str] = ()
    """The columns that hold row ids."""

    def column(self, name: str) -> Values:
        """Return a whole column. One of vectors is 2-D, and may be sparse."""
        raise NotImplementedError

    def head(self, name: str) -> Values:
        return self.column(name)[:HEAD]

    def numbers(self, name: str) -> Rows | None:
        """Return a column as numbers, perhaps masked; None if it holds something else."""
        return as_numbers(self.column(name), name, self.name)

    def categories(self, name: str, *, as_labels: bool = False) -> Values:
        """Return a column in the form that suits few distinct values."""
        return self.column(name)

    def field(self, name: str) -> Field | None:
        """Say how a column of numbers becomes features; None for any other column."""
        numbers = self.numbers(name)
        if numbers is None:
            return None
        return Field.of_numbers(
            name, numbers, numbers.dtype.kind != "f" and np.ma.is_masked(numbers)
        )

    def rows(self, fields: Sequence[Field]) -> Source:
        """Return these columns as one source."""
        return ColumnsSource([self.converted(field) for field in fields], fields, self.name)

    def converted(self, field: Field) -> Rows:
        values = (self.numbers if field.levels is None else self.categories)(field.name)
        if values is None:  # nothing but gaps, where numbers are expected
            return np.full(len(self.column(field.name)), np.nan)
        return field.convert(values)

    def is_empty(self, name: str) -> bool:
        columns = (read(name) for read in (self.head, self.column))
        return all(cells.ndim == 1 and all(map(is_gap, texts(cells))) for cells in columns)

    def check_rows(self, fields: Sequence[Field], labels: "Values | None") -> None:
        """Refuse a row that is not a point."""

    def open(self, name: str) -> Node:
        return Column(self, name)

    def index(self) -> "Index | None":
        return self.column(self.index_names[0]) if len(self.index_names) == 1 else super().index()

    def names_along(self, axis: int, member: Node) -> "Index | None":
        return None if axis else self.index()

    def row_table(self) -> Node:
        return self

    def only_column(self, id: str | None = None) -> Node:
        """Return the one column that holds no ids."""
        ids = {*self.index_names, id and self.spelled(id)}
        names = [name for name in self.names() if name not in ids]
        if len(names) != 1:
            raise self._holds_several()
        return Column(self, names[0])


def require_distinct(names: Sequence[str], table: str) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"{table} has several columns named {repeated!r}; rename them")


class Column(Node):
    def __init__(self, table: Table, key: str) -> None:
        self.parent = self.table = table
        self.key, self.name = key, f"{table.name}/{key}"

    def source(self) -> Source:
        field = self.table.field(self.key)
        if field is None or field.width is None:
            raise InputError(
                f"{self.name} is not a column of vectors, and features must be 2-D. For one "
                f"feature, give the table and choose the column with {option('columns', self.key)}"
            )
        return self.table.rows([field])

    def vector(self) -> Values:
        return self._single(self.table.column(self.key))

    def labels(self) -> Values:
        return self._single(self.table.categories(self.key, as_labels=True))

    def weights(self) -> Values:
        numbers = self.table.numbers(self.key)
        return self.vector() if numbers is None else self._single(numbers)

    def row_table(self) -> Node:
        return self.table

    def _single(self, values: Values) -> Values:
        if values.ndim != 1:
            raise InputError(f"{self.name} holds vectors; give one value per row")
        return values


class Cells(Table):
    """A 2-D array of text or of mixed objects, whose columns are called by their numbers."""

    def __init__(self, values: np.ndarray, name: str) -> None:
        self._values, self.name = values, name

    def names(self) -> list[str]:
        return list(map(str, range(self._values.shape[1])))

    def column(self, name: str) -> Values:
        return self._values[:, int(name)]

    def numbers(self, name: str) -> Rows | None:
        return None if isinstance(self.column(name)[0], str) else super().numbers(name)
