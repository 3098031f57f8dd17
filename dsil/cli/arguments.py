"""The command's grammar. It imports nothing heavy, so that --help answers at once.

An option's `dest` is the keyword of the public function that it stands for.
"""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, _ActionsContainer
from contextlib import suppress

from dsil.version import __version__

FEATURES = "a file, or a path inside one: data.zarr/X, cells.h5ad/obsm/X_pca, table.csv"
LABELS = "a file, a path inside one, or the name of a column or array beside the features"
EXITS = (
    "exit codes: 0 done; 2 bad input; 3 the score is below --fail-under; 75 run it again; "
    "130 and 143 stopped by a signal"
)


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="dsil", description="The exact silhouette of a clustering.", epilog=EXITS
    )
    top.add_argument("--version", action="version", version=f"dsil {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(form: str, summary: str) -> ArgumentParser:
        name, usage = form.split()[0], f"dsil {form} [options]"
        # An option that is not given is left out, so that the defaults live in the functions.
        return commands.add_parser(
            name, help=summary, description=summary, usage=usage, argument_default=SUPPRESS
        )

    _add_score(command("score FEATURES [LABELS]", "Score every point."))
    _add_score(command("plan FEATURES [LABELS]", "Tell what `score` would take."))

    sub = command("estimate FEATURES LABELS", "Estimate the score, with an interval.")
    what = _add_job(sub)
    sub.add_argument("labels", metavar="LABELS", help=LABELS)
    _add_ranking(what, "the interval's half-width (default 0.001)")
    _add_threshold(_add_printing(sub))

    sub = command("compare FEATURES LABELS...", "Compare clusterings, or embeddings.")
    _add_comparison(sub)
    sub.add_argument("labels", metavar="LABELS", nargs="+", help=f"{LABELS}; or a table of many")

    sub = command("choose-k FEATURES", "Run k-means for each k, and compare the clusterings.")
    _add_comparison(sub)
    sub.add_argument(
        "--k", dest="ks", type=_ks, metavar="K", help="2:20 (both ends), 2:20:2 or 3,5,8"
    )
    sub.add_argument(
        "--no-baseline", dest="baseline", action="store_false", help="skip the structureless data"
    )

    sub = command("merges FEATURES LABELS", "List pairs of clusters, with the score if merged.")
    what = _add_job(sub)
    sub.add_argument("labels", metavar="LABELS", help=LABELS)
    what.add_argument("--pairs", type=_positive, metavar="N", help="how many to try (default 10)")
    _add_groups(what)
    _add_printing(sub)

    sub = command("show RESULT", "Print a stored result or comparison.")
    _add_stored(sub)
    _add_json(sub)
    _add_threshold(sub)

    for name, summary, file in (
        ("export", "Write the per-point results to a table.", ".parquet, .csv, .tsv or .xlsx"),
        ("plot", "Draw a stored result or comparison.", ".png, .svg or .pdf"),
        ("report", "Write a page that explains a stored result or comparison.", ".html"),
    ):
        sub = command(f"{name} RESULT FILE", summary)
        _add_stored(sub)
        sub.add_argument("file", metavar="FILE", help=file)
        if name == "report":
            sub.add_argument("--title", metavar="TEXT", help="the page's heading")

    sub = command("demo [FOLDER]", "Write a generated data set to Zarr, and score it.")
    sub.add_argument(
        "folder", nargs="?", metavar="FOLDER", help="keep the data and the result here"
    )
    sub.add_argument("--rows", type=_positive, metavar="N", help="default 200000")
    _add_machine(sub)
    _add_printing(sub)
    return top


def _add_score(sub: ArgumentParser) -> None:
    what = _add_job(sub)
    # With nargs="?", argparse would no longer find LABELS after an option.
    labels = sub.add_argument("labels", metavar="LABELS", help=f"{LABELS}; see --reference")
    labels.required = False
    what.add_argument(
        "--tolerance", type=float, metavar="T", help="allow this error in s, such as 0.001"
    )
    _add_groups(what)
    what.add_argument(
        "--reference",
        nargs=2,
        metavar=("FEATURES", "LABELS"),
        help="score the rows against this clustering; their own LABELS may then be left out",
    )
    what.add_argument("--sample-size", type=_positive, metavar="N", help="score only N rows")
    _add_outputs(sub)


def _add_comparison(sub: ArgumentParser) -> None:
    what = _add_job(sub)
    _add_groups(what)
    _add_ranking(what, "estimate the scores to this half-width")
    _add_outputs(sub)


def _add_job(sub: ArgumentParser) -> _ActionsContainer:
    """Add what every command that reads features takes. Return the group "what to compute"."""
    sub.add_argument("X", metavar="FEATURES", help=FEATURES)
    what = sub.add_argument_group("what to compute")
    what.add_argument("--scale", choices=["standard", "range"], help="scale the columns first")
    what.add_argument("--method", choices=["exact", "centroid", "medoid"])
    what.add_argument(
        "--between", choices=["nearest", "mean", "farthest"], help="which clusters b is measured to"
    )
    what.add_argument(
        "--noise", type=_noise, help="drop, cluster, or labels to drop: --noise=-1,-2"
    )
    what.add_argument("--missing", choices=["drop"], help="leave out rows with missing values")
    what.add_argument("--weights", dest="sample_weight", metavar="W", help="given as LABELS is")
    what.add_argument("--seed", "--random-state", dest="random_state", type=int, metavar="N")
    _add_metric(sub.add_argument_group("the distance"))
    _add_reading(sub.add_argument_group("what to read"))
    _add_machine(sub)
    return what


def _add_metric(group: _ActionsContainer) -> None:
    group.add_argument(
        "--metric", metavar="M", help="gower, or any of scikit-learn's names (default euclidean)"
    )
    group.add_argument("--p", type=float, help="minkowski's exponent")
    for keyword in "w", "V", "VI":
        group.add_argument(
            f"--{keyword}", type=_json, metavar="JSON", help=f"the metric's {keyword}"
        )
    group.add_argument("--degrees", action="store_true", help="haversine's angles are in degrees")
    group.add_argument(
        "--asymmetric", metavar="C", action="append", help="gower's presence columns: a,b,c"
    )
    group.add_argument("--metric-params", type=_mapping, metavar="JSON", help="any of its keywords")


def _add_reading(group: _ActionsContainer) -> None:
    group.add_argument(
        "--columns",
        metavar="C",
        action="append",
        help="the features: a,b,c or a range such as 0:30",
    )
    group.add_argument(
        "--exclude", metavar="C", action="append", help="columns that are not features"
    )
    group.add_argument("--id", metavar="COLUMN", help="row ids, on which labels are joined")
    group.add_argument(
        "--use-rep",
        metavar="KEY",
        action="append",
        help="AnnData's X, or a key of its obsm; compare ranks several: X_pca,X_harmony",
    )
    group.add_argument("--layer", metavar="KEY", help="a key of AnnData's layers")
    group.add_argument("--encoding", metavar="NAME", help="of text files (default utf-8)")
    group.add_argument("--fill-absent", action="store_true", help="read absent chunks as fill")
    _add_storage(group)


def _add_machine(sub: ArgumentParser) -> None:
    where = sub.add_argument_group("where to run (by default, on threads)")
    one = where.add_mutually_exclusive_group()
    one.add_argument("--threads", dest="n_jobs", type=_positive, metavar="N")
    one.add_argument("--workers", type=_positive, metavar="N", help="start N local processes")
    one.add_argument("--scheduler", metavar="ADDRESS", help="default: $DASK_SCHEDULER_ADDRESS")
    one.add_argument("--scheduler-file", metavar="FILE")
    where.add_argument("--memory", metavar="SIZE", help="the budget per process, such as 2GB")
    where.add_argument(
        "--scratch", metavar="FOLDER", help="for staged rows (default: beside --out)"
    )
    where.add_argument("--worker-timeout", type=float, metavar="SECONDS", help="default 600")


def _add_outputs(sub: ArgumentParser) -> None:
    group = _add_printing(sub)
    group.add_argument("--out", metavar="STORE", help="keep checkpoints and the result here")
    group.add_argument("--overwrite", action="store_true", help="replace another job's result")
    group.add_argument("--plot", metavar="FILE", help="draw to a .png, .svg or .pdf")
    _add_threshold(group)


def _add_printing(sub: ArgumentParser) -> _ActionsContainer:
    group = sub.add_argument_group("what to write")
    _add_json(group)
    group.add_argument("--quiet", dest="progress", action="store_false", help="show no progress")
    return group


def _add_ranking(group: _ActionsContainer, tolerance: str) -> None:
    group.add_argument("--average", choices=["micro", "macro"], help="over points, or clusters")
    group.add_argument("--tolerance", type=float, metavar="T", help=tolerance)
    group.add_argument("--confidence", type=float, metavar="C", help="default 0.95")


def _add_stored(sub: ArgumentParser) -> None:
    sub.add_argument("result", metavar="RESULT", help="what --out wrote")
    _add_storage(sub)


def _add_groups(group: _ActionsContainer) -> None:
    group.add_argument("--by", metavar="GROUPS", help="score inside each group; given as LABELS is")


def _add_threshold(group: _ActionsContainer) -> None:
    group.add_argument(
        "--fail-under", type=_score, metavar="SCORE", help="exit with 3 if the score is lower"
    )


def _add_json(group: _ActionsContainer) -> None:
    group.add_argument("--json", action="store_true", help="print one JSON object")


def _add_storage(group: _ActionsContainer) -> None:
    group.add_argument("--storage-options", type=_mapping, metavar="JSON", help="for fsspec URLs")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _score(text: str) -> float:
    with suppress(ValueError):
        if -1 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a silhouette, which is from -1 to 1")


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:  # the text may hold credentials, so it is not repeated
        raise ArgumentTypeError(f"not JSON: {error}") from None


def _mapping(text: str) -> dict[str, object]:
    if not isinstance(value := _json(text), dict):
        raise ArgumentTypeError("""give a JSON object, such as '{"name": true}'""")
    return value


def _noise(text: str) -> str | list[str]:
    return text.split(",") if "," in text else text


def _ks(text: str) -> list[int]:
    if set(text) - set("0123456789:, "):
        raise ArgumentTypeError(f"{text!r} is not of the form 2:20, 2:20:2 or 3,5,8")
    if ":" not in text:
        return [_positive(part.strip()) for part in text.split(",")]
    first, last, *step = map(_positive, text.split(":", 2))
    if last < first or last - first > 10_000:
        raise ArgumentTypeError(f"{text!r} must count upwards, by at most 10,000")
    return list(range(first, last + 1, *step))
