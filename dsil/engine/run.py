"""A run, from top to bottom."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from dsil.engine.assembly import assemble
from dsil.engine.fingerprint import fingerprint
from dsil.engine.inspection import Findings
from dsil.engine.job import Job
from dsil.engine.runner import Resources, Runner
from dsil.engine.scoring import score
from dsil.engine.staging import reading_size, stage
from dsil.engine.strategies import make_plan
from dsil.engine.strategies.base import RunPlan
from dsil.engine.survey import Survey, fit_metric, survey
from dsil.errors import InputError
from dsil.inputs.failures import retrying
from dsil.inputs.location import Location
from dsil.inputs.source import MemorySource, Source
from dsil.planning import MB, Machine
from dsil.results.result import Result

if TYPE_CHECKING:
    from dsil.storage.store import Store


def run(job: Job, runner: Runner, out: Location | None = None, overwrite: bool = False) -> Result:
    """Score a job. With `out`, keep checkpoints and the result there, and reuse what is there."""
    if out is None and _is_one_task(job, runner.machine):
        rows = replace(
            job.rows, source=MemorySource(job.rows.source.read(0, len(job.rows.labels.codes)))
        )
        return runner.map("scoring", _run_inline, [(replace(job, rows=rows), runner.machine)])[0]
    facts = survey(job, runner, digest=out is not None)
    if out is None:
        return follow(make_plan(facts, runner.machine), runner)
    from dsil.storage.scratch import clear_abandoned
    from dsil.storage.store import Store

    store = Store(out, fingerprint(facts), overwrite, labels=facts.job.rows.labels)
    clear_abandoned(runner.resources.scratch, runner.resources.out)
    if finished := retrying(store.finished):
        names = {
            name: getattr(job.about, name) for name in ("features", "columns", "columns_left_out")
        }
        return replace(finished, about=replace(finished.about, **names))
    result = follow(make_plan(facts, runner.machine), runner, store)
    retrying(store.publish, result)
    return result


def follow(plan: RunPlan, runner: Runner, store: "Store | None" = None) -> Result:
    """Stage, fit, score and assemble."""
    facts, strategy = plan.survey, plan.strategy
    members = queries = stage(facts.members, strategy.grouped, plan.sizing, runner)
    if facts.queries is not facts.members:
        queries = stage(facts.queries, strategy.grouped, plan.sizing, runner, are_members=False)
    model = strategy.fit(plan, members, queries, runner, store)
    scores, blocks, reused = score(plan, model, queries, runner, store)
    about = facts.job.about
    if model.largest_error is not None:
        about = replace(about, largest_error=model.largest_error, rows_checked=model.rows_checked)
    del members, queries, model  # the grouped copy makes room for s
    return assemble(facts, scores, about, runner, blocks_total=blocks, blocks_reused=reused)


def require_memory(jobs: Iterable[Job], source: Source, runner: Runner) -> None:
    """Refuse a budget that cannot even read the rows, with the smallest for the whole of a job."""
    if runner.resources.memory is None and not runner.machine.remote:
        return
    try:
        reading_size(source, runner)
    except InputError:
        for job in jobs:
            rows = job.reference or job.rows
            metric = fit_metric(job, rows, Findings(), runner)
            make_plan(Survey(job, rows, rows, metric, 1), runner.machine)
        raise


def _is_one_task(job: Job, machine: Machine) -> bool:
    """Tell whether a cluster's round trips would outlast the work."""
    source = job.rows.source
    small = job.work < machine.tuning.one_task_job and source.nbytes < 4 * MB
    return small and machine.remote and source.resident and job.reference is None


def _run_inline(job: Job, machine: Machine) -> Result:
    return run(job, Runner(Machine(machine.memory, 1), Resources(progress=False)))
