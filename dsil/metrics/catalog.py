"""One table: a metric's name, and how to pick its fastest exact method for a data set."""

import hashlib
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from dsil.errors import InputError
from dsil.inputs.source import Rows
from dsil.kernels import formulas
from dsil.metrics import whitening
from dsil.metrics.base import Metric
from dsil.metrics.bounds import ConvexBounds
from dsil.metrics.closed import Cosine, Merged, Squares
from dsil.metrics.facts import Facts
from dsil.metrics.general import General
from dsil.metrics.norms import fits, linear_transform, minkowski
from dsil.metrics.precomputed import Precomputed
from dsil.metrics.tiled import Tiled, TiledRussellRao
from dsil.metrics.transforms import (
    AsStored,
    Presence,
    Sphere,
    Transform,
    UnitRows,
    dense,
)


@dataclass(frozen=True)
class RowCheck:
    """A kind of row that the survey counts, and how many of them a metric can bear."""

    find: Callable[[Rows], np.ndarray]
    allowed: float = math.inf
    problem: str = ""


@dataclass(frozen=True)
class Entry:
    build: Callable[..., Metric]
    """Takes the facts, and the user's keywords."""
    row_check: RowCheck | None = None
    takes_nan: bool = False
    has_centroid: bool = True
    takes_categories: bool = False
    """Whether a table's text, categories and booleans are features."""

    @property
    def oddity(self) -> RowCheck | None:
        return self.row_check


def _zero_rows(values: Rows) -> Any:
    return ~values.any(axis=1) if isinstance(values, np.ndarray) else (values != 0).sum(axis=1) == 0


def _constant_rows(values: Rows) -> np.ndarray:
    return (dense(values.min(axis=1)) == dense(values.max(axis=1))).ravel()


def _off_the_globe(values: Rows) -> np.ndarray:
    return dense(abs(values.astype(float)).max(axis=1)).ravel() > 2 * math.pi + 1e-3


def _norm(power: float, facts: Facts, w: Any = None) -> Metric:
    return _minkowski(facts, power, w)


def _minkowski(facts: Facts, p: Any = 2, w: Any = None) -> Metric:
    if not isinstance(p, int | float | np.number) or not p > 0:
        raise InputError(f"minkowski needs a number p above 0, not {p!r}")
    if w is None:
        return minkowski(facts, float(p))
    w = whitening.per_column("w", w, facts.d)
    return minkowski(facts, float(p), (w > 0) * w ** (1 / p))


def _wminkowski(facts: Facts, p: Any = 2, w: Any = None) -> Metric:
    return _minkowski(facts, p, None if w is None else whitening.per_column("w", w, facts.d) ** p)


def _sqeuclidean(facts: Facts, w: Any = None) -> Metric:
    scales = None if w is None else np.sqrt(whitening.per_column("w", w, facts.d))
    transform, exponent = linear_transform(facts, -450, 450, scales)
    transform = replace(transform, sparse=facts.sparse and transform.exact)
    floor = 0 if fits(facts, -450, 450) else 2.0**-970
    return Squares(transform=transform, exponent=2 * exponent, floor=floor)


def _seuclidean(facts: Facts, V: Any = None) -> Metric:
    return minkowski(facts, 2, *whitening.standardising(facts, V))


def _mahalanobis(facts: Facts, VI: Any = None) -> Metric:
    return minkowski(facts, 2, *whitening.decorrelating(facts, VI))


def _cosine(facts: Facts, w: Any = None) -> Metric:
    if w is not None:
        return _scipy("cosine", facts, w)
    transform = UnitRows(facts.lossless_dtype, sparse=facts.sparse)
    return Cosine(transform=transform, zero_rows=facts.odd_rows > 0)


def _correlation(facts: Facts, w: Any = None) -> Metric:
    if w is not None:
        return _scipy("correlation", facts, w)
    transform = UnitRows(facts.lossless_dtype, _headroom(facts), centre=True)
    return Cosine(transform=transform, zero_rows=False)


def _hamming(facts: Facts, w: Any = None) -> Metric:
    if w is not None:
        return _scipy("hamming", facts, w)
    exponent = -math.log2(facts.d)
    if facts.tiny_clusters and not facts.past_float:
        return Tiled(transform=Transform(), exponent=exponent, formula=formulas.Mismatches())
    dtype = facts.dtype if facts.past_float else facts.lossless_dtype
    return Merged(transform=Transform(dtype), exponent=exponent, hamming=True)


def _ratio(name: str, formula: formulas.Formula, facts: Facts, w: Any = None) -> Metric:
    if w is not None:
        return _scipy(name, facts, w)
    return Tiled(transform=Transform(exponent=_headroom(facts)), formula=formula)


def _boolean(name: str, facts: Facts, w: Any = None) -> Metric:
    if w is not None:
        return _scipy(name, facts, w, bool)
    formula = {
        "jaccard": formulas.Tversky(1),
        "dice": formulas.Tversky(0.5),
        "sokalsneath": formulas.Tversky(2),
        "rogerstanimoto": formulas.RogersTanimoto(facts.d),
        "russellrao": formulas.RussellRao(facts.d),
        "yule": formulas.Yule(facts.d),
    }[name]
    kind = TiledRussellRao if name == "russellrao" else Tiled
    return kind(transform=Presence(), formula=formula)


def _haversine(facts: Facts) -> Metric:
    if facts.d != 2:
        raise InputError(f"haversine needs 2 columns, latitude and longitude, not {facts.d}")
    return Tiled(transform=Sphere(), formula=formulas.Haversine(), bounds=ConvexBounds)


def _nan_euclidean(facts: Facts) -> Metric:
    if not facts.has_nan:
        return minkowski(facts, 2)
    transform, exponent = linear_transform(facts, -450, 450)
    floor = 0 if fits(facts, -450, 450) else 2.0**-480
    return Tiled(
        transform=transform, exponent=exponent, formula=formulas.NanEuclidean(), floor=floor
    )


def _scipy(name: str, facts: Facts, w: Any, dtype: Any = float) -> Metric:
    keywords = {"w": whitening.per_column("w", w, facts.d)}
    zero_rows = name != "cosine" and facts.odd_rows > 0
    return General(
        transform=Transform(dtype), function=name, keywords=keywords, zero_rows=zero_rows
    )


def _callable(function: Callable[..., float], facts: Facts, **keywords: Any) -> Metric:
    return General(transform=AsStored(sparse=facts.sparse), function=function, keywords=keywords)


def _precomputed(facts: Facts) -> Metric:
    exponent = _headroom(facts)
    return Precomputed(transform=Transform(facts.lossless_dtype, exponent), exponent=-exponent)


def _headroom(facts: Facts) -> int:
    """The power of two that lets values be added up without overflow."""
    return -100 if facts.largest > 2.0**900 else 0


_ONE_ZERO_ROW = RowCheck(
    _zero_rows, 1, "is all zeros and not the only such row, and their distance is 0 / 0. Drop them"
)
_EUCLIDEAN = Entry(partial(_norm, 2))
_MANHATTAN = Entry(partial(_norm, 1))
_HAMMING = Entry(_hamming, has_centroid=False, takes_categories=True)

CATALOG = {
    "euclidean": _EUCLIDEAN,
    "l2": _EUCLIDEAN,
    "manhattan": _MANHATTAN,
    "cityblock": _MANHATTAN,
    "l1": _MANHATTAN,
    "chebyshev": Entry(partial(_norm, math.inf)),
    "minkowski": Entry(_minkowski),
    "wminkowski": Entry(_wminkowski),
    "sqeuclidean": Entry(_sqeuclidean),
    "seuclidean": Entry(_seuclidean),
    "mahalanobis": Entry(_mahalanobis),
    "nan_euclidean": Entry(_nan_euclidean, takes_nan=True, has_centroid=False),
    "cosine": Entry(_cosine, RowCheck(_zero_rows)),
    "correlation": Entry(
        _correlation, RowCheck(_constant_rows, 0, "is constant, so it has no correlation. Drop it")
    ),
    "hamming": _HAMMING,
    "matching": _HAMMING,
    "canberra": Entry(partial(_ratio, "canberra", formulas.Canberra())),
    "braycurtis": Entry(partial(_ratio, "braycurtis", formulas.BrayCurtis()), _ONE_ZERO_ROW),
    "haversine": Entry(
        _haversine,
        RowCheck(_off_the_globe, 0, "has an angle past 2 pi. Convert degrees with np.radians"),
        has_centroid=False,
    ),
    **{
        name: Entry(partial(_boolean, name), _ONE_ZERO_ROW, has_centroid=False)
        for name in ("dice", "sokalsneath")
    },
    **{
        name: Entry(partial(_boolean, name), has_centroid=False)
        for name in ("jaccard", "rogerstanimoto", "russellrao", "yule")
    },
    "precomputed": Entry(_precomputed, takes_nan=True, has_centroid=False),
}


@dataclass(frozen=True)
class Choice:
    """The metric that the user asked for."""

    name: str
    entry: Entry
    keywords: dict[str, Any] = field(default_factory=dict)
    scale: str | None = None

    @classmethod
    def of(
        cls, metric: str | Callable[..., float], keywords: dict[str, Any], scale: str | None = None
    ) -> "Choice":
        if callable(metric):
            name = getattr(metric, "__name__", type(metric).__name__)
            return cls(f"callable {name}", Entry(partial(_callable, metric)), keywords, scale)
        name = str(metric).lower()
        if name not in CATALOG:
            raise InputError(
                f"unknown metric {metric!r}. Choose from: {', '.join(sorted(CATALOG))}"
            )
        if unknown := set(keywords) - set(_keywords(name)):
            raise InputError(
                f"{min(unknown)!r} is neither an option nor a keyword of the metric {name}, "
                f"which takes: {', '.join(_keywords(name)) or 'none'}"
            )
        return cls(name, CATALOG[name], keywords, scale)

    @property
    def repeatable(self) -> bool:
        """Whether the name and the keywords say all there is to say about the distances."""
        return self.name in CATALOG

    def fitting_bytes(self, d: int) -> int:
        """Return the memory that fitting to d columns takes, which is known before any is read."""
        return 64 * d * d if self.name == "mahalanobis" else 0  # a factorisation holds copies

    @property
    def fingerprint(self) -> str:
        """A digest of the keywords and the scaling, by which stored work is recognised."""
        settings = sorted((name, _plain(value)) for name, value in self.keywords.items())
        return hashlib.sha256(repr((self.scale, settings)).encode()).hexdigest()[:16]

    def fit(self, facts: Facts) -> Metric:
        return self.entry.build(facts, **self.keywords)


def _plain(value: object) -> object:
    """Return a keyword's value in a form that is the same for 2 and 2.0, or a list and an array."""
    if isinstance(value, Mapping):
        return sorted((str(name), _plain(part)) for name, part in value.items())
    array = np.asarray(value)
    return array.astype(float).tobytes() if array.dtype.kind in "iuf" else array.tolist()


@cache
def _keywords(name: str) -> list[str]:
    return list(inspect.signature(CATALOG[name].build).parameters)[1:]
