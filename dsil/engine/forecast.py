"""Show the plan that a run would follow, with the time that a small trial of it suggests."""

import time
from dataclasses import replace

import numpy as np

from dsil import planning
from dsil.engine.job import Job, Points
from dsil.engine.layouts import Layout
from dsil.engine.runner import Runner
from dsil.engine.scorer import Scorer, score_block
from dsil.engine.staging import stage
from dsil.engine.strategies import make_plan
from dsil.engine.strategies.base import RunPlan
from dsil.engine.survey import survey
from dsil.inputs.source import MemorySource
from dsil.labels import Labels, by_cluster
from dsil.results.plan import Plan

TRIAL_WORK = 4e10
LONG_SECONDS, OFFERED_TOLERANCE = 60, 0.001


def forecast(job: Job, runner: Runner) -> Plan:
    start = time.perf_counter()
    facts, machine = survey(job, runner), runner.machine
    reading = 2 * (time.perf_counter() - start)
    plan = make_plan(facts, machine)
    blocks, pairs, seconds = _trial(plan, runner)
    quicker = None
    if seconds > LONG_SECONDS and job.tolerance is None:
        loose = replace(facts, job=replace(facts.job, tolerance=OFFERED_TOLERANCE))
        if type((other := make_plan(loose, machine)).strategy) is not type(plan.strategy):
            quicker = reading + _trial(other, runner)[2]
    return Plan(
        about=facts.job.about,
        algorithm=plan.strategy.algorithm,
        n=job.rows.source.shape[0],
        d=facts.d,
        k=(facts.job.reference or facts.job.rows).k,
        blocks=len(blocks),
        tasks=len(blocks) + len(blocks.pairs),
        slots=machine.slots,
        memory=machine.memory,
        peak_memory=plan.sizing.peak,
        scratch_bytes=_scratch_bytes(plan),
        pair_share=pairs / facts.job.rows.n / (facts.job.reference or facts.job.rows).n,
        seconds=reading + seconds,
        tolerance_seconds=quicker,
    )


def _scratch_bytes(plan: RunPlan) -> int:
    source = plan.survey.members.source
    if plan.sizing.in_memory:
        return 0
    if source.resident:
        return source.nbytes if plan.strategy.machine.remote else 0
    return 2 * source.nbytes + 4 * source.shape[0] if plan.strategy.grouped else 0


def _trial(plan: RunPlan, runner: Runner) -> tuple[planning.Blocks, float, float]:
    """Return the blocks, the distances that they evaluate and their time, judging by a sample."""
    facts, strategy, machine = plan.survey, plan.strategy, runner.machine
    if not strategy.can_be_tried:
        return plan.blocks, 0, 0
    room = max(plan.sizing.spare, 4 * plan.sizing.batch_rows * strategy.working_row_bytes)
    most = min(machine.tuning.trial_rows, room // (2 * facts.members.source.row_bytes))
    if strategy.growth[0] > 1:
        most = min(most, int((TRIAL_WORK / facts.pair_work) ** 0.5))
    members = _sample(facts.members, most)
    queries = members if facts.queries is facts.members else _sample(facts.queries, most)
    small = type(strategy)(replace(facts, members=members, queries=queries), machine).plan()
    in_memory = replace(small.sizing, in_memory=True)
    staged = asked = stage(members, small.strategy.grouped, in_memory, runner)
    if queries is not members:
        asked = stage(queries, small.strategy.grouped, in_memory, runner, are_members=False)
    start = time.perf_counter()
    model = small.strategy.fit(small, staged, asked, runner, None)
    fitting = time.perf_counter() - start

    work = members.n ** strategy.growth[1] * facts.pair_work
    rows = max(1, min(int(TRIAL_WORK / work), 4096, queries.n // 32))
    if strategy.tried_by_the_block:
        batch = min(plan.step, facts.queries.n // len(plan.blocks))
        rows = max(1, batch * queries.n // facts.queries.n)
    shared = runner.share(model.scorer), model.members, asked.layout
    starts = np.linspace(0, queries.n - rows, 7).astype(int).tolist()
    calls = [(*shared, (i, i + rows), small.step) for i in starts]
    runner.map("trying", _timed, calls[:1])  # loads the kernels
    seconds, counts = np.transpose(runner.map("trying", _timed, calls))

    fit_factor, row_factor = (facts.members.n / members.n) ** np.array(strategy.growth)
    blocks = planning.pair_clusters(plan.blocks, facts.queries.sizes, model.gains)
    scale = facts.queries.n / rows * row_factor
    pairs = counts.mean() * scale
    left = max(0.5, 1 - blocks.pairs_saved / max(pairs, 1))
    scoring = (
        np.median(seconds) * scale * left / min(machine.slots, len(blocks) + len(blocks.pairs))
    )
    return (
        blocks,
        float(pairs * left + model.pairs * fit_factor),
        float(fitting * fit_factor + scoring),
    )


def _sample(points: Points, most: int) -> Points:
    """Return evenly spaced rows of each cluster, in memory."""
    order = by_cluster(points.labels.codes, points.k)[-points.n :]
    every, ends = -(-points.n // max(1, most)), np.cumsum(points.sizes)
    spans = zip((ends - points.sizes).tolist(), ends.tolist(), strict=True)
    rows = np.sort(np.concatenate([order[start:stop:every] for start, stop in spans]))
    labels = Labels(points.labels.codes[rows], points.labels.names)
    weights = None if points.weights is None else points.weights[rows]
    return Points(MemorySource(points.take(rows)), labels, weights)


def _timed(
    scorer: Scorer[Layout], members: Layout, queries: Layout, span: tuple[int, int], step: int
) -> tuple[float, int]:
    start = time.perf_counter()
    pairs = score_block(scorer, members, queries, span, step).pairs
    return time.perf_counter() - start, pairs
