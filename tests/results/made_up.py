"""Results built from made-up values, for tests of what follows from a result."""

from dataclasses import replace

import numpy as np

from dsil.results.about import About
from dsil.results.comparison import Comparison
from dsil.results.estimate import Estimate
from dsil.results.result import Result
from dsil.results.text import records

AWKWARD = sorted(["<b>", "$x^$", "_hidden", "a\x00\x1b\nb", "кошка", "猫", "50% & {{ 7 * 7 }}"])


def result_of(sizes, names=None, *, dropped=0, seed=0, **fields):
    """Return a result with clusters of these sizes in shuffled rows, and some rows of noise."""
    rng = np.random.default_rng(seed)
    k = len(sizes)
    codes = rng.permutation(np.repeat(np.arange(-1, k), [dropped, *sizes])).astype(np.int32)
    step = np.minimum(rng.geometric(0.6, len(codes)), k - 1)
    neighbor_codes = np.where(codes < 0, -1, (codes + step) % k).astype(np.int32)
    a = np.where(codes < 0, np.nan, 1.0)
    b = a * rng.lognormal(rng.uniform(0.1, 1.2, k)[codes], 0.35)
    names = np.arange(k) if names is None else np.array(names)
    fields.setdefault("about", About(n_noise=dropped))
    return Result((b - a) / np.maximum(a, b), a, b, names, codes, neighbor_codes, **fields)


UNUSUAL = ["obsm/X_pca", "scale=range", "between=mean", "reference of 900", "3 groups"]
UNUSUAL += ["tolerance of 0.01", "0.0042"]
"""What every output of `unusual_result` must say."""


def unusual_result():
    """Return a result with every optional field, a cluster with no rows and a group with no s."""
    about = About(
        columns=["spend", "visits"],
        features="obsm/X_pca",
        scale="range",
        dominant_column="spend",
        between="mean",
        reference_rows=900,
        tolerance=0.01,
        largest_error=0.0042,
        rows_checked=10,
    )
    result = result_of([9, 0, 11], ["low", "fair", "high"], dropped=4, about=about)
    return replace(
        result,
        ids=np.array([f"cell {row}" for row in range(24)], object),
        rows=np.arange(24) * 2,
        group_names=np.array(["b", "a", "lone"]),
        group_codes=np.where(result.codes < 0, 2, np.arange(24) % 2).astype(np.int32),
        column_means=np.array([[10.0, 5], [np.nan, np.nan], [50, 5.1]]),
        column_deviations=np.array([22.0, 3]),
    )


def estimate_of(result, half_width=0.01):
    clusters = {
        "label": result.names,
        "size": result.sizes,
        "scored": result.sizes // 2,
        "mean": result.means,
        "low": result.means - 3 * half_width,
        "high": result.means + 3 * half_width,
    }
    return Estimate(
        score=result.score,
        low=result.score - half_width,
        high=result.score + half_width,
        confidence=0.95,
        average="micro",
        exact=False,
        clusters=records(clusters),
        n=result.n,
        n_scored=int(clusters["scored"].sum()),
        about=result.about,
    )


def comparison_of(candidates, average="micro"):
    """Return the comparison of name -> result, where None stands for no silhouette."""
    return Comparison(
        labels=dict.fromkeys(candidates),
        results={name: found for name, found in candidates.items() if found is not None},
        unscored={name: "one cluster" for name, found in candidates.items() if found is None},
        average=average,
    )
