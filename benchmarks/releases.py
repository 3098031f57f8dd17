"""Time this checkout against an older release, job by job, and check that they agree.

git worktree add ../old 2d6b660
python -m benchmarks.releases ../old [--quick] [--repeats N] [JOB ...]
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.cells import CELLS
from benchmarks.data import HEADLINE, Data, candidates
from benchmarks.measuring import DSIL, figure, header, process, row, table

HERE = Path(__file__).parent.parent

CALL = """
import json, sys, time, numpy as np, dsil
folder, function, options, repeats, out = sys.argv[1:]
options, X = json.loads(options), np.load(folder + "/X.npy")
labels = np.load(folder + ("/candidates.npy" if function == "compare" else "/labels.npy"))
def call(X, labels):
    if function == "new points":
        new = X[:10_000] + 20 * np.random.default_rng(0).standard_normal(X[:10_000].shape, "f4")
        return dsil.silhouette(new, labels[:10_000], reference=(X, labels), progress=False)
    return getattr(dsil, function)(X, labels, progress=False, **options)
times = []
if X.size > 10**7 or len(X) > 500_000:  # a smaller job loads or compiles most of the kernels
    call(X[: len(X) // 8], labels[: len(X) // 8])
else:
    call(X, labels)
while len(times) < int(repeats) or (sum(times) < 2 and len(times) < 1000):
    start = time.perf_counter()
    found = call(X, labels)
    times.append(time.perf_counter() - start)
values = list(found.scores.values()) if function == "compare" else getattr(found, "s", found.score)
np.save(out, values)
print(np.median(times))
"""


@dataclass(frozen=True)
class Job:
    name: str
    data: Data
    options: dict = field(default_factory=dict, hash=False)
    function: str = "silhouette"
    """Or "estimate", "compare", "new points" or "command"."""
    old_rows: int = 0
    """The old release is timed on this many rows, and its time scaled by n^2."""

    def exact(self):
        """Return the job that the old release runs."""
        options = {name: value for name, value in self.options.items() if name == "metric"}
        function = self.function if self.function in ("compare", "command") else "silhouette"
        data = replace(self.data, n=self.old_rows or self.data.n)
        return Job("", data, options if "tolerance" in self.options else self.options, function)


LOOSE, MANHATTAN, MILLION = {"tolerance": 0.001}, {"metric": "manhattan"}, 1_000_000
JOBS = [
    Job("exact", HEADLINE),
    Job("exact-command", HEADLINE, function="command"),
    Job("tolerance", HEADLINE, LOOSE),
    Job("estimate", HEADLINE, {"tolerance": 0.0001}, "estimate"),
    Job("new-points", HEADLINE, function="new points"),
    Job("tolerance-10M", Data(10 * MILLION, 50, 30), LOOSE, old_rows=MILLION),
    Job("tolerance-d768", Data(MILLION, 768, 100), LOOSE),
    Job("d2-10M", Data(10 * MILLION, 2, 5), old_rows=MILLION),
    Job("d2-10M-float64", Data(10 * MILLION, 2, 5, "float64"), old_rows=MILLION),
    Job("d3-10M", Data(10 * MILLION, 3, 8), old_rows=MILLION),
    Job("two-clusters", Data(100_000, 50, 2)),
    Job("d768-200k", Data(200_000, 768, 100)),
    Job("int8", Data(60_000, 768, 10, "int8")),
    Job("pixels", Data(70_000, 784, 10, "uint8", "classes")),
    Job("compare", Data(100_000, 50, 30), function="compare"),
    Job("manhattan-10M", Data(10 * MILLION, 16, 30), MANHATTAN),
    Job("manhattan-headline", HEADLINE, MANHATTAN),
]
IN_MEMORY = [c for c in CELLS if (c.container, c.interface) == ("NumPy", "function")]
GRID = [Job(c.name, c.data, c.options) for c in IN_MEMORY if c.name != "precomputed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, metavar="FOLDER")
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=" ".join(j.name for j in JOBS + GRID)
    )
    parser.add_argument("--quick", action="store_true", help="the grid's quick cells")
    parser.add_argument("--grid", action="store_true", help="the grid's cells that are in memory")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    names = arguments.jobs + [
        c.name for c in CELLS if arguments.grid or (arguments.quick and c.quick)
    ]
    header()
    table("Job", "Data", "Old, s", "Now, s", "Ratio", "Largest difference", "MB")
    for job in [job for job in JOBS + GRID if job.name in names] or JOBS:
        report(job, arguments.old.resolve(), arguments.repeats)


def report(job, old, repeats):
    before, expected, _ = measure(job.exact(), old, repeats)
    seconds, values, peak = measure(job, HERE, repeats)
    difference = "-"
    if not job.old_rows and job.function != "new points":
        gap = np.abs(values - (expected.mean() if job.function == "estimate" else expected)).max()
        assert gap <= 3 * job.options.get("tolerance", 1e-6), f"{job.name} differs by {gap}"
        difference = f"{gap:.1e}"
    data = job.data
    before *= (data.n / job.exact().data.n) ** 2
    row(
        job.name,
        f"{data.n:,} x {data.d:,} {data.dtype}, k = {data.k:,}",
        figure(before) + (" (e)" if job.old_rows else ""),
        figure(seconds),
        f"**{figure(before / seconds)}**",
        difference,
        f"{peak / 1e6:,.0f}",
    )


def measure(job, release, repeats):
    """Return the median time, the values and the peak memory, from a process of the release."""
    return _measure(job.data, job.function, json.dumps(job.options), release, repeats)


@cache
def _measure(data, function, options, release, repeats):
    where = {"cwd": release, "env": os.environ | {"PYTHONPATH": str(release)}}
    data.build()
    with tempfile.TemporaryDirectory() as folder:
        if function == "command":
            import dsil

            command = [*DSIL, "score", *data.stored("Zarr"), "--quiet"]
            process([*command, "--sample-size", 300_000], **where)
            stores = [f"{folder}/{i}.zarr" for i in range(repeats)]
            run = sorted(process([*command, "--out", out], **where) for out in stores)[repeats // 2]
            return run.seconds, dsil.open(stores[0]).s, run.peak
        if function == "compare":
            candidates(data)
        arguments = data.folder.resolve(), function, options, repeats, f"{folder}/values.npy"
        run = process([sys.executable, "-c", CALL, *arguments], **where)
        return float(run.output), np.load(arguments[-1]), run.peak


if __name__ == "__main__":
    main()
