"""Look at every row, settle which ones count and in which cluster, and fit the metric to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dsil import planning
from dsil.engine import duplicates
from dsil.engine.inspection import Findings, inspect
from dsil.engine.job import Job, Points
from dsil.engine.reductions import BETWEEN, Nearest, Question, Reduction
from dsil.engine.runner import Runner
from dsil.engine.staging import over_rows
from dsil.errors import InputError, NoSilhouetteError, errors_in
from dsil.labels import LEFT_OUT, Labels, encode
from dsil.metrics import precomputed
from dsil.metrics.base import Metric
from dsil.metrics.facts import Facts


@dataclass(frozen=True, repr=False)
class Survey:
    """A job whose rows have passed inspection, as the engine sees it.

    With groups, a cluster here is the part of one of the user's clusters that lies in one group.
    """

    job: Job
    """As it was asked for, less the rows that have been dropped."""
    members: Points
    """What distances are measured to."""
    queries: Points
    """The rows to score: `members` itself, or new points with the codes of its clusters."""
    metric: Metric
    largest: float
    """The largest magnitude among the features."""
    reduction: type[Reduction] = Nearest
    digests: Sequence[int] = ()
    groups: np.ndarray | None = None
    """The group of each cluster, in ascending order."""
    equal_to: np.ndarray | None = None
    """Where repeated rows have been merged: the row whose values each one takes."""

    @property
    def question(self) -> Question:
        among_members = self.queries is self.members
        return Question(self.members.totals, self.reduction, self.groups, among_members)

    @property
    def d(self) -> int:
        return self.members.source.shape[1]

    @property
    def pair_work(self) -> float:
        """The time for one distance, in Euclidean float32 features; its root costs about six."""
        return (self.d + 6) * self.metric.cost


def survey(job: Job, runner: Runner, *, digest: bool = False) -> Survey:
    """Check a job. With `digest`, also hash its features, for the fingerprint of a store."""
    if job.reference is None:
        job.rows.require_clusters()
    sketch = _may_merge(job, runner)
    rows, findings = inspected(job.rows, job, runner, digest, sketch)
    if dropped := job.rows.n - rows.n:
        job = replace(
            job, rows=rows, about=replace(job.about, n_missing=job.about.n_missing + dropped)
        )
    members, digests, groups, equal_to = rows, [findings.digest], None, None
    if job.reference is not None:
        with errors_in("the reference"):
            members, theirs = inspected(job.reference, job, runner, digest)
            members.require_clusters()
        job = replace(job, reference=members)
        findings, digests = findings + theirs, [*digests, theirs.digest]
    members.require_clusters()
    if job.groups is not None:
        members, groups = _split(members, job.groups)
    metric = fit_metric(job, members, findings, runner) if job.sums is None else job.sums.metric
    if sketch and metric.pairwise and duplicates.are_many(findings.sketch, rows.n):
        members, equal_to = duplicates.merge(members, runner)
    queries = members if job.reference is None else _as_new_points(job, members)
    largest, reduction = findings.largest, BETWEEN[job.between]
    return Survey(job, members, queries, metric, largest, reduction, digests, groups, equal_to)


def fit_metric(job: Job, members: Points, findings: Findings, runner: Runner) -> Metric:
    source = members.source
    n, d = source.shape
    if fitting := job.choice.fitting_bytes(d):
        planning.size(planning.Demand(n, source.row_bytes, 8 * d + 32, fitting), runner.machine)
    alike = (source.nonzeros is None) == (job.rows.source.nonzeros is None)
    return job.choice.fit(
        Facts(
            n=members.n,
            d=d,
            k=members.k,
            dtype=np.promote_types(source.dtype, job.rows.source.dtype),
            density=source.nonzeros / (n * d) if source.nonzeros is not None and alike else None,
            smallest=findings.smallest,
            largest=findings.largest,
            has_nan=len(findings.with_nan) > 0,
            odd_rows=len(findings.odd),
            first_row=members.first_row,
            reduce=partial(over_rows, members, runner),
            method=job.method,
            schema=job.schema,
        )
    )


def _may_merge(job: Job, runner: Runner) -> bool:
    """Tell whether a search for equal rows could pay, and would fit in memory."""
    n, machine = job.rows.source.shape[0], runner.machine
    return (
        job.reference is job.sums is None
        and job.choice.name != "precomputed"
        and job.work > machine.tuning.duplicates_job
        and 2 * n * duplicates.BYTES_PER_ROW < machine.memory / 2
    )


def inspected(
    points: Points, job: Job, runner: Runner, digest: bool = False, sketch: bool = False
) -> tuple[Points, Findings]:
    """Return the points without those that have gaps, or refuse what the metric cannot take."""
    findings = inspect(points, job.choice, runner, digest=digest, sketch=sketch)
    entry = job.choice.entry
    keeps_gaps = entry.takes_nan and (job.choice.repeatable or not job.drop_missing)
    if len(findings.with_nan) and not keeps_gaps:
        if not job.drop_missing:
            raise InputError(
                f"row {points.number(findings.with_nan[0])} of the features has a missing value "
                f"(NaN); {len(findings.with_nan):,} row(s) in all. Fill them in, or leave "
                "them out with missing='drop' (--missing drop)"
            )
        points = replace(points, labels=points.labels.without(findings.with_nan))
    if entry.row_check is not None:
        count = len(findings.odd) if points.weights is None else points.weights[findings.odd].sum()
        if count > entry.row_check.allowed:
            raise InputError(
                f"{job.choice.name} is undefined for row {points.number(findings.odd[0])}, which "
                f"{entry.row_check.problem}"
            )
    if job.choice.name == "precomputed" and job.require_symmetry:
        precomputed.require_symmetry(
            np.asarray(findings.imbalance), points.source, points.labels.codes >= 0
        )
    return points, findings


def _split(points: Points, groups: Labels) -> tuple[Points, np.ndarray]:
    """Cut each cluster by group, and leave out the groups that have no silhouette.

    The part of cluster c in group g is named g k + c. Return each part's group too.
    """
    codes, k = points.labels.codes, points.k
    gone = (codes < 0) | (groups.codes < 0)
    parts = encode(np.where(gone, codes.max(), groups.codes * np.int64(k) + codes))
    points = replace(points, labels=parts.without(gone) if gone.any() else parts)
    group = points.labels.names // k
    clusters, weight = np.bincount(group), np.bincount(group, points.totals)
    defined = ((clusters >= 2) & (clusters <= weight - 1))[group]
    if not defined.any():
        raise NoSilhouetteError(
            "no group has a silhouette, which needs two clusters in it, and one with two points. "
            "Check that the groups in by= (--by) cut across the labels",
            "no group has two clusters",
        )
    if not defined.all():
        undefined = ~np.append(defined, True)[points.labels.codes]
        points = replace(points, labels=points.labels.without(undefined))
    return points, (points.labels.names // k).astype(np.int32)


def _as_new_points(job: Job, reference: Points) -> Points:
    """Give the rows the reference's codes. Those with no label get the code after the last."""
    rows, k = job.rows, reference.k
    if not rows.n:
        raise InputError("none of the new rows is left to score")
    known = {str(name): code for code, name in enumerate(reference.labels.names.tolist())}
    codes = [known.get(str(name)) if job.labelled else k for name in rows.labels.names.tolist()]
    if None in codes:
        unknown = codes.index(None)
        row, label = np.argmax(rows.labels.codes == unknown), rows.labels.names.tolist()[unknown]
        raise InputError(
            f"row {rows.number(int(row))} has the label {label!r}, which is no cluster of the "
            "reference. Correct it, or give no labels, and each row goes to its nearest cluster"
        )
    recoded = np.array([*codes, LEFT_OUT], np.int32)[rows.labels.codes]
    return replace(rows, labels=Labels(recoded, np.arange(k + (not job.labelled))))
