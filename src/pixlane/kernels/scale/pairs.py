"""The horizontal pass for a few taps an output, which lookups fetch two at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import remembered
from ...simd.isa import convert, dot_byte_pairs, multiply_add
from ...simd.kinds import F16, I8, I16, I32, U32, Kind
from ...simd.language import inline, native, op
from ...simd.ops import at, load_constant
from ...simd.records import Address, Block, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import WINDOW, ZERO, Lookups, covering, gather, lookup_stage, plan_program
from ..rows.stage import GROUP, Stage
from .arithmetic import Form, Pass
from .blend import as_unsigned, join_bytes, taps_for
from .weights import Table

LOW_BITS = 7  # two taps always leave room for this many


def _both_taps(picked: Vec, more: Vec, kind: Kind) -> tuple[Vec, Vec]:
    """The first and the second taps as floats. Of int16, the first comes out 2**16 times too large.

    16-bit integers    picked = a0 b0 a1 b1 ...
    float16            picked = a0 a1 ... b0 b1 ...
    wider floats       picked = a0 a1 ...    more = b0 b1 ...
    """
    if picked.kind is F16:
        halves = picked.pieces(VECTOR // 2)
        return convert(joined(halves[0::2]), kind), convert(joined(halves[1::2]), kind)
    if picked.kind.is_float:
        return picked, more
    both = picked.view(I32 if picked.kind is I16 else U32)
    return (both << 16 if picked.kind is I16 else both & 0xFFFF).view(I32).to(kind), (both >> 16).view(I32).to(kind)


class _Weighing(NamedTuple):
    weights: Address  # [vector, pair, 2, lane]: the first and the second taps', or the high and the low parts of both
    pairs: int
    high_shift: int
    fraction_bits: int
    bias: int


def _weights(how: _Weighing, kind: Kind, slot: Any, which: int) -> Vec:
    lanes = VECTOR // kind.size
    return joined([load_constant(at(how.weights, kind) + (2 * slot + which) * lanes, lanes)] * GROUP)


@op
def weigh_floats(form: Form, picked: Vec, more: Vec, how: _Weighing, slot: Any) -> Any:
    left, right = _both_taps(picked.view(form.src), more.view(form.src), form.sums)
    one, two = (_weights(how, form.sums, slot, tap) for tap in (0, 1))
    return convert(multiply_add(right, two, multiply_add(left, one, 0)), form.dst)


@op
def weigh_bytes(form: Form, picked: Vec, how: _Weighing, slot: Any, part: int) -> Any:
    return dot_byte_pairs(as_unsigned(picked.view(form.src)), _weights(how, I8, slot, part))


@native
def pairs(form: Form, is_single: bool) -> Callable[..., None]:
    """Only bytes can have more than a single pair."""
    lookups, join = 2 if form.src.size > 2 else 1, op(join_bytes)

    @inline
    def from_floats(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int) -> Any:
        picked = gather(rows, plan, rounds, vector * lookups)
        more = gather(rows, plan, rounds, vector * 2 + 1) if lookups == 2 else picked
        return weigh_floats(form, picked, more, read(_Weighing, plan.extra), vector)

    @inline
    def from_bytes(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int) -> Any:
        how = read(_Weighing, plan.extra)
        first = vector if is_single else vector * how.pairs
        picked = gather(rows, plan, rounds, first)
        high, low = weigh_bytes(form, picked, how, first, 0), weigh_bytes(form, picked, how, first, 1)
        if is_single:
            return join(form, high, low, LOW_BITS)
        for slot in range(first + 1, first + how.pairs):
            picked = gather(rows, plan, rounds, slot)
            high = high + weigh_bytes(form, picked, how, slot, 0)
            low = low + weigh_bytes(form, picked, how, slot, 1)
        return join(form, high << how.high_shift, low, how.fraction_bits) + how.bias

    return lookup_stage(VECTOR // form.sums.size, from_floats if form.sums.is_float else from_bytes)


class _Places(NamedTuple):
    """The part of a stage's tables that the weights do not change. Taps are numbered through, two to a pair."""

    output: np.ndarray  # the pixel that each byte is looked up for
    within: np.ndarray  # that byte's offset from the pixel's first tap
    tap: np.ndarray  # of that byte
    weight: np.ndarray  # the tap of each weight
    nbytes: int


@remembered
def _places(outputs: int, channels: int, taps: int, kind: Kind, lanes: int) -> _Places:
    padded, itemsize = taps + taps % 2, kind.size
    pixel, channel = np.divmod(covering(outputs * channels, lanes)[:, None, None, :, None], channels)
    step = np.arange(padded).reshape(-1, 2, 1, 1)  # [vector, pair, tap, lane, byte]
    within = (np.minimum(step, taps - 1) * channels + channel) * itemsize + np.arange(itemsize)
    tap = pixel * padded + step
    order = (0, 1, 2, 3, 4) if kind.is_float else (0, 1, 3, 2, 4)
    by_byte = [each.transpose(order).ravel() for each in np.broadcast_arrays(pixel, within, tap)]
    return _Places(by_byte[0], by_byte[1], by_byte[2], tap.ravel(), 4 * by_byte[0].nbytes)


def pairs_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    """The horizontal pass over a dense row of `pixels`."""
    form, outputs, lanes = how.form, len(table.first), VECTOR // how.form.sums.size
    places = _places(outputs, channels, table.taps, form.src, lanes)
    pixel_bytes = channels * form.src.size
    taps, count = taps_for(table, how), (table.taps + 1) // 2
    offsets = np.multiply(table.first, pixel_bytes, dtype=np.int64).take(places.output) + places.within
    if form.sums.is_float:
        weights = taps.weights * np.array([2.0**-16 if form.src is I16 else 1, table.taps - 1], taps.weights.dtype)
        offsets[(weights == 0).take(places.tap)] = ZERO
    else:
        weights = taps.weights.astype(np.int16)  # each word holds its two bytes twice
    rounding = taps.low_bits - taps.fraction_bits, taps.fraction_bits, int(taps.bias[0]) * (count > 1)
    weighing = Block(_Weighing(weights.take(places.weight), count, *rounding))
    reads, width = max(pixels * pixel_bytes, WINDOW), max(outputs * channels, lanes)
    lookups = Block(Lookups(*plan_program(offsets, (0, reads)), width, weighing))
    return Stage(pairs(form, count == 1).address, lookups, reads, width * form.dst.size)
