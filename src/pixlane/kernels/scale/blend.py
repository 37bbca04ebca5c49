"""The pass across lines: each output line is a weighted sum of input lines.

A line is a row in the vertical pass. In the horizontal pass it is a pixel of many channels, or
a pixel of many rows after a transposition.

    blend(taps, begin, end, src, src_step, dst, dst_step, width)

writes outputs begin..end from `dst` on. Lines have `width` elements, at least the form's `lanes`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import accumulate_rows, convert, multiply_add, narrow_sums, round_to_int, saturate
from ...simd.kinds import F32, I8, I16, I32, U8, unsigned
from ...simd.language import inline, native, op
from ...simd.ops import at, clamp, load_constant, select, splat, store
from ...simd.records import Address, Block, Int32s, read
from ...simd.values import Ptr, Vec, joined
from .arithmetic import Form, Pass, fixed_weights
from .weights import Table

_ZEROS = np.zeros(256, np.uint8)
SPLIT_BITS = 8  # in the low half of a split weight


class Taps(NamedTuple):
    first: Int32s
    count: int
    weights: Address  # [output, tap]; split weights are [output, pair of taps, half, tap]
    stride: int  # weights for each output
    bias: Address  # [output]: where its sum starts
    zeros: Address  # a line for taps without weight to read, since 0 * NaN is NaN
    shift: int
    scale: float  # 2**-shift
    zero_point: int


def float_weights(table: Table, how: Pass) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the biases."""
    bias = np.zeros(len(table.first))
    np.multiply(table.outside, how.constant, out=bias, where=table.outside != 0)  # the constant may be NaN
    dtype = how.form.sums.dtype
    with np.errstate(over="ignore"):
        return (table.weights * how.gain).astype(dtype) + 0, ((bias - how.zero_point) * how.gain).astype(dtype)


def taps_for(table: Table, how: Pass, fixed: np.ndarray | None = None) -> Block:
    """`fixed` replaces the table's weights with ready integers."""
    if how.form.sums.is_float:
        weights, bias = float_weights(table, how)
    else:
        weights = np.zeros((len(table.first), table.taps + table.taps % 2), np.int32)
        weights[:, : table.taps] = fixed_weights(table.weights, how.bits, how.as_peer) if fixed is None else fixed
        bias = np.full(len(weights), 1 << how.shift - 1 if how.form.rounding == "up" else 0, np.int32)
        if how.constant:
            bias += np.where(table.outside != 0, (1 << how.bits) - weights.sum(1), 0) * int(how.constant)
        if how.form.split:
            pairs = weights.reshape(len(weights), -1, 1, 2)
            weights = np.concatenate([pairs >> SPLIT_BITS, pairs & (1 << SPLIT_BITS) - 1], 2)
        weights = weights.astype(np.int16)
    stride, scale = weights.size // len(weights), 2.0**-how.shift
    return Block(Taps(table.first, table.taps, weights, stride, bias, _ZEROS, how.shift, scale, how.out_zero_point))


def as_unsigned(pixels: Vec) -> Vec:
    return (pixels ^ -128).view(U8) if pixels.kind is I8 else pixels


def as_pixels(values: Vec, form: Form) -> Vec:
    """int16 saturated to the form's output, undoing `as_unsigned`."""
    if form.dst is I16:
        return values
    pixels: Vec = saturate(values, U8)
    return pixels.view(I8) ^ -128 if form.dst is I8 else pixels


@op
def start(form: Form, taps: Taps, output: Vec) -> Vec:
    bias: Vec = splat(load_constant(at(taps.bias, form.sums) + output, 0), form.sums, form.lanes)
    return joined([splat(0, I32, form.lanes), bias]) if form.split else bias


@op
def add_taps(form: Form, sums: Vec, taps: Taps, weights: Ptr, line: Vec, step: Vec, k: Any, count: int) -> Vec:
    """Add `count` lines, from number k on."""
    lines = [line + step * (k + offset) for offset in range(count)]
    if form.sums.is_float:
        for offset, address in enumerate(lines):
            weight = weights + (k + offset)
            if form.src.is_float:
                address = select(load_constant(at(weight, unsigned(form.sums.size)), 0) == 0, taps.zeros, address)
            sums = multiply_add(convert(at(address, form.src).load(form.lanes), form.sums), load_constant(weight, 0), sums)
        return sums
    rows = [as_unsigned(at(address, form.src).load(form.lanes)).to(I16) for address in lines]
    halves = sums.pieces(4 * form.lanes)
    for offset in range(0, count, 2):  # an odd last line pairs with itself, at weight 0
        a, b, pair = rows[offset], rows[min(offset + 1, count - 1)], weights + (k + offset) * len(halves)
        halves = [accumulate_rows(half, a, b, pair + 2 * index) for index, half in enumerate(halves)]
    return joined(halves)


@op
def finish(form: Form, sums: Vec, taps: Taps) -> Any:
    if form.rounding == "rescale":
        return saturate(round_to_int(clamp(sums, -(2.0**20), 2.0**20)) + taps.zero_point, form.dst)
    if form.sums.is_float:
        return convert(sums, form.dst)
    if form.split:
        high, low = sums.pieces(4 * form.lanes)
        sums = (high << SPLIT_BITS) + low
    # The way through float32 is the shortest that sends ties to even.
    rounded = round_to_int(sums.to(F32) * taps.scale) if form.rounding == "even" else sums >> taps.shift
    return as_pixels(narrow_sums(rounded), form)


@native
def blend(form: Form) -> Callable[..., None]:
    lanes, src_size, dst_kind = form.lanes, form.src.size, form.dst
    weight_kind = form.sums if form.sums.is_float else I16

    @inline
    def blend_lines(
        taps: Taps, count: int, begin: int, end: int, src: int, src_step: int, dst: int, dst_step: int, width: int
    ) -> None:
        while begin < end:
            lines, weights = src + taps.first[begin] * src_step, at(taps.weights, weight_kind) + begin * taps.stride
            x = 0
            while x < width:
                x = min(x, width - lanes)
                sums, line, k = start(form, taps, begin), lines + x * src_size, 0
                while k + 4 <= count:
                    sums, k = add_taps(form, sums, taps, weights, line, src_step, k, 4), k + 4
                if count & 2:
                    sums = add_taps(form, sums, taps, weights, line, src_step, count & -4, 2)
                if count & 1:
                    sums = add_taps(form, sums, taps, weights, line, src_step, count - 1, 1)
                store(at(dst, dst_kind) + x, finish(form, sums, taps))
                x += lanes
            begin, dst = begin + 1, dst + dst_step

    def entry(args: int, begin: int, end: int, src: int, src_step: int, dst: int, dst_step: int, width: int) -> None:
        taps = read(Taps, args)
        # With a constant count the tap loop disappears and the weights stay in registers.
        if taps.count == 2:
            blend_lines(taps, 2, begin, end, src, src_step, dst, dst_step, width)
        elif taps.count == 4:
            blend_lines(taps, 4, begin, end, src, src_step, dst, dst_step, width)
        else:
            blend_lines(taps, taps.count, begin, end, src, src_step, dst, dst_step, width)

    return entry
