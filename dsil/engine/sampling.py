"""Estimate the mean silhouette from a guess at every row and a sample of exact values.

The bounds give each row a guess g of s, and a bracket of half-width u that holds both. Within a
cluster, rows are drawn with replacement, with probability in proportion to weight x u, so that

    mean s = mean g + mean u x E[(s - g) / u].

How many are drawn is settled before they are scored, so the estimate is unbiased whatever the
guess. A stray label shows in g, a row whose guess may be poor is likelier to be drawn, and the
ratio lies in a range of 2, which limits what a sample can miss.
"""

from itertools import pairwise

import numpy as np

from dsil.engine.assembly import checked_silhouettes
from dsil.engine.layouts import Grouped
from dsil.engine.reductions import Nearest, silhouettes
from dsil.engine.run import follow
from dsil.engine.runner import Runner
from dsil.engine.scorer import Scorer, Scores
from dsil.engine.staging import stage
from dsil.engine.strategies import make_plan
from dsil.engine.strategies.pairs import Pairs
from dsil.engine.survey import Survey
from dsil.metrics.base import Batch
from dsil.results.estimate import Estimate
from dsil.results.result import averaged
from dsil.results.text import records

LEAST_DRAWS, LEAST_PER_CLUSTER = 400, 20
UNSEEN = 6
"""m draws can all miss a share of 3 / m, whose ratio is off by up to 2: a half-width of 6 / m."""
MARGIN = 1.4
"""Times the draws that the last sample calls for, so that another is seldom needed."""
ROUNDING = 1e-9


class Guessing(Pairs):
    def wants_bounds(self) -> bool:
        return self.survey.reduction.uses_bounds


def estimate(
    survey: Survey,
    runner: Runner,
    tolerance: float,
    confidence: float,
    average: str,
    random: np.random.Generator,
) -> Estimate:
    """Draw rows until the interval's half-width is within the tolerance."""
    points = survey.members
    least = max(LEAST_DRAWS, np.minimum(points.sizes, LEAST_PER_CLUSTER).sum())
    if survey.metric.pairwise and survey.job.method == "exact" and 3 * least < points.n:
        sampler = _Sampler(survey, runner, confidence, average)
        if found := sampler.refine(tolerance, random):
            return _estimate(survey, confidence, average, *found)
        del sampler  # and its copy of the rows
    result = follow(make_plan(survey, runner.machine), runner)
    score = averaged(result, average)
    sizes = survey.job.rows.sizes
    return _estimate(survey, confidence, average, score, 0, result.means, 0 * sizes, sizes)


class _Sampler:
    """Arrays have an entry per cluster, or per place in the grouped layout."""

    def __init__(self, survey: Survey, runner: Runner, confidence: float, average: str) -> None:
        self.survey, self.runner, self.confidence = survey, runner, confidence
        points, plan = survey.members, Guessing(survey, runner.machine).plan()
        self.staged, self.step = stage(points, True, plan.sizing, runner), plan.step
        model = plan.strategy.fit(plan, self.staged, self.staged, runner, None)
        self.shared = runner.share(model.scorer), model.members
        self.sizes, self.edges = points.sizes, points.edges
        self.guess, self.reach = np.zeros(points.n), np.ones(points.n)
        if model.scorer.bounds is not None:
            cuts = np.linspace(0, points.n, 8 * runner.machine.slots + 1).astype(int).tolist()
            calls = [(*self.shared, i, j, self.step) for i, j in pairwise(cuts) if j > i]
            self.guess, self.reach = np.hstack(runner.map("guessing", _guess, calls))
        weights = 1.0 if points.weights is None else points.weights[self.staged.rows(0, points.n)]
        self.weights = np.broadcast_to(weights / np.repeat(points.totals, points.sizes), points.n)
        self.chances = np.cumsum(self.weights * self.reach)
        self.scale = np.add.reduceat(self.weights * self.reach, self.edges[:-1])
        outer = np.ones(points.k) if average == "macro" else points.totals
        self.shares = outer / outer.sum()
        self.s = np.full(points.n, np.nan)

    def refine(
        self, tolerance: float, random: np.random.Generator
    ) -> tuple[float, float, np.ndarray, np.ndarray, np.ndarray] | None:
        """Return the score and cluster means, each with its half-width, and the rows scored."""
        from scipy.special import stdtrit

        level = (1 + self.confidence) / 2
        z, parts = stdtrit(LEAST_DRAWS // 4, level), self.shares * self.scale
        unseen = (UNSEEN / stdtrit(LEAST_DRAWS, 0.975)) ** 2
        total = max(LEAST_DRAWS, MARGIN * parts.sum() * z * unseen**0.5 / tolerance)
        sizing = total * parts / parts.sum()
        while True:
            draws = np.maximum(np.ceil(sizing), LEAST_PER_CLUSTER).astype(int)
            if np.minimum(draws, self.sizes).sum() > len(self.s) / 3:
                return None
            means, spread = self._draw(draws, random)
            errors = np.where(draws >= self.sizes, 0, self.scale**2 / draws)
            width = z * np.sqrt(self.shares**2 @ (errors * (spread + unseen / draws.sum())))
            if width <= tolerance:
                widths = stdtrit(draws - 1, level) * np.sqrt(errors * (spread + unseen / draws))
                scored = np.add.reduceat(np.isfinite(self.s), self.edges[:-1], dtype=int)
                return self.shares @ means, width + ROUNDING, means, widths + ROUNDING, scored
            # Neyman's allocation for a fresh sample. A cluster that seemed calm still gets a share.
            pooled = parts @ spread / parts.sum() + unseen / draws.sum()
            needs = parts * np.sqrt(spread + pooled / 2)
            sizing = np.maximum(MARGIN * needs * needs.sum() * (z / tolerance) ** 2, 1.2 * sizing)

    def _draw(
        self, draws: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each cluster's estimated mean, and the variance of its ratios.

        A cluster with no more rows than draws is scored whole.
        """
        whole = draws >= self.sizes
        counts = np.where(whole, self.sizes, draws)
        cluster = np.repeat(np.arange(len(counts)), counts)
        first, last = self.edges[cluster], self.edges[cluster + 1] - 1
        at = self.chances[last] - random.random(len(cluster)) * self.scale[cluster]
        places = self.chances.searchsorted(at).clip(first, last)
        in_turn = first + np.arange(len(cluster)) - (np.cumsum(counts) - counts)[cluster]
        places = np.where(whole[cluster], in_turn, places)
        self._score(np.unique(places[np.isnan(self.s[places])]))

        errors = self.s[places] - self.guess[places]
        ratios = errors / self.reach[places]
        mean = np.bincount(cluster, ratios) / counts
        spread = np.bincount(cluster, (ratios - mean[cluster]) ** 2) / np.maximum(counts - 1, 1)
        error = np.where(
            whole, np.bincount(cluster, errors * self.weights[places]), self.scale * mean
        )
        return np.add.reduceat(self.weights * self.guess, self.edges[:-1]) + error, spread

    def _score(self, places: np.ndarray) -> None:
        runner = self.runner
        parts = [part for part in np.array_split(places, 2 * runner.machine.slots) if len(part)]
        calls = [(*self.shared, runner.share(part), self.step) for part in parts]
        a, b, _, codes, _ = Scores.joined(runner.map("sampling", _score, calls))
        rows = self.staged.rows(0, len(self.s))[places]
        self.s[places] = checked_silhouettes(self.survey, a, b, codes, rows)


def _estimate(
    survey: Survey,
    confidence: float,
    average: str,
    score: float,
    width: float,
    means: np.ndarray,
    widths: np.ndarray,
    scored: np.ndarray,
) -> Estimate:
    rows = survey.job.rows
    clusters = {
        "label": rows.labels.names,
        "size": rows.sizes if rows.weights is None else rows.totals,
        "scored": scored,
        "mean": means.clip(-1, 1),
        "low": (means - widths).clip(-1, 1),
        "high": (means + widths).clip(-1, 1),
    }
    low, score, high = np.clip([score - width, score, score + width], -1, 1).tolist()
    return Estimate(
        score=score,
        low=low,
        high=high,
        confidence=confidence,
        average=average,
        exact=bool(width == 0),
        clusters=records(clusters),
        n=rows.source.shape[0],
        n_scored=int(scored.sum()),
        about=survey.job.about,
    )


def _score(scorer: Scorer[Grouped], members: Grouped, places: np.ndarray, step: int) -> Scores:
    batches = (members.take(places[i : i + step]) for i in range(0, len(places), step))
    return Scores.joined([scorer.score(members, batch, []) for batch in batches])


def _guess(
    scorer: Scorer[Grouped], members: Grouped, start: int, stop: int, step: int
) -> np.ndarray:
    batches = members.batches(start, stop, min(step, 2**13))  # stays in the cache
    return np.hstack([_bracket(scorer, batch) for batch in batches])


def _bracket(scorer: Scorer[Grouped], raw: Batch) -> np.ndarray:
    """Return the guess of each row's s, and half the width of a bracket that holds it and s."""
    metric, bounds, question = scorer.metric, scorer.bounds, scorer.question
    rows = metric.prepare(raw)
    low, middle, high = sides = [Nearest(question, rows, bounds) for _ in range(3)]
    need = low.screen(metric)
    assert bounds is not None
    assert need is not None
    for c in np.flatnonzero(need.any(axis=1)).tolist():
        index = np.flatnonzero(need[c])
        for side, means in zip(sides, bounds.bracket(metric, rows.values[index], c), strict=True):
            side.add(means[None], np.array([c]), index, are_means=True)
    alone = question.totals[rows.codes] == 1
    least, guess, most = (
        silhouettes(own.a(metric), other.b(), alone)
        for own, other in ((high, low), (middle, middle), (low, high))
    )
    return np.array([guess, np.maximum((most - least) / 2, 1e-6)])
