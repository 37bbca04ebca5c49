"""The passes for two taps an output: bilinear without antialiasing, and any bilinear enlargement."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import convert, dot_byte_pairs, multiply_add, multiply_high, multiply_high_rounded
from ...simd.kinds import F16, I8, I16, I32, I64, U32, Kind
from ...simd.language import native, op
from ...simd.ops import at, load, load_constant, store
from ...simd.records import Address, Block, Int16s, Int32s, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import WINDOW, ZERO, Program, covering, gather, plan_program, scatter
from ..rows.stage import GROUP, Stage, row_group
from .arithmetic import PAIR_BITS, PAIR_MID_BITS, Form, Pass, fixed_weights
from .axes import OpenCvPair
from .blend import as_pixels, as_unsigned, float_weights
from .weights import Table

OPENCV_BITS = 11


class _Pairs(NamedTuple):
    program: Address
    weights: Address  # two vectors for each vector of outputs
    width: int  # elements


def _lanes(form: Form) -> int:
    """Outputs in one step: a vector of int16 or of floats."""
    return VECTOR // (form.sums.size if form.sums.is_float else 2)


def _widen_pairs(pairs: Vec, kind: Kind) -> tuple[Vec, Vec]:
    """The even and the odd lanes of 16-bit elements, as floats."""
    if pairs.kind is F16:
        return convert(pairs[0::2], kind), convert(pairs[1::2], kind)
    both = pairs.view(I32 if pairs.kind.is_signed else U32)
    return (both << 16 >> 16).view(I32).to(kind), (both >> 16).view(I32).to(kind)


@op
def weigh_pairs(form: Form, picked: Vec, more: Vec, weights: Any, vector: Any) -> Any:
    """`picked` holds both taps of each output side by side. Floats have their second taps in `more`."""
    kind = form.sums if form.sums.is_float else I8
    lanes = VECTOR // kind.size
    one, two = (joined([load_constant(at(weights, kind) + (2 * vector + k) * lanes, lanes)] * GROUP) for k in (0, 1))
    taps = picked.view(form.src)
    if form.sums.is_float:
        left, right = _widen_pairs(taps, kind) if form.src.size == 2 else (taps, more.view(form.src))
        return convert(multiply_add(right, two, multiply_add(left, one, 0)), form.dst)
    # A 14-bit weight is 128 * high + low, and the result is the sum over 128. `one` holds -high, since
    # 128 is no int8. Both products fit int16: the highs add up to 128 and the lows to about 0.
    low = dot_byte_pairs(as_unsigned(taps), two)
    fraction = low >> 7 if form.rounding == "down" else multiply_high_rounded(low, 1 << 15 - 7)
    return fraction - dot_byte_pairs(as_unsigned(taps), one)


@native
def pairs_along(form: Form) -> Callable[..., None]:
    lanes, lookups = _lanes(form), 2 if form.src.size > 2 else 1

    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(_Pairs, args)
        program, first = read(Program, plan.program), 0
        while first < count:
            sources, targets = row_group(src, src_pitch, at(rows, I64), first, count, dst, dst_pitch)
            vector = 0
            while vector * lanes < plan.width:
                picked = gather(sources, program, vector * lookups)
                more = gather(sources, program, vector * 2 + 1) if lookups == 2 else picked
                values = weigh_pairs(form, picked, more, plan.weights, vector)
                scatter(targets, min(vector * lanes, plan.width - lanes), values)
                vector += 1
            first += GROUP

    return stage


def fixed_pairs(table: Table, how: Pass) -> np.ndarray:
    if how.form.rounding == "down":
        return np.rint(table.weights * (1 << OPENCV_BITS)) * (1 << PAIR_BITS - OPENCV_BITS)
    return fixed_weights(table.weights, PAIR_BITS, as_peer=False)


def pairs_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    """The horizontal pass over a dense row of `pixels`, by table lookups."""
    form, size, lanes = how.form, how.form.src.size, _lanes(how.form)
    width = len(table.first) * channels
    weights = np.zeros((len(table.first), 2), form.sums.dtype)
    weights[:, : table.taps] = float_weights(table, how)[0] if form.sums.is_float else fixed_pairs(table, how)
    offsets = (table.first[:, None] + np.arange(2)) * (channels * size)
    pixel, channel = np.divmod(covering(width, lanes), channels)
    weights, offsets = weights[pixel], offsets[pixel] + (channel * size)[..., None]  # [vector, lane, tap]
    offsets[weights == 0] = ZERO
    if form.sums.is_float:
        weights = np.ascontiguousarray(weights.transpose(0, 2, 1))
    else:
        high = weights + (63, 64) >> 7  # of two ties, only one may round up
        weights = np.stack([-high, weights - (high << 7)], 1).astype(np.int8)
    reads = max(pixels * channels * size, WINDOW)
    program = plan_program(offsets.transpose(0, 2, 1) if size > 2 else offsets, size, (0, reads))
    args = Block(_Pairs(Block(program), weights, max(width, lanes)))
    return Stage("pairs", pairs_along(form).address, args, reads, max(width, lanes) * form.dst.size)


class _RowPairs(NamedTuple):
    first: Int32s
    taps: Int16s  # [output]: each row's distance from `first`, then each row's weight


def row_pairs_for(table: Table, opencv: tuple[OpenCvPair, int] | None) -> Block:
    """`opencv` is the axis and its first output. OpenCV rounds both taps even where they meet at an edge."""
    taps = np.zeros((len(table.first), 4), np.int16)
    if opencv:
        axis, start = opencv
        inputs, weights = (values[start : start + len(taps)] for values in axis.taps())
        taps[:, :2] = inputs.clip(0, axis.n - 1) - inputs[:, :1].clip(0, max(axis.n - table.taps, 0))
        taps[:, 2:] = np.rint(weights * (1 << OPENCV_BITS))
    elif table.taps == 2:
        taps[:, 1], taps[:, 3] = 1, -np.rint(table.weights[:, 1] * (1 << 15))  # -32768 fits; 32768 does not
    return Block(_RowPairs(table.first, taps))


@op
def weigh_rows(form: Form, a: Vec, b: Vec, taps: Any) -> Vec:
    weight_a, weight_b = load_constant(taps + 2, 0), load_constant(taps + 3, 0)
    if form.rounding == "down":
        return as_pixels(multiply_high_rounded(multiply_high(a, weight_a) + multiply_high(b, weight_b), 1 << 15 - 2), form)
    value = a + multiply_high_rounded(a - b, weight_b)
    is_even = ~(value >> PAIR_MID_BITS) & 1  # taking it off sends a tie down instead of up
    return as_pixels(multiply_high_rounded(value - is_even, 1 << 15 - PAIR_MID_BITS), form)


@native
def pairs_across(form: Form) -> Callable[..., None]:
    """As `blend`, for 8-bit images, but all in int16."""
    lanes, kind = form.lanes, form.dst

    def entry(args: int, begin: int, end: int, src: int, src_step: int, dst: int, dst_step: int, width: int) -> None:
        plan = read(_RowPairs, args)
        while begin < end:
            taps, x = plan.taps + 4 * begin, 0
            a = at(src + (plan.first[begin] + taps[0]) * src_step, I16)
            b = at(src + (plan.first[begin] + taps[1]) * src_step, I16)
            while x < width:
                x = min(x, width - lanes)
                store(at(dst, kind) + x, weigh_rows(form, load(a + x, lanes), load(b + x, lanes), taps))
                x += lanes
            begin, dst = begin + 1, dst + dst_step

    return entry
