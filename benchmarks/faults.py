"""Kill the client or a worker at random moments, in every stage, and check the answers."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import dsil
from benchmarks.data import HOME, Data
from benchmarks.measuring import DSIL, row, score

STAGES = ["start and survey", "sorting", "grouping and bounds", "scoring", "assembly"]


def kills(runs=50):
    data = Data(150_000, 128, 40)
    paths, random = data.stored("Zarr"), np.random.default_rng(0)
    expected, right, hit = dsil.silhouette(*data.load()).s, 0, Counter()
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        out = Path(folder) / "r.zarr"
        options = "--workers", "2", "--memory", "480MB", "--out", str(out)  # too little to hold it
        command = [*DSIL, "score", *paths, *options]
        lengths = _stage_lengths(command, out)
        for trial in range(runs):
            shutil.rmtree(out)
            stage = trial // 2 % len(STAGES)
            child = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while child.poll() is None and STAGES.index(_stage(out)) < stage:
                time.sleep(0.002)
            time.sleep(random.uniform(0, lengths[STAGES[stage]]))
            in_time = _kill(child, "client" if trial % 2 else "worker")
            hit[_stage(out)] += in_time
            if child.wait():
                score(paths, *options)
            tidy = os.listdir(folder) == ["r.zarr"]
            right += tidy and np.abs(dsil.open(out).s - expected).max() < 1e-6
    where = ", ".join(f"{count} in {stage}" for stage, count in hit.items())
    row(
        f"{runs} runs with the client or a worker killed at a random moment",
        f"{right} right, with no scratch left ({where})",
    )


def _stage(out):
    with suppress(OSError):
        if (out / "s").exists():
            return "assembly"
        if (out / "work").exists():
            return "scoring"
        if any(out.parent.glob("dsil-scratch-*/*part*")):
            return "grouping and bounds"
        if any(out.parent.glob("dsil-scratch-*")):
            return "sorting"
    return "start and survey"


def _stage_lengths(command, out):
    child, lengths = psutil.Popen(command, stdout=subprocess.DEVNULL), Counter()
    while child.poll() is None:
        stage, start = _stage(out), time.perf_counter()
        time.sleep(0.005)
        lengths[stage] += time.perf_counter() - start
    lengths["assembly"] = min(lengths["assembly"], 0.1)  # the rest is the cluster's shutdown
    return lengths


def _kill(child, victim):
    """Kill the client, or a worker as soon as there is one. Return whether it was in time."""
    with suppress(psutil.NoSuchProcess):
        while victim == "worker" and child.poll() is None:
            for worker in child.children():
                if "spawn_main" in " ".join(worker.cmdline()):
                    worker.send_signal(signal.SIGKILL)
                    return True
            time.sleep(0.01)
        if child.poll() is None:
            child.kill()
            return True
    return False
