"""Open a call's data: the features and labels, and any groups, reference and sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np

from dsil.api.labelling import clusters_of, encoded
from dsil.api.options import Options, Seed, seed_of
from dsil.engine.job import Points
from dsil.engine.scheduling import memory_bytes
from dsil.errors import InputError, errors_in
from dsil.inputs import Inputs, load
from dsil.inputs.source import MemorySource, Source, stack
from dsil.labels import Labels, encode
from dsil.planning import INTERPRETER, MB

MAX_ROWS = 2**31 - 1
MAX_WEIGHT = 2.0**53

Skipped = set[tuple[str, str]] | None


@dataclass(frozen=True)
class Data(Inputs):
    """The rows to score, with all that their clusterings share."""

    groups: Labels | None = None
    reference: Points | None = None
    numbers: np.ndarray | None = None
    """Where the rows are a sample: their numbers in the user's data."""
    all_rows: int = 0
    """The number of rows in the user's data."""
    held_bytes: int = 0
    """What features that were read whole, or sampled, take of a budget that the user set."""


def read(X: object, labels: Sequence[object], options: Options) -> Data:
    budget = memory_bytes(options.memory)
    skipped = None if options.reference is None else set[tuple[str, str]]()
    like, reference = _reference(options, skipped)
    inputs = _load(X, labels, options.sample_weight, options, skipped, options.by, like)
    n, d = inputs.source.shape
    if like is not None and like.source.shape[1] != d:
        raise InputError(
            f"the new rows have {d} columns and the reference has {like.source.shape[1]}. "
            "Give both the same features"
        )
    data = Data(**vars(inputs), reference=reference, all_rows=n)
    if options.sample_size is not None:
        rows = _sample(n, options.sample_size, options.random_state)
        _require_room(len(rows), data.source, options.precomputed, budget)
        data = _subset(data, rows, options.precomputed)
    if options.by is not None:
        *clusterings, values = data.labels
        with errors_in("by= (--by)"):
            groups = encoded(encode(values, fractions=True), options, data.numbers)
        data = replace(data, labels=clusterings, groups=groups)
    if budget is not None:
        own = [data.source] if _is_path(X) or data.numbers is not None else []
        own += (
            [like.source] if like and options.reference and _is_path(options.reference[0]) else []
        )
        data = replace(data, held_bytes=sum(source.nbytes for source in own if source.resident))
    return data


def _is_path(X: object) -> bool:
    return isinstance(X, str | PathLike)


def _reference(options: Options, skipped: Skipped) -> tuple[Inputs | None, Points | None]:
    """Return the reference's columns, which the new rows must match, and its points."""
    if options.reference is None:
        return None, None
    X, labels, weights = (*options.reference, None)[:3]
    with errors_in("the reference"):
        inputs, name = _load(X, [labels], weights, options, skipped), options.sample_weight
        columns = (inputs.columns or []) + (inputs.columns_left_out or [])
        if weights is None and isinstance(name, str) and name in columns:  # it is no feature
            inputs = _load(X, [labels], name, options, set())
        clusters, _ = clusters_of(encoded(inputs.labels[0], options), options)
    return replace(inputs, labels=[]), Points(inputs.source, clusters, inputs.weights)


def _load(
    X: object,
    labels: Sequence[object],
    weights: object,
    options: Options,
    skipped: Skipped,
    groups: object = None,
    like: Inputs | None = None,
) -> Inputs:
    if not isinstance(options.use_rep, str | None):
        raise InputError(
            f"use_rep is {options.use_rep!r}; give one name. To rank several, use dsil.compare "
            "(dsil compare)"
        )
    inputs = load(
        X,
        labels,
        weights=weights,
        groups=groups,
        columns=options.columns,
        exclude=options.exclude,
        id=options.id,
        storage_options=options.storage_options,
        check_index=not options.like_sklearn,
        precomputed=options.precomputed,
        use_rep=options.use_rep,
        layer=options.layer,
        encoding=options.encoding,
        fill_absent=options.fill_absent,
        categories=options.choice.entry.takes_categories,
        like=like,
        ask_if_distances=options.metric is None and not options.like_sklearn,
        memory=memory_bytes(options.memory),
        skipped=skipped,
    )
    (n, d), name = inputs.source.shape, inputs.source.name
    if n > MAX_ROWS:
        raise InputError(f"{name} has {n:,} rows; dsil takes at most {MAX_ROWS:,}")
    if options.precomputed and n != d:
        raise InputError(f"a precomputed distance matrix is square, but {name} is {n} x {d}")
    if inputs.weights is not None:
        valid = (inputs.weights >= 1) & (inputs.weights <= MAX_WEIGHT)
        if not valid.all():
            raise InputError(
                f"the weight of row {valid.argmin()} is {inputs.weights[valid.argmin()]}. "
                "It says how often a row occurs, from 1 to 2^53: scale up, or leave the row out"
            )
    return inputs


def _sample(n: int, size: int, state: Seed) -> np.ndarray:
    """Return the rows that scikit-learn would draw, in ascending order."""
    rows = np.arange(n, dtype=np.int32)
    if state is None:  # scikit-learn draws from the global state, so np.random.seed counts
        np.random.shuffle(rows)  # noqa: NPY002
    elif hasattr(state, "shuffle"):
        state.shuffle(rows)
    else:
        np.random.RandomState(seed_of(state)).shuffle(rows)
    return np.sort(rows[:size]).astype(np.int64)


def _require_room(size: int, source: Source, square: bool, budget: int | None) -> None:
    nbytes = size * (size * source.dtype.itemsize if square else source.row_bytes)
    if budget is not None and 2 * nbytes > max(budget - INTERPRETER, MB):  # its pieces, and itself
        raise InputError(
            f"a sample of {size:,} rows is held in memory, and does not fit in the budget of "
            f"{budget // MB:,} MB. Draw fewer, or raise memory= (--memory)"
        )


def _subset(data: Data, rows: np.ndarray, square: bool) -> Data:
    source = data.source
    if square:
        step = max(1, 2**24 // source.row_bytes)
        values = stack(
            [source.take(rows[i : i + step])[:, rows] for i in range(0, len(rows), step)]
        )
    else:
        values = source.take(rows)
    return replace(
        data,
        source=MemorySource(values, source.name),
        labels=[labels[rows] for labels in data.labels],
        weights=None if data.weights is None else data.weights[rows],
        ids=None if data.ids is None else data.ids[rows],
        numbers=rows,
    )
