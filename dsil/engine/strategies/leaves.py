"""Every row to a tolerance, from a summary of each large cluster, in time that grows with n."""

from dataclasses import dataclass, replace

import numpy as np

from dsil import planning
from dsil.engine.layouts import Grouped
from dsil.engine.reductions import Nearest, Reduction
from dsil.engine.runner import Runner
from dsil.engine.scorer import PartialSums, Scorer
from dsil.engine.staging import Staged
from dsil.engine.strategies.base import Model, RunPlan
from dsil.engine.strategies.checking import Examiner
from dsil.engine.strategies.pairs import Pairs
from dsil.engine.strategies.race import Race
from dsil.engine.strategies.summarising import Recipe, summarise
from dsil.engine.survey import Survey
from dsil.metrics.tiled import SparsePairs, TiledEuclidean
from dsil.planning import Blocks, Machine

FINEST_TOLERANCE = 1e-5
"""Leaves are in float32, whose rounding would take most of a finer one."""
LARGEST_BLOCK = 2**18


@dataclass(frozen=True, repr=False)
class SummaryRace(Race):
    summaries: np.ndarray
    """Each cluster's `Summary`, or None."""

    def sum_cluster(
        self, members: Grouped, into: Reduction, c: int, index: np.ndarray, found: list[PartialSums]
    ) -> None:
        if self.summaries[c] is not None:
            means, pairs = self.summaries[c].means(into.rows.values, index)
            sure = ~np.isnan(means)
            into.add(means[None, sure] * self.question.totals[c], np.array([c]), index[sure])
            into.pairs += pairs
            index = index[~sure]
        super().sum_cluster(members, into, c, index, found)

    def centred_on(self, row: np.ndarray) -> Scorer[Grouped]:
        exact = Race(self.metric, self.question, self.bounds, self.tuning)
        return exact.centred_on(row)  # the summaries are in the old coordinates


class Summaries(Pairs):
    """Like `Pairs`, but a large cluster answers from its leaves wherever it is sure."""

    def __init__(self, survey: Survey, machine: Machine) -> None:
        self.recipes = _recipes(survey, machine)
        super().__init__(survey, machine)
        self.growth = 1, 0
        self.algorithm = f"cluster summaries, checked against {self.algorithm}"

    @classmethod
    def serves(cls, survey: Survey, machine: Machine) -> bool:
        metric, job = survey.metric, survey.job
        euclidean = isinstance(metric, TiledEuclidean) or (
            isinstance(metric, SparsePairs) and metric.squared
        )
        # A row with no label may join either of two clusters that tie. Only the nearest b is the
        # same for both.
        steady = job.labelled or survey.reduction is Nearest
        if not (euclidean and steady and (job.tolerance or 0) >= FINEST_TOLERANCE):
            return False
        work = np.square(survey.members.sizes, dtype=float)
        return work[list(_recipes(survey, machine))].sum() > work.sum() / 2

    def model_bytes(self) -> int:
        return super().model_bytes() + _bytes(self.recipes, self.machine)

    def cut(self, step: int) -> Blocks:
        n, machine = self.queries.n, self.machine
        rows = min(LARGEST_BLOCK, max(n // (8 * machine.slots), machine.tuning.summarised_cluster))
        return planning.even_blocks(n, machine.tuning.block_rows or rows)

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        """Summarise and check; then refine the clusters that fail, and check again on new rows."""
        tolerance, tuning = self.survey.job.tolerance or 0, self.machine.tuning
        bounds = self.fit_bounds(plan, members, runner) if self.bounded else None
        parts = self.metric, self.survey.question, bounds, tuning
        examiner = Examiner(Race(*parts), members, queries, plan.step, runner)
        pools = examiner.pools(list(self.recipes))
        summaries, recipes, pairs = np.full(self.members.k, None), dict(self.recipes), 0
        room, todo = _bytes(recipes, self.machine) + plan.sizing.spare // 2, list(recipes)
        while True:
            while todo:
                chosen = [recipes[c] for c in todo]
                summaries[todo], count = summarise(chosen, pools, self.metric, members, runner)
                todo, pairs = [], pairs + count
                for recipe in chosen:
                    finer = recipe.finer(summaries[c := recipe.cluster])
                    if finer and _bytes(recipes | {c: finer}, self.machine) <= room:
                        recipes[c] = finer
                        todo.append(c)
                    elif not recipe.is_repaid_by(summaries[c]):
                        summaries[c] = None
            scorer, in_use = SummaryRace(*parts, summaries.copy()), np.flatnonzero(summaries)
            if not len(in_use):
                return Model(scorer, members.layout, pairs=pairs)
            check = examiner.check(scorer)
            pairs += check.pairs
            failed = np.flatnonzero(~(check.errors <= tolerance))
            if not len(failed):
                found = float(check.errors.max()), len(check.errors)
                return Model(scorer, members.layout, {}, pairs, *found)
            # Each failure halves an allowance, so at worst no row is sure, and all are exact.
            todo = (np.intersect1d(check.clusters[failed], in_use).tolist()) or in_use.tolist()
            for c in todo:
                recipes[c] = replace(recipes[c], allowed=recipes[c].allowed / 2)
                pools = pools.led_by(c, check.values[failed[(check.clusters[failed] == c).any(1)]])


def _recipes(survey: Survey, machine: Machine) -> dict[int, Recipe]:
    """Return the clusters that repay a summary: the largest, as far as memory goes."""
    members, tolerance = survey.members, survey.job.tolerance or 1
    least = max(machine.tuning.summarised_cluster, 1 / tolerance)
    # New points must be many enough to repay the sums for the probes and the check.
    askers = members.sizes * (survey.queries.n / members.n)
    enough = survey.queries.n >= 4 * machine.tuning.summarised_cluster
    large = np.flatnonzero((members.sizes >= least) & (askers >= least / 2) & enough)
    row_bytes = members.source.row_bytes if survey.metric.transform.sparse else None
    recipes, room = {}, machine.memory // 4
    for c in large[np.argsort(-members.sizes[large], kind="stable")].tolist():
        recipe = Recipe.of(c, int(members.sizes[c]), survey.d, row_bytes, tolerance)
        room -= recipe.model_bytes + (0 if recipes else machine.threads * recipe.task_bytes)
        if room < 0:
            break
        recipes[c] = recipe
    return dict(sorted(recipes.items()))


def _bytes(recipes: dict[int, Recipe], machine: Machine) -> int:
    task = max((recipe.task_bytes for recipe in recipes.values()), default=0)
    return sum(recipe.model_bytes for recipe in recipes.values()) + machine.threads * task
