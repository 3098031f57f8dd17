"""Find the table in a text file: its delimiter, its header, and its decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dsil.errors import InputError
from dsil.inputs.fields import is_gap, is_number, looks_numeric
from dsil.inputs.formats.text import requoted, single_spaced

DELIMITERS = "\t;,| "
"""In order of preference: a file of semicolons is full of commas too."""

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`names` has one per column, "" where the header has none. `samples` are the first cells."""

    delimiter: str
    decimal_mark: str
    names: list[str]
    samples: list[Row]
    lines_above: int
    """How many lines come before the first row of data."""
    quoted_header: bool = False


def find_layout(text: str, place: str, delimiter: str | None = None) -> Layout:
    """Work out the layout from the first lines of a file. A `delimiter` implies points."""
    lines = text.split("\n", 200)[:200]
    while len(lines) > 20 and sum(map(len, lines)) > 2**19:
        lines = lines[: max(20, len(lines) // 2)]
    cuts = {mark: _rows("\n".join(lines) + "\n", mark) for mark in delimiter or DELIMITERS}
    chosen = max(cuts, key=lambda mark: _regularity(cuts[mark], mark))
    if not (numbered := cuts[chosen]):
        raise InputError(f"{place} is empty")
    width = _width(numbered)
    full = [row for row in numbered.values() if len(row) == width]
    used = sum(map(any, zip(*full[len(full) // 2 :], strict=True)))
    start = _start(numbered, width, used)
    if width == 2 and re.fullmatch(r'"[^"]+"\s*\n".*', "\n".join(lines[start - 1 : start + 1])):
        start -= 1  # R's write.table of one column, whose heading is no title
    first, *body = (row for line, row in numbered.items() if line >= start)
    if not body:
        raise InputError(f"{place} has no rows below line {start + 1}")
    columns = [[row[i] for row in body if len(row) == width] for i in range(width)]
    mark = "." if delimiter else _decimal_mark(body, chosen)
    if not _is_header(first, columns, f"line {start + 1} of {place}"):
        filled = [any([cell, *below]) for cell, below in zip(first, columns, strict=True)]
        names = [str(sum(filled[:i])) if filled[i] else "" for i in range(width)]
        return Layout(chosen, mark, names, columns, start)
    if len(first) == width - 1 and any(columns[-1]) and _is_index(columns[0]):
        first = ["", *first]  # R's write.table gives the row names no heading
    if any(first[width:]) or any(map(any, columns[len(first) :])):
        raise InputError(
            f"line {start + 1} of {place} has {len(first)} fields but the rows below have "
            f"{width}. Give each column one heading, and delete any title above them"
        )
    above = min(line for line in numbered if line > start)
    quoted = lines[start].startswith('"') and lines[start].rstrip().endswith('"')
    return Layout(chosen, mark, (first + [""] * width)[:width], columns, above, quoted)


def _rows(text: str, delimiter: str) -> dict[int, Row]:
    """Return the rows that are not empty, by the number of lines above them."""
    text = requoted(single_spaced(text) if delimiter == " " else text, delimiter, None)[0]
    rows, above = {}, 0
    reader = csv.reader(re.findall(".*\n", text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[above] = cells
            above = reader.line_num
    except csv.Error:  # an endless field: not this delimiter, or else Arrow will name the fault
        pass
    return rows


def _width(rows: dict[int, Row]) -> int:
    return Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]


def _regularity(rows: dict[int, Row], delimiter: str) -> float:
    """Return the share of rows that a delimiter cuts alike; none if it cuts nothing."""
    if not rows or (width := _width(rows)) == 1:
        return 0
    if delimiter == " " and not _is_spaced([row for row in rows.values() if len(row) == width]):
        return 0
    alike = sum(len(row) in (width, max(2, width - 1)) for row in rows.values())
    return round(alike / len(rows), 1)


def _is_spaced(rows: list[Row]) -> bool:
    """Spaces also occur inside one label, as in "Cluster 1", and inside one number: 1 234 567."""
    columns = list(zip(*rows, strict=True))
    if all(re.fullmatch(r"-?[1-9]\d{0,2}( \d{3})+([.,]\d+)?", " ".join(row)) for row in rows):
        return False
    if any(cell.endswith((",", ";", "|")) for row in rows[-3:] for cell in row):
        return False
    named_rows = len(set(columns[0])) == len(rows)
    return named_rows or sum(map(looks_numeric, columns[:100])) > 1


def _start(rows: dict[int, Row], width: int, used: int) -> int:
    """Return the line of the header, or of the first row of data, below any titles and notes."""
    lines = [line for line, row in rows.items() if not _is_title(row, used)] or list(rows)
    for line, following in pairwise(lines):
        below = rows[following]
        worded = len(below) in (width - 1, width) and not any(map(is_number, below))
        if len(rows[line]) == width or any(map(is_number, rows[line][:1])) or not worded:
            return line
    return lines[-1]


def _is_title(row: Row, width: int) -> bool:
    """A title or a note fills few of the columns, and does not start with a number."""
    filled = [cell for cell in row if cell]
    over_an_index = not row[0] and len(filled) == width - 1
    few = 2 * len(filled) <= width and not over_an_index and not looks_numeric(filled[:1])
    return few or (width > 1 and row[0].startswith("#") and (len(row) != width or row[0] == "#"))


def _is_index(cells: Row) -> bool:
    """Row names are distinct, and are text or whole numbers."""
    return all(cells) and len(set(cells)) == len(cells) and not (_floats(cells) % 1 > 0).any()


def _is_header(row: Row, columns: list[Row], place: str) -> bool:
    if len(row) != len(columns):
        return True
    pairs = [(cell, below) for cell, below in zip(row, columns, strict=True) if any(below)]
    if len(pairs) > 1 and not pairs[0][0] and _is_index(pairs[0][1]):
        return True
    numeric = [(cell, below) for cell, below in pairs if cell and looks_numeric(below)]
    if not numeric:  # a label comes again further down, and a heading does not
        return not any(cell in below for cell, below in pairs)
    if any(not (is_gap(cell) or is_number(cell)) for cell, _ in numeric):
        return True
    verdict = _numbers_as_headings(numeric[:100], len(pairs))
    if verdict is None:
        raise InputError(
            f"{place} may be data, or headings that are numbers, such as years or the header that "
            "pandas writes. Give the file a header of words"
        )
    return verdict


def _numbers_as_headings(numeric: Sequence[tuple[str, Row]], width: int) -> bool | None:
    """Tell whether a first row of numbers names the columns; None if it may or may not."""
    top = _floats([cell for cell, _ in numeric])
    if width < 2 or np.isnan(top).any():
        return False
    below = np.array([_floats(cells) for _, cells in numeric])
    odd = list(map(_stands_out, top, below))
    steps = np.diff(top)
    ordered = (steps > 0).all() or (steps < 0).all()
    even = ordered and np.allclose(steps, steps[:1], rtol=0.01)
    years = ordered and np.isin(top, np.arange(1900, 2100)).all() and (np.abs(steps) <= 10).all()
    counting = len(top) > 1 and np.array_equal(top, np.arange(len(top)))
    # In a table of sequences, the next row is evenly spaced too.
    rare = even and len(top) > 3 and not np.allclose(np.diff(below[:, 0], 2), 0)
    if counting:  # as pandas numbers its columns
        return True if (below % 1 > 0).any() or (all(odd) and below.shape[1] >= 10) else None
    if 2 * sum(odd) > len(odd) and (years or rare or (ordered and len(top) >= 8)):
        return True
    unlike = all(odd) and len(top) > 1 and below.shape[1] >= 10
    return None if rare or unlike or (years and len(top) > 1) else False


def _stands_out(value: float, below: np.ndarray) -> bool:
    """Tell whether a number is far from all those below it, or whole where hardly any is."""
    below = below[np.isfinite(below)]
    if not len(below):
        return False
    margin = np.ptp(below) / 2
    whole = value % 1 == 0 and np.mean(below % 1 == 0) < 0.05
    return bool(whole or not below.min() - margin <= value <= below.max() + margin)


def _floats(cells: Sequence[str]) -> np.ndarray:
    plain = (re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", cell, re.I) for cell in cells)
    return np.array([float(found[0].replace(",", ".")) if found else np.nan for found in plain])


def _decimal_mark(rows: list[Row], delimiter: str) -> str:
    """1,234 may be a thousand and more, so only a number that cannot be one counts as evidence."""
    marks = Counter(
        found[1]
        for row in rows[:100]
        for cell in row
        if (found := re.fullmatch(r"[-+]?\d*([.,])\d+(e[-+]?\d+)?", cell, re.I))
        and not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)
    )
    return marks.most_common(1)[0][0] if marks else "," if delimiter == ";" else "."
