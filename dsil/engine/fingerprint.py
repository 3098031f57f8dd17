"""What must be the same for stored work to be reused."""

import hashlib
import json
from uuid import uuid4

import numpy as np

from dsil.engine.job import Points
from dsil.engine.survey import Survey
from dsil.metrics.keywords import by_name


def fingerprint(survey: Survey) -> dict[str, object]:
    """Return everything that decides a job's values, by the name that a message gives it."""
    job, choice, rows = survey.job, survey.job.choice, survey.job.rows
    keywords = sorted(choice.keywords.items()) if choice.repeatable else []
    values = [_plain(value) for _, value in keywords]
    marks: dict[str, object] = {
        "features": _features(rows, survey.digests[0]),
        "labels": _digest(rows.labels.names, rows.labels.codes),
        "weights": _digest(rows.weights),
        "row ids": _digest(job.ids),
        "metric keywords": _digest(np.array([name for name, _ in keywords], str), *values),
        "metric": choice.name,
        "method": job.method,
        "noise or missing rows": [job.about.n_noise, job.about.n_missing],
        "callable metric (never resumed)": None if choice.repeatable else uuid4().hex,
    }
    optional: dict[str, object] = dict.fromkeys(
        ["between", "groups", "reference", "column types", "grid"]
    )
    optional |= {"tolerance": job.tolerance, "scale": choice.scale}
    if job.between != "nearest":
        optional["between"] = job.between
    if job.groups is not None:
        optional["groups"] = _digest(job.groups.names, job.groups.codes)
    if (other := job.reference) is not None:
        labels = _digest(other.labels.names, other.labels.codes, other.weights)
        optional["reference"] = [_features(other, survey.digests[1]), labels, job.labelled]
    if job.schema is not None and choice.entry.takes_categories:
        optional["column types"] = _digest(np.array(job.schema.kinds))
    if job.grid is not None:
        scalars = np.array([json.dumps(job.grid.scalars, sort_keys=True)])
        optional["grid"] = _digest(np.array(job.grid.shape), scalars, *job.grid.coords.values())
    return marks | optional


def _features(points: Points, digest: int) -> str:
    n, d = points.source.shape
    return f"{n} x {d} {points.source.dtype} {digest:016x}"


def _plain(value: object) -> np.ndarray | None:
    if named := by_name(value):
        return np.array([f"{name}: {number}" for name, number in named.items()])
    try:
        return None if value is None else np.array(value, float).ravel()
    except (TypeError, ValueError):  # column names
        return np.array(value, str).ravel()


def _digest(*arrays: np.ndarray | None) -> str:
    from dsil.storage.arrays import digest

    parts = " ".join(digest(values) for values in arrays if values is not None)
    return hashlib.sha256(parts.encode()).hexdigest()[:16]
