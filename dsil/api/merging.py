"""Which two clusters to merge."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dsil.api.options import MetricLike, Path, Seed, keywords_of
from dsil.api.request import Request
from dsil.engine.merges import merged_scores
from dsil.engine.run import run
from dsil.errors import InputError
from dsil.results.result import Result
from dsil.results.text import records

RESULT_BYTES = 32
"""For each row of the unmerged result, which is held while the merges are scored."""


def merges(
    X: object,
    labels: object,
    *,
    pairs: int = 10,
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
) -> np.ndarray:
    """Find the pairs of clusters that lean on each other most, and score each merge exactly.

    Parameters
    ----------
    X, labels
        As for `silhouette`, which also describes the keywords that are not listed here.
    pairs : int
        How many pairs to try, in the order of `Result.neighbors`.
    out : path, optional
        A store for the result of the clustering as it is.

    Returns
    -------
    structured array
        A row per pair, best first: ``cluster``, ``neighbor``, the ``score`` after merging just
        these two, and its ``change``. Both are NaN where one cluster would be left.

    Examples
    --------
    >>> table = merges([[0], [2], [1], [3], [20], [21]], ["a", "a", "b", "b", "c", "c"])
    >>> table[["cluster", "neighbor"]][0].tolist(), bool(table["change"][0] > 0)
    (('a', 'b'), True)
    """
    request = Request(keywords_of(locals()))
    request.options.refuse("merges", "reference", "tolerance")
    if not isinstance(pairs, int | np.integer) or pairs < 1:
        raise InputError(f"pairs is {pairs!r}; give the number of pairs to try, such as 10")
    with request.start_job(X, labels) as (job, runner):
        held = job.client_bytes + RESULT_BYTES * len(job.rows.labels.codes)
        job = replace(job, client_bytes=held)  # from the start, so that a refusal comes early
        if between == "farthest":  # whose neighbours are the least likely to merge
            likeliest = _likeliest(run(replace(job, between="nearest"), runner), pairs)
        result = run(job, runner, request.out, overwrite)
        if between != "farthest":
            likeliest = _likeliest(result, pairs)
        scores = merged_scores(job, result, likeliest, runner)
    cluster, neighbor = result.names[likeliest.T]
    table = records(
        {"cluster": cluster, "neighbor": neighbor, "score": scores, "change": scores - result.score}
    )
    return table[np.argsort(-scores, kind="stable")]


def _likeliest(result: Result, count: int) -> np.ndarray:
    """Return the codes of the first pairs among the neighbours, each in one direction only."""
    code = {name: i for i, name in enumerate(result.names.tolist())}
    found: dict[frozenset[object], list[int]] = {}
    for pair in result.neighbors()[["cluster", "neighbor"]]:
        found.setdefault(frozenset(pair.tolist()), [code[name] for name in pair.tolist()])
        if len(found) == count:
            break
    return np.array(list(found.values()))
