"""Score one clustering."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dsil.api.options import MetricLike, Path, Seed, arguments_of, keywords_of
from dsil.api.request import Request
from dsil.engine.run import run
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.results.plan import Plan
from dsil.results.result import Result

if TYPE_CHECKING:
    from dsil.results.comparison import Comparison


def silhouette(
    X: object,
    labels: object = None,
    *,
    metric: MetricLike | None = None,
    metric_params: Mapping[str, object] | None = None,
    scale: str | None = None,
    method: str = "exact",
    between: str = "nearest",
    tolerance: float | None = None,
    by: object = None,
    reference: Sequence[object] | None = None,
    noise: object = None,
    missing: str | None = None,
    sample_weight: object = None,
    sample_size: int | None = None,
    random_state: Seed = None,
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
    out: Path | None = None,
    overwrite: bool = False,
    scratch: Path | None = None,
    progress: bool | None = None,
    worker_timeout: float = 600,
    **metric_keywords: object,
) -> Result:
    """Compute the silhouette of every point: exactly, unless a tolerance is given.

    Parameters
    ----------
    X : (n, d) array, sparse matrix, data frame, AnnData, Dask or Zarr array, or path
        The features, or with ``metric="precomputed"`` the distances. A raster is (y, x, band).
    labels : (n,) array, path, or the name of a column or array beside `X`
        Each row's cluster. Only new rows that have a `reference` may go without.
    metric : str or callable, default "euclidean"
        Any name that scikit-learn's silhouette takes, or ``"gower"`` for a mixed table.
    metric_params, **metric_keywords
        For the metric: ``p``, ``w``, ``V``, ``VI``, ``degrees``, ``asymmetric``, or a callable's
        own. The mapping is for names that are also keywords of this function.
    scale : {"standard", "range"}, optional
        Scale each column by its standard deviation or its range, before the metric.
    method : {"exact", "centroid", "medoid"}
        The last two measure to one point per cluster: the simplified and the medoid silhouette.
    between : {"nearest", "mean", "farthest"}
        What b is: the mean distance to the nearest other cluster, to all rows of other clusters,
        or to the farthest cluster.
    tolerance : float, optional
        Allow an error in s, in return for time that grows with n rather than its square. At least
        99.9% of the rows are within it, and none is beyond three times it.
    by : given as `labels` is, optional
        Groups, inside each of which the clustering is scored separately.
    reference : (X, labels) or (X, labels, weights), optional
        An existing clustering. The rows are then new points, and a and b are their mean distances
        to its clusters. Without `labels`, each row joins the cluster that is nearest.
    noise : "drop", "cluster", or the noise labels
        What the label -1 means. There is no default, because the scores differ widely.
    missing : "drop", optional
        Leave out rows with a missing label, group or feature.
    sample_weight : given as `labels` is, optional
        How often each row occurs, 1 or more.
    sample_size, random_state
        Score only the rows that scikit-learn would draw, against each other.
    columns, exclude : names, a boolean mask, or for an array a range such as ``"0:30"``
        Choose the features.
    id : str, optional
        The column of row ids, on which labels from another table are joined.
    use_rep, layer : str, optional
        What to score of an AnnData: a key of ``obsm`` or ``"X"``; or a key of ``layers``.
    encoding : str, default "utf-8"
        For text files.
    fill_absent : bool
        Read absent Zarr chunks as the fill value.
    storage_options : dict, optional
        For fsspec, where paths are URLs.
    client : dask.distributed.Client, cluster or address, optional
        The cluster to run on. By default the active client, and without one local threads.
    n_jobs : int, optional
        The number of local threads.
    memory : int or str, optional
        The budget per process, such as ``"2GB"``.
    out : path, optional
        A Zarr store for checkpoints and the result. The same call resumes an unfinished run.
    overwrite : bool
        Replace another job's result in `out`.
    scratch : path, optional
        Where to stage rows that do not fit in memory. By default beside `out`.
    progress : bool, optional
        By default only long runs show their progress.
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
    return score(X, labels, Request(keywords_of(locals())))


@arguments_of(silhouette)
def plan(X: object, labels: object = None, **keywords: object) -> Plan:
    """Tell what `silhouette` would take with these arguments, without the quadratic work."""
    from dsil.engine.forecast import forecast

    with Request(keywords).start_job(X, labels) as (job, runner):
        return forecast(job, runner)


def open(path: Path, *, storage_options: dict[str, object] | None = None) -> "Result | Comparison":
    """Return the result, or the comparison, that ``out=`` or `Result.save` wrote."""
    from dsil.storage.candidates import has_index
    from dsil.storage.store import open_result

    location = Location.of(path, storage_options)
    with storage_errors():
        if retrying(has_index, location):
            from dsil.api.contest import open_comparison

            return retrying(open_comparison, location)
        return retrying(open_result, location)


def score(X: object, labels: object, request: Request) -> Result:
    if request.out is not None:  # a wrong `out` is told before the data is read
        from dsil.storage.store import require_ours

        with storage_errors():
            retrying(require_ours, request.out)
    with request.start_job(X, labels) as (job, runner):
        return run(job, runner, request.out, request.options.overwrite)


def like_sklearn(X: object, labels: object, **keywords: object) -> Result:
    """Score with scikit-learn's leniency, and without a progress bar."""
    keywords.pop("working_memory", None)  # scikit-learn's chunk size
    return score(X, labels, Request({"progress": False} | keywords, like_sklearn=True))


@arguments_of(silhouette)
def silhouette_samples(
    X: object, labels: object, *, metric: MetricLike = "euclidean", **keywords: object
) -> np.ndarray:
    """Return s for every point, as scikit-learn's function of this name does, in float64.

    `silhouette` describes the other keywords.
    """
    return like_sklearn(X, labels, metric=metric, **keywords).s


@arguments_of(silhouette)
def silhouette_score(
    X: object, labels: object, *, metric: MetricLike = "euclidean", **keywords: object
) -> float:
    """Return the mean silhouette, as scikit-learn's function of this name does.

    `silhouette` describes ``sample_size``, ``random_state`` and the other keywords.
    """
    return like_sklearn(X, labels, metric=metric, **keywords).score
