"""Ops that are the same LLVM IR on every CPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llvmlite import ir

from .kinds import BOOL, I32, I64, U8, Kind
from .language import op
from .values import Ptr, Vec, as_value, builder, call_ir, counted, filled, generic, ir_type, joined, matched

BLOCK = 16  # bytes; x86 shuffles are cheap only within blocks of this size


@op
def at(address: Any, kind: Kind) -> Ptr:
    """A pointer to elements of `kind`, from an address or from another pointer."""
    return Ptr(address.address if isinstance(address, Ptr) else as_value(address), kind)


@op
def address_of(pointer: Ptr) -> Vec:
    return pointer.address


@op
def load(pointer: Ptr, lanes: int) -> Vec:
    return pointer.load(lanes)


@op
def load_constant(pointer: Ptr, lanes: int) -> Vec:
    """A load from a plan's table. Nothing writes there, so it may move out of loops that store."""
    value = pointer.load(lanes)
    value.ir.set_metadata("invariant.load", builder().module.add_metadata([]))
    return value


@op
def store(pointer: Ptr, value: Vec) -> None:
    pointer.store(value)


@op
def stream(pointer: Ptr, value: Vec) -> None:
    """Store straight to memory, at a multiple of the value's size. It pays only where stores fill whole cache lines.

    The next atomic operation makes it visible to other threads.
    """
    stored = builder().store(value.ir, pointer.typed(value.lanes), align=value.lanes * value.kind.size)
    stored.set_metadata("nontemporal", builder().module.add_metadata([ir_type(I32)(1)]))


@op
def splat(value: Any, kind: Kind, lanes: int) -> Vec:
    return filled(value, kind, lanes)


@op
def counted_from(start: Any, step: Any, lanes: int) -> Any:
    """Lane i is start + i * step, as int64."""
    return counted(I64, lanes) * step + start


@op
def select(mask: Any, if_true: Any, if_false: Any) -> Vec:
    mask = as_value(mask)
    a, b = matched(if_true, if_false)
    a, b = (filled(x, x.kind, mask.lanes or x.lanes) for x in (a, b))
    return a.like(builder().select(mask.ir, a.ir, b.ir))


def when(condition: Any, make: Callable[[], tuple[Vec, ...]], otherwise: tuple[Vec, ...]) -> tuple[Vec, ...]:
    """`make() if condition else otherwise`, as a branch within an op."""
    before = builder().block
    with builder().if_then(condition.ir, likely=True):
        made, inside = make(), builder().block
    merged = tuple(value.like(builder().phi(value.ir.type)) for value in otherwise)
    for result, new, old in zip(merged, made, otherwise, strict=True):
        result.ir.add_incoming(new.ir, inside)
        result.ir.add_incoming(old.ir, before)
    return merged


def switched(key: Vec, cases: Mapping[int, Any], make: Callable[[Any], Vec]) -> Vec:
    """What `make` gives for the case that `key` names. A key that names none gets the first."""
    blocks = {number: builder().append_basic_block() for number in cases}
    switch, end, made = builder().switch(key.ir, next(iter(blocks.values()))), builder().append_basic_block(), []
    for number, block in blocks.items():
        switch.add_case(number, block)
        builder().position_at_end(block)
        made.append((value := make(cases[number]), builder().block))
        builder().branch(end)
    builder().position_at_end(end)
    merged = builder().phi(value.ir.type)
    for each, block in made:
        merged.add_incoming(each.ir, block)
    return value.like(merged)


@op
def minimum(a: Any, b: Any) -> Vec:
    """a if a < b else b, so a NaN on either side gives b."""
    a, b = matched(a, b)
    return select(a < b, a, b) if a.kind.is_float else generic("smin" if a.kind.is_signed else "umin", a, b)


@op
def maximum(a: Any, b: Any) -> Vec:
    """a if a > b else b, so a NaN on either side gives b."""
    a, b = matched(a, b)
    return select(a > b, a, b) if a.kind.is_float else generic("smax" if a.kind.is_signed else "umax", a, b)


@op
def clamp(value: Any, low: Any, high: Any) -> Vec:
    """NaN gives `low`."""
    result: Vec = minimum(maximum(value, low), high)
    return result


def folded(value: Vec, combine: Callable[[Vec, Vec], Vec]) -> Vec:
    """All lanes combined into a scalar, half against half."""
    while value.lanes > 1:
        value = combine(value[: value.lanes // 2], value[value.lanes // 2 :])
    return value.lane(0)


@op
def lowest_lane(value: Vec) -> Vec:
    return folded(value, minimum)


@op
def highest_lane(value: Vec) -> Vec:
    return folded(value, maximum)


@op
def any_lane(mask: Vec) -> Vec:
    return Vec(call_ir(f"llvm.vector.reduce.or.v{mask.lanes}i1", ir_type(BOOL), mask.ir), BOOL, 0)


@op
def all_lanes(mask: Vec) -> Vec:
    return Vec(call_ir(f"llvm.vector.reduce.and.v{mask.lanes}i1", ir_type(BOOL), mask.ir), BOOL, 0)


@op
def cast(value: Vec, kind: Kind) -> Vec:
    """As in C: integers wrap and floats truncate."""
    return value.to(kind)


@op
def prefetch(address: Any, size: int = 64) -> None:
    """Start to bring `size` bytes into the L1 cache. It is a hint, not an access: any address will do."""
    reading, keep_close, data = (ir_type(I32)(flag) for flag in (0, 3, 1))
    for line in range(0, size, 64):
        call_ir("llvm.prefetch.p0", ir.VoidType(), at(address + line, U8).typed(), reading, keep_close, data)


@op
def absolute(value: Vec) -> Vec:
    return generic("fabs", value) if value.kind.is_float else maximum(value, -value)


@op
def rounded_down(value: Vec) -> Vec:
    """The whole number at or below each lane, as a float."""
    return generic("floor", value)


@op
def floor(value: Vec) -> Any:
    """The integer at or below a scalar."""
    return rounded_down(value).to(I64)


@op
def ceil(value: Vec) -> Vec:
    """The integer at or above a scalar."""
    return generic("ceil", value).to(I64)


@op
def sin(value: Vec) -> Vec:
    return generic("sin", value)


def zipped(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """Interleave the low halves, and the high halves, of each block.

    a0 a1 a2 a3 | a4 a5 a6 a7      a0 b0 a1 b1 | a4 b4 a5 b5
    b0 b1 b2 b3 | b4 b5 b6 b7  ->  a2 b2 a3 b3 | a6 b6 a7 b7
    """
    block = BLOCK // a.kind.size
    low = [
        start + lane + side for start in range(0, a.lanes, block) for lane in range(block // 2) for side in (0, a.lanes)
    ]
    both = joined([a, b])
    return both[low], both[[lane + block // 2 for lane in low]]


def transposed(rows: Sequence[Vec]) -> Sequence[Vec]:
    """Transpose a square in each block. There are as many rows as a block has lanes."""
    half = len(rows) // 2
    for _ in range(half.bit_length()):
        rows = [row for pair in zip(rows[:half], rows[half:], strict=True) for row in zipped(*pair)]
    return rows


@op
def move_bytes(dst: Any, src: Any, count: Any) -> None:
    """The C library's memmove."""
    pointers = [at(address, U8).typed() for address in (dst, src)]
    flags = as_value(count).ir, filled(False, BOOL, 0).ir
    call_ir("llvm.memmove.p0.p0.i64", ir.VoidType(), *pointers, *flags)
