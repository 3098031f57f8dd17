"""Numbers and verdicts in the words of a report."""

from collections.abc import Sequence

from dsil.results.about import About
from dsil.results.text import count, counted, short

WEAK = 0.25
VERDICTS = {0.7: "very well", 0.5: "well", WEAK: "moderately", -2: "poorly"}
"""How well separated clusters are above each mean, at Kaufman and Rousseeuw's thresholds."""
METRICS = {
    "euclidean": "straight-line (Euclidean) distance",
    "cosine": "the angle between points (cosine distance)",
    "gower": "Gower's distance, which mixes numbers and categories",
    "haversine": "distance over the globe",
    "precomputed": "a given table of distances",
}
STAND_INS = {"centroid": "its centre", "medoid": "its most central point"}
SCALE = "on a scale where 1 is far apart, 0 is overlapping, and below 0 is misplaced"
NONE = "\N{EN DASH}"


class Number(str):
    """Text that a table sets to the right."""


def decimal(value: float, places: int = 2) -> Number:
    return Number(NONE if value != value else f"{value:z.{places}f}".replace("-", "\N{MINUS SIGN}"))


def percent(share: float) -> Number:
    """Spell a share so that a few never read as none, nor most as all."""
    if share != share:
        return Number(NONE)
    if 0 < share < 0.001 or 0.999 < share < 1:
        return Number("under 0.1%" if share < 0.5 else "over 99.9%")
    return Number(f"{share:.0%}" if share in (0, 1) or 0.1 <= share <= 0.99 else f"{share:.1%}")


def amount(value: float) -> Number:
    """Spell a quantity to three digits, or as a whole number if it has more."""
    if value != value:
        return Number(NONE)
    return Number(f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}")


def tally(size: float | None) -> Number:
    return Number(NONE if size is None else count(size))


def label(name: object) -> str:
    return NONE if name is None else short(name)


def quoted(name: object) -> str:
    """Set a label off from the sentence around it."""
    return f"“{short(name, 40)}”"


def listed(items: Sequence[str], most: int = 5) -> str:
    """Join items as a sentence does, and count those past the first few."""
    *others, last = items if len(items) <= most else [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(others)} and {last}" if others else last


def verdict(mean: float) -> str:
    """Return how well separated clusters with this mean are, as an adverb."""
    return next((words for bar, words in VERDICTS.items() if mean > bar), NONE)


def measured(about: About) -> str:
    """Return a sentence on what closeness means."""
    sentence = f"Closeness is measured by {METRICS.get(about.metric, f'{about.metric} distance')}"
    if about.columns:
        sentence += f", over {counted(len(about.columns), 'column')}"
    if about.method in STAND_INS:
        sentence += (
            f". Each cluster is represented by {STAND_INS[about.method]}, which tends to give "
            "higher scores than the usual silhouette"
        )
    if about.dominant_column is not None:
        sentence += (
            f". The column {quoted(about.dominant_column)} varies by far larger amounts than the "
            "rest, so it all but decides the scores"
        )
    return sentence + "."


def rival(about: About) -> str:
    """Return what a point's own cluster is compared with."""
    return {
        "nearest": "the nearest other cluster",
        "mean": "all other clusters together",
        "farthest": "the farthest other cluster",
    }[about.between]


def how_to_read(about: About) -> list[str]:
    """Return paragraphs that explain the score."""
    return [
        "Each point gets a score, its silhouette, from two distances: how far it is on average "
        f"from the points of its own cluster, and how far from those of {rival(about)}. At 0.5 "
        "the others are twice as far away as its own. At 0 they are equally far, and below 0 the "
        "others are closer.",
        "As a rule of thumb, clusters with an average above 0.7 are very well separated, above 0.5 "
        "well, and above 0.25 moderately. Long, thin clusters and data with many columns score "
        "lower than they deserve, so the score is at its best in comparing clusterings of the "
        "same data.",
    ]
