"""What the plot and the report of a comparison both read from it."""

from collections.abc import Hashable
from numbers import Integral

from dsil.results.comparison import Comparison


def ranked_scores(comparison: Comparison) -> dict[Hashable, float]:
    """Return the figure by which each candidate is ranked: with dropped noise counted as 0."""
    table = comparison.table
    column = "score_with_noise" if has_column(comparison, "score_with_noise") else "score"
    return dict(zip(table["name"], table[column].tolist(), strict=True))


def has_column(comparison: Comparison, name: str) -> bool:
    return name in (comparison.table.dtype.names or ())


def caveats(comparison: Comparison) -> list[str]:
    """Return the lines that hold for all candidates, and one on the largest error of any."""
    abouts = [result.about for result in comparison.results.values()]
    shared = [
        line for line in abouts[0].definition() if all(line in a.definition() for a in abouts)
    ]
    return shared + max(abouts, key=lambda a: (a.approximate, a.largest_error or 0)).accuracy()


def named_by_k(comparison: Comparison) -> bool:
    """Tell names that are k from column numbers. A clusterer may find fewer than k, not more."""
    return all(isinstance(name, Integral) for name in comparison.labels) and all(
        len(result.clusters) <= int(str(name)) for name, result in comparison.results.items()
    )


def best_few(comparison: Comparison, most: int) -> list[Hashable]:
    """Return the best of the scored candidates, in the comparison's order."""
    scores = ranked_scores(comparison)
    best = sorted(comparison.results, key=lambda name: -scores[name])[:most]
    return [name for name in comparison.labels if name in best]
