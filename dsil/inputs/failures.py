"""Tell storage that may answer next time from storage that will not."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from dsil.errors import InputError, RunError, redact, stop_if_cancelled

T = TypeVar("T")

RETRY_DELAYS = (0.2, 1, 3, 10)
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)


def retrying(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that can be repeated, riding out storage errors that may pass."""
    for delay in RETRY_DELAYS:
        stop_if_cancelled()
        try:
            return function(*arguments)
        except Exception as error:
            if not is_storage_error(error) or not _may_pass(error):
                raise
        time.sleep(delay)
    return function(*arguments)


def is_storage_error(error: BaseException) -> bool:
    # s3fs lets its transport's errors through, and those are not OSErrors.
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, OSError) or library in ("botocore", "aiohttp")


def _may_pass(error: Exception) -> bool:
    lasting = (*FULL, errno.EROFS)
    return not isinstance(error, LASTING) and getattr(error, "errno", None) not in lasting


def explain_storage_error(error: Exception) -> InputError | RunError:
    if getattr(error, "errno", None) in FULL:
        return RunError(f"the disk is full ({error}). Free some space and run the same job again")
    if isinstance(error, FileNotFoundError) or _may_pass(error):
        return RunError(f"storage failed ({error}). Run the same job again once it is back")
    return InputError(f"storage refused access ({error}). Check the path and the permissions")


@contextmanager
def storage_errors() -> Iterator[None]:
    """Say whether a storage error calls for another run or for other arguments."""
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise
        explained = explain_storage_error(error)
        raise type(explained)(redact(explained)) from None
