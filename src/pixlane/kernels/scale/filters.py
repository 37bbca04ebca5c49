"""The filters, and the compiled loop that samples one into a table."""

from collections.abc import Callable
from math import pi
from typing import Any, NamedTuple

import numpy as np

from ...simd.kinds import F64, I32
from ...simd.language import inline, native
from ...simd.ops import at, cast, clamp, highest_lane, rounded_down, select, sin, splat
from ...simd.records import Block, invoke, read
from ...simd.values import Vec
from .columns import LANES, add_at, as_float32, column_of, numbers_from, rows_from, store_column
from .weights import EXCLUDE, REPLICATE, Table

TRIANGLE, CUBIC, LANCZOS = range(3)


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
    floor_in_float32: int = False  # a centre that float32 rounds up to a whole number moves there

    def table(self) -> Table:
        axis, sampler = Block(self), filter_sampler()
        first, outside = np.empty(self.m, np.int32), np.empty(self.m)
        taps = invoke(sampler, axis, 0, 0, 0, 0)
        weights = np.zeros((self.m, taps))
        invoke(sampler, axis, taps, first, weights, outside)
        return Table(first, weights, outside)


@inline
def sinc(t: Any) -> Any:
    return sin(t * pi) / (t * pi)


@inline
def filter_at(axis: Filtered, t: Any) -> Any:
    """For t from 0 up to the radius."""
    a = axis.parameter
    if axis.shape == TRIANGLE:
        return min(1 - t, a)
    if axis.shape == CUBIC:
        return select(t < 1, ((a + 2) * t - (a + 3)) * t * t + 1, ((a * t - 5 * a) * t + 8 * a) * t - 4 * a)
    # sin(pi * t) is 1e-16 at a whole t, and that much weight would let a NaN through.
    return select(t == rounded_down(t), select(t == 0, 1.0, 0.0), sinc(t) * sinc(t / axis.radius))


class _Support(NamedTuple):
    """For each of some outputs: its centre, and the first and the last input under its filter."""

    centre: Any
    low: Any
    high: Any


@inline
def support_of(axis: Filtered, outputs: Vec) -> _Support:
    centre, reach = (outputs + axis.lead) * axis.step + axis.origin, axis.radius * axis.spread / axis.inverse
    if axis.centre_in_float32:
        centre = as_float32(centre)
    if axis.floor_in_float32:
        whole = rounded_down(as_float32(centre))
        centre = clamp(centre, whole, whole + 1)
    low = rounded_down((centre - axis.lag - reach) / axis.unit) + 1
    high = -rounded_down(-(centre - axis.lag + reach) / axis.unit) - 1
    if axis.border == EXCLUDE:
        return _Support(centre, max(low, 0), min(high, axis.n - 1))
    return _Support(centre, low, high)


@inline
def fill_rows(axis: Filtered, support: _Support, start: Vec, weights: Any, rows: Any, taps: int) -> Any:
    """Fill zeroed rows, whose first tap is the input `start`. Returns the constant's weights."""
    total = outside = splat(0, F64, LANES)
    for k in range(int(highest_lane(support.high - support.low)) + 1):
        j = support.low + k
        t = abs((j * axis.unit - support.centre + axis.lag) * axis.inverse / axis.spread)
        weight = select((j <= support.high) & (t < axis.radius), filter_at(axis, t), 0)
        kept = weight if axis.border == REPLICATE else select((j >= 0) & (j < axis.n), weight, 0)
        add_at(weights, rows, taps, clamp(j - start, 0, taps - 1), kept)
        total, outside = total + kept, outside + (weight - kept)
    total = select(total + outside != 0, total + outside, 1) if axis.normalised else splat(1, F64, LANES)
    for k in range(taps):
        store_column(weights + k, rows, taps, column_of(weights + k, rows, taps) / total)
    return outside / total


@native
def filter_sampler() -> Callable[..., int]:
    def sample(address: int, taps: int, first: int, weights: int, outside: int) -> int:
        """Returns how many taps the axis needs. Given that number, it also fills the tables."""
        axis, widest = read(Filtered, address), splat(0, F64, LANES)
        for i in range(0, axis.m, LANES):
            support, rows = support_of(axis, numbers_from(i, axis.m)), rows_from(i, axis.m)
            widest = max(widest, clamp(support.high, 0, axis.n - 1) - clamp(support.low, 0, axis.n - 1))
            if taps:
                start = clamp(support.low, 0, axis.n - taps)
                store_column(at(first, I32), rows, 1, cast(start, I32))
                store_column(at(outside, F64), rows, 1, fill_rows(axis, support, start, at(weights, F64), rows, taps))
        return int(highest_lane(widest)) + 1

    return sample
