"""What the report of several clusterings says."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from dsil.plots import result_report
from dsil.plots.comparison import draw_panels
from dsil.plots.figures import file_figure
from dsil.plots.page import Picture, Section
from dsil.plots.ranking import best_few, has_column, named_by_k
from dsil.plots.scores import draw_scores, scores_inches
from dsil.plots.wording import (
    SCALE,
    amount,
    decimal,
    how_to_read,
    label,
    listed,
    measured,
    percent,
    quoted,
    tally,
    verdict,
)
from dsil.results.comparison import Comparison
from dsil.results.result import Result
from dsil.results.text import counted

MOST_PANELS = 9


def _score(value: float) -> str:
    return decimal(value, 3)


COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    # column of the table: (heading, how to spell it)
    "k": ("Clusters", tally),
    "score": ("Score", _score),
    "low": ("At least", _score),
    "high": ("At most", _score),
    "noise_share": ("Points left out", percent),
    "score_with_noise": ("Score with noise", _score),
    "baseline": ("Baseline", _score),
    "calinski_harabasz": ("Calinski-Harabasz", amount),
    "davies_bouldin": ("Davies-Bouldin", amount),
    "note": ("Note", str),
}
EXPLANATIONS = {
    "low": "The scores are estimated from samples, and very likely lie within the ranges shown.",
    "score_with_noise": "Some clusterings leave points out as noise. So that leaving out the hard "
    "ones cannot win, they are ranked by the score with noise, in which such points count as 0.",
    "baseline": "The baseline is what the same method scores on random data of the same extent. "
    "Only a score above the grey band is a sign of real clusters.",
    "calinski_harabasz": "Calinski-Harabasz and Davies-Bouldin are two other measures, given as a "
    "second opinion. The first is better when it is higher, and the second when it is lower.",
}


def findings(comparison: Comparison) -> list[str]:
    """Return the opening sentences: what was compared, which is best, and how good that is."""
    best, scores = comparison.results[comparison.best], comparison.ranked
    ways = counted(len(comparison.labels), "way")
    task = f"cluster {best.n:,} points"
    if comparison.kind == "embeddings":
        task = f"describe {best.n:,} points, by how far apart each sets the same clusters"
    subject = f"This report compares {ways} to {task}. {measured(comparison.about)}"

    score, name = scores[comparison.best], _name(comparison, comparison.best)
    roughly = "about " if comparison.estimated or best.about.approximate else ""
    winner = f"The highest score is {roughly}{_score(score)}, for {name}, {SCALE}."
    if comparison.average == "macro":
        winner += " Every cluster counts alike in it, whatever its size."
    if left_out := 1 - comparison.coverage[comparison.best]:
        winner += f" The {percent(left_out)} of the points that it leaves out count as 0."
    rivals = sorted(set(comparison.results) - {comparison.best}, key=lambda n: (-scores[n], str(n)))
    if close := [_name(comparison, rival) for rival in comparison.too_close]:
        winner += f" It is too close to call against {listed(close)}."
    elif rivals:
        winner += f" Next is {_name(comparison, rivals[0])}, with {_score(scores[rivals[0]])}."

    lines = [subject, winner, _quality(comparison)]
    if isinstance(best, Result) and comparison.above_baseline != []:
        lines.append(" ".join(result_report.shortfalls(best)))
    return lines


def sections(comparison: Comparison) -> list[Section]:
    best = comparison.results[comparison.best]
    parts = [
        Section("How to read the score", how_to_read(comparison.about)),
        _scores(comparison),
        _panels(comparison),
    ]
    if isinstance(best, Result) and (traits := result_report.traits(best)):
        parts.append(replace(traits, heading="What sets the best one's clusters apart"))
    return parts


def _quality(comparison: Comparison) -> str:
    """Return whether the best of the candidates is any good."""
    best, above = comparison.best, comparison.above_baseline
    separated = f"The best one's clusters are {verdict(comparison.scores[best])} separated."
    if above is None:
        return separated
    baseline = _score(comparison.measures[best].baseline)
    chance = f"random data with no clusters scores {baseline} when it is cut in the same way"
    if best in above:
        return f"{separated} That beats chance: {chance}."
    doubt = f"That cannot be told from chance: {chance}."
    if not above:
        return f"{doubt} No other score can either, so there may be no real clusters here."
    return f"{doubt} Only {listed([str(k) for k in above])} clusters clearly beat chance."


def _scores(comparison: Comparison) -> Section:
    height = scores_inches(comparison)
    picture = Picture.of(
        "The score of each candidate, with the best one ringed",
        lambda figure: draw_scores(figure, figure.add_gridspec()[0], comparison),
        (8, height),
        phone_height=height,
    )
    rows = comparison.table
    table = {"Asked for" if named_by_k(comparison) else "Name": list(map(label, rows["name"]))}
    for column, (heading, spell) in COLUMNS.items():
        if has_column(comparison, column):
            table[heading] = list(map(spell, rows[column].tolist()))
    if named_by_k(comparison) and all(row["k"] in (row["name"], None) for row in rows):
        table["Clusters"] = list(map(tally, rows["name"]))
        del table["Asked for"]
    paragraphs = [text for column, text in EXPLANATIONS.items() if has_column(comparison, column)]
    return Section("The scores", ["Higher is better.", *paragraphs], [picture], table)


def _panels(comparison: Comparison) -> Section:
    figures = {name: file_figure((3.8, 3.4)) for name in best_few(comparison, MOST_PANELS)}
    draw_panels({name: figure.add_subplot() for name, figure in figures.items()}, comparison)
    text = (
        "Each dot is a cluster's estimated score, and the line through it is the likely range."
        if comparison.estimated
        else "Each band is a cluster, and each thin line in it is a point, drawn as far to the "
        "right as it scores. In a good clustering every band is long, and little reaches left of 0."
    )
    text += " The dashed line is the overall score. On the right are each cluster's size and score."
    if len(figures) < len(comparison.results):
        text += f" These are the best {len(figures)} of {len(comparison.results)}."
    pictures = [Picture(f"Scores for {_name(comparison, n)}", f) for n, f in figures.items()]
    return Section("Each of them, cluster by cluster", [text], pictures)


def _name(comparison: Comparison, name: Hashable) -> str:
    return f"{name} clusters" if named_by_k(comparison) else quoted(name)
