"""What the plot and the report of a comparison both read from it."""

from collections.abc import Hashable
from numbers import Integral

from dsil.results.comparison import Comparison
from dsil.results.result import Result


def has_column(comparison: Comparison, name: str) -> bool:
    return name in (comparison.table.dtype.names or ())


def caveats(comparison: Comparison) -> list[str]:
    """Return the lines that hold for all candidates, and one on the largest error of any."""
    abouts = [result.about for result in comparison.results.values()]
    least_exact = max(abouts, key=lambda about: (about.approximate, about.largest_error or 0))
    lines = comparison.about.definition() + least_exact.accuracy()
    best = comparison.results[comparison.best]
    if isinstance(best, Result) and best.group_names is not None:
        lines.append(f"Scored separately inside each of {len(best.group_names):,} groups")
    return lines


def named_by_k(comparison: Comparison) -> bool:
    """Tell names that are k from column numbers. A clusterer may find fewer than k, not more."""
    return (
        comparison.kind == "clusterings"
        and all(isinstance(name, Integral) for name in comparison.labels)
        and all(
            len(result.clusters) <= int(str(name)) for name, result in comparison.results.items()
        )
    )


def best_few(comparison: Comparison, most: int) -> list[Hashable]:
    """Return the best of the scored candidates, in the comparison's order."""
    best = sorted(comparison.results, key=lambda name: -comparison.ranked[name])[:most]
    return [name for name in comparison.labels if name in best]
