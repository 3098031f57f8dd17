"""The promise of `tolerance=`, on ten kinds of data: every row against the exact run.

python -m benchmarks.tolerance [NAME ...]

At least 99.9% of rows must be within the tolerance, and none beyond three times it.
"""

import sys

import numpy as np
from scipy import sparse

import dsil
from benchmarks.data import Data

ROWS = 150_000
TOLERANCES = 0.01, 0.001, 0.0001


def thirds(values):
    """Label rows by which of their first three columns is the largest, so that clusters touch."""
    return {"X": values.astype("f4"), "labels": values[:, :3].argmax(axis=1)}


def headline(random):
    X, labels = Data(2 * ROWS, 50, 5).load()
    return {"X": X, "labels": labels}


def wide(random):
    """128 columns that hide 5, and a few rows that leave them."""
    X = random.normal(size=(ROWS * 2 // 3, 5)) @ random.normal(size=(5, 128)) / 5**0.5
    X[::500] = random.normal(size=X[::500].shape)
    return {"X": X.astype("f4"), "labels": X[:, 0] > 0}


def log_normal(random):
    return thirds(np.exp(1.5 * random.normal(size=(3 * ROWS, 10))))


def wild_outliers(random):
    X = random.normal(size=(ROWS, 12)) * np.geomspace(3, 0.3, 12)
    glitches = random.integers(0, X.size, ROWS // 200)
    X.flat[glitches] *= 10 ** random.uniform(1, 5, len(glitches))
    return thirds(X)


def tight_lumps(random):
    """Half of the rows are in 300 lumps of every size, all of which are a thousandth wide."""
    X, shares = random.normal(size=(ROWS, 16)), 1 / np.arange(1, 301)
    lumps = random.choice(300, ROWS // 2, p=shares / shares.sum())
    X[::2] = X[1::2][lumps] + 1e-3 * X[::2]
    return thirds(X)


def survey_answers(random):
    """Ten questions on a scale of five, so many rows have duplicates."""
    moods = random.normal(size=(3 * ROWS, 1)) + 0.7 * random.normal(size=(3 * ROWS, 10))
    X = (moods + 3).round().clip(1, 5).astype(np.int16)
    return {"X": X, "labels": X[:, 0] > X[:, 1]}


def weights(random):
    heavy = random.pareto(0.9, ROWS).clip(max=1e6).astype(int) + 1
    return thirds(random.normal(size=(ROWS, 8))) | {"sample_weight": heavy}


def tiny_beside_huge(random):
    """Far from the origin, with 40 clusters of up to 40 rows inside the one that has 90%."""
    X = random.normal(size=(ROWS * 2 // 3, 6))
    labels = (X[:, 0] > 1.28).astype(int)
    tiny = np.repeat(np.arange(40), np.arange(1, 41))
    X[: len(tiny)], labels[: len(tiny)] = X[-1 - tiny] + 0.3 * X[: len(tiny)], tiny + 2
    return {"X": X + 1e9, "labels": labels}


def sparse_words(random):
    X, labels = Data(ROWS // 3, 20_000, 2, structure="tf-idf").load()
    return {"X": sparse.csr_array(X), "labels": labels}


def new_points(random):
    """Unlabelled rows from the very centre of a reference to a thousand times its width away."""
    reference = thirds(random.normal(size=(ROWS, 20)) * np.geomspace(2, 0.1, 20))
    X = random.normal(size=(ROWS // 3, 20)) * 10 ** random.uniform(-3, 3, (ROWS // 3, 1))
    return {"X": X.astype("f4"), "labels": None, "reference": tuple(reference.values())}


SETS = (
    headline,
    wide,
    log_normal,
    wild_outliers,
    tight_lumps,
    survey_answers,
    weights,
    tiny_beside_huge,
    sparse_words,
    new_points,
)


def trial(name, job):
    """Print a line for each tolerance, and tell whether all keep the promise."""
    exact, kept = dsil.silhouette(**job, progress=False), True
    for tolerance in TOLERANCES:
        result = dsil.silhouette(**job, tolerance=tolerance, progress=False)
        errors, reported = np.abs(result.s - exact.s), result.about.largest_error
        within = np.mean(errors <= tolerance)
        kept &= within >= 0.999 and errors.max() <= 3 * tolerance
        print(
            f"| {name} | {tolerance:g} | {within:.4%} | {errors.max():.1e} | "
            f"{'exact' if reported is None else f'{reported:.1e}'} | "
            f"{result.pairs_evaluated / exact.pairs_evaluated:.1%} |",
            flush=True,
        )
    return kept


def main(names):
    print("| Data | Tolerance | Rows within it | Largest error | Reported | Of the exact pairs |")
    print("|---|---|---|---|---|---|")
    kept = [
        trial(make.__name__.replace("_", " "), make(np.random.default_rng(0)))
        for make in SETS
        if make.__name__ in names or not names
    ]
    sys.exit(None if all(kept) else "the promise is broken")


if __name__ == "__main__":
    main(sys.argv[1:])
