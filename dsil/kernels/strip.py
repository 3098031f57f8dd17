"""Generate the innermost loop: the distances from one panel of rows to a run of members.

A panel holds some rows transposed, one row per SIMD lane, so a feature of all of them is a few
vector loads. A member's feature is broadcast across the lanes. A tile of (members x vectors)
running totals then stays in registers for the whole pass over the features.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from dsil.kernels.formulas import Chebyshev, Formula, Stage, Totals
from dsil.kernels.loops import INDEX, Tile, in_runs, loop, loop_if_any
from dsil.kernels.vector import REGISTERS, VECTOR_BYTES, Vector, Words

PANEL_VECTORS = REGISTERS // 8
PANEL_BYTES = PANEL_VECTORS * VECTOR_BYTES
COLUMN_LANES = VECTOR_BYTES // 8

Index: TypeAlias = ir.Value | int


def _strip(  # type: ignore[no-untyped-def]
    typing, formula, panel, members, weights, start, stop, row_sums, slots, row_weights, column_sums
):
    """Add up the distances between a panel and members `start` to `stop`.

    panel : (d, rows); members : (m, d), in C or Fortran order
    weights : (m,), or (outputs, m) to weigh each output in its own way
    row_sums : (outputs, rows), gains the sum over members of weight x distance
    slots : None, or (m,): row_sums is then 1-D, and each member's part goes in at its own offset
    row_weights, column_sums : None, or (rows,) or (outputs, rows), and (stop - start, outputs,
        lanes), whose lanes, one vector of them, gain the sum over rows of row weight x distance
    """
    kinds = (panel, members, weights, types.intp, types.intp, row_sums)
    kinds += (slots, row_weights, column_sums)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]
    ) -> ir.Value:
        operands = [
            _Array(context, builder, kind, value)
            if isinstance(kind, types.Array)
            else (None if kind == types.none else value)
            for kind, value in zip(kinds, values[1:], strict=True)
        ]
        _Strip(builder, formula.formula, *operands).emit()
        return context.get_dummy_value()

    return types.none(formula, *kinds), generate


strip: Callable[..., None] = intrinsic(_strip)


class _Array:
    """A contiguous array in the generated code."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, kind: types.Array, value: ir.Value
    ) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.data, self.layout = builder, array.data, kind.layout
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.itemsize = context.get_abi_sizeof(array.data.type.pointee)
        self.vector = Words if isinstance(kind.dtype, types.Integer) else Vector

    def at(self, *indices: Index) -> ir.Value:
        """Return an element's address. Indices of leading axes that the array lacks are dropped."""
        places = [INDEX(i) if isinstance(i, int) else i for i in indices[-len(self.shape) :]]
        axes = list(zip(self.shape, places, strict=True))
        offset = INDEX(0)
        for extent, place in axes[::-1] if self.layout == "F" else axes:
            offset = self.builder.add(self.builder.mul(offset, extent), place)
        return self.builder.gep(self.data, [offset])

    def broadcast(self, lanes: int, *indices: Index) -> Vector:
        return self.vector.splat(self.builder, self.builder.load(self.at(*indices)), lanes)

    def vectors(self, lanes: int, row: Index) -> list[Vector]:
        places = (self.at(row, v * lanes) for v in range(PANEL_VECTORS))
        return [self.vector.load(self.builder, place, lanes) for place in places]


class _Strip:
    def __init__(self, builder: ir.IRBuilder, formula: Formula, *operands: _Array | ir.Value):
        self.builder, self.formula = builder, formula
        self.panel, self.members, self.weights, self.start, self.stop = operands[:5]
        self.row_sums, self.slots, self.row_weights, self.column_sums = operands[5:]
        self.lanes = VECTOR_BYTES // self.panel.itemsize
        self.features = builder.sub(self.panel.shape[0], INDEX(formula.norms))
        element = self.panel.data.type.pointee
        self.single = element == ir.FloatType()
        self.zero = self.panel.vector.splat(builder, element(0), self.lanes)

    def emit(self) -> None:
        builder, formula = self.builder, self.formula
        operands = (PANEL_VECTORS + 2) * max(width for width, _ in formula.stages)
        room = (REGISTERS - operands) // PANEL_VECTORS // formula.totals
        # A long formula is bound by its own arithmetic, so a tall tile would only compile slowly.
        height = 1 if formula.cost > 4 else min(room, formula.tallest)
        left_over = builder.urem(builder.sub(self.stop, self.start), INDEX(height))
        rest = builder.sub(self.stop, left_over)
        for first, last, members in (self.start, rest, height), (rest, self.stop, 1):
            with cgutils.for_range_slice(builder, first, last, INDEX(members)) as (member, _):
                self.tile([builder.add(member, INDEX(j)) for j in range(members)])

    def tile(self, members: list[ir.Value]) -> None:
        builder, lanes, results = self.builder, self.lanes, self.distances(members)
        for output in range(self.formula.outputs):
            values = [result[output] for result in results]
            by_member = [values[j * PANEL_VECTORS :][:PANEL_VECTORS] for j in range(len(members))]
            weights = [self.weights.broadcast(lanes, output, member) for member in members]
            if self.slots is not None:
                for member, weight, vectors in zip(members, weights, by_member, strict=True):
                    slot = builder.load(self.slots.at(member))
                    for v, vector in enumerate(vectors):
                        place = self.row_sums.at(builder.add(slot, INDEX(v * lanes)))
                        (vector * weight).add_to(place)
                continue
            for v in range(PANEL_VECTORS):
                _dot(values[v::PANEL_VECTORS], weights).add_to(self.row_sums.at(output, v * lanes))
            if self.column_sums is not None:
                row_weights = self.row_weights.vectors(lanes, output)
                for member, vectors in zip(members, by_member, strict=True):
                    place = self.column_sums.at(builder.sub(member, self.start), output, 0)
                    total = _dot(vectors, row_weights)
                    total.folded(VECTOR_BYTES // self.column_sums.itemsize).add_to(place)

    def distances(self, members: list[ir.Value]) -> Tile:
        formula = self.formula
        if formula.rescaled:
            return self.rescaled_distances(members)
        starts = [formula.start(self.zero, *norms) for norms in self.norms(members)]
        totals = self.fold(members, starts, formula.stages)
        ends = zip(totals, self.norms(members), strict=True)
        return [formula.finish(*total, *norms) for total, norms in ends]

    def rescaled_distances(self, members: list[ir.Value]) -> Tile:
        formula = self.formula
        zeros: Tile = [(self.zero,)] * (len(members) * PANEL_VECTORS)
        sizes = [s.max(s.limits.tiny) for (s,) in self.fold(members, zeros, Chebyshev().stages)]

        def step(x: Vector, y: Vector, total: Vector, factor: Vector) -> Totals:
            return *formula.step((x - y) * factor, self.zero, total), factor

        totals = self.fold(members, [(self.zero, s.like(1) / s) for s in sizes], [(1, step)])
        return [(formula.finish(t)[0] * s,) for (t, _), s in zip(totals, sizes, strict=True)]

    def fold(self, members: list[ir.Value], starts: Tile, stages: list[Stage]) -> Tile:
        """Run the stages over all features."""
        builder, stride = self.builder, sum(width for width, _ in stages)

        def one_turn(stages: list[Stage], feature: ir.Value, tile: Tile) -> Tile:
            for width, step in stages:
                pairs = zip(self.operands(members, feature, width), tile, strict=True)
                tile = [step(*operands, *totals) for operands, totals in pairs]
                feature = builder.add(feature, INDEX(width))
            return tile

        def plainly(first: ir.Value, stop: ir.Value, tile: Tile) -> Tile:
            if stride == 1:
                return loop(builder, first, stop, 1, tile, partial(one_turn, stages))
            # Features that do not fill a turn are left to the first stage.
            rest = builder.sub(stop, builder.urem(builder.sub(stop, first), INDEX(stride)))
            tile = loop_if_any(builder, first, rest, stride, tile, partial(one_turn, stages))
            return loop_if_any(builder, rest, stop, 1, tile, partial(one_turn, stages[:1]))

        if not self.single:
            return plainly(INDEX(0), self.features, starts)
        return in_runs(builder, self.features, self.formula.run, starts, plainly)

    def norms(self, members: list[ir.Value]) -> Tile:
        return self.operands(members, self.features, self.formula.norms)

    def operands(self, members: list[ir.Value], first: ir.Value, count: int) -> Tile:
        """Return some features of x, then the same of y, for each place in the tile."""
        builder, parts = self.builder, self.formula.parts
        xs = [self.panel.vectors(self.lanes, builder.add(first, INDEX(f))) for f in range(count)]
        column = builder.mul(first, INDEX(parts))
        columns = [builder.add(column, INDEX(part)) for part in range(count * parts)]
        ys = [[self.members.broadcast(self.lanes, j, c) for c in columns] for j in members]
        return [(*(x[v] for x in xs), *y) for y in ys for v in range(PANEL_VECTORS)]


def _dot(values: Sequence[Vector], weights: Sequence[Vector]) -> Vector:
    return reduce(add, (value * weight for value, weight in zip(values, weights, strict=True)))
