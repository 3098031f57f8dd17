"""How often `estimate`'s 95% intervals hold the exact values.

python -m benchmarks.coverage [RUNS]
"""

import sys

import numpy as np

import dsil
from benchmarks.measuring import row, table


def data_sets(random):
    """Yield a name, the features, the labels and the options."""
    n = 30_000
    even = random.integers(0, 6, n)
    uneven = random.choice(6, n, p=[0.95, 0.03, 0.015, 0.004, 0.0007, 0.0003])
    centres = random.normal(size=(6, 10))
    yield "overlapping", 0.5 * centres[even] + random.normal(size=(n, 10)), even, {}
    yield "very unbalanced", 2 * centres[uneven] + random.normal(size=(n, 10)), uneven, {}
    yield "heavy-tailed", 3 * centres[even] + random.standard_t(1.5, (n, 10)), even, {}
    for k, wrong, options in (
        (2, 0.001, {}),
        (2, 0.05, {}),
        (10, 0.001, {}),
        (100, 0.01, {}),
        (250, 0.015, {}),
        (1000, 0.001, {}),
        (1000, 0.05, {}),
        (30, 0.001, {"metric": "chebyshev", "tolerance": 0.005}),
        (30, 0.01, {"metric": "canberra", "tolerance": 0.01}),
    ):
        n = max(20_000, 80 * k)
        labels = random.integers(k, size=n)
        X = 8 * random.normal(size=(k, 8))[labels] + random.normal(size=(n, 8))
        strays = round(wrong * n)
        labels[:strays] = (labels[:strays] + random.integers(1, k, strays)) % k
        name = f"{k:,} separated clusters, {wrong:.1%} of labels wrong"
        yield ", ".join([name, *list(options.values())[:1]]), X.astype("f4"), labels, options


def main(runs=300):
    table("Data", "Tolerance", "Score held", "Cluster means held", "Worst cluster", "Rows scored")
    for name, X, labels, options in data_sets(np.random.default_rng(0)):
        tolerance = options.pop("tolerance", 0.002)
        exact = dsil.silhouette(X, labels, **options)
        found = [
            dsil.estimate(X, labels, tolerance, random_state=i, **options) for i in range(runs)
        ]
        score = np.mean([e.low <= exact.score <= e.high for e in found])
        rounding = 1e-6  # of float32, in a cluster that was scored whole
        clusters = np.mean(
            [np.abs(e.clusters["mean"] - exact.means) <= _reach(e) + rounding for e in found],
            axis=0,
        )
        scored = np.mean([e.n_scored / e.n for e in found])
        shares = score, clusters.mean(), clusters.min(), scored
        row(name, tolerance, *(f"{share:.1%}" for share in shares))


def _reach(estimate):
    clusters = estimate.clusters
    return np.maximum(clusters["high"] - clusters["mean"], clusters["mean"] - clusters["low"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
