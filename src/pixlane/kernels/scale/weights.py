"""Resize as data: along one axis, each output is a weighted sum of consecutive inputs."""

from collections.abc import Callable
from math import pi
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...simd.isa import convert
from ...simd.kinds import F32, F64, I32, I64
from ...simd.language import inline, native
from ...simd.ops import at, ceil, clamp, floor, sin
from ...simd.records import Block, invoke, read

TRIANGLE, CUBIC, LANCZOS = range(3)
EXCLUDE, REPLICATE, CONSTANT = range(3)


class Table:
    """Output i is sum(weights[i, k] * input[first[i] + k]) + outside[i] * the border's constant.

    `first` never decreases, and no tap lies outside the input.
    """

    def __init__(self, first: np.ndarray, weights: np.ndarray, outside: np.ndarray) -> None:
        self.first, self.weights, self.outside = first, weights, outside
        self.taps: int = weights.shape[1]
        self.nbytes = first.nbytes + weights.nbytes + outside.nbytes

    def part(self, start: int, stop: int) -> tuple["Table", range]:
        """The table of some outputs, and the inputs that it reads, which it counts from 0."""
        first = self.first
        inputs = range(first.item(start), first.item(stop - 1) + self.taps)
        if stop - start == len(first) and not inputs.start:
            return self, inputs
        return Table(first[start:stop] - inputs.start, self.weights[start:stop], self.outside[start:stop]), inputs

    def widened(self, taps: int, inputs: int) -> "Table":
        """With as many taps, of which the new ones have no weight and lie within the inputs too."""
        if taps == self.taps:
            return self
        first, weights = np.minimum(self.first, inputs - taps), np.zeros((len(self.first), taps))
        np.put_along_axis(weights, (self.first - first)[:, None] + np.arange(self.taps), self.weights, 1)
        return Table(first, weights, self.outside)

    def without_gaps(self) -> tuple["Table", np.ndarray]:
        """The table for an input that holds only what it reads, and the indices of those inputs."""
        count = len(self.first)
        first = np.empty(count, np.int32)
        used = np.empty(min(count * self.taps, self.first.item(-1) + self.taps), np.int64)
        size = invoke(gap_closer(), self.first, count, self.taps, first, used)
        return Table(first, self.weights, self.outside), used[:size]


@native
def gap_closer() -> Callable[..., int]:
    def close(first: int, count: int, taps: int, new_first: int, used: int) -> int:
        size = following = 0
        for i in range(count):
            start = at(first, I32)[i]
            following = max(following, start)
            while following < start + taps:
                at(used, I64)[size], size, following = following, size + 1, following + 1
            at(new_first, I32)[i] = size - taps
        return size

    return close


class Sampling(Protocol):
    """How n inputs become m outputs."""

    @property
    def n(self) -> int: ...
    @property
    def m(self) -> int: ...
    def table(self) -> Table: ...


class Filtered(NamedTuple):
    """An axis that samples a filter. Input j weighs filter(t) for output i, where

        centre = (i + lead) * step + origin
        t = (j * unit - centre + lag) * inverse / spread

    With whole numbers and a division, t is exact wherever the filter is zero. The other terms are there
    to repeat a peer's arithmetic, rounding for rounding.
    """

    n: int
    m: int
    border: int
    shape: int
    radius: float
    parameter: float  # the cubic's a, or the height at which the triangle is cut off
    step: float
    origin: float
    unit: float
    spread: float = 1.0
    lead: float = 0.0
    lag: float = 0.0
    inverse: float = 1.0
    centre_in_float32: int = False
    normalised: int = True

    def table(self) -> Table:
        axis, sampler = Block(self), filter_sampler()
        first, outside = np.empty(self.m, np.int32), np.zeros(self.m)
        taps = invoke(sampler, axis, 0, 0, 0, 0)
        weights = np.zeros((self.m, taps))
        invoke(sampler, axis, taps, first, weights, outside)
        return Table(first, weights, outside)


@inline
def sinc(t: float) -> Any:
    return sin(t * pi) / (t * pi)


@inline
def weight_at(axis: Filtered, t: float) -> Any:
    a = axis.parameter
    if t >= axis.radius:
        return 0.0
    if axis.shape == TRIANGLE:
        return min(1 - t, a)
    if axis.shape == CUBIC:
        return ((a + 2) * t - (a + 3)) * t * t + 1 if t < 1 else ((a * t - 5 * a) * t + 8 * a) * t - 4 * a
    if t == floor(t):  # sin(pi * t) is 1e-16 here, and that much weight would let a NaN through
        return float(t == 0)
    return sinc(t) * sinc(t / axis.radius)


@inline
def fill_weights(axis: Filtered, centre: float, low: int, high: int, weights: Any) -> float:
    """Add the weights of inputs low..high to `weights`, indexed by input. Returns the constant's weight."""
    total = outside = 0.0
    for j in range(low, high + 1):
        weight = weight_at(axis, abs((j * axis.unit - centre + axis.lag) * axis.inverse / axis.spread))
        inside = clamp(j, 0, axis.n - 1)
        if inside == j or axis.border == REPLICATE:
            weights[inside] += weight
            total += weight
        elif axis.border == CONSTANT:
            outside += weight
    total = total + outside if axis.normalised and total + outside != 0 else 1.0
    for j in range(clamp(low, 0, axis.n - 1), clamp(high, 0, axis.n - 1) + 1):
        weights[j] /= total
    return outside / total


@native
def filter_sampler() -> Callable[..., int]:
    def sample(address: int, taps: int, first: int, weights: int, outside: int) -> int:
        """Returns how many taps the axis needs. Given that number, it also fills the zeroed tables."""
        axis, most = read(Filtered, address), 1
        reach = axis.radius * axis.spread / axis.inverse
        for i in range(axis.m):
            centre = (i + axis.lead) * axis.step + axis.origin
            if axis.centre_in_float32:
                centre = convert(convert(centre, F32), F64)
            low = floor((centre - axis.lag - reach) / axis.unit) + 1
            high = ceil((centre - axis.lag + reach) / axis.unit) - 1
            most = max(most, clamp(high, 0, axis.n - 1) - clamp(low, 0, axis.n - 1) + 1)
            if taps:
                at(first, I32)[i] = start = clamp(low, 0, axis.n - taps)
                at(outside, F64)[i] = fill_weights(axis, centre, low, high, at(weights, F64) + (i * taps - start))
        return most

    return sample


def table_from_taps(n: int, inputs: np.ndarray, weights: np.ndarray, border: int = REPLICATE) -> Table:
    """The table whose output i is sum(weights[i, k] * input[inputs[i, k]]), for inputs anywhere."""
    inside = inputs.clip(0, n - 1)
    kept = weights if border == REPLICATE else weights * (inside == inputs)
    outside = (weights - kept).sum(1)
    if border == EXCLUDE:
        kept, outside = kept / kept.sum(1, keepdims=True), 0 * outside
    first = np.minimum.accumulate(inside.min(1)[::-1])[::-1]
    taps = int((inside.max(1) - first).max()) + 1
    first = np.minimum(first, n - taps)
    places = inside + (np.arange(len(first)) * taps - first)[:, None]
    merged = np.bincount(places.ravel(), kept.ravel(), len(first) * taps)
    return Table(first.astype(np.int32), merged.reshape(-1, taps), outside)
