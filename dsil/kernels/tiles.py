"""Sums of pairwise distances, by any formula, without storing a distance."""

import math

import numpy as np

from dsil.kernels.formulas import Formula
from dsil.kernels.jit import frozen, jit
from dsil.kernels.strip import COLUMN_LANES, PANEL_BYTES, strip

MEMBER_BYTES = 2**18
"""Members are taken this many bytes at a time, so that they stay in the second-level cache."""
TINY_CLUSTER = 12
"""Below this mean size, a tile spans several clusters rather than stay half empty."""


def panel_rows(dtype: np.dtype) -> int:
    return PANEL_BYTES // dtype.itemsize


def pack(rows: np.ndarray) -> np.ndarray:
    """Transpose rows into panels, (panels, d, rows per panel). The last row pads the last panel."""
    width = panel_rows(rows.dtype)
    panels = aligned((-(-len(rows) // width), rows.shape[1], width), rows.dtype)
    _pack(frozen(rows), panels)
    return panels


def cluster_sums(
    formula: Formula,
    rows: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    need: np.ndarray | None = None,
) -> tuple[np.ndarray, int]:
    """Sum the weighted distances from each row to each cluster.

    Cluster c is `members[edges[c]:edges[c + 1]]`. Where `need[c, i]` is false for every row i of
    a panel, the sums are skipped and infinite.

    Returns the sums, (clusters, outputs, rows) float64, and the number of pairs evaluated.
    """
    panels = pack(rows)
    count, _, width = panels.shape
    sums = aligned((len(edges) - 1, formula.outputs, count * width), np.dtype(float))
    if need is None and len(members) < TINY_CLUSTER * len(sums) and formula.outputs == 1:
        slots = np.repeat(np.arange(len(sums)) * (count * width), np.diff(edges))
        sums.fill(0)
        weights = _as_factors(weights, rows)
        _slotted_sums(
            formula, panels, frozen(members), weights, slots, _step(members), sums.ravel()
        )
        return sums[:, :, : len(rows)], len(rows) * len(members)
    if need is None:
        wanted = np.ones((len(edges) - 1, count), bool)
        pairs = len(rows) * len(members)
    else:
        firsts = np.arange(0, len(rows), width)
        wanted = np.logical_or.reduceat(need, firsts, axis=1)
        pairs = int(np.diff(edges) @ wanted @ np.minimum(width, len(rows) - firsts))
    _cluster_sums(
        formula,
        panels,
        frozen(members),
        _as_factors(weights, rows),
        edges.astype(np.intp),
        np.ascontiguousarray(wanted),
        _step(members),
        aligned((formula.outputs, width), np.dtype(float)),
        sums,
    )
    return sums[:, :, : len(rows)], pairs


def mutual_sums(
    formula: Formula,
    rows: np.ndarray,
    row_weights: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    *,
    triangle: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate each pair of a row and a member once, and add it to the sums of both.

    With `triangle`, rows and members are the same points, and a row meets only the members of
    later panels. Returns (outputs, rows) and (outputs, members), in float64.
    """
    panels = pack(rows)
    count, _, width = panels.shape
    padded = _as_factors(np.append(row_weights, np.zeros(-len(rows) % width)), rows).reshape(
        count, width
    )
    step = _step(members)
    row_sums = aligned((count, formula.outputs, width), np.dtype(float))
    row_sums.fill(0)
    member_sums = np.zeros((formula.outputs, len(members)))
    _mutual_sums(
        formula,
        panels,
        padded,
        frozen(members),
        _as_factors(weights, rows),
        triangle,
        aligned((step, formula.outputs, COLUMN_LANES), np.dtype(float)),
        row_sums,
        member_sums,
    )
    return row_sums.swapaxes(0, 1).reshape(formula.outputs, -1)[:, : len(rows)], member_sums


def triangle_sums(
    formula: Formula, rows: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sum each row's distances to those of other panels. Rows and members are the same points."""
    later, earlier = mutual_sums(formula, rows, weights, members, weights, triangle=True)
    return later + earlier


def triangle_pairs(rows: np.ndarray) -> int:
    """Count the pairs that `triangle_sums` and `diagonal_sums` evaluate together."""
    panels, rest = divmod(len(rows), width := panel_rows(rows.dtype))
    return (len(rows) ** 2 + panels * width**2 + rest**2) // 2


def diagonal_sums(
    formula: Formula, rows: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sum each row's distances within its own panel: the pairs that a triangle leaves out."""
    panels = pack(rows)
    sums = np.zeros((len(panels), 1, panels.shape[2]))
    _diagonal_sums(formula, panels, frozen(members), _as_factors(weights, rows), sums)
    return sums.ravel()[: len(rows)]


def _step(members: np.ndarray) -> int:
    # A member also costs up to 128 bytes of column sums. Every tile's height divides 60.
    return 60 * max(1, MEMBER_BYTES // (members.shape[1] * members.itemsize + 128) // 60)


def _as_factors(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return weights in the type of the distances: that of the rows, or float64 for integers."""
    return weights.astype(rows.dtype if rows.dtype.kind == "f" else float)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocate on a cache line: a vector load that straddles two costs double."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


@jit
def _pack(rows: np.ndarray, panels: np.ndarray) -> None:
    count, features, width = panels.shape
    for p in range(count):
        for first in range(0, features, 64):  # so that the lines being written stay in the cache
            part = panels[p, first : first + 64]
            for lane in range(width):
                row = rows[min(p * width + lane, len(rows) - 1), first:]
                for f in range(len(part)):
                    part[f, lane] = row[f]


@jit
def _cluster_sums(
    formula: Formula,
    panels: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    wanted: np.ndarray,
    step: int,
    part: np.ndarray,
    sums: np.ndarray,
) -> None:
    outputs, width = part.shape
    first = 0
    for low in range(0, len(members), step):
        high = min(low + step, len(members))
        while edges[first + 1] <= low:
            first += 1
        for p in range(len(panels)):
            panel = panels[p]
            c = first
            while edges[c] < high:
                start, stop = max(low, edges[c]), min(high, edges[c + 1])
                blank = 0.0 if wanted[c, p] else np.inf
                for o in range(outputs):
                    for lane in range(width):
                        part[o, lane] = blank
                if wanted[c, p]:
                    strip(formula, panel, members, weights, start, stop, part, None, None, None)
                for o in range(outputs):
                    out = sums[c, o, p * width :]
                    for lane in range(width):
                        out[lane] = part[o, lane] + (0.0 if start == edges[c] else out[lane])
                c += 1


@jit
def _slotted_sums(
    formula: Formula,
    panels: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    step: int,
    sums: np.ndarray,
) -> None:
    step = min(step, 96)  # the rows of `sums` that are being written must stay in the cache too
    for low in range(0, len(members), step):
        high = min(low + step, len(members))
        for p in range(len(panels)):
            out = sums[p * panels.shape[2] :]
            strip(formula, panels[p], members, weights, low, high, out, slots, None, None)


@jit
def _mutual_sums(
    formula: Formula,
    panels: np.ndarray,
    row_weights: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    triangle: bool,
    lanes: np.ndarray,
    row_sums: np.ndarray,
    member_sums: np.ndarray,
) -> None:
    step, outputs, _ = lanes.shape
    for low in range(0, len(members), step):
        high = min(low + step, len(members))
        lanes.fill(0)
        for p in range(len(panels)):
            start = max(low, (p + 1) * panels.shape[2]) if triangle else low
            if start < high:
                own, sums, out = row_weights[p], row_sums[p], lanes[start - low :]
                strip(formula, panels[p], members, weights, start, high, sums, None, own, out)
        for j in range(low, high):
            for o in range(outputs):
                for lane in range(COLUMN_LANES):
                    member_sums[o, j] += lanes[j - low, o, lane]


@jit
def _diagonal_sums(
    formula: Formula, panels: np.ndarray, rows: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    width = panels.shape[2]
    for p in range(len(panels)):
        stop = min((p + 1) * width, len(rows))
        strip(formula, panels[p], rows, weights, p * width, stop, sums[p], None, None, None)
