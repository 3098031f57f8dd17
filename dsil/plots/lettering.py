"""Users' labels on a figure: never read as markup, never too long, never on top of each other."""

import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from dsil.errors import require
from dsil.results.text import short

FONT_POINTS = 9
LINE_POINTS = 1.4 * FONT_POINTS
NARROW_POINTS = 250
"""Axes no wider than this get shorter labels."""


def literal(*texts: str, size: float = FONT_POINTS) -> dict[str, Any]:
    """Return the text properties with which Matplotlib draws these texts as they are."""
    families = tuple(require("matplotlib", "plot").rcParams["font.family"])
    unusual = sorted({character for character in "".join(texts) if not character.isascii()})
    fallbacks = dict.fromkeys(name for c in unusual for name in _fallback(c, families))
    return {
        "parse_math": False,
        "usetex": False,
        "fontfamily": [*families, *fallbacks],
        "fontsize": size,
    }


def caption(lines: Iterable[str], room_points: float) -> str:
    """Join lines, each wrapped so that it is no wider than the room."""
    width = max(30, int(room_points / (0.55 * FONT_POINTS)))
    return "\n".join(textwrap.fill(short(line, 3 * width), width) for line in lines)


def slant(texts: list[str], room_points: float) -> dict[str, Any]:
    """Return the properties that keep labels along the x axis from running into each other."""
    if 0.65 * FONT_POINTS * max(map(len, texts)) <= room_points:
        return {}
    return {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def spaced_out(positions: np.ndarray, preferred: Iterable[int], distance: float) -> np.ndarray:
    """Return the indices of positions that lie `distance` apart, taken in the preferred order."""
    free = np.ones(len(positions), bool)
    taken = []
    for index in preferred:
        if free[index]:
            taken.append(index)
            free &= np.abs(positions - positions[index]) >= distance
    return np.sort(taken)


@cache
def _fallback(character: str, families: tuple[str, ...]) -> list[str]:
    """Name an installed font that has the character, unless the user's own font does."""
    fonts = require("matplotlib.font_manager", "plot")
    own = fonts.findfont(fonts.FontProperties(family=list(families)))
    if fonts.get_font(own).get_char_index(ord(character)):
        return []
    for font in fonts.fontManager.ttflist:
        # "Last Resort" fonts claim every character, and draw a box for it.
        if font.style == "normal" and font.weight == 400 and "Resort" not in font.name:
            try:
                if fonts.get_font(font.fname).get_char_index(ord(character)):
                    return [font.name]
            except (OSError, RuntimeError):  # Matplotlib's list outlives uninstalled fonts
                continue
    return []
