"""Weights as integers: what a table allows, and the words that the integer passes read."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.kinds import F64, I32, I64
from ...simd.language import inline, native, op
from ...simd.ops import at, cast, highest_lane, minimum, select, splat
from ...simd.records import Block, Float64s, Int32s, invoke, read
from ...simd.values import Ptr, Vec, generic, joined
from .weights import Table

# How the weights a and b of two taps fill their two 32-bit words. h and l are their high and low parts.
WORDS = 0  # int16 a b, and a word that is not used
SPLIT_WORDS = 1  # int16 ah bh, al bl
SPLIT_BYTES = 2  # int8 -ah -bh -ah -bh, al bl al bl; negated since -128 fits and 128 does not
DOUBLED = 3  # int16 a a, b b

LANES = 8  # outputs at a time: a data set brings a new table with most of its first images


class Profile(NamedTuple):
    """The extremes of a table, over all its outputs."""

    taps: int
    peak: float  # magnitude of a weight
    pair_peak: float  # sum of the positive weights of two neighbouring taps
    gain: float  # sum of magnitudes
    residue_6: float  # sum of magnitudes of what rounding to 6 bits leaves, in units of the last bit
    residue_7: float


@op
def rows_from(first: Any, count: Any) -> Any:
    """Past `count`, the last output is simply done again."""
    return tuple(minimum(first + lane, count - 1) for lane in range(LANES))


@op
def column_of(start: Ptr, rows: Any, pitch: Any) -> Vec:
    return joined([(start + row * pitch).load(1) for row in rows])


@op
def store_column(start: Ptr, rows: Any, pitch: Any, values: Vec) -> None:
    for lane, row in enumerate(rows):
        (start + row * pitch).store(values.lane(lane))


@op
def rounded(values: Vec) -> Vec:
    """Halves go up."""
    return generic("floor", values + 0.5)


@native
def profiler() -> Callable[..., None]:
    def measure(address: int, outputs: int, taps: int, outside: int, result: int) -> None:
        peak = pair_peak = most_gain = most_6 = most_7 = zero = splat(0, F64, LANES)
        for first in range(0, outputs, LANES):
            rows = rows_from(first, outputs)
            gain = abs(column_of(at(outside, F64), rows, 1))
            total = before = left_6 = left_7 = residue_6 = residue_7 = zero
            for k in range(taps):
                weight = column_of(at(address, F64) + k, rows, taps)
                total, gain, peak = total + weight, gain + abs(weight), max(peak, abs(weight))
                pair_peak, before = max(pair_peak, before + max(weight, 0)), max(weight, 0)
                now_6, now_7 = total * 64 - rounded(total * 64), total * 128 - rounded(total * 128)
                residue_6, residue_7 = residue_6 + abs(now_6 - left_6), residue_7 + abs(now_7 - left_7)
                left_6, left_7 = now_6, now_7
            most_gain = max(most_gain, gain)
            most_6, most_7 = max(most_6, residue_6 + abs(left_6)), max(most_7, residue_7 + abs(left_7))
        store_highest(at(result, F64), (peak, pair_peak, most_gain, most_6, most_7))

    return measure


@op
def store_highest(results: Ptr, vectors: tuple[Vec, ...]) -> None:
    for index, vector in enumerate(vectors):
        results[index] = highest_lane(vector)


def profile_of(table: Table) -> Profile:
    extremes = np.empty(5)
    invoke(profiler(), table.weights, len(table.first), table.taps, table.outside, extremes)
    return Profile(table.taps, *extremes.tolist())


class Encoding(NamedTuple):
    """Weights become whole multiples of 2**-bits, of which the last `low_bits` are the low part."""

    packing: int
    bits: int
    low_bits: int = 0
    peer_bits: int = 0  # if set, each weight is rounded by itself to this many bits, as the peers do
    sign: int = 1


class _Request(NamedTuple):
    weights: Float64s
    outputs: int
    taps: int
    words: Int32s
    sums: Int32s
    packing: int
    bits: int
    low_bits: int
    peer_bits: int
    sign: int


@inline
def next_weight(how: _Request, weight: Vec, before: Vec) -> tuple[Vec, Vec]:
    """A weight as a whole number, and its high part. `before` is the sum of the weights before it.

    Rounding the running sum makes the weights add up exactly, and neighbours' errors cancel.
    """
    half = 1 << how.low_bits >> 1
    if how.peer_bits:  # their halves go away from zero
        scaled = weight * (1 << how.peer_bits)
        whole = cast(select(scaled >= 0, scaled + 0.5, scaled - 0.5), I32) << how.bits - how.peer_bits
        return whole, whole + half >> how.low_bits
    start = cast(rounded(before * (1 << how.bits)), I32)
    end = cast(rounded((before + weight) * (1 << how.bits)), I32)
    return end - start, (end + half >> how.low_bits) - (start + half >> how.low_bits)


@inline
def word_of(a: Vec, b: Vec, bits: int) -> Any:
    """Two int16, or two int8 twice."""
    pair = a & (1 << bits) - 1 | (b & (1 << bits) - 1) << bits
    return pair if bits == 16 else pair * 0x10001


@inline
def words_of(how: _Request, a: Vec, a_high: Vec, b: Vec, b_high: Vec) -> Any:
    """The two words of a pair of taps, as one int64."""
    size, sign = 8 if how.packing == SPLIT_BYTES else 16, how.sign
    if how.packing == DOUBLED:
        one, two = word_of(sign * a, sign * a, 16), word_of(sign * b, sign * b, 16)
    else:
        one = word_of(sign * a_high, sign * b_high, size)
        two = word_of(a - (a_high << how.low_bits), b - (b_high << how.low_bits), size)
    return cast(one, I64) & 0xFFFFFFFF | cast(two, I64) << 32


@native
def encoder() -> Callable[..., int]:
    def encode(address: int) -> int:
        """Returns the largest sum of the magnitudes of an output's errors, in sixteenths of the last bit."""
        how, worst = read(_Request, address), splat(0, F64, LANES)
        for output in range(0, how.outputs, LANES):
            rows, whole = rows_from(output, how.outputs), splat(0, I32, LANES)
            total = error = zero = splat(0, F64, LANES)
            for k in range(0, how.taps, 2):
                first = column_of(how.weights + k, rows, how.taps)
                second = column_of(how.weights + k + 1, rows, how.taps) if k + 1 < how.taps else zero
                a, a_high = next_weight(how, first, total)
                b, b_high = next_weight(how, second, total + first)
                if how.peer_bits and how.packing == SPLIT_BYTES:  # two halves must not both round up
                    b_high = (1 << how.bits - how.low_bits) - a_high
                error += abs(cast(a, F64) - first * (1 << how.bits)) + abs(cast(b, F64) - second * (1 << how.bits))
                store_column(at(how.words + k, I64), rows, how.taps + 1 >> 1, words_of(how, a, a_high, b, b_high))
                total, whole = total + first + second, whole + a + b
            store_column(how.sums, rows, 1, whole)
            worst = max(worst, error + 1)
        return int(16 * highest_lane(worst)) + 1

    return encode


def encoded(table: Table, encoding: Encoding) -> tuple[np.ndarray, np.ndarray, float]:
    """The words [output, tap], each output's sum of weights, and a bound on the error for inputs in 0..1."""
    outputs = len(table.first)
    words = np.empty((outputs, table.taps + table.taps % 2), np.int32)
    sums = np.empty(outputs, np.int32)
    request = Block(_Request(table.weights, outputs, table.taps, words, sums, *encoding))
    return words, sums, invoke(encoder(), request) / 32 / (1 << encoding.bits)
