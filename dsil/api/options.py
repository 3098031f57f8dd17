"""The options that all public functions share, and the checks that need no data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

import numpy as np

from dsil.engine.reductions import BETWEEN
from dsil.errors import InputError
from dsil.metrics.catalog import Choice
from dsil.results.result import TITLES

Path = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Options:
    """See `dsil.silhouette`."""

    metric: str | Callable[..., float] | None = None
    metric_params: Mapping[str, object] | None = None
    method: str = "exact"
    tolerance: float | None = None
    between: str = "nearest"
    by: object = None
    reference: tuple[object, object] | None = None
    scale: str | None = None
    noise: object = None
    missing: str | None = None
    sample_weight: object = None
    sample_size: int | None = None
    random_state: Any = None
    columns: object = None
    exclude: object = None
    id: str | None = None
    use_rep: str | None = None
    layer: str | None = None
    encoding: str | None = None
    fill_absent: bool = False
    storage_options: dict[str, object] | None = None
    client: object = None
    n_jobs: int | None = None
    memory: int | str | None = None
    out: Path | None = None
    overwrite: bool = False
    scratch: Path | None = None
    progress: bool | None = None
    worker_timeout: float = 600

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> tuple["Options", Choice]:
        """Check a call's keywords. Those that are not options go to the metric."""
        options = cls(**{name: value for name, value in keywords.items() if name in _NAMES})
        others = {name: value for name, value in keywords.items() if name not in _NAMES}
        metric = "euclidean" if options.metric is None else options.metric
        choice = Choice.of(metric, {**others, **(options.metric_params or {})}, options.scale)
        require_choice("method", options.method, list(TITLES))
        require_choice("between", options.between, list(BETWEEN))
        require_choice("missing", options.missing, [None, "drop"])
        if options.tolerance is not None and not 0 < options.tolerance < 1:
            raise InputError(f"tolerance is {options.tolerance}; give a number such as 0.001")
        if options.method == "centroid" and not choice.entry.has_centroid:
            raise InputError(f"{choice.name} has no centroids; use method='medoid'")
        if options.reference is not None:
            if not isinstance(options.reference, tuple | list) or len(options.reference) != 2:
                raise InputError("give the reference as a pair: reference=(X, labels)")
            if options.by is not None or choice.name == "precomputed":
                raise InputError("reference= (--reference) takes features, and no by= (--by)")
        return options, choice


_NAMES = frozenset(field.name for field in fields(Options))


def require_choice(name: str, value: object, choices: list[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def seed_of(random_state: Any) -> int | None:
    """Return a seed, from one or from either kind of NumPy generator."""
    if random_state is None:
        return None
    if hasattr(random_state, "bytes"):
        return int.from_bytes(random_state.bytes(4))
    if not isinstance(random_state, int | np.integer) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state is {random_state!r}; give an integer from 0 to 2^32 - 1")
    return int(random_state)
