"""Groups, batches and mixed tables, against the tools that people use for them."""

import os
import shutil
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

import dsil
from benchmarks.data import Data
from benchmarks.measuring import figure, process, row, score, timed

SCIB = """
import sys, time, numpy as np, scib_metrics
X, labels, batches = (np.load(f"{sys.argv[1]}/{name}.npy") for name in ("X", "labels", "batches"))
start = time.perf_counter()
value = getattr(scib_metrics, sys.argv[2])(X, labels, batches)
print(time.perf_counter() - start, value)
"""
DAISY = """
library(cluster); x <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
labels <- x$cluster + 1; x$cluster <- NULL
seconds <- system.time(s <- silhouette(labels, daisy(x, metric = "gower")))[["elapsed"]]
cat(seconds, sprintf("%.15g", s[, "sil_width"]))
"""


def batches():
    """scib-metrics runs in the interpreter that SCIB_PYTHON names, or else in this one."""
    from dsil import scib

    data = Data(300_000, 50, 15)
    X, labels = data.load()
    groups = np.random.default_rng(0).integers(8, size=len(X))
    np.save(data.folder / "batches.npy", groups)
    for name in "silhouette_batch", "bras":
        python = os.environ.get("SCIB_PYTHON", sys.executable)
        theirs, expected = map(
            float, process([python, "-c", SCIB, data.folder, name]).output.split()
        )
        ours, value = timed(partial(getattr(scib, name), X, labels, groups), 4)
        row(
            f"`{name}`, 300,000 x 50, 15 types, 8 batches",
            f"{figure(ours)} s, {figure(theirs / ours)} times scib-metrics; "
            f"values differ by {abs(value - expected):.0e}",
        )


def many_groups():
    from sklearn.metrics import silhouette_samples

    X, labels = Data(1_000_000, 16, 30).load()
    labels, groups = labels % 4, np.arange(len(X)) // 200
    pieces = [(X[i : i + 200], labels[i : i + 200]) for i in range(0, len(X), 200)]
    theirs, expected = timed(lambda: np.concatenate([silhouette_samples(*p) for p in pieces]), 8)
    ours, result = timed(lambda: dsil.silhouette(X, labels, by=groups, progress=False), 3)
    np.testing.assert_allclose(result.s, expected, atol=1e-3)
    row(
        "`by=`, 5,000 groups of 200 x 16, k = 4",
        f"{figure(ours)} s, {figure(theirs / ours)} times a loop of scikit-learn calls",
    )


def gower():
    with tempfile.TemporaryDirectory() as folder:
        for gaps in (0, 0.05) if shutil.which("Rscript") else ():
            frame = _mixed_table(20_000, gaps)
            frame.to_csv(f"{folder}/t.csv", index=False)
            output = process(
                ["Rscript", "-e", DAISY.replace("\n", ";").strip(";"), f"{folder}/t.csv"]
            )
            theirs, *expected = map(float, output.output.split())
            ours, result = timed(partial(dsil.silhouette, frame, "cluster", metric="gower"), 2)
            row(
                f"Gower, 20,000 rows, 10 numbers and 10 categories, {gaps:.0%} gaps",
                f"{figure(ours)} s, {figure(theirs / ours)} times R's `daisy` with `silhouette`; "
                f"values differ by {np.abs(result.s - expected).max():.0e}",
            )
        _mixed_table(1_000_000, 0).to_parquet(f"{folder}/t.parquet")
        runs = (score([f"{folder}/t.parquet", "cluster"], "--metric", "gower")[0] for _ in range(3))
        run = sorted(runs)[1]
        row(
            "Gower, 1,000,000 such rows without gaps, command from Parquet",
            f"{figure(run.seconds)} s; {run.peak / 1e6:,.0f} MB",
        )


def _mixed_table(n, gaps):
    random = np.random.default_rng(0)
    labels = random.integers(5, size=n)
    frame = pd.DataFrame(random.normal(size=(5, 10))[labels] + random.normal(size=(n, 10)))
    for column in range(10, 20):
        codes = (labels * column + random.poisson(1, n)) % 6
        frame[column] = pd.Categorical.from_codes(codes, list("uvwxyz"))
    return frame.mask(random.random(frame.shape) < gaps).add_prefix("x").assign(cluster=labels)
