"""Find out where a job is to run: on a cluster, on one of Dask's local schedulers, or inline."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dsil.engine.guard import worker_task
from dsil.engine.runner import Resources, Runner
from dsil.errors import InputError, RunError, redact
from dsil.planning import MB, TUNING, Machine

if TYPE_CHECKING:
    from distributed import Client

SMALL_BYTES, SMALL_BUDGET = 50 * MB, 4000 * MB
"""Small features get a fixed budget, since finding the machine's memory would outlast the job."""


@contextmanager
def find_client(given: object) -> Iterator["Client | None"]:
    """Yield the client to run on, if there is one. `given` is a client, a cluster or an address."""
    # A task that waited for tasks of its own cluster could hold the slot that they need.
    if given is None and worker_task() is None:
        given = _default_client()
    with ExitStack() as exits:
        if given is None:
            yield None
            return
        client: Any = given if hasattr(given, "submit") else exits.enter_context(connect(given))
        if client.asynchronous:
            raise InputError(
                "the client is asynchronous, and dsil waits for its tasks. Pass a client made "
                "without asynchronous=True, and call dsil through asyncio.to_thread"
            )
        if client.status != "running":
            raise InputError(f"the client is {client.status}; pass one that is running, or none")
        yield client


def connect(address: object = None, **options: str) -> "Client":
    """Return a client of its own for an address or a cluster, leaving the default one alone."""
    from distributed import Client

    try:
        return Client(address, set_as_default=False, **options)
    except OSError:
        place = redact(address or options)
        raise RunError(f"no scheduler answers at {place}. Check that it is running") from None
    except (TypeError, ValueError) as error:
        raise InputError(redact(f"cannot use {address!r} as a scheduler: {error}")) from None


@contextmanager
def open_runner(
    client: "Client | None", resources: Resources, nbytes: int, work: float
) -> Iterator[Runner]:
    """Yield a runner for features of `nbytes`, and at most so much `work`, in pairs x features."""
    memory = resources.memory or (SMALL_BUDGET if nbytes < SMALL_BYTES else _half_the_machine())
    if work < TUNING.get().tiny_job and not _configured("scheduler"):
        runner = Runner(Machine(memory, 1), resources)
    else:
        runner = _local_runner(memory, resources)
    if client is not None:
        from dsil.engine.cluster import ClusterRunner

        runner = ClusterRunner(client, resources, runner)
    with closing(runner):
        yield runner


def memory_bytes(memory: int | str | None) -> int | None:
    if memory is None:
        return None
    from dask.utils import parse_bytes

    try:
        return max(1, parse_bytes(memory))
    except (ValueError, AttributeError):
        raise InputError(f"memory is {memory!r}; give a size such as '2GB'") from None


def _local_runner(memory: int, resources: Resources) -> Runner:
    import dask.multiprocessing
    import dask.threaded
    from dask.base import get_scheduler
    from dask.local import get_sync

    # Once it has freed a large block, glibc keeps smaller ones for reuse. Until then it hands
    # every batch's temporaries back to the system, and each page has to be faulted in again.
    np.empty(30 * MB, np.uint8)
    get = get_scheduler() if _configured("scheduler") else dask.threaded.get
    slots = 1 if get is get_sync else _threads(resources.n_jobs)
    if get is dask.multiprocessing.get:
        machine = Machine(memory, 1, slots, remote=True)
        return Runner(machine, resources, partial(get, num_workers=slots))
    if get is not dask.threaded.get and not _client_of(get):  # which may not share our memory
        return Runner(Machine(memory, slots, remote=get is not get_sync), resources, get)
    pool = ThreadPoolExecutor(slots)  # Dask's own pool would not survive a fork
    runner = Runner(Machine(memory, slots), resources, partial(dask.threaded.get, pool=pool))
    runner.exits.callback(pool.shutdown, cancel_futures=True)
    return runner


def _default_client() -> object:
    if "distributed" not in sys.modules and not _configured("scheduler-address"):
        return None
    from dask.base import get_scheduler
    from distributed import Client

    if _configured("scheduler") not in (None, "dask.distributed", "distributed"):
        return _client_of(get_scheduler())
    try:
        return Client.current()
    except ValueError:
        return _configured("scheduler-address")


def _configured(key: str) -> Any:
    """Return a Dask setting, without importing Dask where nothing can have set it."""
    if "dask" not in sys.modules and f"DASK_{key.upper().replace('-', '_')}" not in os.environ:
        return None
    import dask.config

    return dask.config.get(key, None)


def _client_of(get: Callable[..., object] | None) -> object:
    owner = getattr(get, "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _threads(n_jobs: int | None) -> int:
    from dask.system import CPU_COUNT

    if n_jobs is None:
        return _configured("num_workers") or CPU_COUNT
    if not isinstance(n_jobs, int) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all cores")
    return n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)


def _half_the_machine() -> int:
    from distributed.system import MEMORY_LIMIT  # knows the limits of containers and SLURM jobs

    return max(MEMORY_LIMIT // 2, min(int(0.8 * MEMORY_LIMIT), 2000 * MB))
