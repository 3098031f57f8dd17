"""Several clusterings of the same rows, or several embeddings of one clustering, side by side."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dsil.results.about import About
from dsil.results.estimate import Estimate
from dsil.results.result import Result, averaged
from dsil.results.text import Summarised, records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dsil.plots.colors import Colors

Kind = Literal["clusterings", "embeddings"]


class Measures(NamedTuple):
    """What is known of a candidate beside its silhouette; NaN for what is not."""

    noise_weight: float = math.nan
    """Of the rows dropped as noise, where rows have weights."""
    calinski_harabasz: float = math.nan
    davies_bouldin: float = math.nan
    baseline: float = math.nan
    """The score of the same procedure on data without clusters."""
    margin: float = math.nan
    """How far above the baseline a score can lie by chance."""


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Summarised):
    """The silhouettes of some candidates. A candidate's name is its k under `choose_k`.

    Attributes
    ----------
    labels : dict
        Name -> labels, for every candidate.
    results : dict
        Name -> `Result`, or `Estimate` where a tolerance was given.
    unscored : dict
        Name -> why the candidate has no silhouette.
    average : {"micro", "macro"}
        The criterion: the mean over points, or the mean of the cluster means.
    kind : {"clusterings", "embeddings"}
        What the candidates are.
    """

    labels: dict[Hashable, Any]
    results: dict[Hashable, Result | Estimate]
    unscored: dict[Hashable, str]
    average: str = "micro"
    kind: Kind = "clusterings"
    measures: dict[Hashable, Measures] = field(default_factory=dict)

    @cached_property
    def scores(self) -> dict[Hashable, float]:
        """Name -> score of the rows that it clusters; NaN for a candidate that has none."""
        return {name: self._interval(name)[1] for name in self.labels}

    @cached_property
    def coverage(self) -> dict[Hashable, float]:
        """Name -> the share of the points that it scores, weights counted.

        The others are its noise, and what it lacks beside the most complete candidate. So points
        that are missing for all candidates count for none.
        """
        scored, noise = {}, {}
        for name, result in self.results.items():
            sizes = result.clusters["size"] if isinstance(result, Estimate) else result.sizes
            weight = self._measures(name).noise_weight
            scored[name] = float(sizes.sum())
            noise[name] = result.about.n_noise if math.isnan(weight) else weight
        whole = max(scored[name] + noise[name] for name in scored)
        shares = {name: scored.get(name, math.nan) / whole for name in self.labels}
        return {name: 1.0 if share > 1 - 1e-12 else share for name, share in shares.items()}

    @cached_property
    def ranked(self) -> dict[Hashable, float]:
        """Name -> the figure that decides: the score, with the points left out counted as 0."""
        return {name: self.ranked_interval(name)[1] for name in self.labels}

    @property
    def best(self) -> Hashable:
        """The name that ranks highest; the first one where several tie."""
        return max(self.results, key=self.ranked.__getitem__)

    @property
    def too_close(self) -> list[Hashable]:
        """The other candidates whose intervals reach that of the best."""
        if not self.estimated:
            return []
        best = self.best
        low = self.ranked_interval(best)[0]
        return [n for n in self.results if n != best and self.ranked_interval(n)[2] >= low]

    @property
    def above_baseline(self) -> list[Hashable] | None:
        """The candidates that beat their baseline by more than chance; None if there is none."""
        bars = {name: self._measures(name) for name in self.results}
        if math.isnan(bars[self.best].baseline):
            return None
        return [name for name, m in bars.items() if self.ranked[name] > m.baseline + m.margin]

    @property
    def estimated(self) -> bool:
        return any(isinstance(result, Estimate) for result in self.results.values())

    @property
    def criterion(self) -> str:
        return "mean over points" if self.average == "micro" else "mean of the cluster means"

    @property
    def about(self) -> About:
        """The metric, the method, and the features if all candidates share them."""
        about = self.results[self.best].about
        if self.kind == "clusterings":
            return about
        return replace(
            about, features=None, columns=None, columns_left_out=None, dominant_column=None
        )

    @cached_property
    def table(self) -> np.ndarray:
        """A structured array with a row per candidate: name, k, score and note.

        Estimates add low and high. Points left out add noise_share and score_with_noise, which
        then ranks. `choose_k` adds baseline, and Euclidean distances add calinski_harabasz and
        davies_bouldin.
        """
        low, score, high = zip(*map(self._interval, self.labels), strict=True)
        columns: dict[str, ArrayLike] = {
            "name": np.fromiter(self.labels, object),
            "k": np.fromiter(map(self._k, self.labels), object),
            "score": score,
        }
        if self.estimated:
            columns |= {"low": low, "high": high}
        if self._leaves_points_out:
            columns["noise_share"] = (1 - np.array(list(self.coverage.values()))).round(12)
            columns["score_with_noise"] = list(self.ranked.values())
        for column in "baseline", "calinski_harabasz", "davies_bouldin":
            values = np.array([getattr(self._measures(name), column) for name in self.labels])
            if not np.isnan(values).all():
                columns[column] = values
        notes = {**dict.fromkeys(self.too_close, "too close to call"), self.best: "best"}
        notes |= {name: f"no silhouette: {why}" for name, why in self.unscored.items()}
        return records({**columns, "note": [notes.get(name, "") for name in self.labels]})

    def ranked_interval(self, name: Hashable) -> tuple[float, float, float]:
        """Return a candidate's low, score and high, with the points left out counted as 0."""
        (low, score, high), share = self._interval(name), self.coverage[name]
        return low * share, score * share, high * share

    def contents(self) -> dict[str, Any]:
        return {
            "best": self.best,
            "too_close": self.too_close,
            "above_baseline": self.above_baseline,
            "estimate": self.estimated,
            "average": self.average,
            "metric": self.about.metric,
            "method": self.about.method,
            **self.about.departures(),
            "scores": {str(name): score for name, score in self.scores.items()},
            "candidates": self.table,
        }

    def plot(self, *, colors: "Colors" = None) -> "Figure":
        """Draw the scores, and the silhouette plots side by side; return the Matplotlib figure."""
        from dsil.plots.comparison import plot_comparison

        return plot_comparison(self, colors=colors)

    def report(self, path: str | PathLike[str], title: str | None = None) -> None:
        """Write one self-contained HTML page that explains the comparison in plain words."""
        from dsil.plots.report import write_report

        write_report(self, path, title)

    def summary(self) -> tuple[list[str], np.ndarray]:
        best = self.best
        counted = ", counting the points left out as 0" if self._leaves_points_out else ""
        lines = [
            f"{self.about.title} of {len(self.labels)} {self.kind} "
            f"({self.about.metric}, {self.criterion}{', estimated' if self.estimated else ''})",
            f"Best: {best}, with {self.ranked[best]:.6f}{counted}",
        ]
        if self.too_close:
            lines.append(f"It cannot be told from {_listed(self.too_close)} at this tolerance")
        if (groups := getattr(self.results[best], "group_names", None)) is not None:
            lines.append(f"Scored separately inside each of {len(groups):,} groups")
        return lines + self._baseline_notes() + self.about.shared_notes(), self.table

    @property
    def _leaves_points_out(self) -> bool:
        return any(share < 1 for share in self.coverage.values())

    def _baseline_notes(self) -> list[str]:
        above, baseline = self.above_baseline, self._measures(self.best).baseline
        if above is None:
            return []
        there = f"structureless data of the same extent scores {baseline:.3f} at k = {self.best}"
        if not above:
            return [f"No k beats the baseline, so there may be no clusters: {there}"]
        if self.best not in above:
            return [f"Only k = {_listed(above)} can be told from the baseline: {there}"]
        return [f"Baseline: {there}"]

    def _measures(self, name: Hashable) -> Measures:
        return self.measures.get(name, Measures())

    def _k(self, name: Hashable) -> int | None:
        result = self.results.get(name)
        if result is None:
            return None
        return len(result.clusters if isinstance(result, Estimate) else result.names)

    def _interval(self, name: Hashable) -> tuple[float, float, float]:
        result = self.results.get(name)
        if isinstance(result, Estimate):
            return result.low, result.score, result.high
        if result is None:
            return math.nan, math.nan, math.nan
        score = averaged(result, self.average)
        return score, score, score


def _listed(names: list[Hashable]) -> str:
    return ", ".join(map(str, names))
