"""Tables in text. A column stays text until it is asked for, unless it starts with fractions."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from dsil.errors import InputError, require
from dsil.inputs.arrow import as_categories, pa, pc, to_numpy
from dsil.inputs.fields import GAPS, HEAD, Field, is_gap, looks_numeric
from dsil.inputs.formats.layout import find_layout
from dsil.inputs.formats.text import decoded_blocks, single_spaced, whole_rows
from dsil.inputs.guards import summary_row
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node, option
from dsil.inputs.settings import require_room
from dsil.inputs.tables import INDEX_NAMES, Table, require_distinct
from dsil.labels import Values

csv = require("pyarrow.csv", "tables")

Cells: TypeAlias = pa.ChunkedArray

_TOTAL = re.compile(r"(grand )?totals?:?", re.I)


def open_text(location: Location) -> Node:
    return Delimited(partial(decoded_blocks, location), repr(location))


class Delimited(Table):
    """`blocks` yields the text, in whole lines. A known `delimiter` implies decimal points."""

    def __init__(
        self, blocks: Callable[[], Iterator[str]], name: str, delimiter: str | None = None
    ) -> None:
        self._blocks, self.name, self._held = blocks, name, 0
        text = blocks()
        first = next(text, "")
        self._layout = layout = find_layout(first, name, delimiter)
        self._mark = layout.decimal_mark
        fraction = re.compile(rf"-?\d*[{self._mark}]0*[1-9]")
        floats = {
            i
            for i, cells in enumerate(layout.samples)
            if len(layout.names) > 1
            and any(map(fraction.match, cells[:20]))
            and looks_numeric(cells[:20])
        }
        try:
            columns = self._read(chain([first], text), floats)
        except pa.ArrowInvalid:  # as text, the cell that is not a number can be named
            self._held = 0
            columns = self._read(blocks(), set())
        filled = [i for i, cells in enumerate(columns) if layout.names[i] or _any_filled(cells)]
        names = [layout.names[i] or ("" if i == filled[0] else str(i)) for i in filled]
        require_distinct(names, name)
        self._positions = dict(zip(names, filled, strict=True))
        self._cells = {key: columns[i] for key, i in self._positions.items()}
        self.index_names = [name for name in names if name in INDEX_NAMES]

    def names(self) -> list[str]:
        return list(self._cells)

    def column(self, name: str) -> Values:
        return to_numpy(self._typed(self._text(name)), self.name)

    def head(self, name: str) -> Values:
        return to_numpy(self._typed(self._cells[name][:HEAD]), self.name)

    def numbers(self, name: str) -> np.ndarray | None:
        cells = self._cells[name]
        if cells.type == pa.string():
            if (parsed := self._parsed(name)) is None:
                return None
            self._hold(parsed.nbytes - cells.nbytes)  # the numbers take the place of the text
            self._cells[name] = cells = pa.chunked_array([parsed.combine_chunks()])
        return to_numpy(cells, self.name)

    def field(self, name: str) -> Field | None:
        field = super().field(name)
        narrowed = field is not None and field.dtype.kind == "i"
        return replace(field, dtype=np.dtype(np.int64)) if field and narrowed else field

    def categories(self, name: str, *, as_labels: bool = False) -> Values:
        cells = self._text(name)
        typed = self._typed(cells)
        if typed.type != pa.string():
            return to_numpy(typed, self.name)
        if as_labels:
            self._refuse_drift(cells)
        else:
            self._refuse_code(name, cells)
            typed = pc.if_else(pc.equal(pc.utf8_lower(typed), "none"), typed, _without_gaps(typed))
        spellings = typed.unique().drop_null()  # older Arrow's own NFC composes nothing
        composed = [unicodedata.normalize("NFC", text) for text in spellings.to_pylist()]
        return as_categories(
            pc.take(pa.array(composed, pa.string()), pc.index_in(typed, spellings)).chunks
        )

    def check_rows(self, fields: Sequence[Field], labels: "Values | None") -> None:
        numeric = [field.name for field in fields if field.kind == "number"]
        # The first columns tell, so a wide table costs no more than a narrow one.
        columns = [values for values in map(self.numbers, numeric[:12]) if values is not None]
        row, first = summary_row(columns, labels), next(iter(self._cells.values()))
        if row is None and len(first) and _TOTAL.fullmatch(str(first[-1].as_py())):
            row = len(first) - 1 if pc.index(first, first[-1]).as_py() == len(first) - 1 else None
        if row is not None:
            raise InputError(
                f"line {self._line(row)} of {self.name} holds the totals or the means of the other "
                "rows; delete it"
            )

    def _read(
        self, blocks: Iterator[str], floats: set[int], only: int | None = None
    ) -> list[Cells]:
        """Return the columns below the header: `floats` as such, and the others as trimmed text."""
        layout, keys = self._layout, list(map(str, range(len(self._layout.names))))
        # R quotes the header and all text, so a bare NA in such a file is a missing value.
        spellings = [form for gap in GAPS for form in (gap, gap.lower(), gap.upper())]
        types = csv.ConvertOptions(
            column_types={key: pa.float64() if int(key) in floats else pa.string() for key in keys},
            null_values=["", "NA"] if layout.quoted_header else spellings,
            strings_can_be_null=layout.quoted_header,
            quoted_strings_can_be_null=False,
            decimal_point=self._mark,
            include_columns=[] if only is None else [str(only)],
        )
        blocks = chain([next(blocks).split("\n", layout.lines_above)[-1]], blocks)
        blocks = map(single_spaced, blocks) if layout.delimiter == " " else blocks
        # In a file of one column, an empty row is how a missing value is written.
        empty = re.compile(rf'\n(?:[{layout.delimiter} \t]|"")*+(?=\n)')
        # Floats gather in buffers that grow in place; joining chunks would take twice the room.
        kept = [only] if only is not None else range(len(keys))
        parts = [bytearray() if i in floats else list[pa.Array]() for i in kept]
        rows, self._skipped = 0, list[int]()
        for block in whole_rows(blocks, layout.delimiter, len(keys), self.name):
            pieces = empty.split("\n" + block) if keys[1:] else ["\n" + block]
            self._skipped += (rows + np.cumsum([p.count("\n") for p in pieces[:-1]])).tolist()
            if content := "".join(pieces)[1:].encode():
                table = self._parse(content, keys, types, rows)
                for part, cells in zip(parts, table.columns, strict=True):
                    part += cells.to_numpy().data if isinstance(part, bytearray) else cells.chunks
                rows += len(table)
                text_bytes = table.nbytes - 8 * len(table) * len(floats)
                self._hold(table.nbytes + text_bytes // 2)  # with what the allocator keeps
        columns = [_joined(parts.pop(0)) for _ in kept]
        while not keys[1:] and len(columns[0]) > 1 and not columns[0][-1].as_py():
            columns[0] = columns[0][:-1]
        return columns

    def _parse(self, content: bytes, keys: list[str], types: object, above: int) -> pa.Table:
        uneven = []

        def on_uneven(row: Any) -> str:
            uneven.append(row)
            return "error"

        try:
            return csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(column_names=keys, block_size=len(content) + 1, use_threads=False),
                csv.ParseOptions(
                    delimiter=self._layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_uneven,
                ),
                types,
            )
        except pa.ArrowInvalid:
            if not uneven:
                raise
        row = uneven[0]
        raise InputError(
            f"line {self._line(above + row.number - 1)} of {self.name} has {row.actual_columns} "
            f"fields and the others have {len(keys)}: {row.text[:60]!r}. Complete it or delete it"
        )

    def _text(self, name: str) -> Cells:
        """Return a column as it is written, since 1.10 and 1.1 are two labels."""
        if self._cells[name].type == pa.string():
            return self._cells[name]
        return self._read(self._blocks(), set(), only=self._positions[name])[0]

    def _hold(self, size: int) -> None:
        self._held += size
        require_room(self.name, self._held, "Parquet")

    def _line(self, row: int) -> int:
        return self._layout.lines_above + 1 + row + bisect(self._skipped, row)

    def _typed(self, cells: Cells) -> Cells:
        """Return integers where that merges and respells nothing (not 007, not 1.10), else text."""
        if cells.type != pa.string():
            return cells
        values = _without_gaps(cells)
        if _all_match(values, r"0|-?[1-9]\d{0,18}"):
            with suppress(pa.ArrowInvalid):
                return values.cast(pa.int64())
        if _all_match(values, rf"-?(0|[1-9]\d*)([{self._mark}]\d+)?([eE][-+]?\d+)?"):
            with suppress(pa.ArrowInvalid):
                whole = self._floats(values).cast(pa.int64())
                if pc.count_distinct(whole) == pc.count_distinct(values):
                    return whole
        return pc.if_else(pc.equal(cells, ""), None, cells)

    def _parsed(self, name: str) -> Cells | None:
        cells = self._cells[name]
        with suppress(pa.ArrowInvalid):
            return self._plain_numbers(cells)
        values = pc.replace_substring(_without_gaps(cells), "\N{MINUS SIGN}", "-")
        if values.null_count == len(values):
            return None
        if _all_match(values, "(?i)true|false"):
            return values.cast(pa.bool_())
        with suppress(pa.ArrowInvalid):
            return self._plain_numbers(values)
        if not looks_numeric(values.drop_null()[:HEAD].to_pylist()):
            return None
        number = rf"(?i)^[-+]?(inf|infinity|(\d+[{self._mark}]?\d*|[{self._mark}]\d+)(e[-+]?\d+)?)$"
        row = pc.index(pc.match_substring_regex(values, number), False).as_py()
        raise InputError(
            f"column {name!r} of {self.name} looks numeric, but line {self._line(row)} has "
            f"{cells[row].as_py()!r}. Write plain numbers such as 1234{self._mark}5, with no units "
            f"or thousands separators, or leave the column out with {option('exclude', name)}"
        )

    def _plain_numbers(self, cells: Cells) -> Cells:
        with suppress(pa.ArrowInvalid):
            cells[:HEAD].cast(pa.int64())  # a cast that fails is slow, so fail on a few rows
            whole = cells.cast(pa.int64())
            with suppress(pa.ArrowInvalid):  # counts and pixels take a quarter of the room
                whole = whole.cast(pa.int16())
            return whole
        self._floats(cells[:HEAD])
        return self._floats(cells)

    def _floats(self, cells: Cells) -> Cells:
        if self._mark == ",":  # a point would be a thousands separator, and must not parse
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return cells.cast(pa.float64())

    def _refuse_code(self, name: str, cells: Cells) -> None:
        """Among codes such as EU and APAC, NA is as likely North America as a gap."""
        if (row := pc.index(cells, "NA").as_py()) >= 0 and _all_match(
            _without_gaps(cells), "[A-Z]{2,5}"
        ):
            raise InputError(
                f"column {name!r} of {self.name} has NA in line {self._line(row)}, which may be "
                "one of its codes or a missing value. Spell the code otherwise, as NAM, or leave "
                "a missing value empty"
            )

    def _refuse_drift(self, cells: Cells) -> None:
        """Labels typed into a spreadsheet drift in spelling, which would split a cluster."""
        seen, composed = dict[str, str](), partial(unicodedata.normalize, "NFC")
        for label in cells.unique().to_pylist():
            word = unicodedata.normalize("NFKC", label).rstrip(".")
            # Single letters are a common way to name clusters, and then case does tell them apart.
            first = seen.setdefault(word.casefold() if len(word) > 1 else word, label)
            if composed(first) != composed(label) and not is_gap(first):
                one, other = (self._line(pc.index(cells, text).as_py()) for text in (first, label))
                raise InputError(
                    f"the labels {first!a} in line {one} and {label!a} in line {other} of "
                    f"{self.name} differ only in how they were typed. Spell them alike, or "
                    "rename one if they are two clusters"
                )


def _joined(part: bytearray | list[pa.Array]) -> Cells:
    if isinstance(part, bytearray):
        return pa.chunked_array([np.frombuffer(part)])
    return pc.utf8_trim_whitespace(pa.chunked_array(part, pa.string())).fill_null("")


def _any_filled(cells: Cells) -> bool:
    return cells.type != pa.string() or pc.any(pc.not_equal(cells, "")).as_py()


def _without_gaps(cells: Cells) -> Cells:
    gaps = pa.array([gap.lower() for gap in GAPS])
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), gaps), None, cells)


def _all_match(cells: Cells, pattern: str) -> bool:
    def matches(some: Cells) -> bool | None:
        return pc.all(pc.match_substring_regex(some.unique(), f"^({pattern})$")).as_py()

    return matches(cells[:HEAD]) is not False and bool(matches(cells))
