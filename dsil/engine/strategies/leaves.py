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
from dsil.engine.strategies.summarising import Recipe, Summariser, memory_for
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
        return _hold_most_work(list(_recipes(survey, machine)), survey.members.sizes)

    def model_bytes(self) -> int:
        return super().model_bytes() + memory_for(self.recipes.values(), self.machine.threads)

    def cut(self, step: int) -> Blocks:
        n, machine = self.queries.n, self.machine
        rows = min(LARGEST_BLOCK, max(n // (8 * machine.slots), machine.tuning.summarised_cluster))
        return planning.even_blocks(n, machine.tuning.block_rows or rows)

    def fit(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner, store: object
    ) -> Model:
        model = self._checked(plan, members, queries, runner) if self.recipes else None
        if model is not None:
            return model
        exact = Pairs(self.survey, self.machine).plan()
        return replace(
            exact.strategy.fit(exact, members, queries, runner, None), blocks=exact.blocks
        )

    def _checked(
        self, plan: RunPlan, members: Staged, queries: Staged, runner: Runner
    ) -> Model | None:
        """Summarise, check, and refine the clusters that fail, for as long as summaries pay."""
        bounds = self.fit_bounds(plan, members, runner) if self.bounded else None
        parts = self.metric, self.survey.question, bounds, self.machine.tuning
        examiner = Examiner(Race(*parts), members, queries, plan.step, runner)
        pools = examiner.pools(list(self.recipes))
        spare, pairs = plan.sizing.spare // 2, 0
        summariser = Summariser(self.recipes, pools, self.metric, members, runner, spare)
        summariser.summarise(list(self.recipes))
        while _hold_most_work(summariser.clusters, self.members.sizes):
            scorer = SummaryRace(*parts, summariser.summaries.copy())
            check = examiner.check(scorer)
            pairs += check.pairs
            failed = check.failures(self.survey.job.tolerance or 0)
            if not len(failed):
                return Model(
                    scorer,
                    members.layout,
                    pairs=pairs + summariser.pairs,
                    largest_error=float(check.errors.max()),
                    rows_checked=len(check.errors),
                )
            summariser.tighten(check.values[failed], check.clusters[failed])
        return None


def _hold_most_work(clusters: list[int], sizes: np.ndarray) -> bool:
    """Tell whether summaries of these would save more than using each distance twice does."""
    work = np.square(sizes, dtype=float)
    return bool(work[clusters].sum() > work.sum() / 2)


def _recipes(survey: Survey, machine: Machine) -> dict[int, Recipe]:
    """Return the clusters that repay a summary: the largest, as far as memory goes."""
    members, tolerance = survey.members, survey.job.tolerance or 1
    # A summary has costs that do not shrink with the width, as those of exact sums do.
    least = machine.tuning.summarised_cluster * max(1, 64 / (survey.d + 6)) ** 0.5
    # The rows must be many enough to repay the exact sums for the probes and for the check.
    askers = members.sizes * (survey.queries.n / members.n)
    enough = survey.queries.n >= 4 * machine.tuning.summarised_cluster
    large = np.flatnonzero((members.sizes >= least) & (askers >= least / 2) & enough)
    row_bytes = members.source.row_bytes if survey.metric.transform.sparse else None
    recipes, room = dict[int, Recipe](), machine.memory // 4
    for c in large[np.argsort(-members.sizes[large], kind="stable")].tolist():
        recipe = Recipe.of(c, int(members.sizes[c]), survey.d, row_bytes, tolerance)
        room -= recipe.model_bytes if recipes else memory_for([recipe], machine.threads)
        if room < 0 or recipe.exact_cost < 1 / tolerance:
            break
        recipes[c] = recipe
    return dict(sorted(recipes.items()))
