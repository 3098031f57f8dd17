"""Each command is a public function, with a cluster around it and its result printed."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

import dsil
from dsil.cli.clusters import cluster_of
from dsil.errors import InputError
from dsil.inputs.failures import storage_errors
from dsil.results.comparison import Comparison
from dsil.results.estimate import Estimate
from dsil.results.result import Result
from dsil.results.text import Summarised


class _Merges(Summarised):
    def __init__(self, X: str, **options: Any) -> None:
        self.table = dsil.merges(X, **options)

    def summary(self) -> tuple[list[str], np.ndarray]:
        return ["The mean silhouette after merging each pair, best first"], self.table

    def contents(self) -> dict[str, np.ndarray]:
        return {"merges": self.table}


def run(arguments: Namespace) -> float | None:
    """Carry out a command. Return the score that it printed, if there is one."""
    options = dict(vars(arguments))
    command = options.pop("command")
    if "file" in options:
        with storage_errors():
            _convert(command, **options)
        return None
    options.pop("fail_under", None)
    as_json, plot = options.pop("json", False), options.pop("plot", None)
    if plot is not None:
        from dsil.plots.files import check_plot_path

        check_plot_path(plot)
    if command == "show":
        outcome: Summarised = dsil.open(options.pop("result"), **options)
    else:
        outcome = _compute(command, options)
    _print(outcome.to_json() if as_json else str(outcome))
    if plot is not None and isinstance(outcome, Result | Comparison):
        from dsil.plots.files import save_plot

        with storage_errors():
            save_plot(outcome, plot)
    if isinstance(outcome, Comparison):
        return outcome.ranked[outcome.best]
    return outcome.score if isinstance(outcome, Result | Estimate) else None


def _compute(command: str, options: dict[str, Any]) -> Summarised:
    for name in options.keys() & {"use_rep", "asymmetric"}:
        names = ",".join(options[name]).split(",")
        options[name] = names if len(names) > 1 else names[0]
    function = _function(command)
    with cluster_of(options) as client:
        return function(client=client, **options)


def _function(command: str) -> Callable[..., Summarised]:
    if command == "demo":
        from dsil.cli.demo import demo

        return demo
    if command == "merges":
        return _Merges
    return getattr(dsil, "silhouette" if command == "score" else command.replace("-", "_"))


def _print(summary: str) -> None:
    try:
        print(summary, flush=True)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _convert(
    command: str,
    result: str,
    file: str,
    storage_options: dict[str, object] | None = None,
    title: str | None = None,
) -> None:
    opened = dsil.open(result, storage_options=storage_options)
    if command == "report":
        opened.report(file, title)
    elif command == "plot":
        from dsil.plots.files import save_plot

        save_plot(opened, file)
    elif isinstance(opened, Result):
        from dsil.storage.export import export

        export(opened, file, storage_options)
    else:
        from dsil.inputs.location import Location
        from dsil.storage.candidates import candidate_store

        best = candidate_store(Location.of(result, storage_options), opened.best)
        raise InputError(
            f"{result} is a comparison. Export one candidate, such as the best: {best}"
        )
