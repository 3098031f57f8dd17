"""Run the steps of a job on a Dask cluster whose workers come and go."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from queue import Empty
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakSet

import dask
import numpy as np
from dask.task_spec import DataNode, Task
from distributed import Client, KilledWorker, as_completed
from distributed.comm import CommClosedError
from distributed.protocol.pickle import dumps
from distributed.system import MEMORY_LIMIT

from dsil.engine.guard import Guard, require_version
from dsil.engine.runner import OnWorkers, Resources, Runner, Shared, Step, to_graph
from dsil.errors import RunError
from dsil.inputs.source import MemorySource, Rows, Source
from dsil.planning import Machine
from dsil.version import __version__

T = TypeVar("T")

logger = logging.getLogger("dsil")

USABLE = 0.8
"""The share of its memory limit at which a worker pauses."""
FRUITLESS_ATTEMPTS = 4
SMALL_BYTES = 2**15
"""A smaller value costs less inside a graph than the round trip to scatter it."""


class ClusterRunner(Runner):
    """`local` runs the tasks whose rows only the client has."""

    def __init__(self, client: Client, resources: Resources, local: Runner) -> None:
        self.client, self.timeout, self.local = client, resources.worker_timeout, local
        self._shared = WeakSet[OnWorkers[Any]]()
        version = _installed_version()
        require_version(__version__, client.run_on_scheduler(version), "the scheduler")
        workers = self._wait_for_workers()
        for worker, theirs in client.run(version, on_error="ignore").items():
            require_version(__version__, theirs, f"the worker on {worker}")
        smallest = min(worker["memory_limit"] or MEMORY_LIMIT for worker in workers)
        threads = max(worker["nthreads"] for worker in workers)
        memory = resources.memory or int(USABLE * smallest)
        machine = Machine(memory, threads, len(workers), remote=True)
        super().__init__(machine, resources, client.get)
        self._guard = self.share(self.guard)
        self.exits.callback(local.close)
        self.exits.callback(self._forget)

    def share(self, value: T) -> Shared[T]:
        if isinstance(value, HeldSource):
            return value.rows  # type: ignore[return-value]
        return self._on_workers(partial(self._send, value))

    def keep(self, name: str, function: Callable[..., T], *arguments: object) -> Shared[T]:
        def submit() -> object:
            graph, (key,) = to_graph(Step(name, function, [arguments]), [0], self._guard, _resolve)
            graph[key] = Task(key, Guard.run, *graph[key].args)  # type: ignore[attr-defined]
            return self.client.get(graph, [key], sync=False)[0]

        return self._on_workers(submit)

    def hold(self, array: Any, name: str) -> Source:
        rows = dask.delayed(MemorySource)(array, name)
        return HeldSource(self, self._on_workers(partial(self.client.compute, rows)), array, name)

    def require(self, check: Callable[[], None]) -> None:
        super().require(check)
        self._guard = self._on_workers(partial(self._scatter, self.guard))  # so each checks once

    def near(self, source: Source) -> Runner:
        return self.local if source.resident else self

    def _run(self, step: Step, receive: Callable[[int, Any], None]) -> None:
        waiting, fruitless = set(range(len(step.arguments))), 0
        while before := len(waiting):
            if (lost := self._attempt(step, waiting, receive)) is None:
                break
            fruitless = fruitless + 1 if len(waiting) == before else 1
            if fruitless == FRUITLESS_ATTEMPTS or self.client.status != "running":
                raise RunError(
                    f"the cluster keeps losing work ({type(lost).__name__}). If workers are being "
                    "killed for memory, set a lower memory= (--memory); then run the job again"
                ) from lost
            logger.warning("a worker was lost with its data; sending the unfinished work again")
            self._forget()
            self._wait_for_workers()

    def _attempt(
        self, step: Step, waiting: set[int], receive: Callable[[int, Any], None]
    ) -> BaseException | None:
        """Run calls, and strike off those that finish. Return the cause if work was lost."""
        try:
            graph, numbers = to_graph(step, sorted(waiting), self._guard, _resolve)
            futures = self.client.get(graph, list(numbers), sync=False)
        except (OSError, CancelledError, KeyError) as error:  # a worker left during a scatter
            return error
        running = dict(zip(futures, numbers.values(), strict=True))
        try:
            finished = as_completed(running, self.client.loop)
            while running:
                try:
                    future = finished.queue.get(timeout=1)  # iterating would wait for ever
                    (value,) = future.result(timeout=self.timeout)
                except Empty:
                    self._wait_for_workers()
                    continue
                except (CancelledError, KilledWorker, CommClosedError, TimeoutError) as error:
                    return error
                waiting.remove(number := running.pop(future))
                future.release()
                receive(number, value)
        finally:
            if running:
                with suppress(Exception):  # the cluster may be what failed
                    self.client.cancel(list(running))
        return None

    def _on_workers(self, send: Callable[[], object]) -> OnWorkers[Any]:
        self._shared.add(shared := OnWorkers[Any](send))
        return shared

    def _forget(self) -> None:
        for shared in self._shared:
            shared.sent = None

    def _send(self, value: object) -> object:
        buffers: list[Any] = []
        size = len(dumps(value, buffer_callback=buffers.append))
        small = size + sum(buffer.raw().nbytes for buffer in buffers) < SMALL_BYTES
        return DataNode(f"dsil-shared-{uuid4().hex}", value) if small else self._scatter(value)

    def _scatter(self, value: object) -> object:
        self._wait_for_workers()
        return self.client.scatter([value], hash=False, timeout=self.timeout)[0]

    def _wait_for_workers(self) -> list[dict[str, Any]]:
        start, told, bait = time.monotonic(), False, None
        while True:
            if self.client.status != "running":
                raise RunError("the connection to the scheduler was lost; run the job again")
            if workers := self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]:
                return list(workers.values())
            # An adaptive cluster starts workers only once there is a task, and lets idle ones go.
            bait = self._bait = bait or self.client.submit(int, key=f"dsil-waking-{uuid4().hex}")
            waited = time.monotonic() - start
            if waited > min(2, self.timeout / 2) and not told:
                logger.warning("the cluster has no workers; waiting up to %g s", self.timeout)
                told = True
            if waited > self.timeout:
                raise RunError(
                    f"the cluster has had no workers for {self.timeout:g} s. Start some, or wait "
                    "longer with worker_timeout= (--worker-timeout), and run the job again"
                )
            time.sleep(0.1)


class HeldSource(Source):
    """Rows in the workers' memory. The client fetches only those that it asks for."""

    def __init__(self, runner: Runner, rows: OnWorkers[Source], like: Any, name: str) -> None:
        self.runner, self.rows, self.name = runner, rows, name
        self.shape, self.dtype = like.shape, like.dtype

    def read(self, start: int, stop: int) -> Rows:
        return self.take(np.arange(start, stop))

    def take(self, rows: np.ndarray) -> Rows:
        return self.runner.map("fetching", MemorySource.take, [(self.rows, rows)])[0]


def _resolve(shared: OnWorkers[Any]) -> object:
    if shared.sent is None:
        shared.sent = shared.send()
    return shared.sent


def _installed_version() -> Callable[[], str | None]:
    def version() -> str | None:  # a local function travels by value, and needs no dsil to run
        try:
            return __import__("dsil").__version__
        except ImportError:
            return None

    return version
