"""Open the features for `choose_k`: those that a pipeline's last step sees."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dsil.api.clusterers import read_whole
from dsil.api.estimators import Estimator, seeded_clone, weighing
from dsil.api.options import DEFAULTS, Options
from dsil.api.reading import Data
from dsil.api.request import Request
from dsil.engine.job import Job
from dsil.engine.runner import Runner
from dsil.errors import InputError, require
from dsil.inputs import load
from dsil.inputs.source import MemorySource, Rows

TAKE_ANY_COLUMNS = "ColumnTransformer", "FunctionTransformer", "OneHotEncoder", "OrdinalEncoder"
STAND_IN = "dsil stand-in"


@contextmanager
def start(
    request: Request, X: Any, steps: list[Estimator], seed: int | None, held: Callable[[Data], int]
) -> Iterator[tuple[Data, Job, Runner]]:
    """Yield the data after some steps, a job whose rows are those to cluster, and the runner."""
    if not steps:
        with request.start(X, [], held) as (data, runner):
            yield data, request.candidate(data, None, held(data)), runner
        return
    # The metric and the scaling are for what comes out of the steps.
    options = request.options
    reading = {name: getattr(options, name) for name in DEFAULTS}
    reading |= {"metric": "euclidean", "metric_params": None, "scale": None, "method": "exact"}
    as_given = None
    if _is_frame(X) and _chooses_columns(steps):
        # dsil's choice of columns does not apply, but it still finds the ids, weights and groups.
        add = X.assign if hasattr(X, "assign") else X.with_columns
        as_given, X = X[_wanted(list(X.columns), options)], add(**{STAND_IN: 0.0})
        reading |= {"columns": [STAND_IN], "exclude": None}
    elif _is_text(X):
        as_given, X = X, np.zeros((len(X), 1))

    with Request(reading).start(X, [], held) as (data, runner):
        job = request.candidate(data, None, held(data))
        kept = job.rows.labels.codes >= 0
        if as_given is None:
            values = read_whole(job, runner)
            kept &= _complete(values) | (options.missing is None)  # a step may fill the gaps
            rows = _with_names(values[kept], data)
        else:
            numbers = np.flatnonzero(kept) if data.numbers is None else data.numbers[kept]
            rows = require("sklearn.utils", "kmeans")._safe_indexing(as_given, numbers)
            data = replace(data, columns=None, columns_left_out=None)
        features = _through(steps, rows, seed, None if data.weights is None else data.weights[kept])
        if not kept.all():  # a row that is left out gets the values of another, which none reads
            features = features[(np.cumsum(kept) - 1).clip(0)]
        source = MemorySource(features, "the output of the pipeline's steps")
        after = f"after {', '.join(type(step).__name__ for step in steps)}"
        said = f"{data.features or 'X'} {after}"
        data = replace(data, source=source, schema=None, features=said)
        job = request.candidate(data, None, held(data))
        points = replace(job.rows, labels=job.rows.labels.without(~kept))
        yield data, replace(job, rows=points), runner


def _through(
    steps: list[Estimator], X: object, seed: int | None, weights: np.ndarray | None
) -> Rows:
    for step in steps:
        step = seeded_clone(step, seed)
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(X, **weighing(step, weights))
        else:
            X = step.fit(X, **weighing(step, weights)).transform(X)
    source = load(X, [], check_index=False).source
    return source.read(0, source.shape[0])


def _is_frame(X: object) -> bool:
    """Tell whether this is a data frame that scikit-learn takes, without importing its library."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(X).__mro__}
    return bool(kinds & {("pandas", "DataFrame"), ("polars", "DataFrame")})


def _is_text(X: Any) -> bool:
    """Tell whether this is a text for each row, as a vectorizer takes."""
    is_vector = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_vector and isinstance(next(iter(X), None), str)


def _chooses_columns(steps: list[Estimator]) -> bool:
    """Tell whether steps may pick or encode columns. scikit-learn's others take only numbers."""
    parts = [part for step in steps for part in (step, *step.get_params().values())]
    return any(
        kind.__name__ in TAKE_ANY_COLUMNS or not kind.__module__.startswith("sklearn.")
        for kind in (type(part) for part in parts if hasattr(part, "fit"))
    )


def _wanted(columns: list[object], options: Options) -> list[object]:
    """Return a frame's columns, less those that the call rules out or names as something else."""
    known = {str(column): column for column in columns}

    def named(choice: Any) -> list[object]:
        items = [str(item) for item in np.ravel(np.array(choice, object))]
        parts = ([item] if item in known else item.split(",") for item in items)
        names = [name if name in known else name.strip() for part in parts for name in part]
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"X has no column {unknown[0]!r}")
        return [known[name] for name in names]

    others = options.id, options.by, options.sample_weight
    barred = [known.get(name) for name in others if isinstance(name, str)]
    barred += [] if options.exclude is None else named(options.exclude)
    chosen = columns if options.columns is None else named(options.columns)
    return [column for column in chosen if column not in barred]


def _with_names(values: Rows, data: Data) -> object:
    """Return a table's numbers as a data frame, and an array's as they are."""
    if data.schema is None or not isinstance(values, np.ndarray):
        return values
    return require("pandas", "tables").DataFrame(values, columns=list(data.schema.names))


def _complete(values: Rows) -> np.ndarray:
    return ~np.isnan(abs(values).sum(axis=1))
