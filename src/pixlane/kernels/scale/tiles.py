"""The horizontal pass for any row: some rows are transposed into a tile, where the pass across lines can weigh them.

rows -> tile of columns -> blend -> second tile -> rows

Rows that would leave most of a tile empty are weighed where they lie.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...runtime.plan import aligned
from ...simd.kinds import I64, unsigned
from ...simd.language import inline, native
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at
from ...simd.records import Address, Block, read
from ...simd.system import call, stack
from ..rows.stage import Stage
from ..rows.transpose import FROM_TILE, SPAN, TO_TILE, transposer
from .arithmetic import Pass
from .blend import blend
from .sums import Taps, taps_for
from .weights import Table

MAX_ROWS = 32
TILE_BYTES = 16 << 10  # the tile and the rows that feed it should share the L1 cache
WIDEST_BUNDLE = 8  # bytes; each doubling saves a round of shuffles


class _Tiling(NamedTuple):
    function: int
    taps: Address
    outputs: int
    bundle: int  # channels that are transposed as one element
    bundles: int  # in a pixel
    src_itemsize: int  # of a bundle, as is the next
    dst_itemsize: int
    src_transposer: int
    dst_transposer: int
    height: int  # rows in a tile
    chunk: int  # output pixels in a tile
    width: int  # bundles that can be read in a source row
    second_tile: int
    lanes: int  # the shortest line that the function takes and that holds a pixel


@inline
def blend_few_rows(plan: _Tiling, sources: Any, targets: Any, count: int, x: int) -> None:
    """Each pixel is a line. Spare lanes spill into the next outputs, which are written afterwards."""
    src_step, dst_step = plan.bundles * plan.src_itemsize, plan.bundles * plan.dst_itemsize
    for row in range(count):
        target = targets[row] + x * dst_step
        call(plan.function, plan.taps, x, x + plan.chunk, sources[row], src_step, target, dst_step, plan.lanes)


@native
def blend_transposed() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, tile: int
    ) -> None:
        plan, sources, targets = read(_Tiling, args), stack(I64, MAX_ROWS), stack(I64, MAX_ROWS)
        for row in range(plan.height):  # past `count`, the last row is simply done again
            sources[row] = src + at(rows, I64)[min(row, count - 1)] * src_pitch
            targets[row] = dst + min(row, count - 1) * dst_pitch
        taps, bundles, result = read(Taps, plan.taps), plan.bundles, tile + plan.second_tile
        src_column, dst_column = plan.height * plan.src_itemsize, plan.height * plan.dst_itemsize
        line = plan.height * bundles * plan.bundle  # the elements of one pixel of all rows
        for x in overlapping(plan.outputs, plan.chunk):
            end = (taps.first[x + plan.chunk - 1] + taps.length) * bundles
            room = min(plan.width - end, (plan.outputs - x - plan.chunk) * bundles)
            if count * plan.lanes <= line and plan.lanes <= (bundles + room) * plan.bundle:
                blend_few_rows(plan, sources, targets, count, x)
                continue
            inputs = max(end - taps.first[x] * bundles, BLOCK // plan.src_itemsize)
            start = min(taps.first[x] * bundles, plan.width - inputs)
            call(plan.src_transposer, TO_TILE, sources, plan.height, start, inputs, tile)
            origin, step = tile - start * src_column, bundles * src_column
            call(plan.function, plan.taps, x, x + plan.chunk, origin, step, result, bundles * dst_column, line)
            outputs = max(plan.chunk * bundles, SPAN // plan.dst_itemsize)
            call(plan.dst_transposer, FROM_TILE, targets, plan.height, x * bundles, outputs, result)

    return stage


def _chunk_of(table: Table, step: float, height: int, src_pixel: int, dst_pixel: int) -> int:
    """The outputs in a tile of this height. They lie `step` pixels apart, and pixels are given in bytes."""
    outputs, fitting = len(table.first), TILE_BYTES / (height * max(step * src_pixel, dst_pixel))
    # Neighbouring chunks both transpose the taps between them, which should stay a small share.
    least = math.ceil(max(fitting, 4 * table.taps / step, SPAN / dst_pixel))
    return -(-outputs // max(1, outputs // least))


def transposed_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    form, first, outputs = how.form, table.first, len(table.first)
    src_pixel, dst_pixel = channels * form.src.size, channels * form.dst.size
    height = MAX_ROWS if form.src.size == 1 or channels * 16 % form.lanes else 16
    chunk = _chunk_of(table, pixels / outputs, height, src_pixel, dst_pixel)
    starts = *range(0, outputs - chunk, chunk), outputs - chunk
    widest = max([first.item(x + chunk - 1) - first.item(x) for x in starts]) + table.taps
    reads, writes = max(pixels * src_pixel, BLOCK), max(outputs * dst_pixel, SPAN)
    bundle = math.gcd(channels, WIDEST_BUNDLE // max(form.src.size, form.dst.size))
    src_itemsize, dst_itemsize = bundle * form.src.size, bundle * form.dst.size
    plan = _Tiling(
        function=blend(form).address,
        taps=Block(taps_for(table, how)),
        outputs=outputs,
        bundle=bundle,
        bundles=channels // bundle,
        src_itemsize=src_itemsize,
        dst_itemsize=dst_itemsize,
        src_transposer=transposer(unsigned(src_itemsize)).address,
        dst_transposer=transposer(unsigned(dst_itemsize)).address,
        height=height,
        chunk=chunk,
        width=reads // src_itemsize,
        second_tile=aligned(max(widest * src_pixel, BLOCK) * height),
        lanes=max(form.lanes, channels),
    )
    scratch = plan.second_tile + max(chunk * dst_pixel, SPAN) * height
    return Stage(blend_transposed().address, Block(plan), reads, writes, height, scratch)
