"""From a call's arguments to jobs, and a runner for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dsil.api.labelling import clusters_of, encoded
from dsil.api.options import Options
from dsil.api.reading import Data, read
from dsil.engine.job import Job, Points, most_work
from dsil.engine.run import require_memory
from dsil.engine.runner import Resources, Runner
from dsil.engine.scheduling import find_client, memory_bytes, open_runner
from dsil.engine.staging import make_rereadable
from dsil.errors import InputError
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.inputs.source import Source
from dsil.labels import Labels
from dsil.results.about import About

if TYPE_CHECKING:
    from distributed import Client


class Request:
    """A call's checked keywords. `like_sklearn` accepts what scikit-learn does."""

    def __init__(self, keywords: Mapping[str, object], *, like_sklearn: bool = False) -> None:
        self.options = options = Options.of(keywords, like_sklearn)
        self.choice = options.choice
        self.out, scratch = (
            None if path is None else Location.of(path, options.storage_options)
            for path in (options.out, options.scratch)
        )
        for place in filter(None, (self.out, scratch)):
            place.require_writable()
        self.resources = Resources(
            memory_bytes(options.memory),
            options.n_jobs,
            scratch,
            self.out,
            options.progress,
            options.worker_timeout,
        )

    @contextmanager
    def start_job(self, X: object, labels: object) -> Iterator[tuple[Job, Runner]]:
        """Open one clustering, or new rows beside a reference, and the place where it runs."""
        if labels is None and self.options.reference is None:
            raise InputError("give the labels, or a reference= (--reference) to take them from")
        with storage_errors(), find_client(self.options.client) as client:
            data = self._read(X, [] if labels is None else [labels], client)
            job = self.candidate(data, None if labels is None else data.labels[0], data.held_bytes)
            del data  # the labels as read take more memory than their codes
            self.require_noise([job])
            running = self._running(job.rows.source, job.reference, [job], client, job.client_bytes)
            with running as (source, reference, runner):
                if source is not job.rows.source or reference is not None:
                    job = replace(job, rows=replace(job.rows, source=source), reference=reference)
                yield job, runner

    @contextmanager
    def start(
        self,
        X: object,
        labels: Sequence[object],
        held: Callable[[Data], int] = lambda data: data.held_bytes,
    ) -> Iterator[tuple[Data, Runner]]:
        """Open the data of any number of clusterings, and the place where they run.

        `held` gives the bytes that the caller will keep beside each job.
        """
        with storage_errors(), find_client(self.options.client) as client:
            data = self._read(X, labels, client)
            jobs = (self.candidate(data, values, held(data)) for values in data.labels or [None])
            running = self._running(data.source, data.reference, jobs, client, held(data))
            with running as (source, reference, runner):
                yield replace(data, source=source, reference=reference), runner

    def candidate(self, data: Data, values: object, held: int) -> Job:
        """Return the job of one labelling; with None, of new rows that have no labels.

        `held` is the bytes that the caller keeps beside the job.
        """
        options = self.options
        if values is None:
            labels = Labels(np.zeros(data.source.shape[0], np.int32), np.zeros(1, int))
        else:
            labels = encoded(values, options, data.numbers)
        if data.groups is not None and data.groups.codes.min() < 0:
            labels = labels.without(data.groups.codes < 0)
        n_missing = int(np.count_nonzero(labels.codes < 0))
        labels, n_noise = (labels, 0) if values is None else clusters_of(labels, options)
        about = About(
            metric=self.choice.name,
            method=options.method,
            n_noise=n_noise,
            n_missing=n_missing,
            columns=data.columns,
            columns_left_out=data.columns_left_out,
            sampled_from=None if data.numbers is None else data.all_rows,
            features=data.features,
            scale=options.scale,
            between=options.between,
            reference_rows=None if data.reference is None else data.reference.n,
            assigned=values is None and data.reference is not None,
            tolerance=None if options.tolerance is None else float(options.tolerance),
        )
        return Job(
            Points(data.source, labels, data.weights, data.numbers),
            self.choice,
            about,
            method=options.method,
            between=options.between,
            tolerance=about.tolerance,
            groups=data.groups,
            reference=data.reference,
            labelled=values is not None,
            drop_missing=options.missing == "drop",
            require_symmetry=not options.like_sklearn,
            ids=data.ids,
            schema=data.schema,
            grid=data.grid,
            client_bytes=held,
            describe_columns=not options.like_sklearn,
        )

    def require_noise(self, jobs: Iterable[Job]) -> None:
        """Refuse a word for `noise` that is no job's label: it is likely mistyped."""
        noise = self.options.noise
        word = isinstance(noise, str) and not noise.lstrip("-").isdigit()
        if word and noise not in ("drop", "cluster") and not any(map(_drops_rows, jobs)):
            raise InputError(
                f"noise is {noise!r}, which is not 'drop', 'cluster' or one of the labels"
            )

    def _read(self, X: object, labels: Sequence[object], client: "Client | None") -> Data:
        if client is None:
            return retrying(read, X, labels, self.options)
        import dask

        with dask.config.set(scheduler=client.get):  # Dask labels may be persisted there
            return retrying(read, X, labels, self.options)

    @contextmanager
    def _running(
        self,
        source: Source,
        reference: Points | None,
        jobs: Iterable[Job],
        client: "Client | None",
        held: int,
    ) -> Iterator[tuple[Source, Points | None, Runner]]:
        """Open a runner, and yield the rows in sources that it can read again and again."""
        members = source if reference is None else reference.source
        size, work = source.nbytes + members.nbytes, most_work(source, members, self.choice)
        with open_runner(client, self.resources, size, work) as runner:
            require_memory(jobs, source, runner)
            if reference is not None:
                reference = replace(reference, source=make_rereadable(members, runner))
            yield make_rereadable(source, runner, held), reference, runner


def _drops_rows(job: Job) -> bool:
    reference = job.reference
    return job.about.n_noise > 0 or (reference is not None and reference.labels.codes.min() < 0)
