"""The exact silhouette of a clustering, for millions of points. Start with `silhouette`."""

from importlib import import_module
from typing import TYPE_CHECKING

from dsil.errors import InputError, RunError
from dsil.version import __version__

if TYPE_CHECKING:
    from dsil.api.choosing import choose_k, compare
    from dsil.api.estimating import estimate
    from dsil.api.merging import merges
    from dsil.api.scoring import open as open
    from dsil.api.scoring import plan, silhouette, silhouette_samples, silhouette_score
    from dsil.api.searching import scorer
    from dsil.api.visualizer import SilhouetteVisualizer
    from dsil.results.comparison import Comparison
    from dsil.results.estimate import Estimate
    from dsil.results.plan import Plan
    from dsil.results.result import Result

# Names load on first use, so that `import dsil` and `dsil --help` are instant.
_HOMES = {
    "Comparison": "results.comparison",
    "Estimate": "results.estimate",
    "Plan": "results.plan",
    "Result": "results.result",
    "SilhouetteVisualizer": "api.visualizer",
    "choose_k": "api.choosing",
    "compare": "api.choosing",
    "estimate": "api.estimating",
    "merges": "api.merging",
    "open": "api.scoring",
    "plan": "api.scoring",
    "scorer": "api.searching",
    "silhouette": "api.scoring",
    "silhouette_samples": "api.scoring",
    "silhouette_score": "api.scoring",
}

# `open` is left out: a star import must not hide the built-in.
__all__ = [
    "Comparison",
    "Estimate",
    "InputError",
    "Plan",
    "Result",
    "RunError",
    "SilhouetteVisualizer",
    "__version__",
    "choose_k",
    "compare",
    "estimate",
    "merges",
    "plan",
    "scorer",
    "silhouette",
    "silhouette_samples",
    "silhouette_score",
]


def __getattr__(name: str) -> object:
    if name == "scib":
        return import_module("dsil.scib")
    if name not in _HOMES:
        raise AttributeError(f"module 'dsil' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"dsil.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "open"]
