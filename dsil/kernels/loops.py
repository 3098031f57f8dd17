"""Loops and branches, in generated code, through which a tile of vectors stays in registers."""

from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from dsil.kernels.vector import Vector

INDEX = cgutils.intp_t

Tile = list[tuple[Vector, ...]]
"""The totals of each (member, vector) of a tile, member by member."""
Body = Callable[[ir.Value, Tile], Tile]
"""Takes a loop's index and the tile before that turn, and returns the tile after it."""


def loop(
    builder: ir.IRBuilder, start: ir.Value, stop: ir.Value, stride: int, tile: Tile, body: Body
) -> Tile:
    """Emit a loop that runs at least once."""
    before, top = builder.block, builder.append_basic_block()
    builder.branch(top)
    builder.position_at_end(top)
    index = builder.phi(INDEX)
    carried = _merge(builder, tile, before)
    updated = body(index, carried)
    following = builder.add(index, INDEX(stride))
    index.add_incoming(start, before)
    index.add_incoming(following, builder.block)
    _merge(builder, updated, builder.block, carried)
    after = builder.append_basic_block()
    builder.cbranch(builder.icmp_signed("<", following, stop), top, after)
    builder.position_at_end(after)
    return updated


def loop_if_any(
    builder: ir.IRBuilder, start: ir.Value, stop: ir.Value, stride: int, tile: Tile, body: Body
) -> Tile:
    """Emit a loop whose range may be empty."""
    some = builder.icmp_signed("<", start, stop)
    return _either(builder, some, lambda: loop(builder, start, stop, stride, tile, body), tile.copy)


def in_runs(
    builder: ir.IRBuilder,
    count: ir.Value,
    run: int,
    tile: Tile,
    add_range: Callable[[ir.Value, ir.Value, Tile], Tile],
) -> Tile:
    """Add `count` terms to a tile so that rounding does not grow with their number.

    After each `run` of terms their sum is moved to a total in memory. What that addition loses
    starts the next run, as in Kahan's summation.
    """
    slots = _stack_slots(tile[0][0], sum(map(len, tile)))
    places = [[slots.pop() for _ in totals] for totals in tile]

    def one_run(first: ir.Value, tile: Tile) -> Tile:
        end = builder.add(first, INDEX(run))
        more = builder.icmp_signed("<", end, count)
        tile = add_range(first, builder.select(more, end, count), tile)
        opening = builder.icmp_signed("==", first, INDEX(0))

        def each(move: Callable[[Vector, ir.Value], Vector]) -> Callable[[], Tile]:
            return lambda: [tuple(map(move, *pair)) for pair in zip(tile, places, strict=True)]

        return _either(
            builder,
            more,
            lambda: _either(builder, opening, each(_put), each(_carry)),
            lambda: _either(builder, opening, tile.copy, each(_plus_total)),
        )

    return loop(builder, INDEX(0), count, run, tile, one_run)


def _either(builder: ir.IRBuilder, condition: ir.Value, *branches: Callable[[], Tile]) -> Tile:
    outcomes = []
    with builder.if_else(condition) as arms:
        for arm, branch in zip(arms, branches, strict=True):
            with arm:
                outcomes.append((branch(), builder.block))
    return _merge(builder, *outcomes[1], _merge(builder, *outcomes[0]))


def _merge(builder: ir.IRBuilder, tile: Tile, block: ir.Block, phis: Tile | None = None) -> Tile:
    """Make `tile` the value of some phi nodes when control comes from `block`."""
    phis = phis or [tuple(type(v)(builder, builder.phi(v.value.type)) for v in t) for t in tile]
    for nodes, totals in zip(phis, tile, strict=True):
        for node, total in zip(nodes, totals, strict=True):
            node.value.add_incoming(total.value, block)
    return phis


def _stack_slots(like: Vector, count: int) -> list[ir.Value]:
    """Return memory for some vectors, by an address that the optimiser cannot see through.

    It would keep them in registers otherwise, and spill the innermost loop's instead.
    """
    builder, pointer = like.builder, like.value.type.element.as_pointer()
    first = builder.bitcast(cgutils.alloca_once(builder, like.value.type, count), pointer)
    first = builder.asm(ir.FunctionType(pointer, [pointer]), "", "=r,0", [first], side_effect=False)
    return [builder.gep(first, [INDEX(i * like.lanes)]) for i in range(count)]


def _put(part: Vector, place: ir.Value) -> Vector:
    part.store(place)
    return part.like(0)


def _plus_total(part: Vector, place: ir.Value) -> Vector:
    return part + Vector.load(part.builder, place, part.lanes)


def _carry(part: Vector, place: ir.Value) -> Vector:
    """Add a part to the total in memory, and return what rounding lost."""
    before = Vector.load(part.builder, place, part.lanes)
    (after := before + part).store(place)
    return part - (after - before)
