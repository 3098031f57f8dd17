"""Estimate the mean silhouette, with an interval."""

from collections.abc import Mapping

import numpy as np

from dsil.api.options import MetricLike, Path, Seed, keywords_of, require_choice, seed_of
from dsil.api.request import Request
from dsil.engine import sampling
from dsil.engine.job import Job
from dsil.engine.runner import Runner
from dsil.engine.survey import survey
from dsil.errors import InputError
from dsil.results.estimate import Estimate


def estimate(
    X: object,
    labels: object,
    tolerance: float = 0.001,
    confidence: float = 0.95,
    random_state: Seed = None,
    *,
    average: str = "micro",
    metric: MetricLike | None = None,
    metric_params: Mapping[str, object] | None = None,
    scale: str | None = None,
    method: str = "exact",
    between: str = "nearest",
    noise: object = None,
    missing: str | None = None,
    sample_weight: object = None,
    columns: object = None,
    exclude: object = None,
    id: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    fill_absent: bool = False,
    storage_options: dict[str, object] | None = None,
    client: object = None,
    n_jobs: int | None = None,
    memory: int | str | None = None,
    scratch: Path | None = None,
    progress: bool | None = None,
    worker_timeout: float = 600,
    **metric_keywords: object,
) -> Estimate:
    """Estimate the mean silhouette from a sample of rows, each scored against all points.

    Parameters
    ----------
    X, labels
        As for `silhouette`, which also describes the keywords that are not listed here.
    tolerance : float
        Rows are drawn until the interval's half-width is at most this.
    confidence : float
        How often the interval should hold the exact score.
    random_state : int or NumPy generator, optional
    average : {"micro", "macro"}
        Estimate the mean over points, or the mean of the cluster means.
    """
    request = Request(keywords_of(locals()) | {"tolerance": None})  # it is the mean's, not a row's
    sampler = Sampling(request, tolerance, confidence, random_state, average)
    with request.start_job(X, labels) as (job, runner):
        return sampler.refine(job, runner, tolerance)


class Sampling:
    """The checked arguments of an estimate."""

    def __init__(
        self,
        request: Request,
        tolerance: float,
        confidence: float,
        random_state: Seed,
        average: str,
    ) -> None:
        require_choice("average", average, ["micro", "macro"])
        if not tolerance > 0:
            raise InputError(f"tolerance is {tolerance}; give a number above 0, such as 0.001")
        if not 0 < confidence < 1:
            raise InputError(f"confidence is {confidence}; give a share such as 0.95")
        if request.out is not None:
            raise InputError("an estimate has no per-point values to store; leave out out= (--out)")
        request.options.refuse("an estimate", "sample_size", "by", "reference")
        self.average, self.confidence = average, confidence
        self.random = np.random.default_rng(seed_of(random_state))

    def refine(self, job: Job, runner: Runner, tolerance: float) -> Estimate:
        settings = tolerance, self.confidence, self.average, self.random
        return sampling.estimate(survey(job, runner), runner, *settings)
