"""Find many values in a sorted array, one cache line and no branch to a step.

The array is the lowest level of a tree whose nodes hold 16 values: each level above it has every
16th value of the one below. One vector comparison picks a node's child.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dsil.kernels.jit import Kernel, jit

NODE = 16
GROUP = 256
"""So many searches go down a level together, so that their cache misses overlap."""


def _count_not_above(typing, values, start, x):  # type: ignore[no-untyped-def]
    """Return how many of the 16 values from `start` are at most x."""

    def generate(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        data = context.make_array(values)(context, builder, arguments[0]).data
        kind = ir.VectorType(data.type.pointee, NODE)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())
        first = builder.insert_element(kind(ir.Undefined), arguments[2], ir.IntType(32)(0))
        copies = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), NODE)(None))
        if isinstance(x, types.Float):
            compare = builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if x.signed else builder.icmp_unsigned
        marks = compare("<=", builder.load(address, align=1), copies)
        return builder.zext(builder.ctpop(builder.bitcast(marks, ir.IntType(NODE))), ir.IntType(64))

    return types.int64(values, types.int64, values.dtype), generate


count_not_above: Kernel = intrinsic(_count_not_above)


@jit
def room_for(count: int, like: np.ndarray) -> np.ndarray:
    """Return space for a tree over this many values, which starts on a cache line."""
    raw = np.empty(count + count // 8 + 20 * NODE, like.dtype)
    return raw[(64 - np.int64(raw.ctypes.data) % 64) % 64 // raw.itemsize :]


@jit
def build(tree: np.ndarray, count: int) -> np.ndarray:
    """Add the upper levels to `count` sorted values. Return each level's start and length."""
    levels, depth, start = np.empty((NODE, 2), np.int64), 0, 0
    while True:
        levels[depth, 0], levels[depth, 1] = start, count
        depth += 1
        nodes = -(-count // NODE)
        above = start + nodes * NODE
        for j in range(start + count, above):
            tree[j] = tree[j - 1]
        if nodes == 1:
            return levels[:depth]
        for j in range(nodes):
            tree[above + j] = tree[start + j * NODE]
        start, count = above, nodes


@jit
def find(tree: np.ndarray, levels: np.ndarray, xs: np.ndarray, found: np.ndarray) -> None:
    """Set `found[i]` to the place of the last value that is at most `xs[i]`, or 0 if none is."""
    for i in range(len(xs)):
        found[i] = 0
    for depth in range(len(levels) - 1, -1, -1):
        start, last = levels[depth, 0], levels[depth, 1] - 1
        for i in range(len(xs)):
            node = np.int64(found[i]) * NODE
            found[i] = min(last, node + max(1, count_not_above(tree, start + node, xs[i])) - 1)
