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
from dsil.inputs.source import MemorySource, Rows, stack
from dsil.metrics.base import Batch, Metric

TRAINING_ROWS, TRAINING_VALUES = 100_000, 10**7
SKLEARN = 100 * planning.MB
"""scikit-learn, and the parts of SciPy that it loads."""
FIT_COPIES, FIT_BYTES_PER_ROW = 2, 160
"""What one fit holds: copies of the sample, and its distances to trial centres."""


@dataclass(frozen=True, repr=False)
class _Space:
    """Where k-means runs. Its distances cancel far from the origin, and it takes no gaps."""

    metric: Metric
    origin: np.ndarray | None = None
    fill: np.ndarray | None = None

    def __call__(self, values: Rows) -> Rows:
        points = self.metric.as_points(values)
        points = points.astype(np.float32 if points.dtype == np.float32 else float, copy=False)
        if self.origin is None:
            return points
        points = points - self.origin
        np.copyto(points, self.fill, where=np.isnan(points))
        return points

    def fitted(self, values: Rows) -> "_Space":
        points = self(values)
        if not isinstance(points, np.ndarray):
            return self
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
    first = _Space(metric)(points.take(np.array([np.argmax(points.labels.codes >= 0)])))
    values = source.row_bytes // source.dtype.itemsize
    values = first.shape[1] if isinstance(first, np.ndarray) else values
    point_bytes = values * first.dtype.itemsize
    count = min(points.n, max(min(TRAINING_ROWS, TRAINING_VALUES // values), 20 * max(ks)))

    def demand(at_once: int) -> planning.Demand:
        fit = FIT_COPIES * point_bytes + FIT_BYTES_PER_ROW
        held = count * (point_bytes + at_once * fit) + 8 * first.shape[1] * sum(ks)
        held += SKLEARN * machine.remote  # the client's is among its own bytes
        sizes = source.shape[0], source.row_bytes, point_bytes + 4 * len(ks) + 32
        return planning.Demand(*sizes, held, client_bytes=job.client_bytes)

    roomy = planning.smallest_budget(demand(machine.threads), machine) <= machine.memory
    step = planning.size(demand(1), machine).batch_rows
    space, training = _training(points, metric, count, seed, point_bytes)
    shared = runner.share(training)
    rounds = [ks] if roomy else [[k] for k in ks]
    models = [
        model
        for some in rounds
        for model in runner.map("clustering", _fit, [(shared, k, seed) for k in some])
    ]
    del training, shared
    return list(np.hstack(over_rows(points, runner, partial(_predict, space, models), add, step)))


def sample_of(points: Points, count: int, random: np.random.Generator) -> np.ndarray:
    """Return the numbers of so many distinct rows that are not left out, in random order."""
    drawn = random.choice(points.n, count, replace=False)
    whole = points.n == len(points.labels.codes)
    return drawn if whole else np.flatnonzero(points.labels.codes >= 0)[drawn]


def _training(
    points: Points, metric: Metric, count: int, seed: int | None, point_bytes: int
) -> tuple[_Space, tuple[Rows, np.ndarray | None]]:
    drawn = sample_of(points, count, np.random.default_rng(seed))
    rows = np.sort(drawn)
    sample = MemorySource(retrying(points.source.take, rows))
    few = rows.searchsorted(drawn[: min(1000, 4 * planning.MB // point_bytes + 1)])
    space = _Space(metric).fitted(sample.take(few))
    step = 4 * planning.MB // point_bytes + 1  # a transform holds several copies of its rows
    values = stack([space(part) for part in sample.scan(0, count, step)])
    return space, (values, None if points.weights is None else points.weights[rows])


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
