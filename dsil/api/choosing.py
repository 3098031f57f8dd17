"""Compare clusterings, and choose the number of clusters."""

import hashlib
import math
import re
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from dsil.api.clusterers import cluster
from dsil.api.estimating import Sampling
from dsil.api.options import require_choice, seed_of
from dsil.api.request import Request
from dsil.engine.job import Job
from dsil.engine.run import run
from dsil.engine.runner import Runner
from dsil.errors import InputError, NoSilhouetteError
from dsil.inputs import Inputs
from dsil.results.comparison import Comparison

DOUBT = 1.5
"""A candidate drops out only if it loses even with every interval this much wider."""


def compare(
    X: Any,
    labels: Any,
    *,
    average: str = "micro",
    tolerance: float | None = None,
    confidence: float = 0.95,
    random_state: Any = None,
    **options: Any,
) -> Comparison:
    """Score several clusterings of the same rows.

    Parameters
    ----------
    X, **options
        As for `silhouette`. ``out`` is a folder that gets a result store per candidate.
    labels : mapping of name to labels, (n, m) array or data frame, or list of names or arrays
    average : {"micro", "macro"}
        Rank by the mean over points, or by the mean of the cluster means.
    tolerance, confidence, random_state
        With a tolerance the scores are estimates, as from `estimate`. Only candidates that could
        still win are refined to it.
    """
    candidates = _named(labels)
    contest = _Contest(options, average, tolerance, confidence, random_state)
    with contest.request.start(X, list(candidates.values())) as (inputs, runner):
        return contest.run(dict(zip(candidates, inputs.labels, strict=True)), inputs, runner)


def choose_k(
    X: Any,
    ks: Iterable[int] = range(2, 11),
    clusterer: Any = "kmeans",
    *,
    average: str = "micro",
    tolerance: float | None = None,
    confidence: float = 0.95,
    random_state: Any = 0,
    **options: Any,
) -> Comparison:
    """Cluster for each k, and compare the clusterings.

    Parameters
    ----------
    ks : iterable of int
    clusterer : "kmeans", estimator, function ``(X, k) -> labels``, or SciPy linkage matrix
        ``"kmeans"`` is scikit-learn's, fitted on at most 100,000 rows, and works out of core.
    X, average, tolerance, confidence, random_state, **options
        As for `compare`. `random_state` also seeds the clusterer.
    """
    ks = list(dict.fromkeys(ks)) if isinstance(ks, Iterable) else []
    if not ks or not all(isinstance(k, int | np.integer) and k >= 1 for k in ks):
        raise InputError("give the numbers of clusters to try, such as range(2, 21)")
    seed = seed_of(random_state)
    contest = _Contest(options, average, tolerance, confidence, seed)
    with contest.request.start(X, []) as (inputs, runner):
        candidates = cluster(clusterer, [int(k) for k in ks], seed, contest.request, inputs, runner)
        return contest.run(candidates, inputs, runner)


class _Contest:
    def __init__(
        self,
        options: dict[str, Any],
        average: str,
        tolerance: float | None,
        confidence: float,
        seed: Any,
    ) -> None:
        require_choice("average", average, ["micro", "macro"])
        self.request = Request({**options, "random_state": seed})
        self.average, self.tolerance = average, tolerance
        if tolerance is not None:
            self.sampling = Sampling(self.request, tolerance, confidence, seed, average)

    def run(self, labels: dict[Any, Any], inputs: Inputs, runner: Runner) -> Comparison:
        jobs: dict[Hashable, Job] = {}
        results: dict[Hashable, Any] = {}
        unscored: dict[Hashable, str] = {}
        if self.request.out is not None and len(set(map(str, labels))) < len(labels):
            raise InputError("two candidates' names are the same as text; rename one")
        for name, values in labels.items():  # all are checked before any is scored
            try:
                if values is None:
                    unscored[name] = "more clusters than points"
                else:
                    jobs[name] = self.request.candidate(inputs, values)
                    self._out(name)
            except InputError as error:
                raise InputError(f"candidate {name!r}: {error}") from None
        self.request.require_noise(jobs.values())
        for name, job in jobs.items():
            try:
                results[name] = self._score(name, job, runner)
            except NoSilhouetteError as error:
                unscored[name] = error.reason
        if not results:
            raise InputError(f"none of the candidates has a silhouette: {unscored}")
        if self.tolerance is not None:
            self._refine(results, jobs, runner, self.tolerance)
        return Comparison(labels, results, unscored, self.average)

    def _score(self, name: Hashable, job: Job, runner: Runner) -> Any:
        if self.tolerance is not None:
            return self.sampling.refine(job, runner, math.inf)
        return run(job, runner, self._out(name), self.request.options.overwrite)

    def _refine(
        self, results: dict[Any, Any], jobs: dict[Any, Job], runner: Runner, tolerance: float
    ) -> None:
        """Estimate again, to the tolerance, those that could still win; the likeliest first."""
        for name in sorted(results, key=lambda name: -results[name].score):
            rough = results[name]
            bar = max(e.score - DOUBT * (e.score - e.low) for e in results.values())
            reach = rough.high - rough.score
            if (
                rough.score + DOUBT * reach >= bar
                and max(reach, rough.score - rough.low) > tolerance
            ):
                results[name] = self.sampling.refine(jobs[name], runner, tolerance)

    def _out(self, name: Hashable) -> Any:
        """Return a candidate's own store. A name that is no plain file name gets a hash as well."""
        if self.request.out is None:
            return None
        from dsil.storage.store import require_folder, require_ours

        plain = re.sub(r"[^a-z0-9_=-]", "_", str(name).lower())[:60]
        if plain != str(name) or not plain:
            plain += "-" + hashlib.sha256(str(name).encode()).hexdigest()[:8]
        out = self.request.out / f"{plain}.zarr"
        require_folder(self.request.out)
        require_ours(out)
        return out


def _named(labels: Any) -> dict[Any, Any]:
    if isinstance(labels, Mapping):
        named = dict(labels)
    elif hasattr(labels, "columns"):
        named = {name: labels[name] for name in labels.columns}
    elif isinstance(labels, list | tuple) and all(isinstance(x, str | PathLike) for x in labels):
        named = {str(name): name for name in labels}
    elif isinstance(labels, list | tuple) and all(getattr(x, "ndim", 0) == 1 for x in labels):
        named = dict(enumerate(labels))
    else:
        table = labels if hasattr(labels, "ndim") else np.array(labels, object)
        if table.ndim != 2:
            raise InputError(
                "give the candidates as {name: labels}, or as one column each of a table"
            )
        named = {column: table[:, column] for column in range(table.shape[1])}
    if not named:
        raise InputError("there are no candidates to compare")
    return {name.item() if isinstance(name, np.generic) else name: v for name, v in named.items()}
