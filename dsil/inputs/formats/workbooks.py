"""Excel workbooks. A sheet is read as the text that it would be saved as, by the rules for text."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from zipfile import ZipFile

from dsil.errors import InputError, require
from dsil.inputs.formats.delimited import Delimited
from dsil.inputs.formats.text import MAX_BYTES
from dsil.inputs.location import Location
from dsil.inputs.nodes import Node, not_there
from dsil.inputs.settings import require_room, require_size

calamine = require("python_calamine", "excel")


class Workbook(Node):
    """Named sheets. One that alone holds numbers needs no name."""

    def __init__(self, location: Location) -> None:
        self.name, self._tables = repr(location), dict[str, Node]()
        filesystem, path = location.filesystem()
        require_size(location, filesystem.size(path) or 0, MAX_BYTES, "Parquet")
        with location.stream() as file:
            content = io.BytesIO(file.read())
        unpacked = sum(entry.file_size for entry in ZipFile(content).infolist())
        require_size(location, unpacked, MAX_BYTES, "Parquet")
        require_room(location, 3 * unpacked, "Parquet")
        content.seek(0)
        with self._reading():
            self._book = calamine.CalamineWorkbook.from_filelike(content)

    def names(self) -> list[str]:
        sheets = self._book.sheets_metadata
        return [sheet.name for sheet in sheets if sheet.typ == calamine.SheetTypeEnum.WorkSheet]

    def open(self, name: str) -> Node:
        if name not in self._tables:
            self._tables[name] = Delimited(partial(self._blocks, name), f"{self.name}/{name}", "\t")
        return self._tables[name]

    def sole(self) -> Node:
        names = self.names()
        tables = list(filter(self._has_numbers, names)) if len(names) > 1 else names
        if len(tables) != 1:
            raise self._holds_several(example=0)
        return self / tables[0]

    def __truediv__(self, path: str) -> Node:
        if not path or self.spelled(path.partition("/")[0]):
            return super().__truediv__(path)
        with suppress(InputError):  # it may be a column of the one table
            return self.sole() / path
        raise not_there(path, self.sole() if len(self.names()) == 1 else self)

    def _has_numbers(self, name: str) -> bool:
        """Tell a table from an empty sheet, or from one of notes."""
        rows = islice(self._rows(name), 200)
        return sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > 1

    def _rows(self, name: str) -> Iterator[list[object]]:
        with self._reading():
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
        return sheet.iter_rows() if sheet.height else iter(())

    def _blocks(self, name: str) -> Iterator[str]:
        rows = (list(map(_plain, row)) for row in self._rows(name))
        while some := list(islice(rows, 5000)):
            csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(some)
            yield text.getvalue()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except calamine.CalamineError as error:
            raise InputError(
                f"cannot read {self.name} ({error}). Save it again from Excel"
            ) from None


def _plain(cell: object) -> object:
    """Excel has no integers, and a line break in a cell is only layout."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell
