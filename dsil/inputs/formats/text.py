"""A text file as blocks of whole rows."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from dsil.errors import InputError
from dsil.inputs.fields import is_number
from dsil.inputs.location import Location
from dsil.inputs.settings import require_size, settings

BLOCK = 2**21
MAX_BYTES = 10**9


def decoded_blocks(location: Location) -> Iterator[str]:
    """Yield a file's text in blocks of whole lines, each of which ends in a line feed."""
    encoding = settings.get().encoding or "utf-8"
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}; try cp1252 or utf-16") from None
    filesystem, path = location.filesystem()
    require_size(location, filesystem.size(path) or 0, MAX_BYTES, "Parquet")
    size = lines = 0
    with location.stream() as file, io.TextIOWrapper(file, encoding, "surrogateescape") as stream:
        more_lines = iter(lambda: stream.readline(32 * BLOCK), "")
        while block := stream.read(BLOCK) + "".join(islice(more_lines, 20)):
            if bad := not block.isascii() and re.search("[\udc80-\udcff]", block):
                line = lines + block.count("\n", 0, bad.start()) + 1
                raise InputError(
                    f"line {line} of {location} is not {encoding.upper()} text. Name its encoding, "
                    "as with encoding='cp1252' (--encoding cp1252) for Excel on Western Windows"
                )
            block = block if size else block.removeprefix("\ufeff")
            size, lines = size + len(block) + 1, lines + block.count("\n")
            require_size(location, size, MAX_BYTES, "Parquet")
            yield block if block.endswith("\n") else block + "\n"


def single_spaced(block: str) -> str:
    """Return columns that runs of spaces set apart as columns that one space sets apart."""
    block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
    return block.replace('\\"', '""')  # as R writes a quote inside text


def whole_rows(blocks: Iterable[str], delimiter: str, width: int, place: str) -> Iterator[str]:
    """Yield the blocks with their stray quotes escaped, and with no quoted cell cut in two."""
    held = opened = ""
    for block in blocks:
        text, at = requoted(held + block, delimiter, width)
        if at is None:
            held = ""
            yield text
        elif at < len(held):
            break
        else:
            held, opened = text, text[at : at + 40].partition("\n")[0]
    if held:
        raise InputError(f"the quote in {opened!r} in {place} is never closed; close or delete it")


def requoted(text: str, delimiter: str, width: int | None) -> tuple[str, int | None]:
    """Escape each quote that is only text, as in `"Big sale`, and would swallow the next rows.

    Returns the text, and the place of a quote that it leaves open, if there is one.
    """
    mark = re.escape(delimiter)
    within_lines = re.compile(rf'(?:[^"]++|(?<=[^{mark}\n])"|"(?:[^"\n]++|"")*+")*+')
    quoted, bare = re.compile(r'"(?:[^"]++|"")*+"'), re.compile(rf"[^{mark}\n]*")
    parts, done, at = [], 0, 0 if '"' in text else len(text)
    while (at := _end(within_lines, text, at)) < len(text):
        closed = _end(quoted, text, at)
        if _spans_rows(text, at, closed or len(text), delimiter, width):
            end = _end(bare, text, at)
            parts += [text[done:at], '"', text[at:end].replace('"', '""'), '"']
            done = at = end
        elif not closed:
            before = "".join(parts) + text[done:at]
            return before + text[at:], len(before)
        else:
            at = closed
    return "".join(parts) + text[done:], None


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else 0


def _spans_rows(text: str, start: int, stop: int, delimiter: str, width: int | None) -> bool:
    """Tell whether the lines that a quote spans look like rows, each in its own right."""
    mark = re.escape(delimiter)
    cell = re.compile(rf'(?:^|{mark})("(?:[^"]|"")*"(?={mark}|$)|[^{mark}]*)')
    first, last = text.rfind("\n", 0, start) + 1, text.find("\n", min(stop, start + 2**16) - 1)
    lines = filter(str.strip, text[first : None if last < 0 else last].split("\n", 20)[:20])
    opener, *rest = ([is_number(c.strip('" ')) for c in cell.findall(line)] for line in lines)
    # Two rows have a number in the same column; in a table of words, only the width can tell.
    alike = [
        len(row) == len(opener) == (width or len(row))
        and (any(map(min, row, opener)) or (bool(width) and not any(row + opener)))
        for row in rest
    ]
    return 2 * sum(alike) > len(alike)
