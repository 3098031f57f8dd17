"""From the user's arguments to features, labels, weights and ids that belong together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, TypeGuard

import numpy as np

from dsil.errors import InputError
from dsil.grid import Grid
from dsil.inputs import guards, pairing, rasters
from dsil.inputs.arrays import Array, unboxed, unmasked
from dsil.inputs.choices import Choice
from dsil.inputs.derived import CondensedSource
from dsil.inputs.fields import Field, schema_of
from dsil.inputs.formats import Files, NoSuchPathError, UserPath
from dsil.inputs.labelled import representation
from dsil.inputs.memmaps import MemmapSource
from dsil.inputs.nodes import Node, texts
from dsil.inputs.objects import as_node
from dsil.inputs.reference import Reference
from dsil.inputs.schema import Schema
from dsil.inputs.selection import Selection, Selector
from dsil.inputs.settings import Settings, require_room, settings, skip
from dsil.inputs.source import MemorySource, Source
from dsil.inputs.tables import Cells, Column, Table
from dsil.labels import Values


@dataclass(frozen=True)
class Inputs:
    """The features, and what goes with each of their rows.

    Attributes
    ----------
    labels : list of (n,) arrays, perhaps masked, or pandas Categoricals
    weights : (n,) float64, with values not yet checked
    ids : (n,), or None where rows have only their numbers
    columns, columns_left_out : names, or ranges such as "0:30"; None when there is nothing to say
    features : which array of a container is scored, such as "obsm/X_pca"
    schema : the columns of a table
    grid : the cells of a raster
    fields, headings : the columns that new rows must match, when these are their reference
    """

    source: Source
    labels: list[Values]
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None
    columns: list[str] | None = None
    columns_left_out: list[str] | None = None
    features: str | None = None
    schema: Schema | None = None
    grid: Grid | None = None
    fields: Sequence[Field] = ()
    headings: Sequence[str] = ()


def load(
    X: object,
    labels: Sequence[object],
    *,
    groups: object = None,
    weights: object = None,
    columns: Choice = None,
    exclude: Choice = None,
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
    skipped: set[tuple[str, str]] | None = None,
) -> Inputs:
    """Open the features, and read each set of labels and the weights in the features' row order.

    Parameters
    ----------
    groups : read as labels are, and returned as the last of them
    check_index : False reads as scikit-learn does: rows pair by position, and every column of a
        table is a feature unless it is named as something else
    categories : whether text and categories are features, as codes
    like : a reference, whose columns and codes these features take
    ask_if_distances : whether to stop at features that look like a distance matrix
    memory : the bytes that this process may take
    skipped : shared by a reference and its new rows; it gathers the options that one cannot use
    """
    with _using(Settings(encoding, fill_absent, memory, skipped)):
        files = Files(storage_options)
        given = files.open(X) if _is_path(X) else as_node(X, "X").sole()
        features = representation(given, use_rep, layer)
        path = "/".join(node.key for node in features.lineage()[-2::-1])
        entries = [("labels", entry) for entry in labels]
        entries += [("groups", groups)] * (groups is not None)
        count = len(entries)
        entries += [("weights", weights)] * (weights is not None)
        nodes = [_companion(entry, role, features, files, id) for role, entry in entries]
        id, id_column = (None, None) if id is None else _id_column(id, features, nodes)
        borrowed = id_column is not None and id_column.lineage()[-1] is not features.lineage()[-1]
        reserved = [node.key for node in (*nodes, id_column) if node and node.parent is features]
        if grid := rasters.grid_of(features, nodes):
            nodes = [rasters.values_on(grid, node, features) for node in nodes]
            id_column = id_column and rasters.values_on(grid, id_column, features)
            features = rasters.features_on(grid, features)

        index = features.index() if id_column is None else id_column.vector()
        vectors = [node.labels() if i < count else _weights(node) for i, node in enumerate(nodes)]
        orders: list[np.ndarray | None] = [None] * len(nodes)
        if id and index is not None:
            holder = id_column if id_column and borrowed else features
            orders = [pairing.by_id(id, index, node, holder) for node in nodes]
        if check_index:
            orders = pairing.by_position(nodes, orders, features, precomputed)
        for i, order in enumerate(orders):
            vectors[i] = vectors[i] if order is None else vectors[i][order]

        model = Reference(like.fields, like.headings) if like else None
        guarded = check_index and not precomputed
        selector = Selector(columns, exclude, not check_index, guarded, categories, model)
        named = [(node.key, values) for node, values in zip(nodes, vectors, strict=True)]
        chosen = _select(selector, features, reserved, named, precomputed)
        source = chosen.source

        n, d = source.shape
        if not n or not d:
            raise InputError(f"{source.name} has {n} rows and {d} columns to use; there is no data")
        for node, values in zip(nodes, vectors, strict=True):
            pairing.check_length(len(values), node, source.shape, features)
        if id_column is not None and index is not None:
            pairing.check_length(len(index), id_column, source.shape, features)
        if ask_if_distances:
            guards.refuse_distances(source)
        if index is None and nodes and check_index:  # as for an embedding, with a column of `obs`
            index = nodes[0].index()
    return Inputs(
        source=source,
        labels=vectors[:count],
        weights=None if weights is None else vectors[-1],
        ids=pairing.as_ids(index) if index is not None and len(index) == n else None,
        columns=chosen.used,
        columns_left_out=chosen.left_out,
        features=path or None,
        schema=schema_of(chosen.fields) if chosen.fields else None,
        grid=grid if grid and len(grid.shape) > 1 else None,
        fields=chosen.fields,
        headings=chosen.headings,
    )


def label_columns(
    path: UserPath,
    *,
    id: str | None = None,
    encoding: str | None = None,
    storage_options: dict[str, Any] | None = None,
) -> dict[str, str]:
    """Return the path to each column of a file, but for its ids; nothing if it is not a table."""
    with _using(Settings(encoding)):
        try:
            table = Files(storage_options).open(path)
        except NoSuchPathError:
            return {}
        if not isinstance(table, Table):
            return {}
        ids = {*table.index_names, id and table.spelled(id)}
        names = [name for name in table.names() if name not in ids]
        return {name: f"{path}/{name}" for name in names if not _never_repeats(table.head(name))}


@contextmanager
def _using(chosen: Settings) -> Iterator[None]:
    token = settings.set(chosen)
    try:
        yield
    finally:
        settings.reset(token)


def _is_path(X: object) -> TypeGuard[UserPath | Sequence[UserPath]]:
    paths = X if isinstance(X, list | tuple) and X else [X]
    return all(isinstance(path, str | PathLike) for path in paths)


def _never_repeats(head: Values) -> bool:
    return head.ndim != 1 or len(set(texts(head))) == len(head)


def _companion(entry: object, role: str, features: Node, files: Files, id: str | None) -> Node:
    """Open labels or weights. A name beside the features wins over a file of that name."""
    node: Node | None
    if not isinstance(entry, str | PathLike):
        node = as_node(entry, role)
    elif not isinstance(entry, str) or (node := features.find(entry)) is None:
        try:
            node = files.open(entry)
        except NoSuchPathError as error:
            bare = isinstance(entry, str) and not set(entry) & set("./\\")
            if features.parent is not None or features.names():
                cause = f"there is no {entry!r}" if bare else error
                raise InputError(
                    f"the {role} are not there: {cause}; {features.nearby()}"
                ) from None
            if bare:
                raise InputError(
                    f"the {role} are given as the name {entry!r}, but {features.name} is an array "
                    "and has no named columns. Give the values, or the table that holds both"
                ) from None
            raise
    return node.only_column(id) if isinstance(node, Table) else node


def _weights(node: Node) -> np.ndarray:
    values = node.weights()
    values = unboxed(values if isinstance(values, np.ndarray) else np.asarray(values))
    if values.dtype.kind not in "biuf":
        raise InputError(f"the weights in {node.name} are not all numbers; give a count per row")
    return unmasked(values).astype(np.float64)


def _id_column(id: str, features: Node, nodes: Sequence[Node]) -> tuple[str | None, Node | None]:
    """Return the id to join on, and its column unless the features' index stands in for it.

    A bare array is taken to be in the order of the first labels that have the column.
    """
    if column := features.find(id):
        return id, column
    theirs = next(filter(None, (node.find(id) for node in nodes)), None)
    if theirs and pairing.as_ids(features.index()) is not None:
        return id, None
    if theirs and not isinstance(features.row_table(), Table):
        return id, theirs
    skip("id", id, InputError(f"there is no id column {id!r}: {features.nearby()}"))
    return None, None


def _select(
    selector: Selector,
    features: Node,
    reserved: Sequence[str],
    named: Sequence[tuple[str, Values]],
    precomputed: bool,
) -> Selection:
    """Return the features' columns, with condensed distances as their square matrix."""
    if precomputed and isinstance(features, Column):
        features, selector = features.table, replace(selector, columns=[features.key])
    if precomputed and isinstance(features, Array) and len(features.shape) == 1:
        features = Array(features.read()[:, None], features.name)
    if selector.categories and isinstance(features, Array) and _holds_text(features):
        features = Cells(features.read(), features.name)
    if isinstance(features, Table):
        chosen = selector.from_table(features, reserved, named)
    else:
        chosen = selector.from_array(features.source(), features)
    source = chosen.source
    if not precomputed or source.shape[1] > 1:
        return chosen
    if not isinstance(source, MemmapSource):
        require_room(source.name, source.nbytes, "a square matrix in Zarr")
        source = MemorySource(source.read(0, source.shape[0]), source.name)
    return Selection(CondensedSource(source))


def _holds_text(array: Array) -> bool:
    is_text = len(array.shape) == 2 and array.values.dtype.kind in "OSUT"
    return is_text and unboxed(array.read()).dtype.kind in "OSUT"
