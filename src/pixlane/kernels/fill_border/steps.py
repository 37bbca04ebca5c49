"""Borders as rectangles, each filled by a stage that copies from the image or from a row of the constant.

+------+--------------+-------+
|      |     top      |       |      Every rectangle reads only the inside, or its own rows,
| left |    inside    | right |      so rows can be done in any order.
|      |    bottom    |       |
+------+--------------+-------+
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import parts_for
from ...runtime.pool import Step
from ...simd.isa import HAS_PARTIAL_STORES
from ...simd.kinds import I64
from ...simd.language import inline, native
from ...simd.ops import at, counted_from, load, store
from ...simd.records import Address, Block, read
from ...simd.system import call, stack
from ...simd.target import VECTOR
from ..rows.moves import copy_runs
from ..rows.pick import are_dense
from ..rows.planar import LEAST_BYTES, travel_together
from ..rows.rotated import MANY_ROWS
from ..rows.stage import Row
from ..rows.walk import Dim, count_items, locate, merged
from .strips import AHEAD, FROM_PATTERN, FROM_RESULT, constant_strip, edge_rows, inner_strip, pattern_for, side_strip

BLOCK_BYTES = 64 << 10  # the sides of a block of rows are written while its inside is still in the cache
BLOCK_ROWS = 512
FAR_BYTES = 8 << 20  # for a larger result, it pays to prefetch
FAR_BLOCK_BYTES = AHEAD  # wide sides are then written while the next block's lines arrive

Widths = tuple[tuple[int, int], tuple[int, int]]


class Rectangle(NamedTuple):
    function: int  # these four are a `Strip`'s
    args: Address
    reading: int
    src_offset: int
    top: int
    bottom: int
    dst_offset: int  # of its left edge


class Job(NamedTuple):
    planes: Address
    rank: int
    height: int
    block: int
    rectangles: Address
    length: int
    top: int  # the first row of the inside
    inner_height: int
    edges: Address  # the `edge_rows`, or 0 if the border is constant
    pattern: Address
    src_offset: int
    src_pitch: int
    dst_operand: int
    dst_pitch: int
    dst_offset: int = 0


@inline
def find_sources(job: Job, y: int, own_rows: Any, sources: Any) -> None:
    """The source row of each row in the block that starts at `y`."""
    end, bottom = min(y + job.block, job.height), job.top + job.inner_height
    for row in range(0, end - y, 8):
        store(sources + row, load(own_rows + row, 8) + (y - job.top))
    for side in range(2 if job.edges else 0):
        for row in range(max(y, side * bottom), end if side else min(end, job.top)):
            source = at(job.edges, I64)[row - side * job.inner_height]
            sources[row - y] = source + job.inner_height if source < 0 else source


@native
def border_filler() -> Callable[..., None]:
    def task(args: int, operands: int, begin: int, end: int, _: int, __: int) -> None:
        """An item is a block of rows of one plane."""
        job, arrays = read(Job, args), at(operands, I64)
        sources, own_rows = stack(I64, BLOCK_ROWS), stack(I64, BLOCK_ROWS)
        blocks = (job.height + job.block - 1) // job.block
        for row in range(0, job.block, 8):
            store(own_rows + row, counted_from(row, 1, 8))
        for item in range(begin, end):
            plane, y = (item // blocks, item % blocks * job.block) if blocks > 1 else (item, 0)
            if blocks > 1 or item == begin:
                find_sources(job, y, own_rows, sources)
            src, dst, pattern, _followers, _steps = locate(job.planes, job.rank, plane)
            for index in range(job.length):
                part = read(Rectangle, job.rectangles, index)
                top, bottom = max(part.top, y), min(part.bottom, y + job.block)
                result = arrays[job.dst_operand] + job.dst_offset + dst + top * job.dst_pitch
                source, pitch = arrays[0] + job.src_offset + src + part.src_offset, job.src_pitch
                rows, target, count = sources + (top - y), result + part.dst_offset, bottom - top
                if part.reading == FROM_PATTERN:
                    source, pitch = job.pattern + pattern, 0
                elif part.reading == FROM_RESULT:
                    source, pitch, rows = result, job.dst_pitch, own_rows
                if count > 0 and part.function:
                    call(part.function, part.args, operands, source, pitch, rows, count, target, job.dst_pitch, 0)
                elif count > 0:  # for small planes, a call would cost as much as the copy
                    copy_runs(target, job.dst_pitch, source, pitch, rows, count, part.args)

    return task


def _rectangles(
    source: Row, target: Row, height: int, widths: Widths, mode: str, has_source: bool, is_large: bool, done: int
) -> list[Rectangle]:
    ((top, bottom), (left, right)), width = widths, target.pixels
    bands = [(0, top), *[(top + done, height - bottom)] * has_source, (height - bottom, height)]
    spans = [(0, top), (top + done, height)] if done else [(0, height)]
    # A side that is short of a vector takes in some of the inside, and so becomes one lookup for each row.
    filling = -(-VECTOR // (target.channels * target.itemsize))
    can_widen = has_source and mode != "constant" and not HAS_PARTIAL_STORES and filling <= source.pixels
    before, after = (max(side, filling) if can_widen and side > 3 else side for side in (left, right))

    def rectangle(first_row: int, last_row: int, start: int, stop: int) -> Rectangle:
        is_inside, writes = (start, stop) == (left, width - right), Row(stop - start, *target[1:])
        if mode == "constant" and not (is_inside and top <= first_row < height - bottom):
            strip = constant_strip(writes, is_large and is_inside)
        elif is_inside:
            strip = inner_strip(source, writes, is_large)
        else:
            strip = side_strip(source, writes, start > 0, (left, right), mode)
        return Rectangle(*strip[:4], first_row, last_row, start * target.pixel_stride)

    sides = [(*span, *columns) for span in spans for columns in ((0, before), (width - after, width))]
    places = [(*band, left, width - right) for band in bands] + sides
    return [rectangle(*place) for place in places if place[0] < place[1] and place[2] < place[3]]


def border_step(
    src: Any, dst: Any, row: int, channel: int | None, widths: Widths, mode: str, value: np.ndarray, done: int = 0
) -> Step:
    """The step that fills `dst` from `src`, or just the border of `dst` if `src` is None.

    `row` is the axis of H. `value` is a scalar, or runs along the axis `channel`. Another step sees to the first `done`
    rows below the top border.
    """
    ((top, bottom), (left, right)), (height, width) = widths, dst.shape[row : row + 2]
    inner_height, inner_width, size = height - top - bottom, width - left - right, dst.dtype.itemsize
    strides, together = (dst if src is None else src).strides, False
    if channel is not None:
        source = Row(inner_width, dst.shape[channel], size, strides[row + 1], strides[channel])
        target = Row(width, dst.shape[channel], size, dst.strides[row + 1], dst.strides[channel])
        together = travel_together(source, target, LEAST_BYTES // size)
    if not together:
        source, target = Row(inner_width, 1, size, strides[row + 1], 0), Row(width, 1, size, dst.strides[row + 1], 0)
    pattern = pattern_for(target, value)

    is_large = math.prod(dst.shape) * size > FAR_BYTES and src is not None and are_dense(src, dst)
    rectangles = _rectangles(source, target, height, widths, mode, src is not None, is_large, done)
    planes = merged(
        Dim(
            dst.shape[axis], strides[axis], dst.strides[axis], pattern.strides[0] * (axis == channel and value.size > 1)
        )
        for axis in reversed(range(len(dst.shape)))
        if axis not in (row, row + 1) and not (together and axis == channel)
    )
    block_bytes = FAR_BLOCK_BYTES if is_large and 8 * (left + right) > width else BLOCK_BYTES
    block = MANY_ROWS if source.is_scattered else min(BLOCK_ROWS, max(4, block_bytes // (4 * target.size) * 4))
    block, count = min(height, block), count_items(planes)
    edges = 0 if mode == "constant" else edge_rows(top, bottom, inner_height, mode)
    offset = top * strides[row] + left * strides[row + 1] if src is None else 0
    parts = Block(*rectangles), len(rectangles), top, inner_height, edges, pattern
    job = Job(
        Block(*planes), len(planes), height, block, *parts, offset, strides[row], src is not None, dst.strides[row]
    )
    items, written = count * -(-height // block), (height - done) * width - inner_height * inner_width * (src is None)
    nanoseconds = 0.03 * count * written * target.channels * size
    return Step(border_filler().address, Block(job), items, parts_for(items, nanoseconds))


def shifted(step: Step, offset: int) -> Step:
    """A step for a constant border, moved to the image that lies `offset` bytes further on."""
    return step._replace(args=Block(step.args.records[0]._replace(dst_offset=offset)))
