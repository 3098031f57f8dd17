"""What a table says about its columns."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "ordered", "category", "boolean"]


@dataclass(frozen=True)
class Schema:
    """An entry per column of the features. Categories are read as their codes, gaps as NaN."""

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
