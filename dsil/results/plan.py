"""What a run would take."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from dsil.results.about import About
from dsil.results.text import Summarised, records


@dataclass(frozen=True, repr=False)
class Plan(Summarised):
    """A forecast. Sizes are in bytes, and memory is per process.

    Attributes
    ----------
    algorithm : str
        How the sums of distances are had.
    blocks, tasks, slots : int
        The checkpoints, the scoring tasks, and how many of those run at a time.
    memory, peak_memory, scratch_bytes : int
        The budget, the most of it that the run should use, and the space it needs in scratch.
    pair_share : float
        The expected number of distances to evaluate, as a share of n^2.
    seconds : float
        A rough estimate of the run time.
    tolerance_seconds : float or None
        For a long exact run, the same with ``tolerance=0.001``.
    """

    about: About
    algorithm: str
    n: int
    d: int
    k: int
    blocks: int
    tasks: int
    slots: int
    memory: int
    peak_memory: int
    scratch_bytes: int
    pair_share: float
    seconds: float
    tolerance_seconds: float | None = None

    def contents(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name != "about"} | vars(self.about)

    def summary(self) -> tuple[list[str], np.ndarray]:
        items = {
            "method": self.algorithm,
            "tasks": f"{self.tasks:,} for {self.blocks:,} blocks, {self.slots:,} at a time",
            "peak memory": f"{self.peak_memory / 1e6:,.0f} of {self.memory / 1e6:,.0f} MB",
            "scratch space": f"{self.scratch_bytes / 1e6:,.0f} MB",
            "share of pairs": f"{self.pair_share:.2%}",
            "time": _about(self.seconds),
        }
        title = (
            f"Plan for the {self.about.title.lower()} of {self.n:,} x {self.d:,} features "
            f"in {self.k:,} clusters ({self.about.metric})"
        )
        table = records({"item": list(items), "expected": list(items.values())})
        lines = [title, *self.about.notes(self.n)]
        if self.about.tolerance is not None:
            lines.append(f"To a tolerance of {self.about.tolerance:g}")
        if self.tolerance_seconds is not None:
            lines.append(
                "With tolerance=0.001 (--tolerance 0.001), every point would take "
                f"{_about(self.tolerance_seconds)}"
            )
        return lines, table


def _about(seconds: float) -> str:
    return f"about {timedelta(seconds=max(1, round(seconds)))}"
