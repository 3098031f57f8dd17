"""The two ways a run fails: the input must change, or the same call may succeed next time."""

import importlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

EXTRAS = {
    "tables": "pandas pyarrow",
    "anndata": "anndata h5py",
    "excel": "python-calamine xlsxwriter",
    "xarray": "xarray h5netcdf h5py rioxarray",
    "plot": "matplotlib jinja2",
    "kmeans": "scikit-learn",
    "s3": "s3fs",
}


class InputError(ValueError):
    """The data or the options are wrong. The message names the cause, the place and the remedy."""


class NoSilhouetteError(InputError):
    """The clustering has fewer than two clusters, or only singletons."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@contextmanager
def errors_in(place: str) -> Iterator[None]:
    """Say which argument a refusal is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"in {place}, {error}") from None


class RunError(RuntimeError):
    """Workers or storage let the run down. Checkpoints are kept, so run it again."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)
"""Asks whether the run that the current task belongs to has ended."""


def stop_if_cancelled() -> None:
    """End a task whose run is over. Dask cannot interrupt one, so long loops call this."""
    if is_cancelled.get()():
        raise RunError("the run was cancelled")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, which is in dsil's '{extra}' extra. Install it with: "
            f"pip install {EXTRAS[extra]}"
        ) from error


def redact(text: object) -> str:
    """Return text with the passwords and query strings of its URLs taken out."""
    without_login = re.sub(r"(?<=://)[^/\s]*@", "***@", str(text))
    return re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]+", r"\1?***", without_login)
