"""A task, and the guard that every task runs in."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar
from uuid import uuid4

from dsil.errors import InputError, is_cancelled
from dsil.inputs.failures import retrying
from dsil.version import __version__

T = TypeVar("T")

_cancelled: set[str] = set()
_proven: set[tuple[str, int]] = set()


class Call:
    """A function with its arguments, of which any may be another `Call`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any, work: float = 1) -> None:
        self.function, self.arguments, self.work = function, arguments, work


@dataclass(frozen=True, repr=False)
class Guard:
    """What a process must know and prove before it works for a run."""

    run: str = field(default_factory=lambda: uuid4().hex)
    version: str = __version__
    proofs: tuple[tuple[int, Callable[[], None]], ...] = ()

    def __call__(self, function: Callable[..., T], *arguments: Any) -> T:
        token = is_cancelled.set(lambda: self.run in _cancelled)
        try:
            require_version(self.version, sys.modules["dsil"].__version__, socket.gethostname())
            for number, proof in self.proofs:
                if (self.run, number) not in _proven:
                    retrying(proof)
                    _proven.add((self.run, number))
            with _one_blas_thread():
                return retrying(function, *arguments)
        finally:
            is_cancelled.reset(token)


def cancel(run: str) -> None:
    """Make this process's running tasks of a run end at their next batch."""
    _cancelled.add(run)


def require_version(ours: str, theirs: str | None, worker: str) -> None:
    if theirs != ours:
        has = f"dsil {theirs}" if theirs else "no dsil"
        raise InputError(
            f"the client has dsil {ours}, but the worker on {worker} has {has}. "
            "Install the same version everywhere"
        )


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
