"""Axes whose outputs each lie at a point, and take the input there or the two around it. Compiled loops sample them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import round_to_int
from ...simd.kinds import F64, I32
from ...simd.language import inline, native
from ...simd.ops import at, floor
from ...simd.records import Block, invoke, read
from .columns import as_float32
from .weights import Picks, Table

OPENCV_BITS = 11  # of its weights for uint8


class Nearest(NamedTuple):
    """Output i is the input floor(((i + lead) * step + origin) / unit). That is exact for whole numbers.

    The other terms are there to repeat a peer's arithmetic, rounding for rounding.
    """

    n: int
    m: int
    step: float = 1.0
    origin: float = 0.0
    unit: float = 1.0
    lead: float = 0.0
    in_float32: int = False
    accumulates: int = False  # each point is the one before plus the step

    def table(self) -> Table:
        first = np.empty(self.m, np.int32)
        invoke(nearest_sampler(), Block(self), first)
        return Picks(first)


@native
def nearest_sampler() -> Callable[..., None]:
    def sample(address: int, first: int) -> None:
        axis, point = read(Nearest, address), 0.0
        for i in range(axis.m):
            if axis.accumulates and i:
                point += axis.step
            elif axis.in_float32:
                point = as_float32(as_float32(i + axis.lead) * as_float32(axis.step))
            else:
                point = ((i + axis.lead) * axis.step + axis.origin) / axis.unit
            at(first, I32)[i] = min(floor(point), axis.n - 1)

    return sample


class OpenCvPair(NamedTuple):
    """OpenCV's two taps, for bilinear and for area when an axis grows."""

    n: int
    m: int
    is_area: int
    is_uint8: int

    def table(self, merges: bool = True) -> Table:
        """Unless it `merges` the edges' taps, they lie on inputs -1..n. Down a column, OpenCV rounds them apart."""
        first, weights = np.empty(self.m, np.int32), np.empty((self.m, 2))
        invoke(pair_sampler(), Block(self), merges, first, weights)
        return Table(first, weights[:, :1].copy() if merges and self.n == 1 else weights, np.zeros(self.m))


@inline
def left_and_fraction(axis: OpenCvPair, i: int) -> tuple[int, float]:
    inverse = float(axis.m) / axis.n
    if axis.is_area:
        left = floor(i * (1 / inverse))
        fraction = max(as_float32(i + 1 - (left + 1) * inverse), 0.0)
        return left, fraction - floor(fraction)
    centre = as_float32((i + 0.5) * (1 / inverse) - 0.5)
    return floor(centre), as_float32(centre - floor(centre))


@inline
def as_weight(axis: OpenCvPair, share: float) -> Any:
    weight = as_float32(share)
    return float(round_to_int(weight * (1 << OPENCV_BITS))) / (1 << OPENCV_BITS) if axis.is_uint8 else weight


@native
def pair_sampler() -> Callable[..., None]:
    def sample(address: int, merges: int, first: int, weights: int) -> None:
        axis = read(OpenCvPair, address)
        for i in range(axis.m):
            left, fraction = left_and_fraction(axis, i)
            if merges and (left < 0 or axis.n == 1):
                left, fraction = 0, 0.0
            elif merges and left >= axis.n - 1:
                left, fraction = axis.n - 2, 1.0
            at(first, I32)[i], pair = left, at(weights, F64) + 2 * i
            pair[0], pair[1] = as_weight(axis, 1 - fraction), as_weight(axis, fraction)

    return sample
