"""Apply ``missing=`` and ``noise=`` to a labelling."""

import numpy as np

from dsil.api.options import Options
from dsil.errors import InputError
from dsil.labels import Labels, encode


def encoded(values: object, options: Options, numbers: np.ndarray | None = None) -> Labels:
    """Encode labels, which may be missing only if that was allowed. `numbers` name the rows."""
    fractions = options.like_sklearn
    labels = values if isinstance(values, Labels) else encode(values, fractions=fractions)
    if options.missing is None and labels.codes.min() < 0:
        first = labels.codes.argmin()
        raise InputError(
            f"row {first if numbers is None else numbers[first]} has a missing label; "
            f"{np.count_nonzero(labels.codes < 0):,} row(s) in all. Fill them in, or leave them "
            "out with missing='drop' (--missing drop)"
        )
    return labels


def clusters_of(labels: Labels, options: Options) -> tuple[Labels, int]:
    """Return the labels with the noise left out, and the number of its rows."""
    noise = "cluster" if options.noise is None and options.like_sklearn else options.noise
    named = [] if noise is None else np.ravel(np.array(noise, object)).tolist()
    if named == ["cluster"]:
        return labels, 0
    usual = labels.matching([-1])
    if not named and not len(usual):
        return labels, 0
    codes = usual if named == ["drop"] else labels.matching(named)
    if not set(usual) <= set(codes):
        raise InputError(
            "the label -1 occurs, which DBSCAN and HDBSCAN give to noise. Say what it means: "
            "noise='drop' (--noise drop) leaves those rows out, as does a list of noise labels "
            "that includes -1; noise='cluster' (--noise cluster) scores them as one cluster"
        )
    if not len(codes):
        return labels, 0
    is_noise = np.zeros(len(labels.names) + 1, bool)  # the last is for rows already left out
    is_noise[codes] = True
    rows = is_noise[labels.codes]
    return labels.without(rows), int(np.count_nonzero(rows))
