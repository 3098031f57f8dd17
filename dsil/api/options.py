"""The options that the public functions share, and the checks that need no data."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Real
from os import PathLike
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from dsil.engine.reductions import BETWEEN
from dsil.errors import InputError
from dsil.metrics.catalog import Choice
from dsil.results.about import TITLES

P = ParamSpec("P")
T = TypeVar("T")

Path = str | PathLike[str]
MetricLike = str | Callable[..., float]
Seed: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"


@dataclass(frozen=True, repr=False)
class Options:
    """The keywords of `dsil.silhouette`, which describes them."""

    choice: Choice
    """The metric, with its keywords and the scaling."""
    like_sklearn: bool
    """Whether to accept what scikit-learn does, where dsil would ask."""

    metric: MetricLike | None = None
    metric_params: Mapping[str, object] | None = None
    scale: str | None = None
    method: str = "exact"
    between: str = "nearest"
    tolerance: float | None = None
    by: object = None
    reference: Sequence[object] | None = None
    noise: object = None
    missing: str | None = None
    sample_weight: object = None
    sample_size: int | None = None
    random_state: Seed = None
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
    def of(cls, keywords: Mapping[str, Any], like_sklearn: bool = False) -> "Options":
        """Check a call's keywords. Those that are not options go to the metric."""
        ours = dict(keywords)
        theirs = {name: ours.pop(name) for name in sorted(ours.keys() - DEFAULTS.keys())}
        metric = "euclidean" if ours.get("metric") is None else ours["metric"]
        if not callable(metric):
            _refuse_misspelt(theirs)
        choice = Choice.of(metric, _joined(theirs, ours.get("metric_params")), ours.get("scale"))
        return cls(choice, like_sklearn, **ours)

    def __post_init__(self) -> None:
        require_choice("method", self.method, list(TITLES))
        require_choice("between", self.between, list(BETWEEN))
        require_choice("missing", self.missing, [None, "drop"])
        if self.method == "centroid" and not self.choice.entry.has_centroid:
            raise InputError(
                f"{self.choice.name} has no centroids; use method='medoid' (--method medoid)"
            )
        if self.tolerance is not None and not _is_share(self.tolerance):
            raise InputError(
                f"tolerance is {self.tolerance!r}; give a number such as 0.001, or leave it out "
                "for exact values"
            )
        if isinstance(self.noise, bool | np.bool_):  # it would drop the cluster 0 or 1
            raise InputError(f"noise is {self.noise}; give 'drop', 'cluster' or a list of labels")
        size = self.sample_size
        if size is not None and (not isinstance(size, int | np.integer) or size < 1):
            raise InputError(f"sample_size is {size!r}; give a number of rows")
        if self.reference is not None:
            self._check_reference()
        if callable(self.metric):
            self._refuse_namesakes(self.metric)

    @property
    def precomputed(self) -> bool:
        return self.choice.name == "precomputed"

    def refuse(self, function: str, *names: str) -> None:
        """Refuse options that mean nothing to a function."""
        for name in names:
            if self._is_given(name):
                raise InputError(f"{function} takes no {name}=; leave it out, or use silhouette")

    def _is_given(self, name: str) -> bool:
        value, default = getattr(self, name), DEFAULTS[name]
        return value is not None if default is None else value != default

    def _refuse_namesakes(self, function: Callable[..., float]) -> None:
        """Stop at an option that the caller may have meant for their own metric."""
        try:
            names = list(inspect.signature(function).parameters)[2:]
        except ValueError:  # a compiled function
            return
        for name in sorted((DEFAULTS.keys() & names) - {*self.choice.keywords, *_NEVER_PASSED_ON}):
            if self._is_given(name):
                raise InputError(
                    f"{name}= is an option of dsil and a keyword of the metric too. Give the "
                    f"metric its value with metric_params={{{name!r}: ...}}"
                )

    def _check_reference(self) -> None:
        parts = self.reference if isinstance(self.reference, tuple | list) else ()
        if len(parts) not in (2, 3) or parts[1] is None:
            raise InputError("give the reference as (X, labels), or as (X, labels, weights)")
        if self.by is not None:
            raise InputError(
                "reference= (--reference) and by= (--by) cannot be combined. Score each group "
                "against its own reference"
            )
        if self.precomputed:
            raise InputError("reference= (--reference) needs features, not precomputed distances")


DEFAULTS = {field.name: field.default for field in fields(Options)[2:]}
_NEVER_PASSED_ON = {"metric", "n_jobs", "progress", "random_state", "sample_size"}
"""scikit-learn keeps these from the metric as well, or dsil sets them."""


def keywords_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options and the ``**metric_keywords`` among a public function's `locals()`."""
    options = {name: v for name, v in arguments.items() if v is not DEFAULTS.get(name, v)}
    return options | arguments["metric_keywords"]


def arguments_of(model: Callable[P, object]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Show `help` and editors that a function's ``**keywords`` are the arguments of `model`."""

    def decorate(function: Callable[..., T]) -> Callable[P, T]:
        own = inspect.signature(function)
        named = {name: p for name, p in own.parameters.items() if p.kind is not p.VAR_KEYWORD}
        others = [p for name, p in inspect.signature(model).parameters.items() if name not in named]
        vars(function)["__signature__"] = own.replace(parameters=[*named.values(), *others])
        return function

    return decorate


def require_choice(name: str, value: object, choices: Sequence[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def seed_of(random_state: Seed) -> int | None:
    """Return a seed, from one or from either kind of NumPy generator."""
    if random_state is None:
        return None
    if hasattr(random_state, "bytes"):
        return int.from_bytes(random_state.bytes(4))
    if not isinstance(random_state, int | np.integer) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state is {random_state!r}; give an integer from 0 to 2^32 - 1")
    return int(random_state)


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def _refuse_misspelt(names: Iterable[str]) -> None:
    for name in names:
        if meant := get_close_matches(name, DEFAULTS, 1, cutoff=0.8):
            raise InputError(
                f"{name!r} is neither an option nor a keyword of the metric. Is {meant[0]}= meant?"
            )


def _joined(keywords: dict[str, object], params: object) -> dict[str, object]:
    """Return the metric's keywords, from both ways to give them."""
    if params is None:
        return keywords
    if not isinstance(params, Mapping):
        raise InputError(f"metric_params is {params!r}; give a mapping, such as {{'p': 3}}")
    if twice := keywords.keys() & params.keys():
        raise InputError(f"{min(twice)!r} is given by itself and in metric_params; give it once")
    return {**keywords, **params}
