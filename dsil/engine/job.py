"""A job as asked for, and the same job once its data has been examined."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any
from uuid import uuid4

import numpy as np

from dsil.engine.session import Session
from dsil.engine.stages import InputStage
from dsil.engine.staging import Reordered, ranges, reading_size
from dsil.engine.survey import Findings, Survey
from dsil.engine.tasks import Call
from dsil.errors import InputError, NoSilhouetteError
from dsil.inputs.failures import retrying
from dsil.inputs.source import Rows, Source
from dsil.labels import Labels
from dsil.metrics import precomputed
from dsil.metrics.base import Batch, Metric
from dsil.metrics.catalog import Choice
from dsil.metrics.facts import Facts
from dsil.metrics.transforms import dense
from dsil.results.result import About


@dataclass(frozen=True, repr=False)
class Job:
    """Everything that decides the values. Noise and missing labels already have the code -1."""

    source: Source
    labels: Labels
    choice: Choice
    about: About
    weights: np.ndarray | None = None
    ids: np.ndarray | None = None
    drop_missing: bool = False
    require_symmetry: bool = True
    row_numbers: np.ndarray | None = None
    """Where the rows are a sample: their numbers in the user's data."""

    def row(self, index: Any) -> int:
        """Return the number by which the user knows a row."""
        return int(index if self.row_numbers is None else self.row_numbers[index])

    def take(self, rows: np.ndarray) -> Rows:
        """Read a few rows, in any order, on the client."""
        return retrying(Reordered(self.source, rows).read, 0, len(rows))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cluster."""
        return np.bincount(self.labels.codes + 1)[1:]

    @cached_property
    def totals(self) -> np.ndarray:
        """The weight of each cluster."""
        if self.weights is None:
            return self.sizes.astype(float)
        return np.bincount(self.labels.codes + 1, self.weights)[1:]

    def require_clusters(self) -> None:
        k, points = len(self.sizes), self.totals.sum()
        if not 2 <= k <= points - 1:
            dropped = " that are left" if self.labels.codes.min() < 0 else ""
            raise NoSilhouetteError(
                f"Number of labels is {k}, for the {points:,.0f} points{dropped}. Valid values "
                "are 2 to n_samples - 1 (inclusive): a silhouette needs two clusters, and one "
                "with two points",
                "fewer than two clusters" if k < 2 else "every point is its own cluster",
            )


@dataclass(frozen=True, repr=False)
class Examined:
    """A job whose rows have all passed the survey."""

    job: Job
    findings: Findings
    session: Session

    @classmethod
    def of(cls, job: Job, session: Session, *, hashing: bool = False) -> "Examined":
        job.require_clusters()
        kept, entry = job.labels.codes >= 0, job.choice.entry
        findings = Survey(job.choice, kept, hashing, job.row_numbers).run(job.source, session)
        if len(findings.with_nan) and not entry.takes_nan:
            if not job.drop_missing:
                raise InputError(
                    f"row {job.row(findings.with_nan[0])} of the features has a missing value "
                    f"(NaN); {len(findings.with_nan):,} row(s) in all. Fill them in, or leave "
                    "them out with missing='drop' (--missing drop)"
                )
            about = replace(job.about, n_missing=job.about.n_missing + len(findings.with_nan))
            job = replace(job, labels=job.labels.without(findings.with_nan), about=about)
            job.require_clusters()
        if entry.oddity is not None:
            count = len(findings.odd) if job.weights is None else job.weights[findings.odd].sum()
            if count > entry.oddity.allowed:
                raise InputError(
                    f"{job.choice.name} is undefined for row {job.row(findings.odd[0])}, which "
                    f"{entry.oddity.problem}"
                )
        if job.choice.name == "precomputed" and job.require_symmetry:
            precomputed.require_symmetry(findings.imbalance, job.source, kept)
        return cls(job, findings, session)

    @cached_property
    def metric(self) -> Metric:
        job, findings = self.job, self.findings
        source = job.source
        n, d = source.shape
        return job.choice.fit(
            Facts(
                n=int(job.sizes.sum()),
                d=d,
                k=len(job.sizes),
                dtype=source.dtype,
                density=None if source.nonzeros is None else source.nonzeros / (n * d),
                smallest=findings.smallest,
                largest=findings.largest,
                has_nan=len(findings.with_nan) > 0,
                odd_rows=len(findings.odd),
                first_row=lambda: dense(job.take(np.flatnonzero(job.labels.codes >= 0)[:1]))[0],
                reduce=self.reduce,
                method=job.about.method,
            )
        )

    def reduce(
        self, function: Callable[[Batch], Any], combine: Callable[[Any, Any], Any], step: int = 0
    ) -> Any:
        """Map a function over the rows as stored, and combine the results."""
        job, runner = self.job, self.session.near(self.job.source)
        step = step or reading_size(job.source, self.session, as_float=True).batch_rows
        stage = runner.share(InputStage(job.source, job.weights, step, job.labels.codes))
        rows = max(step, job.source.shape[0] // (4 * runner.machine.slots))
        spans = [(i, j) for i, j in ranges(job.source, rows) if job.labels.codes[i:j].max() >= 0]
        over = runner.share(partial(_over_batches, function, combine))
        return runner.reduce([Call(_apply, over, stage, *span) for span in spans], combine)

    def identity(self) -> dict[str, Any]:
        """Return what must be the same for stored work to be reused."""
        from dsil.storage.layout import digest

        job = self.job
        n, d = job.source.shape
        keywords = sorted(job.choice.keywords.items()) if job.choice.repeatable else []
        arrays: dict[str, list[Any]] = {
            "labels": [job.labels.names, job.labels.codes],
            "weights": [job.weights],
            "row ids": [job.ids],
            "metric keywords": [np.array([name for name, _ in keywords], str)]
            + [None if value is None else np.array(value, float).ravel() for _, value in keywords],
        }
        digests = {
            name: hashlib.sha256(" ".join(digest(a) for a in parts if a is not None).encode())
            for name, parts in arrays.items()
        }
        return {
            "features": f"{n} x {d} {job.source.dtype} {self.findings.digest:016x}",
            **{name: value.hexdigest()[:16] for name, value in digests.items()},
            "metric": job.choice.name,
            "method": job.about.method,
            "noise or missing rows": [job.about.n_noise, job.about.n_missing],
            "callable metric (never resumed)": None if job.choice.repeatable else uuid4().hex,
        }


def _over_batches(
    function: Callable[[Batch], Any], combine: Any, stage: InputStage, start: int, stop: int
) -> Any:
    return reduce(combine, map(function, stage.batches(start, stop)))


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
