"""The cluster that a command's options ask for."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from dsil.engine.scheduling import connect, memory_bytes
from dsil.errors import InputError, RunError


@contextmanager
def cluster_of(options: dict[str, Any]) -> Iterator[object]:
    """Take the cluster's options out of `options`, and yield what to pass as `client`."""
    if "scheduler_file" in options:
        file = options.pop("scheduler_file")
        _wait_for(file, options.get("worker_timeout", 600))
        with connect(scheduler_file=file) as client:
            yield client
    elif "workers" in options:
        with _local_cluster(options.pop("workers"), memory_bytes(options.get("memory"))) as cluster:
            yield cluster
    else:
        yield options.pop("scheduler", None)


def _wait_for(file: str, timeout: float) -> None:
    """A batch script starts the scheduler and dsil together, so the file may be yet to come."""
    if not Path(file).absolute().parent.is_dir():
        raise InputError(f"the folder of the scheduler file {file} does not exist")
    start, told = time.monotonic(), False
    while not os.path.exists(file):
        if time.monotonic() - start > timeout:
            raise RunError(f"the scheduler file {file} has not appeared in {timeout:g} s")
        if time.monotonic() - start > 2 and not told:
            logging.getLogger("dsil").warning("waiting for the scheduler file %s", file)
            told = True
        time.sleep(0.1)


@contextmanager
def _local_cluster(workers: int, memory: int | None) -> Iterator[object]:
    import dask
    from distributed import LocalCluster

    from dsil.engine.cluster import USABLE
    from dsil.planning import INTERPRETER

    settings = {
        # Workers would otherwise give freed arrays back at once, and fault every page in again.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**25,
        "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
        # They would also complain of s3fs's open session as they exit.
        "distributed.nanny.pre-spawn-environ.DASK_DISTRIBUTED__LOGGING__ASYNCIO": "critical",
        "distributed.worker.profile.enabled": False,
        # dsil keeps to the budget by itself, and a paused worker would never resume.
        **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")},
    }
    with dask.config.set(settings), ExitStack() as exits:
        with _sheltered():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                # With less than its interpreter, a worker would die before the budget is refused.
                memory_limit=int(max(memory, INTERPRETER) / USABLE) if memory else "auto",
                silence_logs=logging.CRITICAL,
            )
            exits.enter_context(cluster)
        yield cluster


@contextmanager
def _sheltered() -> Iterator[None]:
    """Keep Ctrl-C from the processes started inside, and hold ours back until they have started.

    A terminal signals the whole process group, but only the command can stop its workers in order.
    """
    held: list[int] = []
    with ExitStack() as exits:
        for number in signal.SIGINT, signal.SIGTERM:
            previous = signal.signal(number, lambda number, _: held.append(number))
            exits.callback(signal.signal, number, previous)
        if sys.platform != "win32":  # threads inherit the mask, and so do workers they restart
            resource_tracker.ensure_running()  # starting later, it would lift the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            exits.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if held:
        signal.raise_signal(held[0])
