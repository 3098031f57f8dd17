"""Tell storage that may answer next time from storage that will not, and from a damaged file."""

import errno
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from typing import TypeVar
from zipfile import BadZipFile

from dsil.errors import InputError, RunError, redact, stop_if_cancelled

T = TypeVar("T")

RETRY_DELAYS = (0.2, 1, 3, 10)
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
DAMAGED = (ValueError, LookupError, TypeError, EOFError, RuntimeError, BadZipFile, zlib.error)
TRANSPORTS = {"aiohttp", "azure", "botocore", "gcsfs", "google"}
"""The packages whose errors fsspec's file systems let through. Those are not OSErrors."""


def retrying(function: Callable[..., T], *arguments: object) -> T:
    """Call a function that can be repeated, riding out storage errors that may pass."""
    for delay in RETRY_DELAYS:
        stop_if_cancelled()
        try:
            return function(*arguments)
        except Exception as error:
            if not is_storage_error(error) or not may_pass(error):
                raise
        time.sleep(delay)
    return function(*arguments)


def is_storage_error(error: BaseException) -> bool:
    return isinstance(error, OSError) or bool(_packages(error) & TRANSPORTS)


def may_pass(error: BaseException) -> bool:
    """Tell whether the request that raised a storage error may succeed next time."""
    error = _real(error)
    if status := _status(error):
        return status >= 500 or status in (408, 429)
    lasting = getattr(error, "errno", None) in (*FULL, errno.EROFS, errno.ENAMETOOLONG)
    forbidden = str(error).startswith("Forbidden")  # a bare OSError, from gcsfs
    return not (lasting or forbidden or isinstance(error, (*LASTING, ValueError)))


def is_absent(error: BaseException) -> bool:
    """Tell whether a storage error says that nothing is at the path."""
    error = _real(error)
    no_such_name = getattr(error, "errno", None) in (errno.ENAMETOOLONG, errno.EINVAL)
    absent = isinstance(error, FileNotFoundError | NotADirectoryError)
    return absent or no_such_name or _status(error) == 404


@contextmanager
def storage_errors() -> Iterator[None]:
    """Say whether a storage error calls for another run or for other arguments."""
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise
        cause = redact(_real(error))
        if getattr(error, "errno", None) in FULL:
            raise RunError(
                f"the disk is full ({cause}). Free some space and run the same job again"
            ) from None
        if isinstance(_real(error), FileNotFoundError) or may_pass(error):
            raise RunError(
                f"storage failed ({cause}). Run the same job again once it is back"
            ) from None
        raise InputError(
            f"storage refused access ({cause}). Check the path and the permissions"
        ) from None


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn what a library raises for an absent, forbidden or damaged input into an InputError."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as raised:
        error = _real(raised)
        cause = redact(f"{type(error).__name__}: {error}").splitlines()[0][:300]
        # h5py and Arrow report bad content as an OSError, but one that no system call raised.
        content = isinstance(error, OSError) and not error.errno and "://" not in str(name)
        content = content and not isinstance(
            error, ConnectionError | TimeoutError
        )  # a network disk
        damaged = isinstance(error, DAMAGED) and not isinstance(error, LASTING)
        if damaged or isinstance(error, BadGzipFile) or (content and may_pass(error)):
            remedy = "Check that it is whole, and in the format that its name says"
        elif not is_storage_error(error):
            raise
        elif not may_pass(error):
            remedy = "Check the path and the access rights; every worker must see the same file"
        else:  # a transport's own error may not pickle, and so not get back from a worker
            raise ConnectionError(f"cannot read {name}: {cause}") from None
        raise InputError(f"cannot read {name} ({cause}). {remedy}") from None


def _packages(error: BaseException) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(error).__mro__}


def _real(error: BaseException) -> BaseException:
    """fsspec reports any failure over HTTP as a missing file, with the real one as the cause."""
    cause = error.__cause__
    if cause is None or not isinstance(error, FileNotFoundError):
        return error
    return cause if isinstance(cause, TimeoutError) or "aiohttp" in _packages(cause) else error


def _status(error: BaseException) -> int | None:
    """Return the HTTP status that an error carries, under whichever name its library uses."""
    found = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    return next((status for status in found if isinstance(status, int) and status >= 400), None)
