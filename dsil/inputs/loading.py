"""From the user's arguments to features, labels, weights and ids that belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from dsil.errors import InputError
from dsil.grid import Grid
from dsil.inputs import pairing, selection
from dsil.inputs.arrays import Array
from dsil.inputs.derived import CondensedSource
from dsil.inputs.formats import Files, NoSuchPathError
from dsil.inputs.nodes import Node, listing, match
from dsil.inputs.objects import as_node
from dsil.inputs.schema import Schema
from dsil.inputs.source import Source
from dsil.inputs.tables import Column, Table


@dataclass(frozen=True)
class Inputs:
    """The features, and what goes with each of their rows.

    Attributes
    ----------
    labels : list of (n,) arrays, perhaps masked, or pandas Categoricals
    weights : (n,) float64, with values not yet checked
    ids : (n,), or None where rows have only their numbers
    columns, columns_left_out : names, or ranges such as "0:30"; None when there is nothing to say
    """

    source: Source
    labels: list[Any]
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None
    columns: list[str] | None = None
    columns_left_out: list[str] | None = None
    features: str | None = None
    schema: Schema | None = None
    grid: Grid | None = None


def load(
    X: Any,
    labels: Sequence[Any],
    *,
    weights: Any = None,
    columns: Any = None,
    exclude: Any = None,
    id: str | None = None,
    storage_options: dict[str, Any] | None = None,
    check_index: bool = True,
    precomputed: bool = False,
    use_rep: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    fill_absent: bool = False,
    categories: bool = False,
    like: Inputs | None = None,
    ask_if_distances: bool = False,
    memory: int | None = None,
) -> Inputs:
    """Open the features, and read each set of labels and the weights in the features' row order.

    `check_index=False` reads as scikit-learn does: rows pair by position, and every column of a
    table is a feature unless it is named as something else.
    """
    files = Files(storage_options)
    features = files.open(X) if isinstance(X, str | PathLike) else as_node(X, "X")
    nodes = [_companion(entry, "labels", features, files) for entry in labels]
    vectors = [node.labels() for node in nodes]
    if weights is not None:
        nodes.append(_companion(weights, "weights", features, files))
        vectors.append(nodes[-1].weights())

    id_column = None if id is None else _id_column(id, features, nodes)
    index = features.index() if id_column is None else id_column.vector()
    for i, node in enumerate(nodes if index is not None else ()):
        if id is not None and (theirs := _ids_to_join(id, index, node, features)) is not None:
            vectors[i] = vectors[i][pairing.join(index, theirs, node, features)]
        elif check_index and _root(node) is not _root(features):
            pairing.check_order(index if id is None else features.index(), node, features)

    if isinstance(features, Table):
        reserved = [id_column.key] if isinstance(id_column, Column) else []
        for node, values in zip(nodes, vectors, strict=True):
            reserved += _columns_holding(node, values, features, copies=check_index)
        lenient = precomputed or not check_index
        source, used, left_out = selection.from_table(
            features, columns, exclude, reserved, every=not check_index, ids=lenient
        )
    elif precomputed and features.is_vector():
        source = CondensedSource(Array(features.vector()[:, None], features.name).source())
        source, used, left_out = selection.from_array(source, columns, exclude)
    else:
        source, used, left_out = selection.from_array(features.source(), columns, exclude)

    n, d = source.shape
    if not n or not d:
        raise InputError(f"{source.name} has {n} rows and {d} columns to use; there is no data")
    if not fill_absent and (absent := source.absent_rows()):
        raise InputError(
            f"rows {absent[0]} to {absent[1] - 1} of {source.name} have no stored chunks, "
            "as in a half-copied store. Copy it again, or read them as the fill value with "
            "fill_absent=True (--fill-absent)"
        )
    for node, values in zip(nodes, vectors, strict=True):
        pairing.check_length(values, node, n, features)
    if id_column is not None:
        pairing.check_length(index, id_column, n, features)
    if index is None and nodes and check_index:  # as for an embedding, with a column of `obs`
        index = nodes[0].index()
    ids = pairing.as_ids(index) if index is not None and len(index) == n else None
    weights = None if weights is None else vectors.pop()
    return Inputs(source, vectors, weights, ids, used, left_out)


def _companion(entry: Any, role: str, features: Node, files: Files) -> Node:
    """Open labels or weights. A name beside the features wins over a file of that name."""
    if not isinstance(entry, str | PathLike):
        return as_node(entry, role)
    if isinstance(entry, str) and (node := features.find(entry)):
        return node
    try:
        return files.open(entry)
    except NoSuchPathError as error:
        if features.parent is None and not features.names():
            raise
        raise InputError(f"the {role} are not there: {error}, and {_nearby(features)}") from None


def _nearby(features: Node) -> str:
    scopes = [scope for scope in features.scopes() if scope.names()]
    contents = [f"{scope.name} holds {listing(scope.names())}" for scope in scopes]
    return "; ".join(contents) or f"{features.name} has no named columns"


def _id_column(id: str, features: Node, nodes: Sequence[Node]) -> Node | None:
    """Return the features' id column; None where their index stands in for it in a join."""
    if column := features.find(id):
        return column
    if pairing.as_ids(features.index()) is None or not any(node.find(id) for node in nodes):
        raise InputError(f"there is no id column {id!r}: {_nearby(features)}")
    return None


def _ids_to_join(id: str, ours: Any, node: Node, features: Node) -> Any:
    """Return the ids of labels from another table; None for those that pair by position."""
    if _root(node) is _root(features):
        return None
    if column := node.find(id):
        return column.vector()
    # An index without a name stands for the ids, unless it only repeats the features' own.
    if (theirs := pairing.as_ids(node.index())) is not None:
        own = features.index()
        own = np.arange(len(ours)) if own is None else own
        if not pairing.same_ids(own, theirs) or pairing.same_order(own, ours):
            return theirs
        if pairing.same_order(own, theirs):
            return None
        raise InputError(
            f"the index of {node.name} may hold ids, or the rows of {features.name} in another "
            f"order. Name it {id!r} if it holds the ids, or else put it in the features' order"
        )
    if isinstance(node, Column) and len(node.table.names()) > 1:
        raise InputError(f"there is no id column {id!r} to join on: {_nearby(node)}")
    return None


def _columns_holding(node: Node, values: Any, table: Table, *, copies: bool) -> list[str]:
    """Return the table's column that the labels or weights are, or are a namesake copy of."""
    if isinstance(node, Table):
        node = node.only_column()
    if not isinstance(node, Column):
        return []
    if node.table is table:
        return [node.key]
    name = match(node.key, table.names()) if copies else None
    if name is None:
        return []
    ours, theirs = np.asarray(table.column(name)), np.asarray(values)
    if "O" in (ours.dtype.kind, theirs.dtype.kind):
        ours, theirs = ours.astype(str), theirs.astype(str)
    same = np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == theirs.dtype.kind == "f")
    return [name] if same else []


def _root(node: Node) -> Node:
    return node if node.parent is None else _root(node.parent)
