"""The stage that picks small pixels from a rotated or transposed picture, whose columns are dense.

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
from .stage import Row, Stage
from .transpose import SPAN, TO_TILE, transposer

MANY_ROWS = 32  # at a time, so that the cache lines of a column are fetched for more than a few pixels
TILE_ROWS, TILE_PITCH = 2 * MANY_ROWS, 256
_TILE_BYTES = TILE_ROWS * TILE_PITCH + 64  # with room to align it


class _Columns(NamedTuple):
    offsets: Int64s
    total: int
    width: int  # of a tile
    elements: int  # in a pixel
    pixel_bytes: int
    transposer: int
    from_tile: Address  # a Stage, as is the next
    without_tile: Address


@inline
def run(stage: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int) -> None:
    call(read(Stage, stage).function, read(Stage, stage).args, 0, src, src_pitch, rows, count, dst, dst_pitch, 0)


@native
def transpose_columns() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan, columns, tile = (
            read(_Columns, args),
            stack(I64, TILE_PITCH),
            address_of(stack(U8, _TILE_BYTES)) + 63 & -64,
        )
        low = high = at(rows, I64)[0]
        for row in range(count):
            low, high = min(low, at(rows, I64)[row]), max(high, at(rows, I64)[row])
        top, height, width = min(low * src_pitch, high * src_pitch), high - low + 1, plan.width
        if abs(src_pitch) != plan.pixel_bytes or height * plan.pixel_bytes < BLOCK or height > TILE_ROWS:
            run(plan.without_tile, src, src_pitch, rows, count, dst, dst_pitch)
            return
        for x in overlapping(plan.total, width):
            for column in range(width):
                columns[column] = src + top + plan.offsets[x + column]
            call(plan.transposer, TO_TILE, columns, width, 0, height * plan.elements, tile)
            target = dst + x * plan.pixel_bytes
            run(plan.from_tile, tile - top * width, src_pitch * width, rows, count, target, dst_pitch)

    return stage


def row_of_tile(source: Row, columns: int) -> Row | None:
    """If a tile suits so many columns of this source."""
    size = source.channels * source.itemsize
    if not (source.is_scattered and source.has_dense_pixels and size <= 8):
        return None
    element, width = size & -size, min(columns, TILE_PITCH // size & -SPAN)
    return Row(width, size // element, element, element, width * element) if width * element >= SPAN else None


def rotated_stage(offsets: np.ndarray, row: Row, from_tile: Stage, without_tile: Stage) -> Stage:
    """It makes a dense row of the pixels at these offsets, as `without_tile` does. `from_tile` makes `row` dense."""
    sizes = row.pixels, row.channels, row.channels * row.itemsize
    stages = Block(from_tile), Block(without_tile)
    plan = _Columns(offsets, len(offsets), *sizes, transposer(unsigned(row.itemsize)).address, *stages)
    return without_tile._replace(function=transpose_columns().address, args=Block(plan))
