"""The arithmetic of a pass: its weights as its loops read them, and how a sum starts, grows and is rounded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...simd.isa import (
    accumulate_rows,
    convert,
    multiply_add,
    multiply_high,
    multiply_high_rounded,
    narrow_sums,
    ordered_sums,
    raised_where,
    round_to_int,
    saturate,
    splat_doubled,
)
from ...simd.kinds import F32, I8, I16, I32, I64, U8
from ...simd.language import inline, op
from ...simd.ops import all_lanes, at, load_constant, splat, when
from ...simd.records import Address, Int32s
from ...simd.values import Ptr, Vec, as_value, joined
from ..quantization.convert import as_codes
from .arithmetic import BLOCK_TAPS, Form, Pass
from .fixed import encoded
from .weights import Table


class Taps(NamedTuple):
    first: Int32s
    length: int
    weights: Address  # [output, tap]: floats, or the words that `fixed.py` describes
    stride: int  # weights for each output
    bias: Address  # [output]: what is added to its sum, in the type of the weights
    fraction_bits: int
    low_bits: int
    zero_point: int


def _unit(how: Pass) -> float:
    """Of an integer bias. In int16 it joins sums that have lost bits: those of the low parts, or 15 of each product."""
    return 2.0 ** (how.encoding.bits - (0 if how.form.sums is I32 else how.fraction_bits if how.form.split else 15))


@Remembered
def _plain_bias(how: Pass, outputs: int) -> np.ndarray:
    """The bias of outputs that take nothing from a constant border."""
    form, half = how.form, 1 << how.fraction_bits >> 1
    if form.sums.is_float:
        with np.errstate(over="ignore"):
            return np.full(outputs, how.offset + 0.0, form.sums.dtype)
    rounding = {(I32, "up"): half, (I16, "even"): half - 1}.get((form.sums, form.rounding), 0)
    return np.full(outputs, round(how.offset * _unit(how)) + rounding, np.int32)


def taps_for(table: Table, how: Pass) -> Taps:
    kind, encoding, outputs = how.form.sums, how.encoding, len(table.first)
    bias = _plain_bias(how, outputs if how.constant else 1 << outputs.bit_length())  # which many sizes then share
    if kind.is_float:
        with np.errstate(over="ignore", invalid="ignore"):
            weights = (table.weights * how.gain).astype(kind.dtype)
            if how.constant:  # which may be NaN
                shares = np.where(table.outside, table.outside * how.constant * how.gain, 0)
                bias = (shares + how.offset).astype(kind.dtype)
    elif how.constant:
        weights, _ = encoded(table, encoding, sums := np.empty_like(bias))
        shares = np.where(table.outside, 1 - sums / (1 << encoding.bits), 0) * how.constant * _unit(how)
        bias = (bias + np.rint(shares).astype(np.int64)).astype(np.int32)  # it may wrap; the sum will fit
    else:
        weights, _ = encoded(table, encoding)
    bits = how.fraction_bits, encoding.low_bits
    return Taps(table.first, table.taps, weights, weights.shape[1], bias, *bits, how.zero_point)


def as_unsigned(pixels: Vec) -> Vec:
    return (pixels ^ -128).view(U8) if pixels.kind is I8 else pixels


def join_bytes(form: Form, high: Vec, low: Vec, fraction_bits: Any) -> Any:
    """The sums of split int8 weights as one. `high` is negated, and already has the output's scale."""
    fraction = low >> fraction_bits if form.rounding == "down" else multiply_high_rounded(low, 1 << 15 >> fraction_bits)
    return fraction - high


def _bias(form: Form, taps: Taps, output: Vec, lanes: int) -> Any:
    return splat(load_constant(at(taps.bias, form.sums if form.sums.is_float else I32) + output, 0), form.sums, lanes)


@op
def start(form: Form, taps: Taps, output: Vec, lines: tuple[Vec, ...], lanes: int) -> Any:
    """A vector of sums for each line."""
    if form.split or form.rounding == "down" or form.zero is not None:
        return (splat(0, form.sums, lanes * (1 + form.split)),) * len(lines)
    return (_bias(form, taps, output, lanes),) * len(lines)


def _add_floats(form: Form, sums: tuple[Vec, ...], weight: Ptr, addresses: list[Vec], is_plain: Any) -> Any:
    def added() -> tuple[Vec, ...]:
        values = (convert(at(address, form.src).load(sums[0].lanes), form.sums) for address in addresses)
        return tuple(
            multiply_add(value, load_constant(weight, 0), old) for value, old in zip(values, sums, strict=True)
        )

    # 0 * NaN is NaN, so a tap without weight must not be read.
    return when(has_weight(weight) | is_plain, added, sums) if form.src.is_float else added()


def add_short(form: Form, sums: Vec, row: Vec, weight: Vec) -> Vec:
    """One tap of a sum that is int16 throughout."""
    product: Vec = (multiply_high if form.rounding == "down" else multiply_high_rounded)(row, weight)
    # Only OpenCV's weights are not negated. Sums without a bias stay negated until they are rounded.
    return sums - product if form.rounding == "even" and form.zero is None else sums + product


def _add_integers(form: Form, sums: Vec, weights: Ptr, addresses: list[Vec]) -> Vec:
    lanes = sums.lanes // (1 + form.split)
    rows = [as_unsigned(at(address, form.src).load(lanes)) for address in addresses]
    if form.sums is form.src:
        for k, row in enumerate(rows):
            sums = add_short(form, sums, row, splat_doubled(weights + k, lanes))
        return sums
    halves = sums.pieces(lanes * form.sums.size)
    for k in range(0, len(rows), 2):  # an odd last tap pairs with itself, at weight 0
        a, b = rows[k], rows[min(k + 1, len(rows) - 1)]
        halves = [accumulate_rows(half, a, b, weights + k + index) for index, half in enumerate(halves)]
    return joined(halves)


@op
def add_taps(
    form: Form, sums: Any, weights: Ptr, lines: tuple[Vec, ...], offset: Vec, step: Vec, count: int, is_plain: Any
) -> Any:
    """Add `count` taps to each line's sums. The first has an even number and lies at `offset`."""
    offsets = [offset + step * k for k in range(count)]
    if not form.sums.is_float:
        pairs = zip(sums, lines, strict=True)
        return tuple(_add_integers(form, old, weights, [line + place for place in offsets]) for old, line in pairs)
    for k, place in enumerate(offsets):
        sums = _add_floats(form, sums, weights + k, [line + place for line in lines], is_plain)
    return sums


@op
def finish(form: Form, sums: tuple[Vec, ...], taps: Taps, output: Vec) -> tuple[Vec, ...]:
    return tuple(_finish(form, line, taps, output) for line in sums)


def _round_negated(form: Form, sums: Vec) -> Any:
    """The multiplication rounds halves up, so the ties above an even level move down first.

    Those have the low byte 0xC0. No sum has the high byte 0x7F.
    """
    halves, tie = sums.view(I8), splat(0x7FC0, I16, sums.lanes).view(I8)
    nudged = raised_where(halves == tie, halves)
    levels = saturate(multiply_high_rounded(nudged.view(I16), -(1 << 15 - 7)), I8 if form.zero else U8)
    return levels if levels.kind is form.dst else (levels.view(I8) ^ -128).view(form.dst)


def _finish(form: Form, sums: Vec, taps: Taps, output: Vec) -> Any:
    bits = taps.fraction_bits
    if form.rounding == "rescale":
        return as_codes(sums, taps.zero_point, form.dst)
    if form.sums.is_float:
        return convert(sums, form.dst)
    if form.zero is not None:
        return _round_negated(form, sums)
    if form.split:
        high, low = sums[: sums.lanes // 2], sums[sums.lanes // 2 :]
        bias = _bias(form, taps, output, high.lanes)
        if form.sums is I16:
            return ordered_sums(join_bytes(form, high << taps.low_bits - bits, low, bits) + bias)
        sums = (high << taps.low_bits) + low + bias
    if form.rounding == "down":
        return saturate(multiply_high_rounded(sums, 1 << 15 - 2), U8)
    if form.rounding == "up":
        return narrow_sums(sums >> bits, form.src, form.dst)
    if form.sums is I16:  # the bias brought a tie to one short of the next level; an odd level takes it there
        centred = saturate(sums + (sums >> bits & 1) >> bits, I8)
    else:  # the way through float32 is the shortest that sends ties to even
        centred = narrow_sums(round_to_int(sums.to(F32) * (1.0 / splat(1 << bits, F32, 0))), I16, I8)
    return centred if form.dst is I8 else (centred ^ -128).view(U8)


@op
def is_plain(form: Form, taps: Taps, output: Vec, count: int) -> Any:
    """Whether the output has this many taps, none of which must be skipped."""
    if not form.src.is_float:
        return taps.length == count

    def have_weight() -> tuple[Vec]:
        return (all_lanes(load_constant(at(taps.weights, form.sums) + output * count, count) != 0),)

    return when(taps.length == count, have_weight, (as_value(False),))[0]


@op
def has_weight(tap: Ptr) -> Any:
    """For a tap with an even number. Of integers, the one after it counts too."""
    return load_constant(tap if tap.kind.is_float else at(tap, I64), 0) != 0


@op
def zeros_like(sums: tuple[Vec, ...]) -> Any:
    return tuple(splat(0, line.kind, line.lanes) for line in sums)


@op
def plus(sums: tuple[Vec, ...], more: tuple[Vec, ...]) -> Any:
    return tuple(line + other for line, other in zip(sums, more, strict=True))


def adding(form: Form) -> Callable[..., Any]:
    weight_kind = form.sums if form.sums.is_float else I32

    @inline
    def added(sums: Any, taps: Taps, plain: int, output: int, lines: Any, offset: int, step: int, some: Any) -> Any:
        """`plain` is 0 or a constant for which `is_plain` holds. Then no loop and no test remains.

        Otherwise it adds the taps some[0]..some[1], of which the first has an even number and lies at `offset`.
        """
        weights, (begin, end) = at(taps.weights, weight_kind) + output * taps.stride, some
        if plain == 1:  # an axis that keeps its size
            sums = add_taps(form, sums, weights, lines, offset, step, 1, True)
        elif plain:
            sums = add_taps(form, sums, weights, lines, offset, step, 2, True)
            if plain == 4:
                sums = add_taps(form, sums, weights + 2, lines, offset + 2 * step, step, 2, True)
        else:
            for k in range(begin, end - 1, 2):
                sums = add_taps(form, sums, weights + k, lines, offset, step, 2, False)
                offset = offset + 2 * step
            if end & 1 and has_weight(weights + (end - 1)):  # many outputs need one tap less than the table has
                sums = add_taps(form, sums, weights + (end - 1), lines, offset, step, 1, False)
        return sums

    @inline
    def added_in_blocks(
        sums: Any, taps: Taps, _: int, output: int, lines: Any, offset: int, step: int, some: Any
    ) -> Any:
        begin, end = some
        for k in range(begin, end, BLOCK_TAPS):
            block, place = (k, min(k + BLOCK_TAPS, end)), offset + (k - begin) * step
            sums = plus(sums, added(zeros_like(sums), taps, 0, output, lines, place, step, block))
        return sums

    return added_in_blocks if form.in_blocks else added


def summing(form: Form, lanes: int) -> Callable[..., Any]:
    """The function that makes `lanes` finished elements of one output, for each of some lines."""
    added = adding(form)

    @inline
    def weighted_sum(taps: Taps, plain: int, output: int, lines: tuple[int, ...], offset: int, step: int) -> Any:
        sums = added(
            start(form, taps, output, lines, lanes), taps, plain, output, lines, offset, step, (0, taps.length)
        )
        return finish(form, sums, taps, output)

    return weighted_sum
