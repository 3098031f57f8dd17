"""Memory, faults, scaling, and the jobs that have no cell in the grid.

python -m benchmarks.trials [TRIAL ...]
"""

import argparse
import tempfile
from functools import partial

import numpy as np
import zarr
from dask.system import CPU_COUNT
from sklearn.metrics import silhouette_samples

import dsil
from benchmarks import peers
from benchmarks.data import HEADLINE, HOME, Data, candidates, fashion, huge, photograph
from benchmarks.faults import kills
from benchmarks.measuring import (
    DSIL,
    figure,
    header,
    process,
    row,
    score,
    table,
    timed,
)
from benchmarks.questions import batches, gower, many_groups
from tests import oracle


def fashion_mnist():
    pixels, classes = fashion()
    gap = dsil.silhouette_samples(pixels, classes) - silhouette_samples(
        pixels.astype(float), classes
    )
    row(
        "All 70,000 Fashion-MNIST images, against scikit-learn in float64",
        f"{np.abs(gap).max():.0e}",
    )


def larger_than_memory():
    path, n, d, k = HOME / "4GB.zarr", 4_000_000, 256, 2000
    if not (path / "labels").exists():
        base, classes = Data(70_000, d, k).load()
        random, group = np.random.default_rng(0), zarr.create_group(path, overwrite=True)
        X = group.create_array("X", shape=(n, d), chunks=(20_000, d), dtype="f4")
        rows = random.integers(0, len(base), n)
        for start in range(0, n, 20_000):
            noise = 20 * random.standard_normal((20_000, d), "f4")
            X[start : start + 20_000] = base[rows[start : start + 20_000]] + noise
        group.create_array("labels", data=classes[rows])
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        options = "--workers", 2, "--memory", "1GB", "--out", f"{folder}/r.zarr"
        run, _ = score([path / "X", "labels"], *options)
        s = dsil.open(f"{folder}/r.zarr").s
    rows, group = np.arange(0, n, n // 6), zarr.open_group(path, mode="r")
    error = np.abs(
        oracle.silhouette(group["X"][:], group["labels"][:], rows=rows).s - s[rows]
    ).max()
    row(
        "4,000,000 x 256 float32, k = 2,000, two workers of 1 GB",
        f"{run.seconds:.0f} s; {run.peak / 1e6:.0f} MB; "
        f"{len(rows)} sampled rows within {error:.0e}",
    )


def ten_million():
    rates = []
    for n in 1_000_000, 10_000_000:
        run, summary = score(Data(n, 16, 300).stored("Zarr"))
        rates.append(run.seconds / summary["pairs_evaluated"])
    row(
        "10,000,000 x 16, k = 300, threads",
        f"{run.seconds:.0f} s; {run.peak / 1e6:,.0f} MB; "
        f"{rates[1] / rates[0]:.2f} times the time per pair at 1,000,000",
    )


def ten_times():
    """The paths without pairs, at ten times the usual size."""
    sets = [Data(n, 16, 30).load() for n in (1_000_000, 10_000_000)]
    for metric in "cosine", "manhattan":
        calls = (partial(dsil.silhouette, *data, metric=metric, progress=False) for data in sets)
        small, large = (timed(call)[0] for call in calls)
        row(
            f"{metric}, 1,000,000 and 10,000,000 x 16, k = 30",
            f"{figure(small)} s and {figure(large)} s",
        )


def overheads():
    paths, times = HEADLINE.stored("Zarr"), {}
    for name, options in {"plain": [], "one": ["--workers", 1], "two": ["--workers", 2]}.items():
        times[name] = sorted(score(paths, *options)[0].seconds for _ in range(3))[1]
    for name, slow, fast in (
        ("with `--workers 2`, against threads", "two", "plain"),
        ("on 1 worker against 2, whole command", "one", "two"),
    ):
        row(
            f"The headline job {name}",
            f"{times[slow] / times[fast]:.2f} times ({times[slow]:.1f} s and {times[fast]:.1f} s)",
        )


def hundred_million():
    rates = []
    for n in 10_000_000, 100_000_000:
        with tempfile.TemporaryDirectory(dir=HOME) as folder:
            options = "--tolerance", 0.001, "--memory", "6GB", "--out", f"{folder}/r.zarr"
            run, summary = score(huge(n, 8, 30), *options)
        rates.append(run.seconds / n)
    row(
        "100,000,000 x 8, k = 30, tolerance 0.001, Zarr to Zarr, `--memory 6GB`, one run",
        f"{run.seconds:.0f} s; {run.peak / 1e6:,.0f} MB; "
        f"largest error seen {summary['largest_error']:.1e}; "
        f"{rates[1] / rates[0]:.2f} times the time per row at 10,000,000",
    )


def pixels():
    X, labels = photograph()
    seconds, result = timed(lambda: dsil.silhouette(X, labels, progress=False), 10)
    rows = np.arange(0, len(X), len(X) // 4)
    error = np.abs(oracle.silhouette(X, labels, rows=rows).s - result.s[rows]).max()
    row(
        "12,000,000 uint8 RGB pixels of an enlarged photograph, k = 8, exact",
        f"{figure(seconds)} s; {len(rows)} sampled rows within {error:.0e}",
    )


def comparison():
    data = Data(100_000, 50, 30)
    X, table = data.load()[0], candidates(data)
    ours = timed(lambda: dsil.compare(X, table, progress=False))[0]
    theirs = sum(peers.scikit_learn(X, labels).seconds for labels in table.T)
    row(
        "Exact `compare`, k = 2 to 20, 100,000 x 50 float32",
        f"{theirs / ours:.0f} times a scikit-learn loop (e), {figure(ours)} s",
    )


def first_call():
    code = "import dsil, numpy as np; dsil.silhouette(np.random.rand({0}, 50), np.arange({0}) % 5)"
    times = []
    for n in 1000, 20_000:
        with tempfile.TemporaryDirectory() as cache:
            command = ["env", f"NUMBA_CACHE_DIR={cache}", DSIL[0], "-c", code.format(n)]
            times.append(process(command).seconds - process(command).seconds)
    row(
        "Compiling in the very first call, on 1,000 and on 20,000 rows",
        f"{times[0]:.1f} s and {times[1]:.1f} s",
    )


def cores():
    paths, counts = HEADLINE.stored("Zarr"), [2**i for i in range(CPU_COUNT.bit_length())]
    score(paths, "--sample-size", 100_000)
    for option in "--threads", "--workers":
        times = [f"{count}: {score(paths, option, count)[0].seconds:.1f} s" for count in counts]
        row(f"The headline job by `{option}`", "; ".join(times))


TRIALS = {
    trial.__name__: trial
    for trial in (
        fashion_mnist,
        first_call,
        overheads,
        larger_than_memory,
        ten_million,
        ten_times,
        kills,
        hundred_million,
        pixels,
        batches,
        many_groups,
        gower,
        comparison,
        cores,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=" ".join(TRIALS))
    names = parser.parse_args().trials or TRIALS
    header()
    table("Trial", "Measured")
    for name in names:
        TRIALS[name]()
