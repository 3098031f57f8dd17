"""The silhouette by its definition, in float64, from direct differences. It imports no dsil."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

PARALLEL = 1e-30
"""A mean cosine distance below this is only float64's rounding of parallel rows."""


class Truth(NamedTuple):
    s: np.ndarray
    a: np.ndarray
    b: np.ndarray
    means: np.ndarray
    """(rows, clusters), with inf for a row's own cluster."""
    names: np.ndarray


def differences(X, row):
    if X.dtype.kind in "iu" and X.itemsize == 8:
        return (X.astype(object) - row.astype(object)).astype(float)
    return X.astype(float) - row.astype(float)


def lengths(gaps):
    largest = np.abs(gaps).max(axis=1).clip(5e-324)
    return largest * np.sqrt(np.square(gaps / largest[:, None]).sum(axis=1))


def angles(X, row, centre=False, w=None):
    """Return 1 - cos, from the rows' differences where they are close, so that nothing cancels."""
    X, row = X.astype(np.longdouble), row[None].astype(np.longdouble)
    w = np.ones(X.shape[1]) if w is None else np.asarray(w, float)
    sides = [X, row, X - row]
    if centre:
        sides = [side - side[:, [w.argmax()]] for side in sides]
        sides = [side - (side @ w / w.sum())[:, None] for side in sides]
    X, row, gaps = (side * np.sqrt(w.astype(np.longdouble)) for side in sides)
    size, ours, apart = (lengths(side)[:, None] for side in (X, row, gaps))
    with np.errstate(all="ignore"):
        longer = (gaps * ((X + row) / (size + ours))).sum(axis=1, keepdims=True)
        close = (gaps - row / ours * longer) / size
        chords = np.where(apart < ours / 2, close, X / size - row / ours)
    return np.where((size * ours == 0)[:, 0], 1, np.square(chords).sum(axis=1) / 2).astype(float)


def gower(X, nominal=(), asymmetric=(), w=None):
    """Return the matrix of Gower's distances. Columns are given by number, and gaps are NaN."""
    X = np.asarray(X, float)
    apart, used = np.zeros((2, len(X), len(X)))
    for f, column in enumerate(X.T):
        gaps = np.abs(column[:, None] - column)
        counts = ~np.isnan(gaps)
        if f in asymmetric:
            counts &= column[:, None] + column > 0
        gaps = gaps > 0 if f in nominal else gaps / (np.nanmax(gaps) or 1)
        apart += np.where(counts, gaps, 0) * (1 if w is None else w[f])
        used += counts * (1 if w is None else w[f])
    return np.divide(apart, used, out=np.zeros_like(used), where=used > 0)


def scaled(X, scale, like=None):
    """Return columns scaled to the mean and deviation, or the range, of those of `like`."""
    like = np.asarray(X if like is None else like, np.longdouble)
    low = np.nanmin(like, axis=0)
    X, like = np.asarray(X, np.longdouble) - low, like - low
    if scale == "standard":
        X, size = X - np.nanmean(like, axis=0), np.nanstd(like, axis=0)
    else:
        size = np.nanmax(like, axis=0)
    return (X / np.where(size > 0, size, np.inf)).astype(float)


def distances_from(X, row, metric="euclidean", **keywords):
    """Return the distances from one point to all rows of X."""
    if metric == "euclidean":
        return lengths(differences(X, row))
    if metric in ("cosine", "correlation"):
        return angles(X, row, metric == "correlation", **keywords)
    if metric == "haversine":
        X, row = X.astype(float), row.astype(float)
        sines = np.sin((X - row) / 2) ** 2
        h = sines[:, 0] + np.cos(X[:, 0]) * np.cos(row[0]) * sines[:, 1]
        return 2 * np.arcsin(np.sqrt(h.clip(0, 1)))
    if metric == "nan_euclidean":
        return np.sqrt(np.nanmean(differences(X, row) ** 2, axis=1) * X.shape[1])
    name = "cityblock" if metric == "manhattan" else metric
    if name in ("cityblock", "chebyshev", "minkowski", "sqeuclidean", "seuclidean", "mahalanobis"):
        return cdist(np.zeros((1, X.shape[1])), differences(X, row), name, **keywords)[0]
    if name in ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"):
        X, row = X != 0, row != 0
    return cdist(row[None], X, name, **keywords)[0]


def silhouette(X, labels, metric="euclidean", rows=None, **keywords):
    """Score all rows, or some of them against all."""
    X = np.asarray(X)
    names, codes = np.unique(labels, return_inverse=True)
    sizes = np.bincount(codes)
    if metric == "seuclidean" and not keywords:
        keywords = {"V": np.var(differences(X, X[0]), axis=0, ddof=1)}
    if metric == "mahalanobis" and not keywords:
        keywords = {"VI": np.linalg.inv(np.atleast_2d(np.cov(differences(X, X[0]).T)))}
    rows = np.arange(len(X)) if rows is None else np.asarray(rows)
    a, means = np.zeros(len(rows)), np.empty((len(rows), len(names)))
    for place, i in enumerate(rows):
        if metric == "precomputed":
            distances = X[i].astype(float)
        else:
            parts = np.array_split(X, 1 + X.size // 2**22)
            distances = np.concatenate([distances_from(p, X[i], metric, **keywords) for p in parts])
        distances[i] = 0
        sums = np.bincount(codes, distances)
        a[place] = sums[codes[i]] / max(1, sizes[codes[i]] - 1)
        means[place] = sums / sizes
        means[place, codes[i]] = np.inf
    if metric in ("cosine", "correlation"):
        a[a < PARALLEL], means[means < PARALLEL] = 0, 0
    b = means.min(axis=1)
    return Truth(ratio(a, b, sizes[codes[rows]] == 1), a, b, means, names)


def to_representatives(X, labels, points, metric="euclidean", **keywords):
    """Return s where each cluster, in sorted order, is one of `points`."""
    _, codes = np.unique(labels, return_inverse=True)
    table = np.array([distances_from(X, point, metric, **keywords) for point in points]).T
    a = table[np.arange(len(X)), codes].copy()
    table[np.arange(len(X)), codes] = np.inf
    return ratio(a, table.min(axis=1), np.bincount(codes)[codes] == 1)


def ratio(a, b, alone):
    scale = np.maximum(a, b)
    return np.where(alone | (scale == 0), 0, (b - a) / np.where(scale == 0, 1, scale))
