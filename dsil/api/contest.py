"""Score the candidates of a comparison, within one memory budget and into one folder."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dsil import planning
from dsil.api.candidates import Embedding
from dsil.api.estimating import Sampling
from dsil.api.kmeans import labelling_bytes, training_bytes
from dsil.api.labelling import encoded
from dsil.api.options import require_choice, seed_of
from dsil.api.reading import Data
from dsil.api.request import Request
from dsil.engine.indices import indices, is_euclidean
from dsil.engine.job import Job
from dsil.engine.run import run
from dsil.engine.runner import Runner
from dsil.engine.strategies.table import with_shared_sums
from dsil.engine.survey import fit_metric, inspected
from dsil.errors import InputError, NoSilhouetteError, errors_in
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.inputs.source import Source
from dsil.metrics.base import Metric
from dsil.results.comparison import Comparison, Kind, Measures
from dsil.results.estimate import Estimate
from dsil.results.result import Result

DOUBT = 1.5
"""A candidate drops out only if it loses even with every interval this much wider."""
CODE_BYTES, SCORE_BYTES, HOLE_BYTES = 4, 28, 4
"""For each row of a candidate: its cluster; s, a, b and its neighbour; and holes in the heap."""


class Contest:
    """A comparison in the making. `tolerance` among the keywords is the mean's, not a row's."""

    def __init__(self, keywords: Mapping[str, Any], average: str, confidence: float) -> None:
        require_choice("average", average, ["micro", "macro"])
        self.keywords = {**keywords, "tolerance": None}
        self.tolerance: Any = keywords.get("tolerance")
        self.request, self.average = Request(self.keywords), average
        self.request.options.refuse("a comparison", "reference")
        self.sampling = None
        if self.tolerance is not None:
            seed = self.request.options.random_state
            self.sampling = Sampling(self.request, self.tolerance, confidence, seed, average)
        self.kind: Kind = "clusterings"
        self.labels: dict[Hashable, object] = {}
        self.stores: dict[Hashable, Location] = {}
        self.results: dict[Hashable, Result | Estimate] = {}
        self.unscored: dict[Hashable, str] = {}
        self.measures: dict[Hashable, Measures] = {}

    def held_bytes(self, count: int, data: Data, clustering: bool = False) -> int:
        """Return the memory that `count` candidates take beyond what one job's plan counts.

        Only a budget that the user set counts it: the default is a size for tasks, not a promise.
        """
        options, n = self.request.options, data.source.shape[0]
        if options.memory is None:
            return 0
        recoded = options.missing is not None or options.by is not None
        each = CODE_BYTES * (1 + recoded) + (SCORE_BYTES if self.sampling is None else 0)
        labels = sum(getattr(values, "nbytes", 8 * n) for values in data.labels)
        results = (count - 1) * n * (each + HOLE_BYTES)
        if not clustering:
            return data.held_bytes + labels + results
        training = training_bytes(data.source, options.choice)
        return data.held_bytes + labelling_bytes(n, count) + max(results, training)

    def of_clusterings(
        self, labels: Mapping[Any, object], held: int, data: Data, runner: Runner
    ) -> None:
        """Score labellings of the same features. None stands for more clusters than points."""
        self._find_stores(list(labels))
        self.labels, jobs = dict(labels), {}
        for name, values in labels.items():  # all are checked before any is scored
            if values is None:
                self.unscored[name] = "more clusters than points"
                continue
            with errors_in(f"candidate {name!r}"):
                jobs[name] = self.request.candidate(data, values, held)
        self.request.require_noise(jobs.values())
        self._score(jobs, runner)
        for name in self._contenders():
            self._estimate(name, jobs[name], runner, self.tolerance)

    def of_embeddings(self, embeddings: Mapping[Hashable, Embedding], labels: object) -> Comparison:
        """Score one labelling on several sets of features, with one of them open at a time."""
        self._find_stores(list(embeddings))
        self.kind = "embeddings"
        if self.request.options.sample_size is not None:  # each must draw the same rows
            state = self.request.options.random_state
            self.keywords["random_state"] = seed_of(_global_seed() if state is None else state)
        opened = partial(self._embedding, embeddings, labels)
        first_ids = None
        for name in embeddings:
            with opened(name) as (job, runner):
                first_ids = job.ids if first_ids is None else first_ids
                if self.request.options.id is None:
                    _require_same_order(job.ids, first_ids)
                self._score({name: job}, runner)
        for name in self._contenders():
            with opened(name) as (job, runner):
                self._estimate(name, job, runner, self.tolerance)
        return self.finish()

    def finish(self, baselines: Mapping[Any, tuple[float, float]] | None = None) -> Comparison:
        """Return the comparison, and record it in the output folder."""
        for name, (baseline, margin) in (baselines or {}).items():
            if name in self.results:
                self.measures[name] = self.measures[name]._replace(baseline=baseline, margin=margin)
        comparison = self._standing()
        if self.request.out is not None:
            from dsil.storage.candidates import Index, write_index

            measures = [self.measures.get(name, Measures())._asdict() for name in self.labels]
            extras = {"kind": self.kind, "measures": measures}
            index = Index(list(self.labels), self.average, self.unscored, extras)
            with storage_errors():
                retrying(write_index, self.request.out, index)
        return comparison

    @contextmanager
    def _embedding(
        self, embeddings: Mapping[Hashable, Embedding], labels: object, name: Hashable
    ) -> Iterator[tuple[Job, Runner]]:
        X, use_rep = embeddings[name]
        request = Request(self.keywords | {"use_rep": use_rep})
        held = partial(self.held_bytes, len(embeddings))
        with errors_in(f"embedding {name!r}"), request.start(X, [labels], held) as (data, runner):
            require_room(held(data), data, runner)
            self.labels[name] = data.labels[0]
            job = request.candidate(data, data.labels[0], held(data))
            request.require_noise([job])
            yield job, runner

    def _find_stores(self, names: list[Hashable]) -> None:
        if self.request.out is None:
            return
        from dsil.storage.candidates import candidate_store

        if len(set(map(str, names))) < len(names):
            raise InputError("two candidates' names are the same as text; rename one")
        with storage_errors():
            self.stores = {n: retrying(candidate_store, self.request.out, n) for n in names}

    def _score(self, jobs: Mapping[Hashable, Job], runner: Runner) -> None:
        """Score jobs on the same features, exactly or roughly, and take their other measures."""
        if self.sampling is None:
            self._exactly(jobs, runner)
        else:
            for name, job in jobs.items():
                self._estimate(name, job, runner, math.inf)
        on_all_rows: Metric | None = None
        for name, job in jobs.items():
            if name not in self.results:
                continue
            points, about, measures = job.rows, self.results[name].about, Measures()
            if points.weights is not None:
                weight = self._noise_weight(name, job)
                measures = Measures(noise_weight=weight)
            if is_euclidean(job.choice) and job.groups is None:
                whole = not (about.n_noise or about.n_missing)
                metric = on_all_rows if whole else None
                if metric is None:
                    points, findings = inspected(points, job, runner)
                    metric = fit_metric(job, points, findings, runner)
                if whole:
                    on_all_rows = metric
                first, second = indices(points, metric, runner, job.client_bytes)
                measures = measures._replace(calinski_harabasz=first, davies_bouldin=second)
            self.measures[name] = measures

    def _noise_weight(self, name: Hashable, job: Job) -> float:
        """Return the weight of the rows that a job leaves out though they have a label."""
        assert job.rows.weights is not None
        noise = job.rows.labels.codes < 0
        noise &= encoded(self.labels[name], self.request.options).codes >= 0
        if job.groups is not None:
            noise &= job.groups.codes >= 0
        return float(job.rows.weights.sum(where=noise))

    def _exactly(self, jobs: Mapping[Hashable, Job], runner: Runner) -> None:
        overwrite, together = self.request.options.overwrite, list(jobs.values())
        if len(jobs) > 1 and _has_room_for_sums(together, runner):
            together = with_shared_sums(together, runner, checkpoints=bool(self.stores))
        for name, job in zip(jobs, together, strict=True):
            try:
                self.results[name] = run(job, runner, self.stores.get(name), overwrite)
            except NoSilhouetteError as error:
                self.unscored[name] = error.reason

    def _estimate(self, name: Hashable, job: Job, runner: Runner, tolerance: float) -> None:
        assert self.sampling is not None
        try:
            self.results[name] = self.sampling.refine(job, runner, tolerance)
        except NoSilhouetteError as error:
            self.unscored[name] = error.reason

    def _contenders(self) -> Iterator[Hashable]:
        """Yield the estimates that could still win and are too rough; the likeliest first."""
        if self.sampling is None:
            return
        for name in sorted(self.results, key=self._standing().ranked.__getitem__, reverse=True):
            standing, rough = self._standing(), self.results[name]
            intervals = map(standing.ranked_interval, self.results)
            bar = max(score - DOUBT * (score - low) for low, score, _ in intervals)
            _, score, high = standing.ranked_interval(name)
            assert isinstance(rough, Estimate)
            reach = max(rough.high - rough.score, rough.score - rough.low)
            if score + DOUBT * (high - score) >= bar and reach > self.tolerance:
                yield name

    def _standing(self) -> Comparison:
        if not self.results:
            raise InputError(f"none of the candidates has a silhouette: {self.unscored}")
        found = self.labels, self.results, self.unscored
        return Comparison(*found, self.average, self.kind, self.measures)


def open_comparison(folder: Location) -> Comparison:
    """Return the comparison that ``out=`` wrote. Its labels are None for the rows left out."""
    from dsil.storage.candidates import open_index

    index, results = open_index(folder)
    labels = {name: results[name].labels if name in results else None for name in index.names}
    measures = zip(index.names, index.extras["measures"], strict=True)
    return Comparison(
        labels,
        dict(results),
        index.unscored,
        index.average,
        index.extras["kind"],
        {name: Measures(**values) for name, values in measures},
    )


def require_room(held: int, data: Data, runner: Runner) -> None:
    """Refuse, before any work, a budget that leaves the client no room for all results."""
    if (budget := runner.resources.memory) is not None:
        client = planning.Machine(budget, 1) if runner.machine.remote else runner.machine
        planning.size(_demand(data.source, held), client)


def _has_room_for_sums(jobs: list[Job], runner: Runner) -> bool:
    """Tell whether a table of every row's sum to every cluster fits beside the results."""
    source, machine = jobs[0].rows.source, runner.machine
    tables = 2 * 8 * source.shape[0] * sum(job.rows.k for job in jobs)
    demand = _demand(source, jobs[0].client_bytes + tables + source.nbytes)
    return planning.smallest_budget(demand, replace(machine, remote=False)) <= machine.memory


def _demand(source: Source, held: int) -> planning.Demand:
    working = 8 * source.shape[1] if source.nonzeros is None else 4 * source.row_bytes
    return planning.Demand(source.shape[0], source.row_bytes, working + 32, client_bytes=held)


def _global_seed() -> int:
    return np.random.randint(2**31)  # noqa: NPY002 (as with one sample, np.random.seed counts)


def _require_same_order(ids: np.ndarray | None, first: np.ndarray | None) -> None:
    if ids is None or first is None or np.array_equal(ids, first):
        return
    if not set(ids.tolist()).isdisjoint(first.tolist()):
        raise InputError(
            "the rows are not in the order of the other embeddings. Put them in one order, or "
            "join the labels with id="
        )
