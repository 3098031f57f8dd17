"""Estimate the mean silhouette, with an interval."""

from typing import Any

import numpy as np

from dsil.api.options import require_choice, seed_of
from dsil.api.request import Request
from dsil.engine import sampling
from dsil.engine.job import Job
from dsil.engine.runner import Runner
from dsil.engine.survey import survey
from dsil.errors import InputError
from dsil.results.estimate import Estimate


def estimate(
    X: Any,
    labels: Any,
    tolerance: float = 0.001,
    confidence: float = 0.95,
    random_state: Any = None,
    *,
    average: str = "micro",
    **options: Any,
) -> Estimate:
    """Estimate the mean silhouette from a sample of rows, each scored against all points.

    Parameters
    ----------
    X, labels, **options
        As for `silhouette`, without ``out`` and ``sample_size``.
    tolerance : float
        Rows are drawn until the interval's half-width is at most this.
    confidence : float
        How often the interval should hold the exact score.
    random_state : int or NumPy generator, optional
    average : {"micro", "macro"}
        Estimate the mean over points, or the mean of the cluster means.
    """
    request = Request(options)
    sampler = Sampling(request, tolerance, confidence, random_state, average)
    with request.start(X, [labels]) as (inputs, runner):
        return sampler.refine(request.job(inputs), runner, tolerance)


class Sampling:
    """The checked arguments of an estimate."""

    def __init__(
        self, request: Request, tolerance: float, confidence: float, random_state: Any, average: str
    ) -> None:
        require_choice("average", average, ["micro", "macro"])
        if not tolerance > 0:
            raise InputError(f"tolerance is {tolerance}; give a number above 0, such as 0.001")
        if not 0 < confidence < 1:
            raise InputError(f"confidence is {confidence}; give a share such as 0.95")
        if request.out is not None:
            raise InputError("an estimate has no per-point values to store; leave out out= (--out)")
        if request.options.sample_size is not None:
            raise InputError("an estimate draws its own sample; leave out sample_size")
        if request.options.by is not None or request.options.reference is not None:
            raise InputError(
                "an estimate takes no by= or reference=; use silhouette with tolerance="
            )
        self.average, self.confidence = average, confidence
        self.random = np.random.default_rng(seed_of(random_state))

    def refine(self, job: Job, runner: Runner, tolerance: float) -> Estimate:
        settings = tolerance, self.confidence, self.average, self.random
        return sampling.estimate(survey(job, runner), runner, *settings)
