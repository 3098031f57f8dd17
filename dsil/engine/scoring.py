"""Score every block, with checkpoints, and gather the scores in the input's order."""

from typing import TYPE_CHECKING

import numpy as np

from dsil.engine.runner import Runner, Step
from dsil.engine.scorer import Scores, score_block, sum_pair
from dsil.engine.staging import Staged
from dsil.inputs.failures import retrying
from dsil.planning import Blocks, pair_clusters

if TYPE_CHECKING:
    from dsil.engine.strategies.base import Model, RunPlan
    from dsil.storage.store import Store


def score(
    plan: "RunPlan", model: "Model", queries: Staged, runner: Runner, store: "Store | None"
) -> tuple[Scores, int, int]:
    """Return the scores, NaN and -1 for rows left out; the blocks; and those from checkpoints."""
    points, metric = queries.points, plan.survey.metric
    blocks = pair_clusters(model.blocks or plan.blocks, points.sizes, model.gains)
    if store is not None:
        way = type(plan.strategy).__name__, metric.algorithm, metric.exponent, points.n
        blocks = retrying(store.begin, blocks, [*way, plan.strategy.grouped])
    n = points.source.shape[0]
    a, b, neighbor = np.full(n, np.nan), np.full(n, np.nan), np.full(n, -1, np.int32)
    cluster = points.labels.codes if plan.survey.job.labelled else neighbor.copy()
    pairs: dict[int, int] = {}

    def place(block: int, scores: Scores) -> None:
        rows = queries.rows(*blocks.span(block))
        a[rows], b[rows], neighbor[rows] = scores[:3]
        if cluster is not points.labels.codes:
            cluster[rows] = scores.cluster
        pairs[block] = int(scores.pairs)

    for block in [] if store is None else retrying(store.saved):
        if store is not None and (arrays := retrying(store.load, block, Scores._fields)):
            place(block, Scores(**arrays))
    waiting = [block for block in range(len(blocks)) if block not in pairs]

    def arrived(number: int, scores: Scores) -> None:
        place(waiting[number], scores)
        if store is not None:
            retrying(store.save, waiting[number], scores._asdict())

    shared = runner.share(model.scorer), model.members, queries.layout
    step = scoring_step(blocks, waiting, plan.step, runner.share(metric), *shared)
    runner.each(step, arrived, done=blocks.cuts[-1] - sum(step.work or ()))
    scores = Scores(a, b, neighbor, cluster, model.pairs + sum(pairs.values()))
    return scores, len(blocks), len(blocks) - len(waiting)


def scoring_step(
    blocks: Blocks,
    chosen: list[int],
    step: int,
    metric: object,
    scorer: object,
    members: object,
    queries: object,
) -> Step:
    """Return a call for each chosen block, which waits for the pair tasks that the block is in."""
    needs: list[list[int]] = [[] for _ in range(len(blocks))]
    for number, pair in enumerate(blocks.pairs):
        for block in set(pair):
            needs[block].append(number)
    pairs = [(metric, members, blocks.span(i), blocks.span(j)) for i, j in blocks.pairs]
    spans = [blocks.span(block) for block in chosen]
    return Step(
        "scoring",
        score_block,
        [(scorer, members, queries, span, step) for span in spans],
        work=[stop - start for start, stop in spans],
        inputs=Step("pairing", sum_pair, pairs) if pairs else None,
        needs=[needs[block] for block in chosen],
    )
