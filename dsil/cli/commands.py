"""Each command is a public function, with a cluster around it and its result printed."""

import json
import logging
import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dsil
from dsil.engine.scheduling import connect, memory_bytes
from dsil.errors import InputError, RunError
from dsil.inputs.failures import storage_errors


def run(arguments: Namespace) -> None:
    options = dict(vars(arguments))
    command = options.pop("command").replace("-", "_")
    if "file" in options:
        with storage_errors():
            _convert(command, **options)
        return
    as_json, plot = options.pop("json", False), options.pop("plot", None)
    for repeatable in options.keys() & {"columns", "exclude"}:
        options[repeatable] = ",".join(options[repeatable])
    if plot is not None:
        from dsil.plots.files import check_plot_path

        check_plot_path(plot)
    function: Any = (
        _demo if command == "demo" else getattr(dsil, command.replace("score", "silhouette"))
    )
    with _cluster(options) as client:
        outcome = function(client=client, **options)
    print(json.dumps(outcome.to_dict()) if as_json else outcome)
    if plot is not None and command != "plan":
        from dsil.plots.files import save_plot

        with storage_errors():
            save_plot(outcome, plot)


def _convert(command: str, result: str, file: str, storage_options: Any = None) -> None:
    opened = dsil.open(result, storage_options=storage_options)
    if command == "export":
        from dsil.storage.export import export

        export(opened, file, storage_options)
    elif command == "plot":
        from dsil.plots.files import save_plot

        save_plot(opened, file)
    else:
        from dsil.plots.report import write_report

        write_report(opened, file)


def _demo(folder: str | None = None, rows: int = 200_000, **options: Any) -> Any:
    """Score twelve overlapping, stretched clusters of uneven size, in 50 dimensions."""
    import numpy as np
    import zarr

    random = np.random.default_rng(0)
    labels = random.choice(12, rows, p=random.dirichlet(np.full(12, 8))).astype(np.int32)
    scales = 0.9 ** np.arange(50, dtype=np.float32)
    centres = 1.2 * random.standard_normal((12, 50), np.float32)
    with ExitStack() as exits, storage_errors():
        home = Path(folder or exits.enter_context(tempfile.TemporaryDirectory(prefix="dsil-demo-")))
        data = home / "data.zarr"
        if data.exists():
            raise InputError(f"{data} exists; give the demo a new folder")
        group = zarr.create_group(data)
        group.create_array("labels", data=labels)
        X = group.create_array("X", shape=(rows, 50), chunks=(50_000, 50), dtype="float32")
        for start in range(0, rows, 50_000):
            means = centres[labels[start : start + 50_000]]
            X[start : start + 50_000] = (
                means + random.standard_normal(means.shape, np.float32)
            ) * scales
        return dsil.silhouette(data / "X", data / "labels", out=home / "result.zarr", **options)


@contextmanager
def _cluster(options: dict[str, Any]) -> Iterator[Any]:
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
def _local_cluster(workers: int, memory: int | None) -> Iterator[Any]:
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
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            # With less than its interpreter, a worker would die before the budget is refused.
            memory_limit=int(max(memory, INTERPRETER) / USABLE) if memory else "auto",
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
