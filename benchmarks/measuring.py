"""Clocks, and processes whose memory is watched."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import llvmlite.binding
import numpy as np
import psutil

DSIL = [sys.executable, "-m", "dsil"]


class Run(NamedTuple):
    seconds: float
    peak: int
    """The most resident bytes of any one process."""
    output: str


def process(command, **options):
    """Run a command to its end."""
    with tempfile.TemporaryFile("w+") as output, ThreadPoolExecutor(1) as watcher:
        start, ended = time.perf_counter(), Event()
        with subprocess.Popen([str(part) for part in command], stdout=output, **options) as child:
            peak = watcher.submit(_watch, psutil.Process(child.pid), ended)
        seconds = time.perf_counter() - start
        ended.set()
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        output.seek(0)
        return Run(seconds, peak.result(), output.read())


def _watch(child, ended):
    """Look seldom, since looking takes a core from the process."""
    peak = 0
    while not ended.wait(0.2):
        with suppress(psutil.Error):
            peak = max(peak, *map(_high_water, [child, *child.children(recursive=True)]))
    return peak


def score(paths, *options):
    """Run the command; return the process's figures and its JSON."""
    run = process([*DSIL, "score", *paths, "--json", "--quiet", *options])
    return run, json.loads(run.output)


def local_client(workers):
    """Start worker processes of one thread each, on loopback."""
    from distributed import Client

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=workers, threads_per_worker=1, silence_logs=logging.ERROR, **loopback)


def _high_water(member):
    with suppress(OSError, StopIteration), open(f"/proc/{member.pid}/status") as status:
        return 1024 * int(next(line for line in status if line.startswith("VmHWM")).split()[1])
    return 0


def timed(function, patience=1.0):
    """Return the median time and the value, repeating for `patience` seconds.

    The first call, which may load or compile code, counts only if it is the only one.
    """
    times = []
    while (
        not times
        or (sum(times) < patience and len(times) < 500)
        or (len(times) == 1 and times[0] < 5 * patience)
    ):
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:] or times)), value


def peak_flops(dtype):
    """Return the rate of a large matrix product on all cores."""
    square = np.ones((3000, 3000), dtype)
    other = square.copy()
    return 2 * 3000**3 / timed(lambda: square @ other)[0]


def header():
    """Describe the machine, and undo settings that would slow the peers' matrix products."""
    slowing = [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]
    if slowing:
        environment = {name: value for name, value in os.environ.items() if name not in slowing}
        os.execve(sys.executable, sys.orig_argv, environment)
    peaks = {dtype: peak_flops(dtype) for dtype in ("float32", "float64")}
    rates = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {dtype}" for dtype, rate in peaks.items())
    cpu = llvmlite.binding.get_host_cpu_name()
    print(
        f"{len(os.sched_getaffinity(0))} cores ({cpu}); matrix-product peak {rates}\n", flush=True
    )
    return peaks


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*names):
    row(*names)
    row(*["---"] * len(names))


def figure(value):
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}" if value < 1e5 else f"{value:,.0f}"
