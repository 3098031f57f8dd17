"""Run the steps of a job in this process: on a Dask scheduler, or in a loop if the job is tiny."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar
from uuid import uuid4

from dsil.engine.guard import Guard
from dsil.engine.progress import Progress
from dsil.inputs.failures import retrying
from dsil.inputs.location import Location
from dsil.inputs.source import MemorySource, Source
from dsil.planning import Machine

if TYPE_CHECKING:
    from dask.array import Array
    from distributed import Future

    from dsil.storage.scratch import Scratch

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class OnWorkers(Generic[T]):
    """A value on a cluster. If its worker dies, `send` puts it there again."""

    send: Callable[[], object]
    sent: "Future | object" = None


Shared: TypeAlias = T | OnWorkers[T]
"""A task that is given this gets a T."""


class Step(NamedTuple):
    """One function, called with each of several tuples of arguments."""

    name: str
    function: Callable[..., Any]
    arguments: Sequence[tuple[object, ...]]
    work: Sequence[float] | None = None
    """Of each call, for the progress bar."""
    inputs: "Step | None" = None
    needs: Sequence[Sequence[int]] = ()
    """For each call, the calls of `inputs` whose results follow its own arguments."""


@dataclass(frozen=True, repr=False)
class Resources:
    """The options that say where and how a job runs. None of them changes a value."""

    memory: int | None = None
    n_jobs: int | None = None
    scratch: Location | None = None
    out: Location | None = None
    progress: bool | None = None
    worker_timeout: float = 600


class Runner:
    """`get` is a Dask scheduler. Tiny jobs have none, since importing Dask would outlast them."""

    def __init__(
        self, machine: Machine, resources: Resources, get: Callable[..., Any] | None = None
    ) -> None:
        self.machine, self.resources, self.get = machine, resources, get
        self.guard, self.exits = Guard(), ExitStack()
        self._scratch: Scratch | None = None

    def map(
        self, name: str, function: Callable[..., T], arguments: Iterable[tuple[object, ...]]
    ) -> list[T]:
        """Call a function with each tuple of arguments, a task each, and return the results."""
        step, results = Step(name, function, list(arguments)), dict[int, T]()
        self.each(step, results.__setitem__)
        return [results[number] for number in range(len(results))]

    def fold(
        self,
        name: str,
        function: Callable[..., T],
        arguments: Iterable[tuple[object, ...]],
        combine: Callable[[T, T], T],
    ) -> T:
        """Like `map`, but combine the results, in order, as soon as their turn has come."""
        total: list[T] = []
        early, turn = dict[int, T](), 0

        def arrived(number: int, value: T) -> None:
            nonlocal turn
            early[number] = value
            while turn in early:
                total[:] = [combine(total[0], early.pop(turn)) if total else early.pop(turn)]
                turn += 1

        self.each(Step(name, function, list(arguments)), arrived)
        return total[0]

    def each(self, step: Step, receive: Callable[[int, Any], None], done: float = 0) -> None:
        """Run a step. Hand each call's number and result to `receive`, in this thread."""
        work = step.work or [1] * len(step.arguments)
        with Progress(step.name, done + sum(work), self.resources.progress, done) as progress:

            def arrived(number: int, value: object) -> None:
                receive(number, value)
                progress.advance(work[number])

            self._run(step, arrived)

    def share(self, value: T) -> Shared[T]:
        """Return a stand-in for a large value that many tasks take."""
        return value

    def keep(self, name: str, function: Callable[..., T], *arguments: object) -> Shared[T]:
        """Call a function, and return a stand-in for its result, which stays where it was made."""
        return retrying(function, *arguments)

    def hold(self, array: "Array", name: str) -> Source:
        """Compute a Dask array, and return it as a source in memory."""
        return MemorySource(self.compute(array), name)

    def compute(self, collection: Any) -> Any:
        return collection.compute(scheduler=self.get)

    def require(self, check: Callable[[], None]) -> None:
        """Have every other process pass a check before it does any more work."""
        if self.machine.remote:
            self.guard = Guard((*self.guard.checks, check))

    def near(self, source: Source) -> "Runner":
        """Return the runner whose tasks can read a source."""
        return self

    def open_scratch(self) -> "Scratch":
        from dsil.storage.scratch import Scratch, clear_abandoned

        if self._scratch is None:
            places = self.resources.scratch, self.resources.out
            clear_abandoned(*places)
            self._scratch = retrying(Scratch.create, *places)
            self.require(self._scratch.prove)
        return self._scratch

    def close(self) -> None:
        """End the tasks that still run, and then remove the scratch that they write to."""
        self.guard.ended = True
        try:
            self.exits.close()
        finally:
            if self._scratch is not None:
                self._scratch.remove()

    def _run(self, step: Step, receive: Callable[[int, Any], None]) -> None:
        if self.get is None:
            first = step.inputs
            inputs = [first.function(*given) for given in first.arguments] if first else []
            for number, given in enumerate(step.arguments):
                needed = [inputs[i] for i in step.needs[number]] if first else []
                receive(number, retrying(step.function, *given, *needed))
            return
        graph, waiting = to_graph(step, range(len(step.arguments)), self.guard)

        def arrived(key: object, box: list[object], *_: object) -> None:
            if key in waiting:
                receive(waiting.pop(key), box.pop())

        keys = list(waiting)
        boxes = self.get(graph, keys, callbacks=[(None, None, None, arrived, None)])
        for key, box in zip(keys, boxes, strict=True):
            arrived(key, box)  # for a scheduler that has no callbacks


def to_graph(
    step: Step,
    numbers: Iterable[int],
    guard: Shared[Guard],
    resolve: Callable[[OnWorkers[Any]], object] = lambda value: value,
) -> tuple[dict[object, object], dict[object, int]]:
    """Return a Dask graph of some calls, and each call's number by its key, which is new."""
    from dask.task_spec import DataNode, Task, TaskRef

    graph: dict[object, object] = {}
    token = uuid4().hex

    def node(value: object) -> object:
        value = resolve(value) if isinstance(value, OnWorkers) else value
        if not isinstance(value, DataNode):
            return value
        graph[value.key] = value  # once, however many tasks take it
        return TaskRef(value.key)

    def add(step: Step, number: int, wrapper: Callable[..., object]) -> tuple[str, int]:
        key = f"dsil-{step.name.replace(' ', '-')}-{token}", number
        if key not in graph:
            given = [node(value) for value in (guard, step.function, *step.arguments[number])]
            if step.inputs is not None:
                given += [TaskRef(add(step.inputs, i, Guard.run)) for i in step.needs[number]]
            graph[key] = Task(key, wrapper, *given)
        return key

    return graph, {add(step, number, _boxed): number for number in numbers}


def _boxed(guard: Guard, function: Callable[..., T], *arguments: object) -> list[T]:
    """A local scheduler keeps every result to the end, so each comes in a box that is emptied."""
    return [guard.run(function, *arguments)]
