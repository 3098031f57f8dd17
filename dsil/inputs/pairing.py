"""Pair the rows of labels and weights with those of the features: by position, or by id."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from dsil.errors import InputError, require
from dsil.inputs.guards import could_be_key
from dsil.inputs.nodes import Index, Node, is_a, option, text
from dsil.inputs.tables import Table

if TYPE_CHECKING:
    import pandas as pd

MOST_SHARED = 8
"""How many columns that two tables share are compared."""


def by_id(id: str, ours: Index, node: Node, features: Node) -> np.ndarray | None:
    """Return the row of `node` with the id of each row of the features; None if it has no ids."""
    if _same_rows(node, features):
        return None
    if column := node.find(id):
        return _join(ours, column.vector(), "id", node, features)
    # An index without a name stands for the ids, unless it only repeats the features' own.
    if (theirs := as_ids(node.index())) is not None:
        own = features.index()
        own, index = _comparable(np.arange(len(ours)) if own is None else own, theirs)
        if set(own) != set(index) or own.equals(_comparable(own, ours)[1]):
            return _join(ours, theirs, "id", node, features)
        if own.equals(index):
            return None
        raise InputError(
            f"the index of {node.name} may hold ids, or the rows of {features.name} in another "
            f"order. Name it {id!r} if it holds the ids, or else put it in the features' order"
        )
    if isinstance(node.parent, Table) and len(node.parent.names()) > 1:
        raise InputError(f"there is no id column {id!r} to join on: {node.nearby()}")
    return None


def by_position(
    nodes: Sequence[Node], joined: Sequence[np.ndarray | None], features: Node, square: bool
) -> list[np.ndarray | None]:
    """Return each node's order. Those not `joined` must agree with the features and each other."""
    orders = [
        _order(node, features, square) if order is None else order
        for node, order in zip(nodes, joined, strict=True)
    ]
    loose = [
        i for i, node in enumerate(nodes) if orders[i] is None and not _same_rows(node, features)
    ]
    if len(loose) > 1:
        first = max(loose, key=lambda i: _evidence(nodes[i]))
        for i in loose:
            orders[i] = None if i == first else _order(nodes[i], nodes[first], True)
    return orders


def _evidence(node: Node) -> tuple[bool, bool]:
    """Rank what a node tells of its rows: ids or other columns, or at least their numbers."""
    index, table = node.index(), node.row_table()
    beside = isinstance(table, Table) and len(table.names()) > 1
    return beside or (index is not None and not _counts(index)), index is not None


def _order(node: Node, features: Node, square: bool) -> np.ndarray | None:
    """Return the order that pairs an xarray array by its coordinate, or check that of the rows."""
    dim = node.dims[0] if node.dims and features.dims else None
    if dim in features.dims[1:] and not square:
        raise InputError(
            f"{features.name} has its points along {dim!r}, which is not its first dimension. "
            f"Transpose it, as with X.transpose({dim!r}, ...)"
        )
    if dim in features.dims and features.coordinate(dim) is not None:
        return by_coordinate(features.coordinate(dim), node.index(), dim, node, features)
    _check_order(node, features)
    return None


def by_coordinate(
    ours: "Index | None", theirs: "Index | None", dim: str, node: Node, features: Node
) -> np.ndarray | None:
    """Return the order that puts `node` on the features' coordinate; None if it needs none."""
    if ours is None or theirs is None:
        return None
    ours, theirs = _comparable(ours, theirs)
    if ours.equals(theirs):
        return None
    if ours.dtype.kind == theirs.dtype.kind == "f" and len(ours) == len(theirs) > 1:
        # Two programs round the same grid differently.
        ascending = np.sort(ours)
        if np.abs(ascending - np.sort(theirs)).max() < np.diff(ascending).min() / 20:
            return np.argsort(theirs)[np.argsort(np.argsort(ours))]
    return _join(ours, theirs, f"{dim} coordinate", node, features)


def check_length(length: int, node: Node, shape: tuple[int, int], features: Node) -> None:
    n, d = shape
    if length == n:
        return
    remedy = "Check that they describe the same points"
    if length == d:
        remedy = "If the points are its columns, transpose it"
    elif abs(length - n) == 1:
        remedy += ", and that a header is a word and not a number"
    raise InputError(f"{features.name} has {n:,} rows but {node.name} has {length:,}. {remedy}")


def _check_order(node: Node, features: Node) -> None:
    """Refuse to pair by position two inputs whose own ids show that their rows differ."""
    bare = any(side.parent is None and side.row_table() is None for side in (node, features))
    if bare or _same_rows(node, features):
        return
    doubt = None
    for our_name, ours, their_name, theirs in _keys(node, features):
        if len(ours) != len(theirs):
            continue
        counting = _counts(ours) or _counts(theirs)
        ours, theirs = _comparable(ours, theirs)
        if ours.equals(theirs):
            if not counting and ours.is_unique:
                return
        elif doubt is None and _disagree(ours, theirs, our_name, their_name):
            doubt = _reordered(our_name, ours, their_name, theirs, node, features)
    if doubt:
        raise doubt


def as_ids(index: "Index | None") -> np.ndarray | None:
    """Return an index as an array, or None for a data frame's default row numbers."""
    if index is None or (is_a(index, "pandas", "RangeIndex") and _is_default(index)):
        return None
    return _plain(index)


def _same_rows(node: Node, features: Node) -> bool:
    """Two parts of one container are in one order, unless each is a table of its own."""
    tables = node.row_table(), features.row_table()
    apart = None not in tables and tables[0] is not tables[1] and not node.dims
    return node.lineage()[-1] is features.lineage()[-1] and not apart


def _keys(node: Node, features: Node) -> Iterator[tuple[str, Index, str, Index]]:
    """Yield what may identify the rows on both sides, with its names; "" stands for an index."""
    sides = features, node
    indexes = [side.index() for side in sides]
    if indexes[0] is not None and indexes[1] is not None:
        yield "", indexes[0], "", indexes[1]
    tables = [table if isinstance(table := side.row_table(), Table) else None for side in sides]
    names = [[name for name in table.names() if name] if table else [] for table in tables]
    names[1] = [name for name in names[1] if name != node.key]

    def values(side: int, name: str) -> Index:
        table = tables[side]
        if not (name and table):
            return indexes[side]
        return table.numbers(name) if table.head(name).dtype.kind == "f" else table.column(name)

    def likely(side: int) -> list[str]:
        table, index = tables[side], indexes[side]
        columns = [name for name in names[side] if table and could_be_key(name, table.head(name))]
        return columns + [""] * (index is not None and not _counts(index))

    theirs, folded = likely(1), {name.casefold(): name for name in names[0]}
    shared = [(folded[name.casefold()], name) for name in names[1] if name.casefold() in folded]
    shared.sort(key=lambda pair: pair[1] not in theirs)
    others = product(likely(0), theirs) if theirs else ()
    for our, their in dict.fromkeys([*shared[:MOST_SHARED], *filter(any, others)]):
        yield our, values(0, our), their, values(1, their)


def _disagree(ours: "pd.Index", theirs: "pd.Index", our_name: str, their_name: str) -> bool:
    """Tell whether two unequal keys are one key in two orders, rather than two unrelated ones."""
    namesakes = our_name.casefold() == their_name.casefold()
    if not our_name and not their_name:
        if not (_counts(ours) or _counts(theirs)):
            return bool(ours.isin(theirs).any())
        # Fresh labels count their rows anew, and a frame that was filtered or split does not.
        counted, other = (ours, theirs) if _counts(ours) else (theirs, ours)
        return counted.isin(other).mean() >= 0.95 and not _in_order(other)
    if _counts(ours) and _counts(theirs):
        return False
    if ours.is_unique and theirs.is_unique:
        return ours.isin(theirs).mean() >= (0.1 if namesakes else 0.5)
    counts = ours.value_counts(), theirs.value_counts()
    return namesakes and bool(counts[0].eq(counts[1].reindex(counts[0].index)).mean() >= 0.9)


def _reordered(
    our_name: str, ours: "pd.Index", their_name: str, theirs: "pd.Index", node: Node, features: Node
) -> InputError:
    row = int(np.argmax((ours != theirs) & (ours == ours)))  # a gap equals nothing
    key = their_name or our_name
    remedy = "Put them in one order"
    if not key:
        remedy += ", as with second.loc[first.index], or pair them by position with .to_numpy()"
    elif ours.is_unique and our_name.casefold() in ("", key.casefold()):
        remedy += f", or join them with {option('id', key)}"
    elif ours.is_unique:
        remedy += f", or call both columns {our_name!r} and join with {option('id', our_name)}"
    return InputError(
        f"{features.name} and {node.name} have their rows in a different order, or different rows: "
        f"the {repr(key) if key else 'index'} of row {row} is {ours[row]} in one and {theirs[row]} "
        f"in the other. {remedy}"
    )


def _join(ours: Index, theirs: Index, what: str, node: Node, features: Node) -> np.ndarray:
    """Return, for each row of the features, the row of `node` that has the same key."""
    ours, theirs = _comparable(ours, theirs)
    sides = (ours, features.name), (theirs, node.name)
    for keys, place in sides:
        gaps = keys.to_frame().isna().any(axis=1).to_numpy()
        for wrong, fault in (gaps, "missing"), (keys.duplicated(), "repeated"):
            if wrong.any():
                row = int(np.argmax(wrong))
                raise InputError(
                    f"the {what} in row {row} of {place} is {fault} ({keys[row]}); "
                    f"a join needs one row per {what}"
                )
    for (keys, place), (others, elsewhere) in sides, sides[::-1]:
        if (lone := ~keys.isin(others)).any():
            raise InputError(
                f"{what} {keys[lone][0]} of {place} is not in {elsewhere} ({lone.sum():,} "
                "unmatched in all). Keep only the rows that are in both"
            )
    return theirs.get_indexer(ours)


def _is_default(index: "pd.RangeIndex") -> bool:
    return (index.start, index.step) == (0, 1)


def _plain(index: Index) -> np.ndarray:
    if np.ma.is_masked(index):
        return np.where(index.mask, np.array(None), index.data.astype(object))
    ids = np.asarray(index)
    return ids.astype(np.dtypes.StringDType()) if ids.dtype.kind == "S" else ids


def _comparable(ours: Index, theirs: Index) -> list["pd.Index"]:
    """Return pandas indexes of one kind: 7 in a Parquet file is "7" in another's obs_names."""
    pandas = require("pandas", "tables")
    if all(isinstance(index, pandas.MultiIndex) for index in (ours, theirs)):
        renamed = None in ours.names or set(ours.names) != set(theirs.names)
        return [ours, theirs if renamed else theirs.reorder_levels(ours.names)]
    if all(isinstance(index, pandas.RangeIndex) for index in (ours, theirs)):
        return [ours, theirs]
    made = [
        pandas.Index(ids.astype(object) if ids.dtype.kind == "T" else ids).infer_objects()
        for ids in map(_plain, (ours, theirs))
    ]
    if len({index.dtype == object for index in made}) > 1:
        return [index.map(text, na_action="ignore") for index in made]
    return made


def _numbers(index: Index) -> np.ndarray | None:
    """Return an index of integers, or of their spellings, as integers."""
    try:
        return np.asarray(index).astype(np.int64) if index.dtype.kind in "iuOUT" else None
    except (TypeError, ValueError, OverflowError):
        return None


def _counts(index: Index) -> bool:
    """Tell whether an index only numbers the rows, from 0 or as R does from 1."""
    if is_a(index, "pandas", "RangeIndex"):
        return index.start in (0, 1) and index.step == 1
    numbers = _numbers(index)
    return (
        numbers is not None
        and numbers[:1].tolist() in ([0], [1])
        and bool((np.diff(numbers) == 1).all())
    )


def _in_order(index: "pd.Index") -> bool:
    numbers = _numbers(index)
    return numbers is not None and bool((np.diff(numbers) >= 0).all())
