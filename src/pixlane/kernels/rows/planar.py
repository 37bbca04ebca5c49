"""The stage between a row of deep pixels and the same row in planes, one for each channel."""

from collections.abc import Callable
from typing import NamedTuple

from ...simd.kinds import I64, unsigned
from ...simd.language import inline, native
from ...simd.records import Block
from ...simd.system import call, stack
from .stage import Row, Stage, row_stage
from .transpose import FROM_TILE_BY_ROWS, TO_TILE, transposer

LEAST_BYTES, MOST_CHANNELS = 32, 2048  # of a pixel and of a plane's row; and what the stack has room for


class _Planes(NamedTuple):
    transposer: int
    way: int
    pixels: int
    channels: int
    stride: int


@native
def transpose_planes() -> Callable[..., None]:
    @inline
    def one_row(source: int, target: int, plan: _Planes) -> None:
        planes = stack(I64, MOST_CHANNELS)
        start, tile = (source, target) if plan.way == TO_TILE else (target, source)
        for channel in range(plan.channels):
            planes[channel] = start + channel * plan.stride
        call(plan.transposer, plan.way, planes, plan.channels, 0, plan.pixels, tile)

    return row_stage(_Planes, one_row)


def is_deep_planar(row: Row) -> bool:
    pixels, channels, size, pixel_stride, _ = row
    is_large = min(pixels, channels) * size >= LEAST_BYTES
    return pixel_stride == size and is_large and channels <= MOST_CHANNELS and size in (1, 2, 4, 8)


def travel_together(source: Row, target: Row, deep: int) -> bool:
    """Whether the channels of these rows are best taken as pixels, and not plane by plane.

    They are for a dense source of `deep` channels or more, even if its result must then be transposed. The width
    plays no part, or the sizes of one data set would compile the variants of both ways.
    """
    return abs(target.channel_stride) < abs(target.pixel_stride) or (
        source.is_dense and source.channels >= max(deep, 2)
    )


def planar_stage(source: Row, target: Row) -> Stage | None:
    """If one of the rows is dense, and the other lies in many planes."""
    for way, planes, pixels in ((TO_TILE, source, target), (FROM_TILE_BY_ROWS, target, source)):
        if is_deep_planar(planes) and pixels.is_dense:
            function = transposer(unsigned(planes.itemsize)).address
            plan = _Planes(function, way, planes.pixels, planes.channels, planes.channel_stride)
            return Stage(transpose_planes().address, Block(plan), 0, target.size)
    return None
