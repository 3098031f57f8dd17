"""Tables as plain text, as HTML and as JSON. Users' labels stay text in all three."""

import html
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SHOWN_ROWS = 60
SHOWN_CHARACTERS = 80
FIXED_WIDTH = 32
"""Text of fixed width gives every entry the room of the longest, so only short text may have it."""


def compact(values: ArrayLike) -> np.ndarray:
    """Return an array in which text has a fixed width if it is all short, and else is objects."""
    if isinstance(values, list | tuple) and set(map(type, values)) == {str}:
        values = np.array(values, np.dtypes.StringDType())
    values = np.asarray(values)
    if values.dtype.kind not in "UT":
        return values
    longest = np.strings.str_len(values).max(initial=1)
    return values.astype(f"U{longest}" if longest <= FIXED_WIDTH else object)


def records(columns: Mapping[str, ArrayLike]) -> np.ndarray:
    """Return a structured array with these columns."""
    arrays = {name: compact(column) for name, column in columns.items()}
    length = len(next(iter(arrays.values())))
    table = np.empty(length, [(name, column.dtype) for name, column in arrays.items()])
    for name, column in arrays.items():
        table[name] = column
    return table


def printable(value: object) -> str:
    """Spell out control characters, so that a label cannot steer a terminal or break a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def short(label: object, limit: int = SHOWN_CHARACTERS) -> str:
    """Cut the middle out of a long label: similar labels tend to differ at one end."""
    text = printable(label)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def count(size: float) -> str:
    """Spell a number of points, which weights can make fractional."""
    return f"{size:,.1f}".removesuffix(".0")


def counted(size: float, noun: str) -> str:
    return f"{count(size)} {noun}{'' if count(size) == '1' else 's'}"


def cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4f}"
    return "-" if value is None else short(value)


class Summarised:
    """Prints as a few lines and a table, on a terminal and in a notebook."""

    def summary(self) -> tuple[list[str], np.ndarray]:
        """Return the lines and the table."""
        raise NotImplementedError

    def more_tables(self) -> list[np.ndarray]:
        """Return the tables to print below the summary's."""
        return []

    def contents(self) -> dict[str, Any]:
        """Return the summary's values by name, with its tables as structured arrays."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the summary in plain types, each table as a list per column.

        AnnData can write it as an entry of ``uns``.
        """
        return {name: _by_column(value) for name, value in self.contents().items()}

    def to_json(self) -> str:
        """Return the summary as JSON, each table as an object per row, and NaN as null."""
        return json.dumps(_by_row(self.contents()), allow_nan=False)

    def __repr__(self) -> str:
        lines, table = self.summary()
        tables = map(_as_text, [table, *self.more_tables()])
        return "\n\n".join(["\n".join(map(printable, lines)), *tables])

    def _repr_html_(self) -> str:
        lines, table = self.summary()
        text = "<br>".join(html.escape(printable(line)) for line in lines)
        tables = "".join(map(_as_html, [table, *self.more_tables()]))
        # The classes keep MathJax away from labels with a $.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{tables}</div>'


def _as_text(table: np.ndarray) -> str:
    rows = _cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _as_html(table: np.ndarray) -> str:
    head, *body = (list(map(html.escape, row)) for row in _cells(table))
    rows = [f"<tr><th>{'</th><th>'.join(head)}</th></tr>"]
    rows += [f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in body]
    return f"<table>{''.join(rows)}</table>"


def _cells(table: np.ndarray) -> list[list[str]]:
    """Return the headings and the rows as text. A long table loses its middle."""
    names = list(table.dtype.names or ())
    if len(table) <= SHOWN_ROWS:
        return [names, *(list(map(cell, row)) for row in table.tolist())]
    half = SHOWN_ROWS // 2
    return [*_cells(table[:half]), ["..."] * len(names), *_cells(table[-half:])[1:]]


def _by_row(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        names = value.dtype.names or ()
        return [_by_row(dict(zip(names, row, strict=True))) for row in value.tolist()]
    if isinstance(value, dict):
        return {name: _by_row(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _by_column(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return {name: _of_one_type(value[name].tolist()) for name in value.dtype.names or ()}


def _of_one_type(column: Sequence[Any]) -> list[Any]:
    """An array in a file has one type, and no None: a gap is NaN among numbers, or else ""."""
    if all(isinstance(value, int | float | None) for value in column):
        return [math.nan if value is None else value for value in column]
    return ["" if value is None else str(value) for value in column]
