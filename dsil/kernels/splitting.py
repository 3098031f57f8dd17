"""Cut weighted points into compact pieces, by splitting the worst piece across its main axis."""

import numpy as np

from dsil.kernels.jit import frozen, jit, jit_sums

SAMPLE = 48
"""How many of a piece's points choose its axis."""
POWER_STEPS = 2


def split(points: np.ndarray, weights: np.ndarray, squares: np.ndarray, most: int) -> np.ndarray:
    """Return each point's piece, numbered from 0, out of at most `most`.

    points : (n, d) float32
    weights, squares : (n,); a point may stand for a ball with this mean squared radius

    The worst piece has the largest weight x radius, which bounds its error as a single point.
    """
    pieces = np.empty(len(points), np.int32)
    means = np.zeros((most + 1, points.shape[1]), np.float32)
    weights = (weights / weights.max()).clip(1e-30)
    weights, squares = (frozen(array.astype(np.float32)) for array in (weights, squares))
    _split(frozen(points), weights, squares, np.arange(len(points), dtype=np.uint32), means, pieces)
    return pieces


@jit
def _split(
    points: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    order: np.ndarray,
    means: np.ndarray,
    pieces: np.ndarray,
) -> None:
    most, d = len(means) - 1, points.shape[1]
    starts, stops = np.zeros(most, np.intp), np.zeros(most, np.intp)
    farthest, misses = np.zeros(most, np.intp), np.zeros(most, np.intp)
    sample, axis = np.empty((SAMPLE + 1, d), np.float32), np.zeros(d, np.float32)
    sums, sides, spare = np.empty((2, d), np.float32), np.empty((2, 5)), np.empty_like(order)
    # A tournament over the pieces: node i holds the worst below it, and piece p is node most + p.
    # Empty nodes hold one more piece, which has no error.
    errors, worst = np.zeros(most + 1), np.full(2 * most, most)
    stops[0], count, piece, cut = len(points), 1, 0, np.inf  # the first turn only measures
    for turn in range(4 * most):
        start, stop = starts[piece], stops[piece]
        mean = means[piece]
        left = _divide(
            points, weights, squares, order[start:stop], mean, axis, cut, spare, sums, sides
        )
        whole = left == 0 or left == stop - start
        misses[piece] = misses[piece] + 1 if whole and turn else 0
        for side in range(1, -1, -1):
            weight, scatter, inner, _, far = sides[side]
            if weight == 0:
                continue
            child = count if side and not whole else piece
            moved = 0.0
            for f in range(d):
                shift = sums[side, f] / weight
                moved += shift * shift
                means[child, f] = mean[f] + shift
            # The floor stands for what the subtraction may have lost.
            scatter = max(scatter - weight * moved, 1e-6 * scatter)
            starts[child], stops[child] = (start + left, stop) if side else (start, start + left)
            stuck = misses[child] == 2 or stops[child] - starts[child] == 1
            errors[child] = 0 if stuck else weight * (scatter + inner)
            farthest[child] = far
            node = most + child
            worst[node] = child
            while node > 1:
                ours, theirs = worst[node], worst[node ^ 1]
                node >>= 1
                worst[node] = ours if errors[ours] >= errors[theirs] else theirs
        count += not whole
        piece = worst[1]
        if count == most or not errors[piece] > 0:
            break
        members = order[starts[piece] : stops[piece]]
        cut = _choose(points, weights, members, farthest[piece], means[piece], sample, axis)
        cut = 0 if misses[piece] else cut  # a sample can mislead, but the mean lies among all
    for piece in range(count):
        for at in range(starts[piece], stops[piece]):
            pieces[order[at]] = piece


@jit_sums
def _choose(
    points: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    farthest: int,
    mean: np.ndarray,
    sample: np.ndarray,
    axis: np.ndarray,
) -> float:
    """Write a sample's main axis, and return the place along it that parts the sample best."""
    taken, d = min(SAMPLE, len(members)), len(mean)
    mass, along = np.empty(taken + 1, np.float32), np.empty(taken + 1, np.float32)
    # The farthest point is always in the sample, since it may hold most of the scatter.
    for j in range(taken + 1):
        i = members[j * len(members) // taken] if j < taken else farthest
        mass[j] = weights[i] * (1 if j == taken else (i != farthest) * len(members) / taken)
        for f in range(d):
            sample[j, f] = points[i, f] - mean[f]
    for f in range(d):
        axis[f] = sample[taken, f]
    for step in range(POWER_STEPS + 1):
        length = np.float32(1e-37)
        for f in range(d):
            length += axis[f] * axis[f]
        for f in range(d):
            axis[f] /= np.sqrt(length)
        pull = np.float32(1e-37)
        for j in range(taken + 1):
            total = np.float32(0)
            for f in range(d):
                total += sample[j, f] * axis[f]
            along[j] = total
            pull += mass[j] * total * total
        if step < POWER_STEPS:
            axis[:] = 0
            for j in range(taken + 1):
                factor = mass[j] * along[j] / pull
                for f in range(d):
                    axis[f] += factor * sample[j, f]
    # Two-means on the line, from the middle and from the end: the second finds an outlier.
    best, most = 0.0, -1.0
    for cut in (0.0, 0.5 * along[taken]):
        gain = 0.0
        for _ in range(3):
            low = high = below = above = np.float32(0)
            for j in range(taken + 1):
                upper = mass[j] * np.float32(along[j] > np.float32(cut))
                lower = mass[j] * np.float32(along[j] <= np.float32(cut))
                low, below = low + lower * along[j], below + lower
                high, above = high + upper * along[j], above + upper
            if below > 0 and above > 0:
                cut = 0.5 * (low / below + high / above)
                gain = np.float64(high / above - low / below) ** 2 * below * above
        if gain > most:
            best, most = cut, gain
    return best


@jit_sums
def _divide(
    points: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    members: np.ndarray,
    mean: np.ndarray,
    axis: np.ndarray,
    cut: float,
    spare: np.ndarray,
    sums: np.ndarray,
    sides: np.ndarray,
) -> int:
    """Move the members below the cut to the front, and return their number.

    For each side, `sums` gets the weighted offsets from the mean, and `sides` the weight, the
    scatter about the mean, the scatter inside the points, and the largest term with its point.
    """
    sums[:], sides[:] = 0, 0
    left = right = 0
    for at in range(len(members)):
        i = members[at]
        along = square = np.float32(0)
        for f in range(len(mean)):
            offset = points[i, f] - mean[f]
            along += offset * axis[f]
            square += offset * offset
        side, weight = int(along > cut), weights[i]
        for f in range(len(mean)):
            sums[side, f] += weight * (points[i, f] - mean[f])
        sides[side, 0] += weight
        sides[side, 1] += weight * square
        sides[side, 2] += weight * squares[i]
        if weight * square >= sides[side, 3]:
            sides[side, 3], sides[side, 4] = weight * square, i
        members[left] = spare[right] = i
        left, right = left + 1 - side, right + side
    for at in range(right):
        members[left + at] = spare[at]
    return left
