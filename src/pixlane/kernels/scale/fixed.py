"""Weights as integers: what a table allows, and the words that the integer passes read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...simd.kinds import F64
from ...simd.language import inline, native
from ...simd.ops import at, floor
from ...simd.records import Block, Float64s, Int32s, invoke, read
from .weights import Table

# How the weights a and b of two taps fill their two 32-bit words. h and l are their high and low parts.
WORDS = 0  # int16 a b, and a word that is not used
SPLIT_WORDS = 1  # int16 ah bh, al bl
SPLIT_BYTES = 2  # int8 -ah -bh -ah -bh, al bl al bl; negated since -128 fits and 128 does not
DOUBLED = 3  # int16 a a, b b


class Profile(NamedTuple):
    """The extremes of a table, over all its outputs."""

    taps: int
    peak: float  # magnitude of a weight
    pair_peak: float  # sum of the positive weights of two neighbouring taps
    gain: float  # sum of magnitudes
    residue_6: float  # sum of magnitudes of what rounding to 6 bits leaves, in units of the last bit
    residue_7: float


@inline
def nearest(value: float) -> int:
    """Halves go away from zero."""
    return int(value + 0.5 if value >= 0 else value - 0.5)


@native
def profiler() -> Callable[..., None]:
    def measure(address: int, outputs: int, taps: int, outside: int, result: int) -> None:
        weights, extremes = at(address, F64), at(result, F64)
        peak = pair_peak = 0.0
        for i in range(outputs):
            gain = abs(at(outside, F64)[i])
            total = before = left_6 = left_7 = residue_6 = residue_7 = 0.0
            for k in range(taps):
                weight = weights[i * taps + k]
                total, gain, peak = total + weight, gain + abs(weight), max(peak, abs(weight))
                pair_peak, before = max(pair_peak, before + max(weight, 0)), max(weight, 0)
                now_6 = total * 64 - floor(total * 64 + 0.5)
                now_7 = total * 128 - floor(total * 128 + 0.5)
                residue_6, residue_7 = residue_6 + abs(now_6 - left_6), residue_7 + abs(now_7 - left_7)
                left_6, left_7 = now_6, now_7
            extremes[2] = max(extremes[2], gain)
            extremes[3] = max(extremes[3], residue_6 + abs(left_6))
            extremes[4] = max(extremes[4], residue_7 + abs(left_7))
        extremes[0], extremes[1] = peak, pair_peak

    return measure


def profile_of(table: Table) -> Profile:
    extremes = np.zeros(5)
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
def next_weight(how: _Request, weight: float, before: float) -> tuple[int, int]:
    """A weight as a whole number, and its high part. `before` is the sum of the weights before it.

    Rounding the running sum makes the weights add up exactly, and neighbours' errors cancel.
    """
    if how.peer_bits:
        whole = nearest(weight * (1 << how.peer_bits)) << how.bits - how.peer_bits
        return whole, whole + (1 << how.low_bits >> 1) >> how.low_bits
    whole, rounding = floor(before * (1 << how.bits) + 0.5), 1 << how.low_bits >> 1
    after = floor((before + weight) * (1 << how.bits) + 0.5)
    return after - whole, (after + rounding >> how.low_bits) - (whole + rounding >> how.low_bits)


@inline
def word_of(a: int, b: int, bits: int) -> int:
    """Two int16, or two int8 twice."""
    pair = a & (1 << bits) - 1 | (b & (1 << bits) - 1) << bits
    return pair if bits == 16 else pair * 0x10001


@native
def encoder() -> Callable[..., int]:
    def encode(address: int) -> int:
        """Returns the largest sum of the magnitudes of an output's errors, in sixteenths of the last bit."""
        how, worst, word = read(_Request, address), 0.0, 0
        for i in range(how.outputs):
            total, error, whole = 0.0, 0.0, 0
            for k in range(0, how.taps, 2):
                first = how.weights[i * how.taps + k]
                second = how.weights[i * how.taps + k + 1] if k + 1 < how.taps else 0.0
                a, a_high = next_weight(how, first, total)
                b, b_high = next_weight(how, second, total + first)
                if how.peer_bits and how.packing == SPLIT_BYTES:  # two halves must not both round up
                    b_high = (1 << how.bits - how.low_bits) - a_high
                error += abs(a - first * (1 << how.bits)) + abs(b - second * (1 << how.bits))
                size, sign = 8 if how.packing == SPLIT_BYTES else 16, how.sign
                if how.packing == DOUBLED:
                    how.words[word] = word_of(sign * a, sign * a, 16)
                    how.words[word + 1] = word_of(sign * b, sign * b, 16)
                else:
                    how.words[word] = word_of(sign * a_high, sign * b_high, size)
                    how.words[word + 1] = word_of(a - (a_high << how.low_bits), b - (b_high << how.low_bits), size)
                total, whole, word = total + first + second, whole + a + b, word + 2
            how.sums[i], worst = whole, max(worst, error + 1)
        return int(16 * worst) + 1

    return encode


def encoded(table: Table, encoding: Encoding) -> tuple[np.ndarray, np.ndarray, float]:
    """The words [output, tap], each output's sum of weights, and a bound on the error for inputs in 0..1."""
    outputs = len(table.first)
    words = np.empty((outputs, table.taps + table.taps % 2), np.int32)
    sums = np.empty(outputs, np.int32)
    request = Block(_Request(table.weights, outputs, table.taps, words, sums, *encoding))
    return words, sums, invoke(encoder(), request) / 32 / (1 << encoding.bits)
