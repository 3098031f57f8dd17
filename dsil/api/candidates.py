"""The forms in which `compare` takes its candidates."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from dsil.api.options import Options, Path
from dsil.errors import InputError
from dsil.inputs import label_columns
from dsil.inputs.failures import retrying, storage_errors


class Embedding(NamedTuple):
    X: object
    use_rep: object


def clusterings(labels: Any, options: Options) -> dict[Hashable, object]:
    """Return name -> labels, from a mapping, a table with a column each, or a list."""
    labels = [labels] if _is_path(labels) else labels
    if isinstance(labels, Mapping):
        return _named(labels)
    if hasattr(labels, "columns"):
        return _named({name: labels[name] for name in labels.columns})
    if isinstance(labels, list | tuple) and all(map(_is_path, labels)):
        return _named(_with_columns(labels, options))
    if isinstance(labels, list | tuple) and all(getattr(x, "ndim", 0) == 1 for x in labels):
        return _named(dict(enumerate(labels)))
    table = labels if hasattr(labels, "ndim") else np.array(labels, object)
    if table.ndim != 2:
        raise InputError(
            "give the candidates as {name: labels}, or as one column each of a table. To compare "
            "embeddings under one labelling, give X as {name: features}"
        )
    return _named({column: table[:, column] for column in range(table.shape[1])})


def embeddings(X: object, use_rep: object) -> dict[Hashable, Embedding] | None:
    """Return name -> embedding; None if the call has one set of features."""
    if isinstance(use_rep, list | tuple):
        return _named({name: Embedding(X, name) for name in use_rep})
    is_file = hasattr(X, "attrs")  # an HDF5 group or an xarray data set is a mapping too
    if isinstance(X, Mapping) and not is_file:
        return _named({name: Embedding(features, use_rep) for name, features in X.items()})
    return None


def only_labelling(labels: object) -> object:
    """Return the one labelling that embeddings are compared under."""
    if isinstance(labels, Mapping):
        labels = list(labels.values())
    if not isinstance(labels, list | tuple) or not labels:
        return labels
    if len(labels) == 1:
        return labels[0]
    if np.ndim(labels[0]) or (all(map(_is_path, labels)) and len(set(labels)) == len(labels)):
        raise InputError("compare several embeddings or several clusterings, not both at once")
    return labels


def _with_columns(entries: Sequence[Path], options: Options) -> dict[str, Path]:
    """Return name -> entry, with each column of a file that holds several labellings."""
    reading = {name: getattr(options, name) for name in ("id", "encoding", "storage_options")}
    found: list[tuple[str, Path]] = []
    for entry in entries:
        columns: dict[str, str] = {}
        with storage_errors(), suppress(InputError):  # it may name a column beside the features
            columns = retrying(partial(label_columns, entry, **reading))
        found += columns.items() if len(columns) > 1 else [(str(entry), entry)]
    distinct = len(dict(found)) == len(found)
    return {name if distinct else str(entry): entry for name, entry in found}


def _named(candidates: Mapping[Any, Any]) -> dict[Hashable, Any]:
    if not candidates:
        raise InputError("there are no candidates to compare")
    return {n.item() if isinstance(n, np.generic) else n: value for n, value in candidates.items()}


def _is_path(value: object) -> bool:
    return isinstance(value, str | PathLike)
