"""The stage that picks small pixels from a rotated or transposed picture, in which a column's pixels lie close.

Some columns are transposed into a tile, and another stage takes the tile's rows to their places. A pixel of 1, 2, 4
or 8 bytes moves as one element. Any other comes apart, and that stage joins it again:

    columns   R G B R G B    r g b r g b
    tile      R r G g B b    R r G g B b
    rows      R G B r g b    R G B r g b
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...simd.kinds import I64, U8, unsigned
from ...simd.language import inline, native
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, address_of, at
from ...simd.records import Address, Block, Int64s, read
from ...simd.system import call, stack
from .stage import Row, Stage, run_stage
from .transpose import SPAN, TO_TILE, transposer

MANY_ROWS = 32  # at a time, so that the cache lines of a column are fetched for more than a few pixels
TILE_ROWS, TILE_PITCH = 2 * MANY_ROWS, 256
_TILE_BYTES = TILE_ROWS * TILE_PITCH + 64  # with room to align it


class _Columns(NamedTuple):
    offsets: Int64s
    total: int
    width: int  # of a tile
    element: int  # bytes, as are the next two
    pixel: int
    low: int  # the offset of a pixel's lowest byte
    transposer: int
    from_tile: Address  # a Stage, as is the next
    without_tile: Address


@inline
def extent_of(rows: int, count: int, pitch: int) -> tuple[int, int]:
    """The lowest and the highest of the rows' offsets."""
    low = high = at(rows, I64)[0] * pitch
    for row in range(count):
        low, high = min(low, at(rows, I64)[row] * pitch), max(high, at(rows, I64)[row] * pitch)
    return low, high


@native
def transpose_columns() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan, (low, high) = read(_Columns, args), extent_of(rows, count, src_pitch)
        top, length, width = low + plan.low, high - low + plan.pixel, plan.width
        if src_pitch % plan.element or length < BLOCK or length > TILE_ROWS * plan.pixel:
            run_stage(plan.without_tile, src, src_pitch, rows, count, dst, dst_pitch)
            return
        columns, tile = stack(I64, TILE_PITCH), address_of(stack(U8, _TILE_BYTES)) + 63 & -64
        for x in overlapping(plan.total, width):
            for column in range(width):
                columns[column] = src + top + plan.offsets[x + column]
            call(plan.transposer, TO_TILE, columns, width, 0, length // plan.element, tile)
            run_stage(
                plan.from_tile, tile - top * width, src_pitch * width, rows, count, dst + x * plan.pixel, dst_pitch
            )

    return stage


def rotated_stage(source: Row, offsets: np.ndarray, copier: Stage, picker: Callable[[Row, None], Stage]) -> Stage:
    """It makes a dense row of the pixels at these offsets, as `copier` does. `picker` plans that for a tile's row."""
    _, channels, size, _, channel_stride = source
    if abs(channel_stride) != size:  # each channel then has columns of its own
        offsets, channels = np.add.outer(offsets, np.arange(channels) * channel_stride).ravel(), 1
    pixel, is_mirrored = channels * size, channels > 1 and channel_stride < 0
    element, width = size if is_mirrored else pixel & -pixel, min(len(offsets), TILE_PITCH // pixel & -SPAN)
    if pixel > 8 or element not in (1, 2, 4, 8) or width * element < SPAN:
        return copier
    row = Row(width, pixel // element, element, element, width * (-element if is_mirrored else element))
    sizes, function = (width, element, pixel, (size - pixel) * is_mirrored), transposer(unsigned(element)).address
    plan = _Columns(offsets, len(offsets), *sizes, function, Block(picker(row, None)), Block(copier))
    return copier._replace(function=transpose_columns().address, args=Block(plan))
