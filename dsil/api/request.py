"""The options that all public functions share, checked once and turned into jobs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any

import numpy as np

from dsil.engine.job import Job
from dsil.engine.pipeline import require_memory
from dsil.engine.session import Resources, Session, open_session
from dsil.engine.staging import settle
from dsil.errors import InputError
from dsil.inputs import Inputs, load
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.inputs.source import MemorySource, stack
from dsil.labels import Labels, encode
from dsil.metrics.catalog import Choice
from dsil.results.result import TITLES, About

Path = str | PathLike[str]

MAX_ROWS = 2**31 - 1
MAX_WEIGHT = 2.0**53


@dataclass(frozen=True, repr=False)
class Options:
    """See `dsil.silhouette`."""

    metric: str | Callable[..., float] = "euclidean"
    method: str = "exact"
    noise: Any = None
    missing: str | None = None
    sample_weight: Any = None
    sample_size: int | None = None
    random_state: Any = None
    columns: Any = None
    exclude: Any = None
    id: str | None = None
    fill_absent: bool = False
    storage_options: dict[str, Any] | None = None
    client: Any = None
    n_jobs: int | None = None
    memory: int | str | None = None
    out: Path | None = None
    overwrite: bool = False
    scratch: Path | None = None
    progress: bool | None = None
    worker_timeout: float = 600


_OPTIONS = frozenset(field.name for field in fields(Options))


class Request:
    """A call's arguments. Keywords that are not options go to the metric.

    `like_sklearn` accepts what scikit-learn accepts, where dsil would otherwise ask.
    """

    def __init__(self, keywords: dict[str, Any], *, like_sklearn: bool = False) -> None:
        self.options = options = Options(**{k: v for k, v in keywords.items() if k in _OPTIONS})
        self.choice = Choice.of(
            options.metric, {k: v for k, v in keywords.items() if k not in _OPTIONS}
        )
        self.like_sklearn = like_sklearn
        require_choice("method", options.method, list(TITLES))
        require_choice("missing", options.missing, [None, "drop"])
        if options.method == "centroid" and not self.choice.entry.has_centroid:
            raise InputError(f"{self.choice.name} has no centroids; use method='medoid'")
        self.out, scratch = (
            None if path is None else Location.of(path, options.storage_options)
            for path in (options.out, options.scratch)
        )
        self.resources = Resources(
            options.client,
            options.memory,
            options.n_jobs,
            scratch,
            self.out,
            options.progress,
            options.worker_timeout,
        )

    @contextmanager
    def start(self, X: Any, labels: Sequence[Any]) -> Iterator[tuple[Inputs, Session]]:
        """Open the input and the place where the job runs."""
        with storage_errors():
            inputs = retrying(self._load, X, labels)
        slow = (
            self.choice.name not in ("euclidean", "sqeuclidean", "cosine")
            and inputs.source.shape[0] > 500
        )
        with open_session(self.resources, inputs.source, slow) as session:
            jobs = (self.candidate(inputs, labels) for labels in inputs.labels)
            require_memory(jobs, inputs.source, session)
            yield replace(inputs, source=settle(inputs.source, session)), session

    def job(self, inputs: Inputs) -> Job:
        """Return the job of a call that has one clustering."""
        job = self.candidate(inputs, inputs.labels[0])
        self.require_noise([job])
        return job

    def require_noise(self, jobs: Iterable[Job]) -> None:
        """Refuse a word for `noise` that is no job's label: it is likely mistyped."""
        noise = self.options.noise
        word = isinstance(noise, str) and not noise.lstrip("-").isdigit()
        if word and noise not in ("drop", "cluster") and not any(job.about.n_noise for job in jobs):
            raise InputError(
                f"noise is {noise!r}, which is not 'drop', 'cluster' or one of the labels"
            )

    def candidate(self, inputs: Inputs, labels: Any) -> Job:
        options, numbers = self.options, self.sampled
        encoded = encode(labels, fractions=self.like_sklearn)
        missing = np.flatnonzero(encoded.codes < 0)
        if len(missing) and options.missing is None:
            raise InputError(
                f"row {missing[0] if numbers is None else numbers[missing[0]]} has a missing "
                f"label; {len(missing):,} row(s) in all. Label them, or leave them out with "
                "missing='drop' (--missing drop)"
            )
        noise = self._noise_rows(encoded)
        about = About(
            metric=self.choice.name,
            method=options.method,
            n_noise=len(noise),
            n_missing=len(missing),
            columns=inputs.columns,
            columns_left_out=inputs.columns_left_out,
            sampled_from=None if numbers is None else self.all_rows,
        )
        return Job(
            inputs.source,
            encoded.without(noise) if len(noise) else encoded,
            self.choice,
            about,
            inputs.weights,
            inputs.ids,
            drop_missing=options.missing == "drop",
            require_symmetry=not self.like_sklearn,
            row_numbers=numbers,
        )

    def _load(self, X: Any, labels: Sequence[Any]) -> Inputs:
        options, precomputed = self.options, self.choice.name == "precomputed"
        inputs = load(
            X,
            labels,
            weights=options.sample_weight,
            columns=options.columns,
            exclude=options.exclude,
            id=options.id,
            storage_options=options.storage_options,
            check_index=not self.like_sklearn,
            precomputed=precomputed,
        )
        source = inputs.source
        n, d = source.shape
        if n > MAX_ROWS:
            raise InputError(f"{source.name} has {n:,} rows; dsil takes at most {MAX_ROWS:,}")
        if precomputed and n != d:
            raise InputError(
                f"a precomputed distance matrix is square, but {source.name} is {n} x {d}"
            )
        if not options.fill_absent and (absent := source.absent_rows()):
            raise InputError(
                f"rows {absent[0]} to {absent[1] - 1} of {source.name} have no stored chunks, "
                "as in a half-copied store. Copy it again, or read them as the fill value with "
                "fill_absent=True (--fill-absent)"
            )
        if inputs.weights is not None:
            valid = (inputs.weights >= 1) & (inputs.weights <= MAX_WEIGHT)
            if not valid.all():
                raise InputError(
                    f"the weight of row {valid.argmin()} is {inputs.weights[valid.argmin()]}. "
                    "It says how often a row occurs, from 1 to 2^53: scale up, or leave the row out"
                )
        self.all_rows, self.sampled = n, self._sample(n)
        return inputs if self.sampled is None else _subset(inputs, self.sampled, precomputed)

    def _sample(self, n: int) -> np.ndarray | None:
        """Return the rows that scikit-learn would draw, in ascending order."""
        size, state = self.options.sample_size, self.options.random_state
        if size is None:
            return None
        if not isinstance(size, int | np.integer) or size < 1:
            raise InputError(f"sample_size is {size!r}; give a number of rows")
        if state is None:
            state = np.random  # scikit-learn draws from the global state, so np.random.seed counts
        elif not hasattr(state, "permutation"):
            state = np.random.RandomState(seed_of(state))
        return np.sort(state.permutation(n)[:size])

    def _noise_rows(self, labels: Labels) -> np.ndarray:
        noise = self.options.noise
        if isinstance(noise, bool | np.bool_):  # it would drop the cluster 0 or 1
            raise InputError(f"noise is {noise}; give 'drop', 'cluster' or a list of labels")
        noise = "cluster" if noise is None and self.like_sklearn else noise
        named = [] if noise is None else np.ravel(np.array(noise, object)).tolist()
        if named == ["cluster"]:
            return np.empty(0, np.intp)
        codes = labels.matching([-1] if named == ["drop"] else named)
        if not set(labels.matching([-1])) <= set(codes):
            raise InputError(
                "the label -1 occurs, which DBSCAN and HDBSCAN give to noise. Say what it means: "
                "noise='drop' (--noise drop) leaves those rows out, as does a list of noise labels "
                "that includes -1; noise='cluster' (--noise cluster) scores them as one cluster"
            )
        return np.flatnonzero(np.isin(labels.codes, codes)) if len(codes) else codes


def require_choice(name: str, value: Any, choices: list[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def seed_of(random_state: Any) -> int | None:
    """Return a seed, from one or from either kind of NumPy generator."""
    if random_state is None:
        return None
    if hasattr(random_state, "bytes"):
        return int.from_bytes(random_state.bytes(4))
    if not isinstance(random_state, int | np.integer) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state is {random_state!r}; give an integer from 0 to 2^32 - 1")
    return int(random_state)


def _subset(inputs: Inputs, rows: np.ndarray, square: bool) -> Inputs:
    source = inputs.source
    if square:
        step = max(1, 2**24 // source.row_bytes)
        values = stack(
            [source.take(rows[i : i + step])[:, rows] for i in range(0, len(rows), step)]
        )
    else:
        values = source.take(rows)
    return replace(
        inputs,
        source=MemorySource(values, source.name),
        labels=[labels[rows] for labels in inputs.labels],
        weights=None if inputs.weights is None else inputs.weights[rows],
        ids=rows if inputs.ids is None else inputs.ids[rows],
    )
