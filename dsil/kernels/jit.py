"""The one compilation policy."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from dsil.kernels.cache import KernelCache

Kernel = Callable[..., Any]


def jit(function: Kernel, *, fastmath: set[str] | bool = False) -> Kernel:
    """Compile on first use, and keep the machine code where a folder is writable."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    options["no_cfunc_wrapper"] = True  # compiles faster
    kernel: Any = numba.njit(function, **options)
    with suppress(RuntimeError):  # no folder is writable
        kernel._cache = KernelCache(function)
    return kernel


def jit_sums(function: Kernel) -> Kernel:
    """Like `jit`, but sums may be reordered so that they vectorise. NaN keeps its meaning."""
    return jit(function, fastmath={"reassoc", "contract"})


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only view in C order, so that all inputs share one compiled kernel."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
