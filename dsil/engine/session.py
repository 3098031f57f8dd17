"""Where a job runs, and the things that must be given back when it ends."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dsil.engine.progress import Progress
from dsil.engine.runners import LocalRunner, Runner
from dsil.engine.tasks import Call
from dsil.errors import InputError, RunError, redact
from dsil.inputs.failures import retrying, storage_errors
from dsil.inputs.location import Location
from dsil.inputs.source import Source
from dsil.planning import MB, Machine

if TYPE_CHECKING:
    from dsil.storage.scratch import Scratch

TINY_WORK = 4e8
"""In pairs x features: about the time that it takes to start threads and build graphs."""
ONE_TASK_WORK = 5e9
"""Less than this takes one worker less time than the round trips of a graph take a cluster."""
SMALL_BYTES, SMALL_BUDGET = 50 * MB, 4000 * MB


@dataclass(frozen=True, repr=False)
class Resources:
    """The options that say where and how a job runs. None of them changes a value."""

    client: Any = None
    memory: int | str | None = None
    n_jobs: int | None = None
    scratch: Location | None = None
    out: Location | None = None
    progress: bool | None = None
    worker_timeout: float = 600
    inline: bool = False
    """Whether this is already inside a task, and must start none."""


class Session:
    def __init__(self, resources: Resources, source: Source, slow: bool, exits: ExitStack) -> None:
        self.resources, self._exits = resources, exits
        self._memory = memory_bytes(resources.memory)
        self._source, self._slow = source, slow
        client = None if resources.inline else self._client()
        if client is None:
            self.runner = self.local
        else:
            from dsil.engine.cluster import ClusterRunner

            self.runner = ClusterRunner(client, self._memory, resources.worker_timeout)
            exits.callback(self.runner.close)

    @cached_property
    def local(self) -> Runner:
        """The runner for data that only this process has."""
        n, d = self._source.shape
        small = self._source.nbytes < SMALL_BYTES
        memory = self._memory or (SMALL_BUDGET if small else _half_the_machine())
        tiny = n * n * (d + 8) < TINY_WORK and not self._slow
        if self.resources.inline or (tiny and not _configured("scheduler")):
            return Runner(Machine(memory, 1))
        import dask.base
        import dask.multiprocessing
        import dask.threaded
        from dask.local import get_sync

        get = dask.base.get_scheduler() if _configured("scheduler") else None
        if get is None or _client_of(get):
            get = dask.threaded.get
        threads = 1 if get is get_sync else _threads(self.resources.n_jobs)
        if get is dask.multiprocessing.get:
            machine = Machine(memory, 1, threads, remote=True)
        else:
            machine = Machine(memory, threads)
        runner = LocalRunner(machine, get)
        self._exits.callback(runner.close)
        return runner

    @property
    def worth_one_task(self) -> bool:
        """Whether to hand a cluster the whole job as one task."""
        n, d = self._source.shape
        small = n * n * (d + 8) < ONE_TASK_WORK and self._source.nbytes < 4 * MB and not self._slow
        return small and self._source.resident and self.runner.machine.remote

    def near(self, source: Source) -> Runner:
        """Return the runner whose tasks can read a source."""
        return self.local if source.resident else self.runner

    @cached_property
    def scratch(self) -> "Scratch":
        from dsil.storage.scratch import Scratch, clear_abandoned

        clear_abandoned(self.resources.scratch, self.resources.out)
        scratch = retrying(Scratch.create, self.resources.scratch, self.resources.out)
        self._exits.callback(scratch.remove)
        self._exits.callback(self.runner.close)  # so that no task writes after the removal
        self.runner.require(scratch.prove)
        return scratch

    def watch(
        self,
        name: str,
        calls: Sequence[Call],
        receive: Callable[[int, Any], None] | None = None,
        runner: Runner | None = None,
        done: float = 0,
    ) -> list[Any]:
        """Run calls under a progress bar. Return their results, unless `receive` takes them."""
        results: list[Any] = [None] * len(calls)
        show = self.resources.progress
        show = None if show and name != "scoring" else show
        with Progress(name, done + sum(call.work for call in calls), show, done) as progress:

            def arrived(number: int, value: Any) -> None:
                (receive or results.__setitem__)(number, value)
                progress.advance(calls[number].work)

            (runner or self.runner).each(calls, arrived)
        return results

    def _client(self) -> Any:
        client = self.resources.client
        if client is None:
            if "distributed" not in sys.modules and not _configured("scheduler-address"):
                return None
            from dask.base import get_scheduler

            if active := _client_of(get_scheduler()):
                return None if _inside_a_task() else active
            client = None if _configured("scheduler") else _configured("scheduler-address")
            if client is None or _inside_a_task():
                return None
        return client if hasattr(client, "submit") else self._exits.enter_context(connect(client))


@contextmanager
def open_session(resources: Resources, source: Source, slow: bool = False) -> Iterator[Session]:
    """`slow` says that even a small job is worth threads."""
    with storage_errors(), ExitStack() as exits:
        yield Session(resources, source, slow, exits)


def connect(address: Any = None, **options: Any) -> Any:
    """Return a client of its own for an address or a cluster, leaving the default one alone."""
    from distributed import Client

    try:
        return Client(address, set_as_default=False, **options)
    except OSError:
        place = redact(address or options)
        raise RunError(f"no scheduler answers at {place}. Check that it is running") from None
    except (TypeError, ValueError) as error:
        raise InputError(redact(f"cannot use {address!r} as a scheduler: {error}")) from None


def _configured(key: str) -> Any:
    """Return a Dask setting, without importing Dask where nothing can have set it."""
    if "dask" not in sys.modules and f"DASK_{key.upper().replace('-', '_')}" not in os.environ:
        return None
    import dask.config

    return dask.config.get(key, None)


def _client_of(get: Any) -> Any:
    owner = getattr(get, "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def _inside_a_task() -> bool:
    """A task that waited for tasks of its own cluster could hold the slot that they need."""
    from distributed.worker import thread_state

    return hasattr(thread_state, "execution_state")


def _threads(n_jobs: int | None) -> int:
    import dask.config
    from dask.system import CPU_COUNT

    if n_jobs is None:
        return dask.config.get("num_workers", None) or CPU_COUNT
    if not isinstance(n_jobs, int) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all cores")
    return n_jobs if n_jobs > 0 else max(1, CPU_COUNT + 1 + n_jobs)


def memory_bytes(memory: int | str | None) -> int | None:
    if memory is None:
        return None
    from dask.utils import parse_bytes

    try:
        return max(1, parse_bytes(memory))
    except (ValueError, AttributeError):
        raise InputError(f"memory is {memory!r}; give a size such as '2GB'") from None


def _half_the_machine() -> int:
    from distributed.system import MEMORY_LIMIT  # knows the limits of containers and SLURM jobs

    return max(MEMORY_LIMIT // 2, min(int(0.8 * MEMORY_LIMIT), 2000 * MB))
