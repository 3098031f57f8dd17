"""Rare weighted metrics, and the user's own: tile by tile, through SciPy or a Python loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from dsil.errors import InputError, stop_if_cancelled
from dsil.inputs.source import Rows
from dsil.metrics.base import Batch, Metric
from dsil.metrics.rowchecks import brief
from dsil.metrics.transforms import dense

TILE_CELLS = 2**21
"""The most distances that are held at a time."""


@dataclass(kw_only=True, repr=False)
class General(Metric):
    """A dissimilarity that is taken to be symmetric, as scikit-learn takes it."""

    function: str | Callable[..., float]
    keywords: dict[str, object] = field(default_factory=dict)

    symmetric = True

    def __post_init__(self) -> None:
        self.cost = 10_000 if callable(self.function) else 100
        self.algorithm = "callable on every pair" if callable(self.function) else "SciPy tiles"

    def sums(
        self, rows: Batch, members: Batch, need: np.ndarray | None = None
    ) -> tuple[np.ndarray, int]:
        sums = np.empty((len(members.edges) - 1, len(rows)))
        for part, tile in self._tiles(rows, members):
            sums[:, part] = np.add.reduceat(tile * members.weights, members.edges[:-1], axis=1).T
        return sums, len(rows) * len(members)

    def mutual(self, left: Batch, right: Batch) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = np.empty(len(left)), np.zeros(len(right))
        for part, tile in self._tiles(left, right):
            ours[part] = tile @ right.weights
            theirs += left.weights[part] @ tile
        return ours, theirs

    def _within_few(self, rows: Batch) -> tuple[np.ndarray, int]:
        pairs = len(rows) * (len(rows) - 1) // 2 if callable(self.function) else len(rows) ** 2
        return self.distances(rows, rows) @ rows.weights, pairs

    def distances(self, rows: Batch, members: Batch) -> np.ndarray:
        """Return the distances between prepared batches, (rows, members).

        A point that is in both counts 0 from itself. A callable is not asked for that, nor twice
        for a pair of such points. Only a point that stands for w copies needs d(x, x), of which
        the tile holds the other copies' share, (w - 1) / w.
        """
        if rows is members and rows.places is None:
            rows = members = replace(rows, places=np.arange(len(rows)))
        ours = theirs = np.empty(0, np.intp)
        if rows.places is not None and members.places is not None:
            _, ours, theirs = np.intersect1d(rows.places, members.places, True, True)
        if callable(self.function):
            tile = self._called(self.function, rows, members, ours, theirs)
        else:
            from scipy.spatial.distance import cdist

            tile = cdist(rows.values, members.values, self.function, **self.keywords)
        copies = 1 - 1 / rows.weights[ours]
        tile[ours, theirs] = np.where(copies > 0, tile[ours, theirs], 0) * copies
        return tile

    def _tiles(self, rows: Batch, members: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(1, TILE_CELLS // len(members))
        for start in range(0, len(rows), step):
            stop_if_cancelled()
            yield (
                slice(start, start + step),
                self.distances(rows.part(start, start + step), members),
            )

    def _called(
        self,
        function: Callable[..., float],
        rows: Batch,
        members: Batch,
        ours: np.ndarray,
        theirs: np.ndarray,
    ) -> np.ndarray:
        """Fill a tile in which row `ours[i]` and member `theirs[i]` are one point."""
        xs, ys = _one_by_one(rows.values), _one_by_one(members.values)
        tile, rank = np.zeros((len(xs), len(ys))), {i: r for r, i in enumerate(ours.tolist())}
        for i, x in enumerate(xs):
            stop_if_cancelled()
            wanted = np.ones(len(ys), bool)
            if i in rank:
                earlier = slice(rank[i])
                tile[i, theirs[earlier]] = tile[ours[earlier], theirs[rank[i]]]
                wanted[theirs[: rank[i] + (rows.weights[i] == 1)]] = False
            others = np.flatnonzero(wanted).tolist()
            values = np.array([function(x, ys[j], **self.keywords) for j in others], float)
            if values.size != len(others):
                raise InputError("the callable metric returns an array; it must return one number")
            tile[i, others] = values.ravel()
            _require_distances(tile[i], x, ys)
        return tile.clip(0, out=tile)


def _require_distances(values: np.ndarray, x: Rows, ys: list[Rows]) -> None:
    """Refuse what is negative beyond rounding, or NaN for a row with gaps, at the first sight."""
    if (values >= 0).all():
        return
    rounding = max(16 * np.finfo(x.dtype).eps, 1e-7 * np.fmax.reduce(values, initial=0))
    for j in np.flatnonzero(~(values >= -rounding)).tolist():
        answer = (
            f"the callable metric gives {values[j]:g} for the rows {brief(x)} and {brief(ys[j])}"
        )
        if values[j] < 0:
            raise InputError(f"{answer}, but no distance is negative. Convert a similarity first")
        if np.isnan(dense(x)).any() or np.isnan(dense(ys[j])).any():
            raise InputError(
                f"{answer}, where a value is missing (NaN). Let it handle those, or leave such "
                "rows out with missing='drop'"
            )


def _one_by_one(values: Rows) -> list[Rows]:
    """Return rows as scikit-learn hands them to a callable: 1-D, or sparse and 1 x d."""
    if isinstance(values, np.ndarray):
        return list(values.copy())
    return [values[[i]] for i in range(values.shape[0])]
