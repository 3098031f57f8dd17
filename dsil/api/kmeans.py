"""scikit-learn's k-means in a metric's geometry: fitted on a sample, and applied out of core."""

from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from dsil import planning
from dsil.api.estimators import Estimator
from dsil.engine.job import Job, Points
from dsil.engine.runner import Runner
from dsil.engine.staging import over_rows
from dsil.errors import require
from dsil.inputs.failures import retrying
from dsil.inputs.source import Rows, Source
from dsil.metrics.base import Batch, Metric
from dsil.metrics.catalog import Choice

TRAINING_ROWS, TRAINING_VALUES = 100_000, 10**7
PIECE_VALUES = 2**19
SKLEARN = 130 * planning.MB
"""scikit-learn, and the parts of SciPy that it loads."""
FIT_COPIES, FIT_BYTES_PER_ROW = 2, 160
"""What one fit holds: copies of the sample, and its distances to trial centres."""


@dataclass(frozen=True, repr=False)
class _Space:
    """Where k-means runs. Its distances cancel far from the origin, and it takes no gaps."""

    metric: Metric
    origin: np.ndarray | None = None
    fill: np.ndarray | float = 0

    def __call__(self, values: Rows) -> Rows:
        points = self.metric.as_points(values)
        points = points.astype(np.float32 if points.dtype == np.float32 else float, copy=False)
        return points if self.origin is None else self.centred(points)

    def centred(self, points: np.ndarray) -> np.ndarray:
        points = points - self.origin
        np.copyto(points, self.fill, where=np.isnan(points))
        return points

    def about(self, points: np.ndarray) -> "_Space":
        """Return the space with its origin at the median of some points, and gaps at their mean."""
        known = np.ma.masked_invalid(points)
        origin = np.ma.median(known, axis=0).filled(0).astype(points.dtype)
        fill = (known - origin).mean(axis=0).filled(0).astype(points.dtype)
        return replace(self, origin=origin, fill=fill)


def kmeans(
    job: Job, metric: Metric, ks: list[int], seed: int | None, runner: Runner
) -> list[np.ndarray]:
    """Return the labels of a job's rows for each k. They do not depend on memory or workers."""
    require("sklearn.cluster", "kmeans")
    points, source, machine = job.rows, job.rows.source, runner.machine
    n, first = source.shape[0], _Space(metric)(points.take(points.labels.first_rows()))
    values = first.shape[1] if isinstance(first, np.ndarray) else _values_per_row(source)
    count = min(points.n, max(_training_rows(values), 20 * max(ks)))
    point_bytes = values * first.dtype.itemsize

    def demand(at_once: int, client_bytes: int) -> planning.Demand:
        held = _fitting_bytes(count, point_bytes, at_once) + 8 * first.shape[1] * sum(ks)
        working = point_bytes + 4 * len(ks) + 32
        held += SKLEARN if machine.remote else 0
        return planning.Demand(n, source.row_bytes, working, held, client_bytes=client_bytes)

    labels = 0 if runner.resources.memory is None else labelling_bytes(n, len(ks))
    step = planning.size(demand(1, labels), machine).batch_rows
    crowded = demand(machine.threads, labels + source.nbytes * source.resident)
    roomy = planning.smallest_budget(crowded, machine) <= machine.memory
    space, training = _training(points, _Space(metric), first, count, seed)
    shared = runner.share(training)
    rounds = [ks] if roomy else [[k] for k in ks]
    models = [
        model
        for some in rounds
        for model in runner.map("clustering", _fit, [(shared, k, seed) for k in some])
    ]
    del training, shared
    return list(np.hstack(over_rows(points, runner, partial(_predict, space, models), add, step)))


def training_bytes(source: Source, choice: Choice) -> int:
    """Return about the least memory in which k-means can be fitted."""
    values = _values_per_row(source)
    as_stored = choice.name == "euclidean" and choice.scale is None and source.dtype == np.float32
    rows = min(source.shape[0], _training_rows(values))
    return _fitting_bytes(rows, values * (4 if as_stored else 8), 1)


def labelling_bytes(n: int, count: int) -> int:
    """Return the client's memory for scikit-learn, and for `count` labellings of n rows."""
    return SKLEARN + 8 * n * count


def sample_of(points: Points, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the numbers of so many distinct rows that are not left out, in random order."""
    drawn = random.choice(points.n, count, replace=False)
    whole = points.n == len(points.labels.codes)
    return drawn if whole else np.flatnonzero(points.labels.codes >= 0)[drawn]


def _values_per_row(source: Source) -> int:
    return source.row_bytes // source.dtype.itemsize


def _training_rows(values: int) -> int:
    return min(TRAINING_ROWS, TRAINING_VALUES // values)


def _fitting_bytes(rows: int, row_bytes: int, at_once: int) -> int:
    return rows * (row_bytes + at_once * (FIT_COPIES * row_bytes + FIT_BYTES_PER_ROW))


def _training(
    points: Points, space: _Space, first: Rows, count: int, seed: int | None
) -> tuple[_Space, tuple[Rows, np.ndarray | None]]:
    """Return the space, and a sample in it with its weights. `first` shows what a point is like."""
    random = np.random.default_rng(seed)
    rows = np.sort(sample_of(points, count, random))
    weights = None if points.weights is None else points.weights[rows]
    if not isinstance(first, np.ndarray):
        return space, (space(points.take(rows)), weights)
    values = np.empty((count, first.shape[1]), first.dtype)
    step = PIECE_VALUES // max(first.shape[1], points.source.shape[1]) + 1
    pieces = [slice(start, start + step) for start in range(0, count, step)]
    for piece in pieces:
        values[piece] = space(retrying(points.source.take, rows[piece]))
    space = space.about(values[random.permutation(count)[: min(1000, step)]])
    for piece in pieces:
        values[piece] = space.centred(values[piece])
    return space, (values, weights)


def _fit(training: tuple[Rows, np.ndarray | None], k: int, seed: int | None) -> Estimator:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    values, weights = training
    with threadpool_limits(1, "openmp"):  # which also makes the result repeatable
        model = KMeans(k, n_init=3, random_state=seed).fit(values, sample_weight=weights)
    del model.labels_
    return model


def _predict(space: _Space, models: list[Estimator], batch: Batch) -> list[np.ndarray]:
    from threadpoolctl import threadpool_limits

    values = space(batch.values)
    with threadpool_limits(1, "openmp"):
        return [np.array([model.predict(values) for model in models])]
