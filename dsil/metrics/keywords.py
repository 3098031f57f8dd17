"""Check a metric's keywords against the columns."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dsil.errors import InputError
from dsil.metrics.facts import Facts

PerColumn = ArrayLike | dict[str | int, float]
"""A number for each column in order, or for some by name; the others then get 1."""


def per_column(name: str, values: PerColumn, facts: Facts) -> np.ndarray:
    if (named := by_name(values)) is not None:
        given = {_place(name, column, facts): value for column, value in named.items()}
        values = [given.get(place, 1) for place in range(facts.d)]
    array = numbers(name, values, (facts.d,))
    if (array < 0).any() or not array.any():
        raise InputError(f"{name} must have no negative value, and at least one above 0")
    return array


def by_name(values: object) -> dict[str | int, float] | None:
    """Return the entries of a dict, or of a series that is indexed by names; otherwise None."""
    if isinstance(values, dict):
        return values
    entries = dict(values.items()) if hasattr(values, "items") else {}
    return entries if any(isinstance(key, str) for key in entries) else None


def chosen_columns(name: str, columns: ArrayLike | None, facts: Facts) -> np.ndarray:
    """Return a mask of the columns that are given by name, by number from 0, or as a mask."""
    mask = np.zeros(facts.d, bool)
    if columns is None:
        return mask
    listed: list[object] = [columns]
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        listed = list(columns)
    if len(listed) == facts.d and all(isinstance(entry, bool | np.bool_) for entry in listed):
        return np.array(listed)
    mask[[_place(name, column, facts) for column in listed]] = True
    return mask


def numbers(name: str, values: object, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(
            f"{name} must hold finite numbers in the shape {shape}, to fit the columns"
        )
    return array


def _place(name: str, column: object, facts: Facts) -> int:
    names, text = () if facts.schema is None else facts.schema.names, str(column)
    if text in names:
        return names.index(text)
    if text.isdecimal() and int(text) < facts.d:
        return int(text)
    known = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
    raise InputError(
        f"{name} has the column {text!r}, which is not among the features: "
        f"{known or f'0 to {facts.d - 1}'}"
    )
