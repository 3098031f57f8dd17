"""From a call's arguments to jobs, and a runner for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dsil.api.options import Options, seed_of
from dsil.engine.job import Job, Points, most_work
from dsil.engine.run import require_memory
from dsil.engine.runner import Resources, Runner
from dsil.engine.scheduling import find_client, memory_bytes, open_runner
from dsil.engine.staging import make_rereadable
from dsil.errors import InputError
from dsil.inputs import Inputs, load
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.inputs.source import MemorySource, stack
from dsil.labels import Labels, encode
from dsil.results.result import About

MAX_ROWS = 2**31 - 1
MAX_WEIGHT = 2.0**53


class Request:
    """A call's arguments. `like_sklearn` accepts what scikit-learn does, where dsil would ask."""

    def __init__(self, keywords: Mapping[str, Any], *, like_sklearn: bool = False) -> None:
        self.options, self.choice = options, _ = Options.of(keywords)
        self.like_sklearn = like_sklearn
        self.out, scratch = (
            None if path is None else Location.of(path, options.storage_options)
            for path in (options.out, options.scratch)
        )
        self.resources = Resources(
            memory_bytes(options.memory),
            options.n_jobs,
            scratch,
            self.out,
            options.progress,
            options.worker_timeout,
        )
        self.reference: Points | None = None
        self.groups: Any = None

    @contextmanager
    def start(self, X: object, labels: Sequence[object]) -> Iterator[tuple[Inputs, Runner]]:
        """Open the input, and the place where the job runs."""
        with storage_errors(), find_client(self.options.client) as client:
            with ExitStack() as exits:
                if client is not None:  # the user's Dask collections may be persisted there
                    import dask

                    exits.enter_context(dask.config.set(scheduler=client.get))
                inputs = retrying(self._load, X, labels)
            source = inputs.source
            members = source if self.reference is None else self.reference.source
            size, work = source.nbytes + members.nbytes, most_work(source, members, self.choice)
            with open_runner(client, self.resources, size, work) as runner:
                require_memory((self.candidate(inputs, y) for y in inputs.labels), source, runner)
                if self.reference is not None:
                    self.reference = replace(
                        self.reference, source=make_rereadable(members, runner)
                    )
                yield replace(inputs, source=make_rereadable(source, runner)), runner

    def job(self, inputs: Inputs) -> Job:
        """Return the job of a call that has one clustering, or none beside the reference."""
        job = self.candidate(inputs, inputs.labels.pop() if inputs.labels else None)
        if self.reference is None:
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
        options, n = self.options, inputs.source.shape[0]
        given = np.zeros(n, np.int8) if labels is None else labels
        encoded, n_missing = self._encoded(given, "label", self.sampled)
        groups = None
        if self.groups is not None:
            groups, _ = self._encoded(self.groups, "group", self.sampled)
            n_missing = int(np.count_nonzero((encoded.codes < 0) | (groups.codes < 0)))
            encoded = encoded.without(groups.codes < 0)
        noise = self._noise_rows(encoded) if labels is not None else np.empty(0, np.intp)
        about = About(
            metric=self.choice.name,
            method=options.method,
            n_noise=len(noise),
            n_missing=n_missing,
            columns=inputs.columns,
            columns_left_out=inputs.columns_left_out,
            sampled_from=None if self.sampled is None else self.all_rows,
            features=inputs.features,
            scale=options.scale,
            between=options.between,
            reference_rows=None if self.reference is None else self.reference.n,
            tolerance=options.tolerance,
        )
        encoded = encoded.without(noise) if len(noise) else encoded
        return Job(
            Points(inputs.source, encoded, inputs.weights, self.sampled),
            self.choice,
            about,
            options.method,
            options.between,
            options.tolerance,
            groups,
            self.reference,
            labelled=labels is not None,
            drop_missing=options.missing == "drop",
            require_symmetry=not self.like_sklearn,
            ids=inputs.ids,
            schema=inputs.schema,
            grid=inputs.grid,
            describe_columns=not self.like_sklearn,
        )

    def _encoded(self, values: Any, role: str, numbers: np.ndarray | None) -> tuple[Labels, int]:
        """Return encoded labels or groups, and how many are missing."""
        encoded = encode(values, fractions=self.like_sklearn)
        missing = np.flatnonzero(encoded.codes < 0)
        if len(missing) and self.options.missing is None:
            raise InputError(
                f"row {missing[0] if numbers is None else numbers[missing[0]]} has a missing "
                f"{role}; {len(missing):,} row(s) in all. Fill them in, or leave them out with "
                "missing='drop' (--missing drop)"
            )
        return encoded, len(missing)

    def _load(self, X: object, labels: Sequence[object]) -> Inputs:
        options, like = self.options, None
        if options.reference is not None:
            try:
                like = self._read(options.reference[0], [options.reference[1]])
                encoded, _ = self._encoded(like.labels[0], "label", None)
                self.reference = Points(like.source, encoded.without(self._noise_rows(encoded)))
            except InputError as error:
                raise InputError(f"in the reference, {error}") from None
        by = [] if options.by is None else [options.by]
        inputs = self._read(X, [*labels, *by], options.sample_weight, like)
        n, d = inputs.source.shape
        if like is not None and like.source.shape[1] != d:
            raise InputError(
                f"the new rows have {d} columns and the reference has {like.source.shape[1]}. "
                "Give both the same features"
            )
        self.all_rows, self.sampled = n, self._sample(n)
        if self.sampled is not None:
            inputs = _subset(inputs, self.sampled, self.choice.name == "precomputed")
        if by:
            self.groups = inputs.labels.pop()
        return inputs

    def _read(
        self,
        X: object,
        labels: Sequence[object],
        weights: object = None,
        like: Inputs | None = None,
    ) -> Inputs:
        options, precomputed = self.options, self.choice.name == "precomputed"
        inputs = load(
            X,
            labels,
            weights=weights,
            columns=options.columns,
            exclude=options.exclude,
            id=options.id,
            storage_options=options.storage_options,
            check_index=not self.like_sklearn,
            precomputed=precomputed,
            use_rep=options.use_rep,
            layer=options.layer,
            encoding=options.encoding,
            fill_absent=options.fill_absent,
            categories=self.choice.entry.takes_categories,
            like=like,
            ask_if_distances=options.metric is None and not self.like_sklearn,
            memory=self.resources.memory,
        )
        source = inputs.source
        n, d = source.shape
        if n > MAX_ROWS:
            raise InputError(f"{source.name} has {n:,} rows; dsil takes at most {MAX_ROWS:,}")
        if precomputed and n != d:
            raise InputError(
                f"a precomputed distance matrix is square, but {source.name} is {n} x {d}"
            )
        if inputs.weights is not None:
            valid = (inputs.weights >= 1) & (inputs.weights <= MAX_WEIGHT)
            if not valid.all():
                raise InputError(
                    f"the weight of row {valid.argmin()} is {inputs.weights[valid.argmin()]}. "
                    "It says how often a row occurs, from 1 to 2^53: scale up, or leave the row out"
                )
        return inputs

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
        ids=None if inputs.ids is None else inputs.ids[rows],
    )
