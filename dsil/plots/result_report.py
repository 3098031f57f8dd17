"""What the report of one clustering says."""

from collections.abc import Sequence

import numpy as np

from dsil.plots.neighbors import neighbors_inches, plot_neighbors
from dsil.plots.page import Picture, Section
from dsil.plots.silhouette import plot_silhouette, silhouette_inches
from dsil.plots.wording import (
    SCALE,
    WEAK,
    amount,
    decimal,
    how_to_read,
    label,
    listed,
    measured,
    percent,
    quoted,
    rival,
    tally,
    verdict,
)
from dsil.results.result import Result
from dsil.results.text import count, short

MOST_ROWS = 1000
MOST_PAIRS = 10
MOST_POINTS = 15
MOST_TRAITS = 3
NOTABLE = 0.3
"""How many standard deviations a cluster's mean must be from the overall mean to be a trait."""


def findings(result: Result) -> list[str]:
    """Return the opening sentences: what was scored, the verdict, and what falls short."""
    about, clusters = result.about, f"{len(result.names):,} clusters"
    points = count(result.sizes.sum())
    subject = f"how well {points} points fit the {clusters} that they were put in"
    if about.reference_rows:
        subject = f"how well {points} new points fit {clusters} that were found in earlier data"
    if result.groups is not None:
        subject += f", inside each of {len(result.groups):,} groups"
    subject = f"This report shows {subject}. {measured(about)}"

    overall = f"The clusters are {verdict(result.score)} separated"
    if about.reference_rows:
        overall = f"For the new points, the clusters are {verdict(result.score)} separated"
    if about.between != "nearest":
        overall = f"Measured against {rival(about)}, {overall[0].lower()}{overall[1:]}"
    roughly = "about " if about.approximate else ""
    overall += f": the average score is {roughly}{decimal(result.score)}, {SCALE}."
    return [subject, overall, *shortfalls(result)]


def shortfalls(result: Result) -> list[str]:
    """Return a sentence on the weak clusters, and one on the points that sit closer to another."""
    order = np.argsort(result.means)[: np.count_nonzero(result.sizes)]
    names, means = result.names[order].tolist(), result.means[order]
    named = [f"{quoted(name)} ({decimal(mean)})" for name, mean in zip(names, means, strict=True)]
    weak, bar = np.count_nonzero(means <= WEAK), f"a score of {WEAK} or less"
    if not weak:
        clusters = f"No cluster is weak; the lowest is {named[0]}."
    elif weak == 1:
        clusters = f"One cluster is weak, with {bar}: {named[0]}."
    elif weak == len(named):
        clusters = f"Every cluster is weak, with {bar}; the lowest is {named[0]}."
    else:
        clusters = f"{weak:,} clusters are weak, with {bar}: {listed(named[:weak])}."
    if len(named) > 1:
        clusters += f" The highest is {named[-1]}."

    if result.about.assigned:
        return [
            clusters,
            "The new points had no labels, so dsil assigned each to its nearest cluster. That "
            "flatters the scores, since no point can then be misplaced.",
        ]
    below = np.nansum(result.clusters["share_negative"] * result.sizes)
    other = "another cluster" if result.about.between == "nearest" else rival(result.about)
    share = percent(below / result.sizes.sum())
    if not below:
        return [clusters, f"No point sits closer to {other} than to its own."]
    if count(below) == "1":
        return [clusters, f"One point ({share}) sits closer to {other} than to its own."]
    return [clusters, f"{count(below)} points ({share}) sit closer to {other} than to their own."]


def sections(result: Result) -> list[Section]:
    parts = [
        Section("How to read the score", how_to_read(result.about)),
        _groups(result),
        _clusters(result),
        traits(result),
        _neighbors(result),
        _worst(result),
    ]
    return [section for section in parts if section is not None]


def traits(result: Result) -> Section | None:
    """Return, for a table, the columns in which each cluster differs most from all the rows."""
    means, deviations, columns = result.column_means, result.column_deviations, result.about.columns
    if means is None or deviations is None or not columns:
        return None
    sizes = result.sizes[:, None] * np.isfinite(means)
    with np.errstate(divide="ignore", invalid="ignore"):  # constant columns, and categories
        overall = np.nansum(sizes * means, axis=0) / sizes.sum(axis=0)
        standing = np.nan_to_num((means - overall) / deviations, posinf=0, neginf=0)

    def describe(code: int) -> str:
        furthest = np.argsort(-np.abs(standing[code]), kind="stable")[:MOST_TRAITS]
        lines = [
            _trait(columns[j], means[code, j], overall[j], deviations[j])
            for j in furthest
            if abs(standing[code, j]) >= NOTABLE
        ]
        return "\n".join(lines) or "No column of numbers stands out"

    codes, cut = _lowest(result.means, "clusters")
    codes = codes[result.sizes[codes] > 0]
    text = (
        "The columns in which each cluster's average differs most from the average of all points, "
        "the largest difference first. The values are in the table's own units."
    )
    table = {"Cluster": _labels(result.names[codes]), "What stands out": list(map(describe, codes))}
    return Section("What sets each cluster apart", [text, *cut], table=table)


def _clusters(result: Result) -> Section:
    inches = silhouette_inches(result)
    picture = Picture.of(
        "A band for each cluster, with a line for each point's score",
        lambda figure: plot_silhouette(result, figure.add_subplot()),
        inches,
        phone_height=inches[1] + 0.5,
    )
    text = (
        "Each band is a cluster, and each thin line in it is a point, drawn as far to the right as "
        "it scores. A long, blunt band is a clear cluster. What reaches left of 0 is misplaced."
    )
    codes, cut = _lowest(result.means, "clusters")
    clusters = result.clusters[codes]
    table = _scores("Cluster", clusters["label"], clusters)
    table["Usual neighbour"] = _labels(clusters["neighbor"])
    return Section("Cluster by cluster", [text, *cut], [picture], table)


def _groups(result: Result) -> Section | None:
    if result.groups is None:
        return None
    text = (
        "Each point was compared only with points of its own group. A group has no score if it "
        "has a single cluster, or only clusters of one point. Where the clusters are batches that "
        "ought to mix, a score near 0 is the good outcome."
    )
    codes, cut = _lowest(result.groups["mean"], "groups")
    groups = result.groups[codes]
    return Section("Group by group", [text, *cut], table=_scores("Group", groups["group"], groups))


def _neighbors(result: Result) -> Section:
    picture = Picture.of(
        "A grid of the share of each cluster that has each other one as its neighbour",
        lambda figure: plot_neighbors(result, figure.add_subplot()),
        neighbors_inches(result),
        phone_height=5 + 0.3 * len(result.caveats()) if len(result.names) <= 12 else None,
    )
    which = "farthest" if result.about.between == "farthest" else "nearest"
    pairs = result.neighbors()[:MOST_PAIRS]
    paragraphs = [
        f"A point's neighbour is the {which} other cluster. Each row of the grid is a cluster, and "
        "shows what share of its points has each other cluster as neighbour."
    ]
    if result.about.between == "nearest":
        paragraphs.append(
            "Every point has a neighbour, however far away. Two clusters overlap only where a "
            "large share also has a low score; the table lists such pairs first. That does not "
            "mean that joining them would help: dsil.merges gives the exact score after each merge."
        )
    table: dict[str, Sequence[str]] = {
        "Cluster": _labels(pairs["cluster"]),
        "Neighbour": _labels(pairs["neighbor"]),
        "Share of the cluster": list(map(percent, pairs["share"])),
        "Their average score": list(map(decimal, pairs["mean"])),
    }
    return Section("Which clusters are neighbours", paragraphs, [picture], table)


def _worst(result: Result) -> Section:
    worst = result.worst(MOST_POINTS)
    text = (
        f"The {len(worst)} lowest scores. A point that is far from both its own cluster and the "
        "others is an outlier. One that is closer to the others may belong there."
    )
    table: dict[str, Sequence[str]] = {
        "Row (from 0)" if result.ids is None else "Id": _labels(worst["id"]),
        "Score": list(map(decimal, worst["s"])),
        **({} if result.groups is None else {"Group": _labels(worst["group"])}),
        "Cluster": _labels(worst["cluster"]),
        "Neighbour": _labels(worst["neighbor"]),
        "Distance to own": list(map(amount, worst["a"])),
        "Distance to others": list(map(amount, worst["b"])),
    }
    return Section("The points that fit worst", [text], table=table)


def _scores(heading: str, names: np.ndarray, table: np.ndarray) -> dict[str, Sequence[str]]:
    return {
        heading: _labels(names),
        "Points": list(map(tally, table["size"])),
        "Average score": list(map(decimal, table["mean"])),
        "Separated": list(map(verdict, table["mean"])),
        "Closer to others": list(map(percent, table["share_negative"])),
    }


def _lowest(means: np.ndarray, things: str) -> tuple[np.ndarray, list[str]]:
    """Return the rows that a table has room for, and a sentence if those are not all."""
    rows = np.sort(np.argsort(means)[:MOST_ROWS])
    cut = f"The table has the {len(rows):,} of {len(means):,} {things} with the lowest scores."
    return rows, [cut] if len(rows) < len(means) else []


def _trait(column: str, mean: float, overall: float, deviation: float) -> str:
    """Spell the values to as many places as show a notable difference, even between latitudes."""
    places = int(np.clip(1 - np.floor(np.log10(deviation)), 0, 15))
    return (
        f"{'Higher' if mean > overall else 'Lower'} {short(column, 40)}: "
        f"{mean:z,.{places}f}, against {overall:z,.{places}f} overall"
    )


def _labels(names: np.ndarray) -> list[str]:
    if names.dtype.kind == "M":
        names = np.datetime_as_string(names, "auto")
    return list(map(label, names))
