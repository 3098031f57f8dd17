"""Measure what cannot overlap in the headline job, and project its speed by Amdahl's law.

    python -m benchmarks.serial [CORES]

The job is planned for that many threads, and its tasks then run one at a time. Three things count
as serial: the time outside tasks; the time in which a step's longest chain of tasks would outlast
an even share of the step; and the time for which tasks hold the GIL, which py-spy samples.
Memory bandwidth, and lower clocks on many cores, are not counted.
"""

import json
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from dask.local import get_sync

import dsil
from benchmarks.data import HEADLINE
from benchmarks.measuring import figure, process, row, table
from dsil.engine.runner import Runner
from dsil.planning import Machine

RATE = 200


def main(cores=16):
    command = [sys.executable, "-m", "benchmarks.serial", cores, "inside"]
    total, outside, waiting = json.loads(process(command).output)
    with tempfile.TemporaryDirectory() as folder:
        options = "--gil", "--nonblocking", "--format", "raw", "--rate", RATE, "-o", f"{folder}/gil"
        process(["py-spy", "record", *options, "--", *command])
        stacks = Path(folder, "gil").read_text().splitlines()
    in_tasks = (s for s in stacks if "measured_call" in s and "guard.py" in s)
    gil = sum(int(stack.split()[-1]) for stack in in_tasks) / RATE
    serial = outside + waiting + gil
    table("One thread, s", "Outside tasks", "Long chains", "GIL in tasks", f"On {cores} cores")
    speedup = total / (serial + (total - serial) / cores)
    row(*map(figure, (total, outside, waiting, gil)), f"{speedup:.1f} times")


def inside(cores):
    X, labels = HEADLINE.load()
    steps = []

    def runner(memory, resources):
        return Runner(Machine(memory, cores), resources, partial(timed_get, steps))

    def measured_call():
        dsil.silhouette(X, labels, progress=False)

    dsil.silhouette(X[:400_000], labels[:400_000] % 20, progress=False)  # loads the kernels
    with patch("dsil.engine.scheduling._local_runner", runner):
        start = time.perf_counter()
        measured_call()
        total = time.perf_counter() - start
    waiting = sum(max(0, chain - work / cores) for work, chain in steps)
    print(json.dumps([total, total - sum(work for work, _ in steps), waiting]))


def timed_get(steps, graph, keys, callbacks):
    """Run a graph in this thread. Note the time in its tasks, and in their longest chain."""
    seconds = {}

    def before(key, *_):
        seconds[key] = -time.perf_counter()

    def after(key, *_):
        seconds[key] += time.perf_counter()

    @cache
    def chain(key):
        return seconds.get(key, 0) + max(map(chain, graph[key].dependencies), default=0)

    results = get_sync(graph, keys, callbacks=[(None, None, before, after, None), *callbacks])
    steps.append((sum(seconds.values()), max(map(chain, keys))))
    return results


if __name__ == "__main__":
    (inside if "inside" in sys.argv else main)(*map(int, sys.argv[1:2]))
