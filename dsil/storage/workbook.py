"""An export as an Excel workbook, in which text is never a formula, a number or a link."""

from __future__ import annotations

import io
import tempfile
import zipfile
from collections.abc import Iterable
from datetime import date
from typing import IO, TYPE_CHECKING

from dsil.errors import InputError, require
from dsil.results.text import short

if TYPE_CHECKING:
    from pyarrow import Table
    from xlsxwriter.worksheet import Worksheet

MOST_ROWS = 2**20 - 1
MOST_CHARACTERS = 2**15 - 1
EXACT_BELOW = 10**15
"""Excel keeps 15 digits of a number, so a longer id is written as text."""
MARK = b"Exported by dsil"
"""The zip file's comment. It is lost when a user edits the workbook and saves it."""
OPTIONS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
    "nan_inf_to_errors": True,
    "remove_timezone": True,
}


def require_room(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(
            f"the result has {rows:,} rows, and a sheet holds {MOST_ROWS:,}. "
            "Export it to .parquet or .csv"
        )


def is_untouched(file: IO[bytes]) -> bool:
    """Tell whether a workbook is as dsil wrote it."""
    try:
        return zipfile.ZipFile(file).comment == MARK
    except zipfile.BadZipFile:
        return False


def write(file: IO[bytes], batches: Iterable[Table], notes: list[str]) -> None:
    """Write the sheet "Points" with the table, and the sheet "About" with the notes."""
    xlsxwriter, content = require("xlsxwriter", "excel"), io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="dsil-") as folder:
        book = xlsxwriter.Workbook(content, OPTIONS | {"tmpdir": folder})
        points, about = book.add_worksheet("Points"), book.add_worksheet("About")
        points.freeze_panes(1, 0)
        done = 0
        for batch in batches:
            if not done:
                points.write_row(0, 0, batch.column_names, book.add_format({"bold": True}))
            for values in zip(*batch.to_pydict().values(), strict=True):
                done += 1
                for column, value in enumerate(values):
                    _write_cell(points, done, column, value)
        for row, note in enumerate(notes):
            _write_cell(about, row, 0, short(note, MOST_CHARACTERS))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps, such as a full disk's
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = MARK
    file.write(content.getbuffer())


def _write_cell(sheet: Worksheet, row: int, column: int, value: object) -> None:
    small = isinstance(value, int) and abs(value) < EXACT_BELOW
    if small or isinstance(value, float | date | None):
        sheet.write(row, column, value)
    elif len(text := str(value)) > MOST_CHARACTERS:
        raise InputError(
            f"row {row - 1} has a text of {len(text):,} characters, and a cell holds "
            f"{MOST_CHARACTERS:,}. Export the result to .parquet or .csv"
        )
    elif text.startswith("<r>"):  # XlsxWriter would take it for its own markup, unless in parts
        sheet.write_rich_string(row, column, "<", "r", text[2:])
    else:
        sheet.write_string(row, column, text)
