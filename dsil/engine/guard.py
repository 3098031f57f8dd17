"""The checks and limits around every task."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from dsil.errors import InputError, is_cancelled
from dsil.inputs.failures import retrying
from dsil.version import __version__

T = TypeVar("T")


class Guard:
    """Runs the tasks of one run: with one BLAS thread, retries, and a way to be stopped.

    Before its first task, a process shows that it has the client's version of dsil, and calls the
    `checks`, which prove that it sees the client's files.
    """

    def __init__(self, checks: tuple[Callable[[], None], ...] = (), version: str = __version__):
        self.checks, self.version = checks, version
        self.passed = self.ended = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Guard, (self.checks, self.version)  # a copy in another process has passed nothing

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        token = is_cancelled.set(lambda: self.ended or _cancelled_by_dask())
        try:
            if not self.passed:
                here = f"the worker on {socket.gethostname()}"
                require_version(self.version, sys.modules["dsil"].__version__, here)
                for check in self.checks:
                    retrying(check)
                self.passed = True
            with _one_blas_thread():
                return retrying(function, *arguments)
        finally:
            is_cancelled.reset(token)


def require_version(ours: str, theirs: str | None, place: str) -> None:
    if theirs != ours:
        has = f"dsil {theirs}" if theirs else "no dsil"
        raise InputError(
            f"the client has dsil {ours}, but {place} has {has}. "
            "Install the same version everywhere"
        )


def worker_task() -> Any:
    """Return the state of the cluster's task that this thread is running, if it is running one."""
    state = getattr(sys.modules.get("distributed.worker"), "thread_state", None)
    if not hasattr(state, "execution_state"):
        return None
    return state.execution_state["worker"].state.tasks.get(state.key)  # type: ignore[union-attr]


def _cancelled_by_dask() -> bool:
    return getattr(worker_task(), "state", None) == "cancelled"


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Dask owns the threads. The limit is per process, so the last task out restores it."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if first := _blas_limits.pop():
                first.restore_original_limits()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
