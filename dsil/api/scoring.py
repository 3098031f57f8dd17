"""Score one clustering."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dsil.api.options import Path
from dsil.api.request import Request
from dsil.engine.run import run
from dsil.errors import InputError
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.results.plan import Plan
from dsil.results.result import Result


def silhouette(
    X: Any,
    labels: Any = None,
    *,
    metric: str | Callable[..., float] | None = None,
    client: Any = None,
    out: Path | None = None,
    memory: int | str | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Result:
    """Compute the exact silhouette of every point.

    Parameters
    ----------
    X : (n, d) array, sparse matrix, data frame, Dask or Zarr array, or path
        The features, or with ``metric="precomputed"`` the distances.
    labels : (n,) array, path, or the name of a column or array beside `X`
        Each row's cluster.
    metric : str or callable
        Any name that scikit-learn's silhouette takes. Keywords that are not listed here, such as
        ``p``, ``w``, ``V`` and ``VI``, go to the metric.
    client : dask.distributed.Client or address, optional
        The cluster to run on. By default the active client, and without one local threads.
    out : path, optional
        A Zarr store for checkpoints and the result. The same call resumes an unfinished run.
    memory : int or str, optional
        The budget per process, such as ``"2GB"``.
    progress : bool, optional
        By default only long runs show their progress.

    Other Parameters
    ----------------
    method : {"exact", "centroid", "medoid"}
        The last two measure to one point per cluster: the simplified and the medoid silhouette.
    noise : "drop", "cluster", or the noise labels
        What the label -1 means. There is no default, because the scores differ widely.
    missing : "drop", optional
        Leave out rows with a missing label or feature.
    sample_weight : (n,) array, path or name
        How often each row occurs, 1 or more.
    sample_size, random_state
        Score only the rows that scikit-learn would draw, against each other.
    columns, exclude : names, or for an array a range such as ``"0:30"``
        Choose the features.
    id : str
        The column of row ids, on which labels from another table are joined.
    fill_absent : bool
        Read rows whose Zarr chunks are all absent as the fill value.
    storage_options : dict
        For fsspec, where paths are URLs.
    n_jobs : int
        The number of local threads.
    overwrite : bool
        Replace another job's result in `out`.
    scratch : path
        Where to stage rows that do not fit in memory. By default beside `out`.
    worker_timeout : float
        Seconds after which to give up on a cluster that has no workers.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        A ValueError: the data or the options must change.
    RunError
        Workers or storage failed. Calling again carries on from the checkpoints.

    Examples
    --------
    >>> r = silhouette([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> r.s.round(3).tolist(), r.neighbor.tolist()
    ([0.778, 0.714, 0.714, 0.778], ['high', 'high', 'low', 'low'])
    """
    named = {"metric": metric, "client": client, "out": out, "memory": memory, "progress": progress}
    return _run(Request(named | options), X, labels)


def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any
) -> np.ndarray:
    """Return s for every point, as scikit-learn's function of this name does, in float64.

    It also takes the options of `silhouette`.
    """
    return like_sklearn(X, labels, metric=metric, **kwds).s


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Return the mean silhouette, as scikit-learn's function of this name does.

    It also takes the options of `silhouette`.
    """
    sample = {"sample_size": sample_size, "random_state": random_state}
    return like_sklearn(X, labels, metric=metric, **sample, **kwds).score


def plan(X: Any, labels: Any = None, **options: Any) -> Plan:
    """Tell what `silhouette` would take with these arguments, without the quadratic work."""
    from dsil.engine.forecast import forecast

    request = Request(options)
    with request.start(X, _listed(labels, request)) as (inputs, runner):
        return forecast(request.job(inputs), runner)


def open(path: Path, *, storage_options: dict[str, Any] | None = None) -> Result:
    """Return the result that ``out=`` wrote."""
    from dsil.storage.store import open_result

    with storage_errors():
        return retrying(open_result, Location.of(path, storage_options))


def like_sklearn(X: Any, labels: Any, **options: Any) -> Result:
    """Score with scikit-learn's leniency, and without a progress bar."""
    options.pop("working_memory", None)  # scikit-learn's chunk size
    return _run(Request({"progress": False} | options, like_sklearn=True), X, labels)


def _run(request: Request, X: Any, labels: Any) -> Result:
    if request.out is not None:
        from dsil.storage.store import require_ours

        with storage_errors():
            retrying(require_ours, request.out)
    with request.start(X, _listed(labels, request)) as (inputs, runner):
        job = request.job(inputs)
        return run(job, runner, request.out, request.options.overwrite)


def _listed(labels: Any, request: Request) -> list[Any]:
    if labels is None and request.options.reference is None:
        raise InputError("give the labels, or a reference= (--reference) to take them from")
    return [] if labels is None else [labels]
