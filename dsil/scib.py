"""The silhouette metrics of scib-metrics, with its signatures and its values.

They judge an integrated embedding of single cells: cell types should stay apart, and the batches
inside each type should mix. ``chunk_size`` is accepted and has no effect; dsil sizes its own work.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from dsil.api.options import require_choice
from dsil.api.scoring import like_sklearn
from dsil.errors import InputError, NoSilhouetteError
from dsil.labels import encode

__all__ = ["bras", "isolated_labels", "silhouette_batch", "silhouette_label"]

_BETWEEN = {"nearest": "nearest", "mean_other": "mean", "furthest": "farthest"}


def silhouette_label(
    X: ArrayLike,
    labels: ArrayLike,
    rescale: bool = True,
    chunk_size: int = 256,
    metric: str = "euclidean",
) -> float:
    """Return the mean silhouette of the cell types; with `rescale`, mapped to 0 to 1."""
    try:
        mean = like_sklearn(X, labels, metric=metric).score
    except NoSilhouetteError:  # one type, or a type for each cell
        mean = 0.0
    return (mean + 1) / 2 if rescale else mean


def silhouette_batch(
    X: ArrayLike,
    labels: ArrayLike,
    batch: ArrayLike,
    rescale: bool = True,
    chunk_size: int = 256,
    metric: str = "euclidean",
    between_cluster_distances: Literal["nearest", "mean_other", "furthest"] = "nearest",
) -> float:
    """Return how far apart the batches are inside the cell types; with `rescale`, 1 minus that.

    It is the mean over the types of their cells' mean |s|, with batches as clusters. A type is
    left out if its cells are all of one batch, or all of different ones.
    """
    require_choice("between_cluster_distances", between_cluster_distances, list(_BETWEEN))
    between = _BETWEEN[between_cluster_distances]
    try:
        result = like_sklearn(X, batch, by=labels, metric=metric, between=between)
    except NoSilhouetteError:
        raise InputError(
            "no label has cells of two batches, two of them from the same one, so there is no "
            "mixing to score. Check that `labels` are the cell types and `batch` the batches"
        ) from None
    assert result.group_codes is not None
    scored = result.codes >= 0
    apart = _means(np.abs(result.s[scored]), result.group_codes[scored]).mean()
    return float(1 - apart if rescale else apart)


def bras(
    X: ArrayLike,
    labels: ArrayLike,
    batch: ArrayLike,
    chunk_size: int = 256,
    metric: str = "cosine",
    between_cluster_distances: Literal["mean_other", "furthest"] = "mean_other",
) -> float:
    """Return the batch-removal-adapted silhouette: 1 where the batches mix perfectly.

    It is `silhouette_batch` with b measured to all other batches, so that batches that mix only
    in pairs do not pass.
    """
    return silhouette_batch(X, labels, batch, True, chunk_size, metric, between_cluster_distances)


def isolated_labels(
    X: ArrayLike,
    labels: ArrayLike,
    batch: ArrayLike,
    rescale: bool = True,
    iso_threshold: int | None = None,
) -> float:
    """Return the mean, over the isolated cell types, of their mean silhouette; NaN if none is.

    A type is isolated if it occurs in at most `iso_threshold` batches; by default, if no type
    occurs in fewer. With `rescale` the value is mapped to 0 to 1.
    """
    types, batches = (encode(np.ravel(values), fractions=True) for values in (labels, batch))
    if len(types.codes) != len(batches.codes):
        raise InputError(f"there are {len(types.codes)} labels but {len(batches.codes)} batches")
    try:
        means = _means(like_sklearn(X, labels).s, types.codes)
    except NoSilhouetteError:
        means = np.zeros(len(types.names))
    known, k = batches.codes >= 0, len(types.names)
    pairs = np.unique(batches.codes[known] * np.int64(k) + types.codes[known])
    spread = np.bincount(pairs % k, minlength=k)
    isolated = spread <= (spread.min() if iso_threshold is None else iso_threshold)
    mean = float(means[isolated].mean()) if isolated.any() else np.nan
    return (mean + 1) / 2 if rescale else mean


def _means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the mean value for each code that occurs."""
    counts = np.bincount(codes)
    return np.bincount(codes, values)[counts > 0] / counts[counts > 0]
