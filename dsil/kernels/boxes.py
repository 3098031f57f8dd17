"""Points in the boxes of a quadtree or an octree, one level at a time.

A point is four float64: x, y, z and a tag, which is a member's weight or a row's number. In two
dimensions z is 0.
"""

from typing import NamedTuple

import numpy as np

from dsil.kernels.jit import frozen, jit, jit_sums
from dsil.kernels.vector import VECTOR_BYTES

TAG = 3
CORNERS = np.arange(8)[:, None] >> np.arange(3) & 1
"""[corner, axis]: 1 for the upper half."""
RUN = 16 * VECTOR_BYTES
"""Members are summed this many at a time, which keeps the float32 sum in each lane short."""


class Boxes(NamedTuple):
    """Cubes of one size, none empty. Box i holds `points[starts[i]:stops[i]]`."""

    points: np.ndarray
    side: float
    centres: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    weights: np.ndarray
    """Below the root: the sum of each box's tags."""
    corners: np.ndarray
    """Which corner of its parent each box is."""
    firsts: np.ndarray
    """The children of box j of the level above are `firsts[j]` to `firsts[j + 1]`."""

    @classmethod
    def root(cls, points: np.ndarray, side: float) -> "Boxes":
        """Return one box about the origin. If `side` is a power of two, all centres are exact."""
        zero, count = np.zeros(1, np.intp), np.array([len(points)])
        return cls(points, side, np.zeros((1, 3)), zero, count, np.zeros(1), zero, np.arange(2))

    @property
    def sizes(self) -> np.ndarray:
        return self.stops - self.starts

    def split(self, wanted: np.ndarray, storage: np.ndarray) -> "Boxes":
        """Return the children of the boxes with the numbers `wanted`, their points in `storage`."""
        parents = np.flatnonzero(np.bincount(wanted))
        counts, stops = np.zeros((2, len(parents), 8), np.intp)
        weights = np.zeros(counts.shape)
        _split(self, parents, counts, weights, stops, storage)
        filled = np.nonzero(counts)
        parents, corners = parents[filled[0]], filled[1].copy()
        return Boxes(
            points=storage,
            side=self.side / 2,
            centres=self.centres[parents] + (CORNERS[corners] - 0.5) * (self.side / 2),
            starts=stops[filled] - counts[filled],
            stops=stops[filled],
            weights=weights[filled],
            corners=corners,
            firsts=np.searchsorted(parents, np.arange(len(self.starts) + 1)),
        )


class Pairs(NamedTuple):
    """Each of a box of rows, the target, and a box of members, the source, of one size."""

    targets: np.ndarray
    sources: np.ndarray
    offsets: np.ndarray
    """The target's centre less the source's, numbered as in `Polynomials`."""
    degrees: np.ndarray
    """Of the polynomial that stands for the distance; negative if none does."""

    @classmethod
    def zeros(cls, count: int) -> "Pairs":
        return cls(*(np.zeros(count, dtype) for dtype in (np.int32, np.int32, np.int16, np.int8)))

    def take(self, index: np.ndarray) -> "Pairs":
        return Pairs(*(column[index] for column in self))


def as_points(
    values: np.ndarray, tags: np.ndarray, origin: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return rows, (n, d), as points from `origin` + `shift`, and their distances from there."""
    points, lengths = np.zeros((len(values), 4)), np.empty(len(values))
    _fill(frozen(values), frozen(tags.astype(float, copy=False)), origin, shift, points, lengths)
    return points, lengths


def add_distances(
    rows: Boxes, members: Boxes, pairs: Pairs, dtype: np.dtype, sums: np.ndarray
) -> int:
    """Add every distance in some pairs, in order of target, to the rows' sums. Return how many."""
    _add_distances(rows, members, pairs, np.empty((4, RUN), dtype), sums)
    return int(rows.sizes[pairs.targets] @ members.sizes[pairs.sources])


@jit
def _fill(
    values: np.ndarray,
    tags: np.ndarray,
    origin: np.ndarray,
    shift: np.ndarray,
    points: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for i in range(len(values)):
        square = 0.0
        for axis in range(len(origin)):
            points[i, axis] = values[i, axis] - origin[axis] - shift[axis]
            square += points[i, axis] * points[i, axis]
        points[i, TAG], lengths[i] = tags[i], np.sqrt(square)


@jit
def _split(
    boxes: Boxes,
    parents: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """A counting sort by corner within each parent. `places` ends up as the children's stops."""
    for j in range(len(parents)):
        start = boxes.starts[parents[j]]
        points, centre = boxes.points[start : boxes.stops[parents[j]]], boxes.centres[parents[j]]
        middle = centre[0], centre[1], centre[2]
        for i in range(len(points)):
            corner = _corner(points[i, 0], points[i, 1], points[i, 2], middle)
            counts[j, corner] += 1
            weights[j, corner] += points[i, TAG]
        for child in range(8):
            places[j, child] = start
            start += counts[j, child]
        for i in range(len(points)):
            x, y, z, tag = points[i, 0], points[i, 1], points[i, 2], points[i, TAG]
            corner = _corner(x, y, z, middle)
            place = np.uintp(places[j, corner])
            places[j, corner] += 1
            out[place, 0], out[place, 1], out[place, 2], out[place, TAG] = x, y, z, tag


@jit
def _corner(x: float, y: float, z: float, middle: tuple[float, float, float]) -> np.uintp:
    return np.uintp((x >= middle[0]) + 2 * (y >= middle[1]) + 4 * (z >= middle[2]))


@jit_sums
def _add_distances(
    rows: Boxes, members: Boxes, pairs: Pairs, run: np.ndarray, sums: np.ndarray
) -> None:
    """Gather the members of a target's sources in `run`, and sum it whenever it is full."""
    real, held = run.dtype.type, 0
    for pair in range(len(pairs.targets)):
        target, source = pairs.targets[pair], pairs.sources[pair]
        last = pair + 1 == len(pairs.targets) or pairs.targets[pair + 1] != target
        points = rows.points[rows.starts[target] : rows.stops[target]]
        waiting = members.points[members.starts[source] : members.stops[source]]
        while len(waiting):
            taken = min(len(waiting), RUN - held)
            for j in range(taken):
                for column in range(4):
                    run[column, np.uintp(held + j)] = waiting[j, column]
            waiting, held = waiting[taken:], held + taken
            if held < RUN and not last:
                break
            while held % (RUN // 16):  # whole vectors, by way of members that weigh nothing
                for column in range(4):
                    run[column, held] = 0
                held += 1
            for i in range(len(points)):
                x, y, z, total = real(points[i, 0]), real(points[i, 1]), real(points[i, 2]), real(0)
                for j in range(held):
                    dx, dy, dz = x - run[0, j], y - run[1, j], z - run[2, j]
                    total += run[TAG, j] * np.sqrt(dx * dx + dy * dy + dz * dz)
                sums[int(points[i, TAG])] += total
            held = 0
