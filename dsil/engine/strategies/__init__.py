"""The ways of getting a row's sums of distances to the clusters. A new one is a file and a line."""

from dsil.engine.strategies.base import RunPlan, Strategy
from dsil.engine.strategies.centroids import Centroid
from dsil.engine.strategies.columns import SortedColumns
from dsil.engine.strategies.leaves import Summaries
from dsil.engine.strategies.matrix import Matrix
from dsil.engine.strategies.pairs import Pairs
from dsil.engine.strategies.representatives import Medoids, Simplified
from dsil.engine.strategies.table import Table
from dsil.engine.strategies.tree import Tree
from dsil.engine.survey import Survey
from dsil.planning import Machine

STRATEGIES: list[type[Strategy]] = [
    Simplified,
    Medoids,
    Matrix,
    Table,
    Centroid,
    SortedColumns,
    Tree,
    Summaries,
    Pairs,
]
"""A job gets the first that serves it."""


def make_plan(survey: Survey, machine: Machine) -> RunPlan:
    """Choose how to run a job. This reads no data and starts no task."""
    kind = next(kind for kind in STRATEGIES if kind.serves(survey, machine))
    return kind(survey, machine).plan()
