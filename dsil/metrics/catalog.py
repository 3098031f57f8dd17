"""One table: a metric's name, and how to pick its fastest exact method for a data set."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal

from dsil.errors import InputError
from dsil.metrics import families, rowchecks
from dsil.metrics.angles import correlation, cosine
from dsil.metrics.base import Metric
from dsil.metrics.columnwise import hamming
from dsil.metrics.facts import Facts
from dsil.metrics.gower import gower
from dsil.metrics.precomputed import precomputed
from dsil.metrics.rowchecks import RowCheck
from dsil.metrics.scaling import SCALES, fit_after, scaler
from dsil.metrics.spelling import suggestion
from dsil.metrics.whitening import mahalanobis, seuclidean


@dataclass(frozen=True)
class Entry:
    build: Callable[..., Metric]
    """Takes the facts, and the user's keywords."""
    sees: Literal["differences", "values", "no units", "fixed units"]
    """What of a column counts. Scaling changes nothing with no units, and spoils fixed ones."""
    row_check: RowCheck | None = None
    takes_nan: bool = False
    has_centroid: bool = True
    takes_categories: bool = False
    """Whether a table's text, categories and booleans are features."""


def _overlap(name: str, row_check: RowCheck | None = None) -> Entry:
    return Entry(partial(families.overlap, name), "fixed units", row_check, has_centroid=False)


_EUCLIDEAN = Entry(partial(families.norm, 2), "differences")
_MANHATTAN = Entry(partial(families.norm, 1), "differences")
_HAMMING = Entry(hamming, "no units", has_centroid=False, takes_categories=True)

CATALOG = {
    "euclidean": _EUCLIDEAN,
    "l2": _EUCLIDEAN,
    "manhattan": _MANHATTAN,
    "cityblock": _MANHATTAN,
    "l1": _MANHATTAN,
    "chebyshev": Entry(partial(families.norm, math.inf), "differences"),
    "minkowski": Entry(families.weighted_norm, "differences"),
    "wminkowski": Entry(families.wminkowski, "differences"),
    "sqeuclidean": Entry(families.sqeuclidean, "differences"),
    "seuclidean": Entry(seuclidean, "differences"),
    "mahalanobis": Entry(mahalanobis, "differences"),
    "nan_euclidean": Entry(
        families.nan_euclidean, "differences", takes_nan=True, has_centroid=False
    ),
    "cosine": Entry(cosine, "values", rowchecks.ZERO_ROWS),
    "correlation": Entry(correlation, "values", rowchecks.constant_rows()),
    "canberra": Entry(partial(families.ratio, "canberra"), "values"),
    "braycurtis": Entry(partial(families.ratio, "braycurtis"), "values", rowchecks.ONE_ZERO_ROW),
    "jensenshannon": Entry(families.jensenshannon, "values", rowchecks.DISTRIBUTIONS),
    "hamming": _HAMMING,
    "matching": _HAMMING,
    "gower": Entry(gower, "no units", takes_nan=True, has_centroid=False, takes_categories=True),
    "haversine": Entry(families.haversine, "fixed units", rowchecks.RADIANS, has_centroid=False),
    **{name: _overlap(name, rowchecks.ONE_ZERO_ROW) for name in ("dice", "sokalsneath")},
    **{name: _overlap(name) for name in ("jaccard", "rogerstanimoto", "russellrao", "yule")},
    "precomputed": Entry(precomputed, "fixed units", takes_nan=True, has_centroid=False),
}


@dataclass(frozen=True)
class Choice:
    """The metric that the user asked for."""

    name: str
    entry: Entry
    keywords: dict[str, object] = field(default_factory=dict)
    scale: str | None = None

    @classmethod
    def of(
        cls,
        metric: str | Callable[..., float],
        keywords: dict[str, object],
        scale: str | None = None,
    ) -> "Choice":
        if callable(metric):
            name = f"callable {getattr(metric, '__name__', type(metric).__name__)}"
            entry = Entry(partial(families.users_own, metric), "values", takes_nan=True)
        else:
            name = _known(metric, keywords)
            entry = CATALOG[name]
        if name == "haversine" and keywords.get("degrees"):
            entry = replace(entry, row_check=rowchecks.DEGREES)
        if scale is not None:
            entry = _scaled(name, entry, scale)
        return cls(name, entry, keywords, scale)

    @property
    def repeatable(self) -> bool:
        """Whether the name and the keywords say all there is to say about the distances."""
        return self.name in CATALOG

    def fitting_bytes(self, d: int) -> int:
        """Return the memory that fitting to d columns takes, which is known before any is read."""
        return 80 * d * d if self.name == "mahalanobis" else 0  # a factorisation holds copies

    def fit(self, facts: Facts) -> Metric:
        return self.entry.build(facts, **self.keywords)


def _known(metric: object, keywords: dict[str, object]) -> str:
    """Return a metric's name in the table, if it is there and takes these keywords."""
    name = str(metric).lower()
    if name not in CATALOG:
        raise InputError(
            f"unknown metric {metric!r}.{suggestion(name, CATALOG)} "
            f"Choose from: {', '.join(sorted(CATALOG))}"
        )
    if unknown := set(keywords) - set(_keywords(name)):
        raise InputError(
            f"{min(unknown)!r} is neither an option nor a keyword of the metric {name}, "
            f"which takes: {', '.join(_keywords(name)) or 'none'}"
        )
    return name


def _scaled(name: str, entry: Entry, scale: object) -> Entry:
    """Return the entry of a metric that comes after a scaling of the columns."""
    if not isinstance(scale, str) or scale not in SCALES:
        raise InputError(f"scale is {scale!r}; choose from None, {', '.join(map(repr, SCALES))}")
    if entry.sees == "fixed units" or (name, scale) == ("jensenshannon", "standard"):
        raise InputError(
            f"scale={scale!r} would change what the values mean to the metric {name}. Leave it out"
        )
    if entry.sees == "no units":
        return entry
    return replace(entry, build=partial(_build_scaled, name, entry, scale), row_check=None)


def _build_scaled(
    name: str, entry: Entry, scale: str, facts: Facts, /, **keywords: object
) -> Metric:
    def fit(scaled: Facts) -> Metric:
        if entry.row_check is not None and math.isfinite(entry.row_check.allowed):
            scaled = replace(scaled, odd_rows=entry.row_check.require(scaled, name, "once scaled"))
        return entry.build(scaled, **keywords)

    movable = entry.sees == "differences"
    return fit_after(scaler(facts, scale, movable), facts, fit, movable)


@cache
def _keywords(name: str) -> list[str]:
    return list(inspect.signature(CATALOG[name].build).parameters)[1:]
