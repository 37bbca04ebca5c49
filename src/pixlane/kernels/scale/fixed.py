"""Weights as integers: what a table allows, and the words that the integer passes read."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...simd.kinds import F64, I32, I64
from ...simd.language import inline, native, op
from ...simd.ops import absolute, at, cast, ceil, highest_lane, minimum, rounded_down, select, splat
from ...simd.records import Block, invoke, read
from ...simd.values import Vec
from .columns import LANES, column_of, rows_from, store_column
from .weights import Table

# How the weights a and b of two taps fill their two 32-bit words. h and l are their high and low parts.
WORDS = 0  # int16 a b, and a word that is not used
SPLIT_WORDS = 1  # int16 ah bh, al bl
SPLIT_BYTES = 2  # int8 -ah -bh -ah -bh, al bl al bl; negated since -128 fits and 128 does not
DOUBLED = 3  # int16 a a, b b
PILLOW_BITS = 22
# High parts may round down or up a little more than is fair. The best of these often gains the low parts a bit.
LEANS = (0, 1 / 3, -1 / 3)


class Profile(NamedTuple):
    """What a table allows. Each field is a byte, and many tables have the same."""

    gain: int  # the largest sum of an output's magnitudes, in 32nds and rounded up
    is_below_one: int  # every weight
    word_bits: int  # fraction bits at which weights fit int16
    torch_bits: int  # the same, by torch's rule
    high_bits: int  # and those of the two parts, for SPLIT_BYTES
    low_bits: int


class _Extremes(NamedTuple):
    """Of a table, over all its outputs."""

    peak: Any  # magnitude of a weight
    pair_peak: Any  # sum of the positive weights of two neighbouring taps
    gain: Any  # sum of magnitudes


@op
def rounded(values: Vec) -> Any:
    """Halves go up."""
    return rounded_down(values + 0.5)


@op
def highest_of(vectors: _Extremes) -> _Extremes:
    return _Extremes(*map(highest_lane, vectors))


@inline
def extremes_of(weights: Any, outputs: int, taps: int, outside: Any) -> Any:
    peak = pair_peak = most_gain = splat(0, F64, LANES)
    for first in range(0, outputs, LANES):
        rows = rows_from(first, outputs)
        gain, before = abs(column_of(outside, rows, 1)), splat(0, F64, LANES)
        for k in range(taps):
            weight = column_of(weights + k, rows, taps)
            gain, peak = gain + abs(weight), max(peak, abs(weight))
            pair_peak, before = max(pair_peak, before + max(weight, 0)), max(weight, 0)
        most_gain = max(most_gain, gain)
    return highest_of(_Extremes(peak, pair_peak, most_gain))


@op
def after_tap(trials: Any, scaled: Vec) -> Any:
    """For each of the LEANS: what rounding leaves of the running sum, and the residue so far."""
    lefts = [scaled - rounded(scaled + lean) for lean in LEANS]
    return tuple((now, residue + absolute(now - left)) for now, (left, residue) in zip(lefts, trials, strict=True))


@op
def least_of(trials: Any) -> Any:
    residues = [residue + absolute(left) for left, residue in trials]
    best, least = splat(LEANS[0], F64, LANES), residues[0]
    for lean, residue in zip(LEANS[1:], residues[1:], strict=True):
        best, least = select(residue < least, lean, best), minimum(residue, least)
    return best, least


@inline
def best_lean(weights: Any, rows: Any, taps: int, bits: int) -> Any:
    """Which lean leaves each output the least residue, and that: the low parts' magnitudes, in units of a high one."""
    total = zero = splat(0, F64, LANES)
    trials = (zero, zero), (zero, zero), (zero, zero)
    for k in range(taps):
        total += column_of(weights + k, rows, taps)
        trials = after_tap(trials, total * (1 << bits))
    return least_of(trials)


@inline
def most_bits(size: float, spare: float, limit: int, bits: int) -> int:
    """The most fraction bits, up to `bits`, at which `size` plus `spare` stays below the limit."""
    while size * (1 << bits) + spare >= limit and bits:
        bits -= 1
    return bits


@inline
def split_bits(most: _Extremes, weights: Any, outputs: int, taps: int) -> tuple[int, int]:
    """For weights as two int8, each with int16 sums.

    High parts: a pair of them times 255 must fit int16. Their sum may wrap, as the result will fit.
    Low parts: they add up to 0, and the positive ones times 255 must fit, so their magnitudes to 256.
    Each weight's own rounding adds up to 1.
    """
    high = 7 if most.gain < 1 + 1e-6 or most.pair_peak * 128 <= 126 else 6
    residue = splat(0, F64, LANES)
    for first in range(0, outputs, LANES):
        _, least = best_lean(weights, rows_from(first, outputs), taps, high)
        residue = max(residue, least)
    return high, most_bits(highest_lane(residue), taps + 1.0, 256, 7 if taps <= 2 else 6)


@op
def as_bytes(profile: Profile) -> Any:
    return sum(field << 8 * index for index, field in enumerate(profile))


@native
def profiler() -> Callable[..., int]:
    def measure(weights: int, outputs: int, taps: int, outside: int) -> Any:
        most = extremes_of(at(weights, F64), outputs, taps, at(outside, F64))
        gain, (high, low) = ceil(min(most.gain * 32 - 1e-5, 255)), split_bits(most, at(weights, F64), outputs, taps)
        words, torch = most_bits(most.peak, 1.0, 1 << 15, 21), most_bits(most.peak, 0.5, 1 << 15, PILLOW_BITS)
        return as_bytes(Profile(gain, int(gain == 32 or most.peak < 0.999), words, torch, high, low))

    return measure


@lru_cache(1024)
def _from_bytes(word: int) -> Profile:
    return Profile(*word.to_bytes(len(Profile._fields), "little"))


def profile_of(table: Table) -> Profile:
    return _from_bytes(invoke(profiler(), table.weights, len(table.first), table.taps, table.outside))


class Encoding(NamedTuple):
    """Weights become whole multiples of 2**-bits, of which the last `low_bits` are the low part."""

    packing: int
    bits: int
    low_bits: int = 0
    peer_bits: int = 0  # if set, each weight is rounded by itself to this many bits, as the peers do
    sign: int = 1


@inline
def rounded_step(before: Vec, weight: Vec, bits: int, lean: Any) -> Any:
    return cast(rounded((before + weight) * (1 << bits) + lean), I32) - cast(rounded(before * (1 << bits) + lean), I32)


@inline
def next_weight(how: Encoding, weight: Vec, before: Vec, lean: Vec) -> tuple[Vec, Vec]:
    """A weight as a whole number, and its high part. `before` is the sum of the weights before it.

    Rounding the running sum makes the weights add up exactly, and neighbours' errors cancel.
    """
    if how.peer_bits:  # their halves go away from zero
        scaled = weight * (1 << how.peer_bits)
        whole = cast(select(scaled >= 0, scaled + 0.5, scaled - 0.5), I32) << how.bits - how.peer_bits
        return whole, whole + (1 << how.low_bits >> 1) >> how.low_bits
    # The high part is not rounded from the whole number: `split_bits` has bounded the low parts that this one leaves.
    return rounded_step(before, weight, how.bits, 0), rounded_step(before, weight, how.bits - how.low_bits, lean)


@inline
def word_of(a: Vec, b: Vec, bits: int) -> Any:
    """Two int16, or two int8 twice."""
    pair = a & (1 << bits) - 1 | (b & (1 << bits) - 1) << bits
    return pair if bits == 16 else pair * 0x10001


@inline
def words_of(how: Encoding, a: Vec, a_high: Vec, b: Vec, b_high: Vec) -> Any:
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
    def encode(encoding: int, weights: int, outputs: int, taps: int, words: int, sums: int) -> int:
        """Returns the largest sum of the magnitudes of an output's errors, in sixteenths of the last bit."""
        how, worst = read(Encoding, encoding), splat(0, F64, LANES)
        for output in range(0, outputs, LANES):
            rows, whole = rows_from(output, outputs), splat(0, I32, LANES)
            total = error = lean = zero = splat(0, F64, LANES)
            if how.packing == SPLIT_BYTES:
                lean, _ = best_lean(at(weights, F64), rows, taps, how.bits - how.low_bits)
            for k in range(0, taps, 2):
                first = column_of(at(weights, F64) + k, rows, taps)
                second = column_of(at(weights, F64) + k + 1, rows, taps) if k + 1 < taps else zero
                a, a_high = next_weight(how, first, total, lean)
                b, b_high = next_weight(how, second, total + first, lean)
                if how.peer_bits and how.packing == SPLIT_BYTES:  # two halves must not both round up
                    b_high = (1 << how.bits - how.low_bits) - a_high
                error += abs(cast(a, F64) - first * (1 << how.bits)) + abs(cast(b, F64) - second * (1 << how.bits))
                store_column(at(words + 4 * k, I64), rows, taps + 1 >> 1, words_of(how, a, a_high, b, b_high))
                total, whole = total + first + second, whole + a + b
            if sums:
                store_column(at(sums, I32), rows, 1, whole)
            worst = max(worst, error + 1)
        return int(16 * highest_lane(worst)) + 1

    return encode


_packed = lru_cache(1024)(Block)


def encoded(table: Table, encoding: Encoding, sums: np.ndarray | int = 0) -> tuple[np.ndarray, float]:
    """The words [output, tap], and a bound on the error for inputs in 0..1. `sums` gets each output's, as int32."""
    outputs, taps = table.weights.shape
    words = np.empty((outputs, taps + 1 & -2), I32.dtype)
    error = invoke(encoder(), _packed(encoding), table.weights, outputs, taps, words, sums)
    return words, error / (32 << encoding.bits)
