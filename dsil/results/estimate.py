"""A mean silhouette estimated from a sample, with its confidence interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dsil.results.about import About
from dsil.results.text import Summarised


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Summarised):
    """An estimate of the mean silhouette.

    Attributes
    ----------
    score, low, high : float
        The estimate and its interval. All three are equal where `exact` is set.
    clusters : structured array
        Per cluster: label, size, scored (rows scored exactly), mean, low and high.
    average : {"micro", "macro"}
        Whether the score is the mean over points or the mean of the cluster means.
    n, n_scored : int
        The number of rows, and how many of them were scored exactly.
    """

    score: float
    low: float
    high: float
    confidence: float
    average: str
    exact: bool
    clusters: np.ndarray
    n: int
    n_scored: int
    about: About

    def contents(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "about"}
        return {"estimate": True, **fields, **vars(self.about)}

    def summary(self) -> tuple[list[str], np.ndarray]:
        quality = (
            "exact, since that was as cheap as sampling"
            if self.exact
            else f"{self.confidence * 100:g}% interval {self.low:.6f} to {self.high:.6f}"
        )
        mean = "Mean" if self.average == "micro" else "Mean of the cluster means"
        return [
            f"Estimate of the {self.about.title.lower()} ({self.about.metric}), "
            f"from {self.n_scored:,} of {self.n:,} rows in {len(self.clusters):,} clusters",
            f"{mean} {self.score:.6f} ({quality})",
            *self.about.notes(self.n),
        ], self.clusters
