"""Run dsil and its peers side by side, check that they agree, and print the ratios.

python -m benchmarks.grid [--quick] [--chart FILE] [CELL ...]
"""

import argparse
import json
import sys
import tempfile
import warnings
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np

import dsil
from benchmarks import peers
from benchmarks.cells import CELLS
from benchmarks.data import FILES, HEADLINE
from benchmarks.measuring import DSIL, figure, header, local_client, process, row, table, timed

NEW_PROCESS = """
import sys, numpy as np
from {} import silhouette_samples
print(*silhouette_samples(np.load(sys.argv[1] + "/X.npy"), np.load(sys.argv[1] + "/labels.npy")))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", metavar="CELL", help=" ".join(c.name for c in CELLS))
    parser.add_argument("--quick", action="store_true", help="a subset that takes about a minute")
    parser.add_argument("--chart", metavar="FILE")
    parser.add_argument("--inside", metavar="FOLDER", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    cells = [c for c in CELLS if c.name in arguments.cells or not arguments.cells]
    if arguments.inside:
        return call(cells[0], Path(arguments.inside))
    warnings.simplefilter("ignore")  # the peers' would break up the table
    peaks, ratios = header(), {}
    table("Cell", "Job", "dsil, s", "Fastest peer", "Ratio", "Pairs", "Of peak", "MB")
    for cell in (c for c in cells if c.quick or not arguments.quick):
        ratios[cell] = report(cell, peaks)
    if arguments.chart:
        chart(ratios, arguments.chart)
    return None


def report(cell, peaks):
    data = cell.data
    data.load()
    seconds, peak, s, pairs = ours(cell)
    timings = theirs(cell)
    for timing in timings:
        if timing.s is not None:
            mine = s.mean() if np.ndim(timing.s) == 0 else s[: len(timing.s)]
            np.testing.assert_allclose(
                mine, timing.s, atol=2e-3, err_msg=f"{cell.name}, {timing.name}"
            )
    best = min(timings, key=lambda timing: timing.seconds)
    ratio = best.seconds / seconds
    others = [f"{figure(t.seconds / seconds)} to {t.name}" for t in timings[:1] if t is not best]
    euclidean = "metric" not in cell.options and pairs and cell.container != "sparse"
    flops = (
        2 * data.d * pairs / seconds / peaks["float32" if data.dtype == "float32" else "float64"]
    )
    traits = [data.structure, cell.container, cell.interface]
    traits = [t for t in traits if t not in ("k-means", "NumPy", "function")]
    row(
        cell.name,
        ", ".join([f"{data.n:,} x {data.d:,} {data.dtype}", f"k = {data.k:,}", *traits]),
        figure(seconds),
        f"{best.name} {figure(best.seconds)}{' (e)' if best.extrapolated else ''}",
        f"**{figure(ratio)}**" + "".join(f" ({other})" for other in others),
        f"{pairs / data.n**2:.1%}",
        f"{flops:.0%}" if euclidean else "",
        f"{peak / 1e6:,.0f}",
    )
    return ratio


def ours(cell):
    """Return seconds, peak bytes, s and the pairs evaluated, from a process of its own."""
    data = cell.data
    if cell.interface == "new process":
        seconds, run = timed(
            lambda: process([sys.executable, "-c", NEW_PROCESS.format("dsil"), data.folder]), 5
        )
        return seconds, run.peak, np.array(run.output.split(), float), data.n**2
    paths = data.stored(cell.container) if cell.container in FILES else ()
    with tempfile.TemporaryDirectory() as folder:
        if cell.interface in ("function", "LocalCluster"):
            run = process([sys.executable, "-m", "benchmarks.grid", cell.name, "--inside", folder])
            seconds, pairs = json.loads(run.output)
            return seconds, run.peak, np.load(f"{folder}/s.npy"), pairs
        where = cell.interface.removeprefix("command").split()
        process([*DSIL, "demo", "--rows", "30000", "--quiet"])  # so that the kernels are compiled
        command = [*DSIL, "score", *paths, "--quiet", *where, "--out"]
        run = sorted(process([*command, f"{folder}/{i}.zarr"]) for i in range(3))[1]
        result = dsil.open(f"{folder}/0.zarr")
        return run.seconds, run.peak, result.s, result.pairs_evaluated


def call(cell, folder):
    """Time the function. This runs in the child process."""
    X, labels = cell.data.stored(cell.container) if cell.container in FILES else loaded(cell)
    if cell.container == "Dask":
        import dask.array

        X = dask.array.from_array(X, chunks=(10_000, -1))
    with local_client(2) if cell.interface == "LocalCluster" else nullcontext():
        seconds, result = timed(
            lambda: dsil.silhouette(X, labels, progress=False, **cell.options), 3
        )
    np.save(folder / "s.npy", result.s)
    print(json.dumps([seconds, result.pairs_evaluated]))


def loaded(cell):
    X, labels = cell.data.load()
    if cell.options.get("metric") == "precomputed":
        from scipy.spatial.distance import cdist

        X = cdist(X, X)
    return X, labels


def theirs(cell):
    """Return the timings of the peers that can do the job, scikit-learn's first."""
    if cell.interface == "new process":
        command = [sys.executable, "-c", NEW_PROCESS.format("sklearn.metrics"), cell.data.folder]
        seconds, run = timed(lambda: process(command), 5)
        return [peers.Timing("scikit-learn", seconds, np.array(run.output.split(), float))]
    options = {name: value for name, value in cell.options.items() if name != "n_jobs"}
    return _in_memory(type(cell)("", cell.data, options=options))


@cache
def _in_memory(cell):
    X, labels = loaded(cell)
    metric = cell.options.get("metric", "euclidean")
    by_blas = metric in ("euclidean", "cosine", "precomputed")  # which has threads of its own
    timings = [peers.scikit_learn(X, labels, **cell.options, **{} if by_blas else {"n_jobs": 2})]
    if metric in ("euclidean", "cosine") and X.shape[0] >= 5000:
        timings.append(peers.scib_metrics(X, labels, metric))
    if cell.data == HEADLINE and metric in ("cosine", "sqeuclidean"):
        timings.append(peers.spark(X, labels, metric))
    if cell.data.k <= 100 and (metric == "manhattan" or cell.data.d == 1):
        timings.append(peers.manhattan_silhouette(cell.data.folder))
    return [timing for timing in timings if timing]


def chart(ratios, path):
    from matplotlib.figure import Figure

    cells = sorted(ratios, key=ratios.get)
    canvas = Figure((7, 0.17 * len(cells) + 0.9), layout="constrained")
    axes = canvas.subplots()
    places = np.arange(len(cells))
    axes.barh(places, [ratios[c] - 1 for c in cells], left=1, color="#0072b2")
    axes.set_yticks(places, [c.name for c in cells], fontsize=8)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(-1, len(cells)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid(axis="x", alpha=0.3)
    canvas.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
