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
    bundles: int  # in a pixel; each is some channels that are transposed as one element
    src_itemsize: int  # of a bundle, as is the next
    dst_itemsize: int
    src_transposer: int
    dst_transposer: int
    height: int  # rows in a tile
    chunk: int  # output pixels in a tile
    width: int  # bundles that can be read in a source row
    second_tile: int
    line: int  # the elements of one pixel of all rows
    lanes: int  # the shortest line that the function takes and that holds a pixel
    spill: int  # bundles by which that is longer than a pixel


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
        for x in overlapping(plan.outputs, plan.chunk):
            end = (taps.first[x + plan.chunk - 1] + taps.length) * bundles
            room = min(plan.width - end, (plan.outputs - x - plan.chunk) * bundles)
            if count * plan.lanes <= plan.line and plan.spill <= room:
                blend_few_rows(plan, sources, targets, count, x)
                continue
            inputs = max(end - taps.first[x] * bundles, BLOCK // plan.src_itemsize)
            start = min(taps.first[x] * bundles, plan.width - inputs)
            call(plan.src_transposer, TO_TILE, sources, plan.height, start, inputs, tile)
            origin, step = tile - start * src_column, bundles * src_column
            call(plan.function, plan.taps, x, x + plan.chunk, origin, step, result, bundles * dst_column, plan.line)
            outputs = max(plan.chunk * bundles, SPAN // plan.dst_itemsize)
            call(plan.dst_transposer, FROM_TILE, targets, plan.height, x * bundles, outputs, result)

    return stage


def transposed_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    form, first = how.form, table.first
    src_size, dst_size, outputs = form.src.size, form.dst.size, len(first)
    height = MAX_ROWS if src_size == 1 or channels * 16 % form.lanes else 16
    step = pixels / outputs
    chunk = TILE_BYTES / (height * channels * max(step * src_size, dst_size))
    # Neighbouring chunks both transpose the taps between them, which should stay a small share.
    chunk = max(chunk, 4 * table.taps / step, SPAN / (channels * dst_size), 1)
    chunk = -(-outputs // max(1, outputs // -int(-chunk // 1)))
    starts = *range(0, outputs - chunk, chunk), outputs - chunk
    widest = max([first.item(x + chunk - 1) - first.item(x) for x in starts]) + table.taps
    reads = max(pixels * channels * src_size, BLOCK)
    writes = max(outputs * channels * dst_size, SPAN)
    second_tile = aligned(max(widest * channels * src_size, BLOCK) * height)
    bundle, lanes = math.gcd(channels, WIDEST_BUNDLE // max(src_size, dst_size)), max(form.lanes, channels)
    sizes = bundle * src_size, bundle * dst_size
    elements = (
        channels // bundle,
        *sizes,
        transposer(unsigned(sizes[0])).address,
        transposer(unsigned(sizes[1])).address,
    )
    tiles, lines = (height, chunk, reads // sizes[0], second_tile), (channels * height, lanes)
    taps, spill = Block(taps_for(table, how)), (lanes - channels) // bundle
    plan = _Tiling(blend(form).address, taps, outputs, *elements, *tiles, *lines, spill)
    scratch = second_tile + max(chunk * channels * dst_size, SPAN) * height
    return Stage(blend_transposed().address, Block(plan), reads, writes, height, scratch)
