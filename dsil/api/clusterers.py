"""Get labels for each k from somebody else's clusterer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dsil import planning
from dsil.api.estimators import Estimator, labels_of, seeded_clone, weighing
from dsil.api.kmeans import kmeans
from dsil.api.request import Request
from dsil.engine.job import Job
from dsil.engine.runner import Runner
from dsil.engine.survey import fit_metric, inspected
from dsil.errors import InputError
from dsil.inputs.failures import retrying
from dsil.inputs.source import Rows
from dsil.metrics.catalog import Choice

COPIES = 4
"""Of the features: as read, as handed over, and two of the clusterer's own."""


@dataclass(frozen=True, repr=False)
class Clusterer:
    """A way to cluster: "kmeans", an estimator, a function (X, k) or a linkage matrix."""

    model: Estimator
    ks: list[int]
    seed: int | None
    request: Request

    def __post_init__(self) -> None:
        precomputed = self.request.options.precomputed
        if getattr(self.model, "metric", None) == "precomputed" and not precomputed:
            raise InputError(
                f"{type(self.model).__name__} with metric='precomputed' takes distances, but X is "
                f"scored as features, under {self.request.choice.name}. Leave out the estimator's "
                "metric, or give the distances as X and name no other metric"
            )
        if isinstance(self.model, str) and (self.model != "kmeans" or precomputed):
            raise InputError(
                f"cannot cluster with {self.model!r} here. Give 'kmeans' (for features), an "
                "estimator, a function (X, k) -> labels or a linkage matrix"
            )

    @property
    def reads_features(self) -> bool:
        return isinstance(self.model, str) or hasattr(self.model, "fit") or callable(self.model)

    def cluster(self, job: Job, runner: Runner) -> tuple[Job, dict[int, np.ndarray | None]]:
        """Return a job less its rows with gaps, and k -> labels; None if there are too few rows."""
        if not self.reads_features:
            return job, dict.fromkeys(self.ks) | self._cut(job.rows.source.shape[0])
        points, findings = inspected(job.rows, job, runner)
        job, kept = replace(job, rows=points), points.labels.codes >= 0
        ks = [k for k in self.ks if k <= points.n]
        if not ks:
            found = []
        elif isinstance(self.model, str):
            found = kmeans(job, fit_metric(job, points, findings, runner), ks, self.seed, runner)
        else:
            if self._takes_points(job):
                metric = fit_metric(job, points, findings, runner)
                X = _filled(metric.as_points(read_whole(job, runner)[kept]))
            else:
                scaled = job.choice.scale is not None and not job.choice.entry.takes_categories
                X = self._scaled(job, runner) if scaled else read_whole(job, runner)
                X = X[kept][:, kept] if self.request.options.precomputed else X[kept]
            weights = None if points.weights is None else points.weights[kept]
            found = [self._apply(X, k, weights) for k in ks]
        labels = {k: _spread(values, kept) for k, values in zip(ks, found, strict=True)}
        return job, dict.fromkeys(self.ks) | labels

    def _takes_points(self, job: Job) -> bool:
        """Tell whether the rows as read would mislead, being in mixed units or codes."""
        coded = job.schema is not None and "category" in job.schema.kinds
        counts_mismatches = getattr(self.model, "metric", None) == job.choice.name == "hamming"
        return job.choice.name == "gower" or (coded and not counts_mismatches)

    def _scaled(self, job: Job, runner: Runner) -> Rows:
        """Return the rows as a callable metric would see them: scaled, and nothing more."""
        job = replace(job, choice=Choice.of(math.dist, {}, job.choice.scale))
        metric = fit_metric(job, *inspected(job.rows, job, runner), runner)
        return metric.transform(read_whole(job, runner))

    def _apply(self, X: Rows, k: int, weights: np.ndarray | None) -> np.ndarray:
        if not hasattr(self.model, "fit"):
            return np.asarray(self.model(X, k))
        model = seeded_clone(self.model, self.seed)
        settings = model.get_params()
        counts = [
            setting
            for name in ("n_components", "n_clusters")
            for setting in settings
            if setting.rpartition("__")[2] == name
        ]
        if not counts:
            raise InputError(
                f"{type(model).__name__} has no n_clusters or n_components to set. Pass a function "
                "(X, k) -> labels, or use dsil.compare"
            )
        model.set_params(**{counts[-1]: k})
        if hasattr(model, "fit_predict"):
            return np.asarray(model.fit_predict(X, **weighing(model, weights)))
        return labels_of(model.fit(X, **weighing(model, weights)), X)

    def _cut(self, n: int) -> dict[int, np.ndarray]:
        from scipy.cluster import hierarchy

        linkage = np.asarray(self.model, float) if np.shape(self.model) == (n - 1, 4) else None
        if linkage is None or not hierarchy.is_valid_linkage(linkage):
            raise InputError(f"the clusterer is not a SciPy linkage matrix of these {n} rows")
        return {k: hierarchy.fcluster(linkage, k, "maxclust") for k in self.ks if k <= n}


def read_whole(job: Job, runner: Runner) -> Rows:
    """Return all rows of a job, if a budget that the user set has room for an estimator's work."""
    source, n = job.rows.source, job.rows.source.shape[0]
    if (budget := runner.resources.memory) is not None:
        held = job.client_bytes + COPIES * source.nbytes
        demand = planning.Demand(n, source.row_bytes, source.row_bytes, client_bytes=held)
        try:
            planning.size(demand, planning.Machine(budget, 1))
        except InputError as error:
            raise InputError(
                f"{error}, since this clusterer takes all rows at once. 'kmeans' does not"
            ) from None
    return retrying(source.read, 0, n)


def _filled(points: Rows) -> Rows:
    """Put each gap at its column's mean, as for k-means: few clusterers take gaps."""
    if not isinstance(points, np.ndarray) or not (gaps := np.isnan(points)).any():
        return points
    return np.where(gaps, np.ma.masked_array(points, gaps).mean(axis=0).filled(0), points)


def _spread(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return a label for each row, from those of the rows kept; the others are missing."""
    if labels.shape != (count := int(kept.sum()),):
        raise InputError(f"the clusterer gave labels of shape {labels.shape}, not {(count,)}")
    if count == len(kept):
        return labels
    spread = np.ma.masked_all(len(kept), labels.dtype)
    spread[kept] = labels
    return spread
