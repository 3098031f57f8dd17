"""The options that concern every reader. `load` sets them for the length of its call."""

from contextvars import ContextVar
from dataclasses import dataclass

from dsil.errors import InputError

INTERPRETER = 330 * 10**6
"""The bytes that Python and the libraries take before any data is read."""


@dataclass(frozen=True)
class Settings:
    encoding: str | None = None
    fill_absent: bool = False
    memory: int | None = None
    skipped: set[tuple[str, str]] | None = None
    """With a reference: the options that it, or the new rows, had no use for."""


settings: ContextVar[Settings] = ContextVar("settings", default=Settings())  # noqa: B039


def skip(keyword: str, value: str, error: InputError) -> None:
    """Refuse an option that does not apply, unless it may to the other side of a reference."""
    skipped = settings.get().skipped
    if skipped is None or (keyword, value) in skipped:
        raise error
    skipped.add((keyword, value))


def require_room(name: object, size: int, better: str) -> None:
    """Refuse to hold `size` bytes at once, if that is past the memory budget."""
    memory = settings.get().memory
    if memory is not None and size > max(memory - INTERPRETER, memory // 10):
        raise InputError(
            f"{name} is read whole, and does not fit in the memory budget of {memory / 1e6:,.0f} "
            f"MB. Convert it to {better}, which is read piece by piece, or raise memory= (--memory)"
        )


def require_size(name: object, size: int, limit: int, better: str) -> None:
    """Refuse a file that is past the limit of its format."""
    if size > limit:
        raise InputError(
            f"{name} is over {limit / 1e9:g} GB, the limit for a format that is read whole. "
            f"Convert it to {better}, which is read piece by piece"
        )
