"""Compare clusterings or embeddings, and choose the number of clusters."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from dsil.api import candidates, pipelines
from dsil.api.baseline import baselines
from dsil.api.clusterers import Clusterer
from dsil.api.contest import Contest, require_room
from dsil.api.estimators import split, with_own_metric
from dsil.api.options import MetricLike, Path, Seed, keywords_of, seed_of
from dsil.errors import InputError
from dsil.results.comparison import Comparison


def compare(
    X: object,
    labels: object,
    *,
    average: str = "micro",
    tolerance: float | None = None,
    confidence: float = 0.95,
    random_state: Seed = None,
    metric: MetricLike | None = None,
    metric_params: Mapping[str, object] | None = None,
    scale: str | None = None,
    method: str = "exact",
    between: str = "nearest",
    by: object = None,
    noise: object = None,
    missing: str | None = None,
    sample_weight: object = None,
    sample_size: int | None = None,
    columns: object = None,
    exclude: object = None,
    id: str | None = None,
    use_rep: str | Sequence[str] | None = None,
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
) -> Comparison:
    """Rank several clusterings of the same rows, or several embeddings under one labelling.

    Points that a candidate leaves out, as noise or for a missing label, count as 0 in its rank.

    Parameters
    ----------
    X
        As for `silhouette`, which also describes the keywords that are not listed here. Or the
        embeddings, as a mapping of name to features.
    labels : mapping of name to labels, (n, m) array or data frame, or list of names or arrays
        The clusterings; a file with a column for each will do. With embeddings, one labelling.
    average : {"micro", "macro"}
        Rank by the mean over points, or by the mean of the cluster means.
    tolerance, confidence, random_state
        With a tolerance the scores are estimates, as from `estimate`. Only candidates that could
        still win are refined to it.
    use_rep : str or list of str, optional
        A list names the embeddings in an AnnData.
    out : path, optional
        A folder that gets a result store per candidate, and that `dsil.open` opens.
    """
    contest = Contest(keywords_of(locals()), average, confidence)
    if (embeddings := candidates.embeddings(X, use_rep)) is not None:
        return contest.of_embeddings(embeddings, candidates.only_labelling(labels))
    named = candidates.clusterings(labels, contest.request.options)
    held = partial(contest.held_bytes, len(named))
    with contest.request.start(X, list(named.values()), held) as (data, runner):
        require_room(held(data), data, runner)
        contest.of_clusterings(dict(zip(named, data.labels, strict=True)), held(data), data, runner)
    return contest.finish()


def choose_k(
    X: object,
    ks: Iterable[int] = range(2, 11),
    clusterer: object = "kmeans",
    *,
    baseline: bool = True,
    average: str = "micro",
    tolerance: float | None = None,
    confidence: float = 0.95,
    random_state: Seed = 0,
    metric: MetricLike | None = None,
    metric_params: Mapping[str, object] | None = None,
    scale: str | None = None,
    method: str = "exact",
    between: str = "nearest",
    by: object = None,
    noise: object = None,
    missing: str | None = None,
    sample_weight: object = None,
    sample_size: int | None = None,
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
) -> Comparison:
    """Cluster for each k, and compare the clusterings.

    Parameters
    ----------
    X
        As for `compare`, which also describes the keywords that are not listed here.
    ks : iterable of int
    clusterer : "kmeans", estimator, pipeline, function ``(X, k) -> labels`` or linkage matrix
        ``"kmeans"`` is scikit-learn's, in the metric's geometry. It is fitted on at most 100,000
        rows, and works out of core. A pipeline is scored on the features that its last step sees.
    baseline : bool
        Whether to do the same on a small sample of structureless data of the same extent.
    metric : str or callable, optional
        By default an estimator's own, or else Euclidean.
    scale : {"standard", "range"}, optional
        Scale the columns, for the clusterer too.
    random_state : int or NumPy generator, optional
        Seeds the clusterer and the baseline as well.
    """
    keywords, seed = keywords_of(locals()), seed_of(random_state)
    ks = list(dict.fromkeys(ks)) if isinstance(ks, Iterable) else []
    if not ks or not all(isinstance(k, int | np.integer) and k >= 1 for k in ks):
        raise InputError("give the numbers of clusters to try, such as range(2, 21)")
    steps, last = split(clusterer)
    contest = Contest(with_own_metric(last, keywords) | {"random_state": seed}, average, confidence)
    request, held = contest.request, partial(contest.held_bytes, len(ks), clustering=True)
    procedure = Clusterer(last, [int(k) for k in ks], seed, request)
    with pipelines.start(request, X, steps, seed, held) as (data, rows, runner):
        require_room(held(data), data, runner)
        rows, labels = procedure.cluster(rows, runner)
        null = baselines(procedure, rows, average, runner) if baseline else {}
        contest.of_clusterings(labels, held(data), data, runner)
    return contest.finish(null)
