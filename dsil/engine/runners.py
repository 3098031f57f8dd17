"""Run tasks in this process: inline where the job is tiny, and otherwise on Dask's threads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any
from uuid import uuid4

import numpy as np

from dsil.engine.tasks import Call, Guard, cancel
from dsil.inputs.failures import retrying
from dsil.planning import MB, Machine

Receiver = Callable[[int, Any], None]
"""Takes the number of a call and its result, in the caller's thread."""

FAN_IN = 4


class Runner:
    """Runs calls inline, with no graph."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def each(self, calls: Sequence[Call], receive: Receiver) -> None:
        """Run the calls, and hand over each result as it arrives."""
        done: dict[Call, Any] = {}

        def evaluate(item: Any) -> Any:
            if not isinstance(item, Call):
                return item
            if item not in done:
                done[item] = retrying(item.function, *map(evaluate, item.arguments))
            return done[item]

        for number, call in enumerate(calls):
            receive(number, evaluate(call))

    def all(self, calls: Sequence[Call]) -> list[Any]:
        results: list[Any] = [None] * len(calls)
        self.each(calls, results.__setitem__)
        return results

    def reduce(self, calls: Sequence[Call], combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the results in a tree, in order."""
        while len(calls) > 1:
            groups = (calls[i : i + FAN_IN] for i in range(0, len(calls), FAN_IN))
            calls = [Call(_fold, combine, *group) for group in groups]
        return self.all(calls)[0]

    def share(self, value: Any) -> Any:
        """Return a stand-in for a large value, or a call's result, that many calls will take."""
        return self.all([value])[0] if isinstance(value, Call) else value

    def require(self, proof: Callable[[], None]) -> None:
        """Have every other process run a check before it does any more work."""

    def compute(self, collection: Any) -> Any:
        """Compute one of the user's Dask collections."""
        return collection.compute()

    def close(self) -> None:
        """Stop whatever is still running."""


class LocalRunner(Runner):
    """Runs a graph on one of Dask's local schedulers."""

    def __init__(self, machine: Machine, get: Callable[..., Any]) -> None:
        super().__init__(machine)
        self.get, self.guard = get, Guard()
        # Once it has freed a large block, glibc keeps smaller ones for reuse. Until then it hands
        # every batch's temporaries back to the system, and each page has to be faulted in again.
        np.empty(30 * MB, np.uint8)

    def each(self, calls: Sequence[Call], receive: Receiver) -> None:
        graph, keys = to_graph(calls, self.guard)
        waiting = {key: number for number, key in enumerate(keys)}

        def arrived(key: Any, value: Any, *_: Any) -> None:
            if key in waiting:
                receive(waiting.pop(key), value)

        options = {
            "callbacks": [(None, None, None, arrived, None)],
            "num_workers": self.machine.slots,
        }
        for key, value in zip(keys, self.get(graph, keys, **options), strict=True):
            arrived(key, value)  # for a scheduler that has no callbacks

    def require(self, proof: Callable[[], None]) -> None:
        if self.machine.remote:
            self.guard = with_proof(self.guard, proof)

    def compute(self, collection: Any) -> Any:
        return collection.compute(scheduler=self.get, num_workers=self.machine.slots)

    def close(self) -> None:
        cancel(self.guard.run)


def with_proof(guard: Guard, proof: Callable[[], None]) -> Guard:
    return replace(guard, proofs=(*guard.proofs, (len(guard.proofs), proof)))


def to_graph(
    calls: Sequence[Call], guard: Any, resolve: Callable[[Any], Any] = lambda value: value
) -> tuple[dict[Any, Any], list[Any]]:
    """Return a Dask graph and the calls' keys. Keys are new each time, so none can be stale."""
    from dask.task_spec import DataNode, Task, TaskRef

    graph: dict[Any, Any] = {}
    keys: dict[Call, Any] = {}
    token = uuid4().hex

    def node(item: Any) -> Any:
        if not isinstance(item, Call):
            value = resolve(item)
            if not isinstance(value, DataNode):
                return value
            graph[value.key] = value  # once, however many tasks take it
            return TaskRef(value.key)
        if item not in keys:
            arguments = [node(argument) for argument in item.arguments]
            keys[item] = key = f"{item.function.__name__.strip('_')}-{token}", len(keys)
            graph[key] = Task(key, _guarded, node(guard), item.function, *arguments)
        return TaskRef(keys[item])

    return graph, [node(call).key for call in calls]


def _guarded(guard: Guard, function: Callable[..., Any], *arguments: Any) -> Any:
    return guard(function, *arguments)


def _fold(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(combine, values)
