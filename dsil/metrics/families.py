"""Fit the metrics that need no file of their own. Each function takes the user's keywords."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dsil.errors import InputError
from dsil.kernels import formulas, mixtures
from dsil.metrics.base import Metric
from dsil.metrics.bounds import ConvexBounds
from dsil.metrics.closed import Squares
from dsil.metrics.facts import Facts
from dsil.metrics.general import General
from dsil.metrics.keywords import PerColumn, per_column
from dsil.metrics.norms import fits, linear_transform, minkowski
from dsil.metrics.tiled import Tiled, TiledRussellRao
from dsil.metrics.transforms import AsStored, Presence, Proportions, Sphere, Transform


def norm(power: float, facts: Facts, w: PerColumn | None = None) -> Metric:
    return weighted_norm(facts, power, w)


def weighted_norm(facts: Facts, p: float = 2, w: PerColumn | None = None) -> Metric:
    if not isinstance(p, int | float | np.number) or not p > 0:
        raise InputError(f"minkowski needs a number p above 0, not {p!r}")
    if w is None:
        return minkowski(facts, float(p))
    weights = per_column("w", w, facts)
    return minkowski(facts, float(p), (weights > 0) * weights ** (1 / p))


def wminkowski(facts: Facts, p: float = 2, w: PerColumn | None = None) -> Metric:
    return weighted_norm(facts, p, None if w is None else per_column("w", w, facts) ** p)


def sqeuclidean(facts: Facts, w: PerColumn | None = None) -> Metric:
    scales = None if w is None else np.sqrt(per_column("w", w, facts))
    transform, exponent = linear_transform(facts, -450, 450, scales)
    transform = replace(transform, sparse=facts.sparse)
    floor = 0 if fits(facts, -450, 450) else 2.0**-970
    return Squares(transform=transform, exponent=2 * exponent, floor=floor)


def nan_euclidean(facts: Facts) -> Metric:
    if not facts.has_nan:
        return minkowski(facts, 2)
    transform, exponent = linear_transform(facts, -450, 450)
    floor = 0 if fits(facts, -450, 450) else 2.0**-480
    return Tiled(
        transform=transform, exponent=exponent, formula=formulas.NanEuclidean(), floor=floor
    )


def ratio(name: str, facts: Facts, w: PerColumn | None = None) -> Metric:
    if w is not None:
        return _scipy(name, facts, w, float)
    formula = {"canberra": formulas.Canberra(), "braycurtis": formulas.BrayCurtis()}[name]
    return Tiled(transform=Transform(exponent=facts.headroom), formula=formula)


def jensenshannon(facts: Facts) -> Metric:
    return Tiled(transform=Proportions(exponent=facts.headroom), formula=mixtures.JensenShannon())


def overlap(name: str, facts: Facts, w: PerColumn | None = None) -> Metric:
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


def haversine(facts: Facts, degrees: bool = False) -> Metric:
    if facts.d != 2:
        raise InputError(f"haversine needs 2 columns, latitude and longitude, not {facts.d}")
    if degrees not in (True, False):
        raise InputError(f"degrees is {degrees!r}; give True or False")
    transform = Sphere(degrees=bool(degrees))
    return Tiled(transform=transform, formula=formulas.Haversine(), bounds=ConvexBounds)


def users_own(function: Callable[..., float], facts: Facts, /, **keywords: object) -> Metric:
    transform = AsStored(sparse=facts.density is not None)
    return General(transform=transform, function=function, keywords=keywords)


def _scipy(name: str, facts: Facts, w: PerColumn, dtype: type) -> Metric:
    keywords: dict[str, object] = {"w": per_column("w", w, facts)}
    return General(transform=Transform(dtype), function=name, keywords=keywords)
