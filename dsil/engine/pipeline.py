"""The whole run: survey, stage, score with checkpoints, assemble, publish."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.engine import representatives
from dsil.engine.job import Examined, Job
from dsil.engine.racing import sum_pair
from dsil.engine.scoring import Scores, score_block, silhouettes
from dsil.engine.session import Resources, Session, open_session
from dsil.engine.setup import Setup
from dsil.engine.staging import reading_size
from dsil.engine.survey import ORDINARY
from dsil.engine.tasks import Call
from dsil.errors import InputError
from dsil.inputs.failures import retrying
from dsil.inputs.location import Location
from dsil.inputs.source import MemorySource, Source
from dsil.planning import Blocks
from dsil.results.result import Result

if TYPE_CHECKING:
    from dsil.storage.store import Store


def score(
    job: Job, session: Session, out: Location | None = None, overwrite: bool = False
) -> Result:
    if out is None and session.worth_one_task:
        job = replace(job, source=MemorySource(job.source.read(0, job.source.shape[0])))
        return session.runner.all([Call(_score_inline, job, session.runner.machine.memory)])[0]
    examined = Examined.of(job, session, hashing=out is not None)
    if out is None:
        return run(Setup(examined))
    from dsil.storage.scratch import clear_abandoned
    from dsil.storage.store import Store

    store = Store(out, examined.identity(), overwrite)
    clear_abandoned(session.resources.scratch, session.resources.out)
    if finished := retrying(store.finished):
        return replace(finished, about=examined.job.about)
    result = run(Setup(examined), store)
    retrying(store.publish, result)
    return result


def require_memory(jobs: Iterable[Job], source: Source, session: Session) -> None:
    """Refuse a budget that cannot even read the rows, with the smallest for the whole of a job."""
    try:
        reading_size(source, session)
    except InputError:
        for job in jobs:
            _ = Setup(Examined(job, ORDINARY, session)).sizing
        raise


def _score_inline(job: Job, memory: int) -> Result:
    with open_session(Resources(memory=memory, progress=False, inline=True), job.source) as session:
        return score(job, session)


def run(setup: Setup, store: "Store | None" = None) -> Result:
    job, method = setup.job, setup.job.about.method
    blocks = setup.blocks()
    if store is not None:
        blocks = retrying(store.begin, blocks, [setup.metric.algorithm, setup.metric.exponent])
    if method == "centroid":
        scorer, members = representatives.centroids(setup)
    else:
        scorer, members = setup.scorer, setup.stage
    scores, reused = _score_blocks(setup, blocks, scorer, members, store)
    if method == "medoid":
        scorer, members = representatives.medoids(setup, scores.a)
        again, _ = _score_blocks(setup, Blocks(blocks.cuts, []), scorer, members, None)
        scores = again._replace(pairs=scores.pairs + again.pairs)

    require_defined(setup, scores, setup.order)
    a, b = np.full((2, job.source.shape[0]), np.nan)
    neighbor = np.full(len(a), -1, np.int32)
    a[setup.order], b[setup.order], neighbor[setup.order] = scores[:3]
    s = silhouettes(a, b, np.append(job.totals == 1, False)[job.labels.codes])
    return Result(
        s=s,
        a=setup.metric.in_user_units(a),
        b=setup.metric.in_user_units(b),
        names=job.labels.names,
        codes=job.labels.codes,
        neighbor_codes=neighbor,
        weights=job.weights,
        ids=job.ids,
        about=job.about,
        pairs_evaluated=scores.pairs,
        blocks_total=len(blocks),
        blocks_reused=reused,
    )


def require_defined(setup: Setup, scores: Scores, rows: np.ndarray) -> None:
    job = setup.job
    if setup.metric.floor and (lost := np.maximum(scores.a, scores.b) < setup.metric.floor).any():
        raise InputError(
            f"the squared distances of row {job.row(rows[lost].min())} vanish beside the largest "
            f"value, {setup.examined.findings.largest:g}. Leave out the rows with such values"
        )
    undefined = ~np.isfinite(scores.a + scores.b)
    if undefined.any():
        # One bad row spoils every row's mean to its cluster, but only its own mean to all others.
        worst = ~np.isfinite(scores.a) & ~np.isfinite(scores.b)
        row = job.row(rows[worst if worst.any() else undefined].min())
        raise InputError(
            f"the {job.choice.name} distance between row {row} and another row is undefined or "
            "infinite. Leave such rows out, or choose another metric"
        )


def block_calls(
    blocks: Blocks, step: int, metric: Any, scorer: Any, stage: Any, members: Any
) -> list[Call]:
    """Return a call per block, which waits for the pair tasks that the block is in."""
    shared = defaultdict(list)
    for i, j in blocks.pairs:
        call = Call(sum_pair, metric, stage, blocks.span(i), blocks.span(j))
        for block in {i, j}:
            shared[block].append(call)
    return [
        Call(score_block, scorer, stage, members, (i, j), step, *shared[block], work=j - i)
        for block, (i, j) in enumerate(map(blocks.span, range(len(blocks))))
    ]


def _score_blocks(
    setup: Setup, blocks: Blocks, scorer: Any, members: Any, store: "Store | None"
) -> tuple[Scores, int]:
    """Return the scores in the stage's order, and how many blocks came from checkpoints."""
    done: dict[int, Scores] = {}
    if store is not None:
        for block in retrying(store.saved):
            if arrays := retrying(store.load, block, Scores._fields):
                done[block] = Scores(**arrays)
    metric = setup.runner.share(setup.metric) if blocks.pairs else None
    calls = block_calls(blocks, setup.step, metric, scorer, setup.stage, members)
    waiting = [block for block in range(len(blocks)) if block not in done]

    def keep(number: int, scores: Scores) -> None:
        done[waiting[number]] = scores
        if store is not None:
            retrying(store.save, waiting[number], scores._asdict())

    reused = sum(calls[block].work for block in done)
    setup.session.watch("scoring", [calls[block] for block in waiting], keep, done=reused)
    return Scores.joined([done[block] for block in sorted(done)]), len(blocks) - len(waiting)
