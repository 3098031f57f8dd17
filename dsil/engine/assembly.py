"""From a, b and the neighbour of every row to the result."""

import numpy as np

from dsil.engine.columns import describe_columns
from dsil.engine.reductions import silhouettes
from dsil.engine.runner import Runner
from dsil.engine.scorer import Scores
from dsil.engine.survey import Survey
from dsil.errors import InputError
from dsil.labels import LEFT_OUT
from dsil.results.about import About
from dsil.results.result import Result

STEP = 2**16
"""Rows at a time, so that no temporary grows with n."""


def assemble(
    survey: Survey,
    scores: Scores,
    about: About,
    runner: Runner,
    *,
    blocks_total: int,
    blocks_reused: int,
) -> Result:
    """Finish scores in the input's order. Their arrays become the result's."""
    job, metric = survey.job, survey.metric
    if survey.equal_to is not None:
        scores = Scores._make([*(values[survey.equal_to] for values in scores[:4]), scores.pairs])
    a, b, neighbor, codes, pairs = scores
    s = np.empty(len(a))
    for start in range(0, len(a), STEP):
        rows = slice(start, start + STEP)
        s[rows] = checked_silhouettes(
            survey, a[rows], b[rows], codes[rows], np.arange(len(s[rows])) + start
        )
        a[rows], b[rows] = metric.in_user_units(a[rows]), metric.in_user_units(b[rows])

    names = (job.reference or job.rows).labels.names
    if job.groups is not None:  # back from the parts of clusters to the user's labels
        used, label = np.unique(survey.members.labels.names % len(names), return_inverse=True)
        label = np.append(label, LEFT_OUT).astype(np.int32)
        names, codes, neighbor = names[used], label[codes], label[neighbor]
    result = Result(
        s=s,
        a=a,
        b=b,
        names=names,
        codes=codes,
        neighbor_codes=neighbor,
        weights=job.rows.weights,
        ids=job.ids,
        about=about,
        pairs_evaluated=pairs,
        blocks_total=blocks_total,
        blocks_reused=blocks_reused,
        rows=job.rows.numbers,
        grid=job.grid,
        group_names=None if job.groups is None else job.groups.names,
        group_codes=None if job.groups is None else job.groups.codes,
    )
    return describe_columns(result, job, runner) if job.describe_columns and job.schema else result


def checked_silhouettes(
    survey: Survey, a: np.ndarray, b: np.ndarray, codes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return s for some rows, or refuse if their distances are undefined."""
    points, floor = survey.queries, survey.metric.floor
    if floor and (lost := np.maximum(a, b) < floor).any():
        raise InputError(
            f"the squared distances of row {points.number(rows[lost].min())} vanish beside the "
            f"largest value, {survey.largest:g}. Leave out the rows with such values"
        )
    if (undefined := np.isfinite(a + b) < (codes >= 0)).any():
        # One bad row spoils every row's mean to its cluster, but only its own mean to all others.
        worst = undefined & ~np.isfinite(a) & ~np.isfinite(b)
        row = points.number(rows[worst if worst.any() else undefined].min())
        raise InputError(
            f"the {survey.job.choice.name} distance between row {row} and another row is undefined "
            "or infinite. Leave such rows out, or choose another metric"
        )
    return silhouettes(a, b, points is survey.members and survey.members.totals[codes] == 1)
