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
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import at, prefetch
from ...simd.records import Address, Block, Int64s, read
from ...simd.system import call
from ...simd.target import VECTOR
from ..rows.lookup import WINDOW
from ..rows.pick import LIBRARY_BYTES, are_dense, copy_runs, copy_stage, move, pick_stage
from ..rows.planar import LEAST_BYTES, travel_together
from ..rows.stage import Row
from ..rows.walk import Dim, count_items, locate, merged

BLOCK_BYTES = 64 << 10  # the sides of a block of rows are written while its inside is still in the cache
PATTERN_BYTES = 32 << 10
FAR_BYTES, AHEAD = 8 << 20, 8 << 10  # for a larger result, it pays to prefetch this far ahead

FROM_SOURCE, FROM_PATTERN, FROM_RESULT = range(3)

Widths = tuple[tuple[int, int], tuple[int, int]]


class Rectangle(NamedTuple):
    function: int  # a stage; or 0 for plain runs of bytes, whose length is then in `args`
    args: Address
    reading: int
    top: int
    bottom: int
    offset: int  # of its left edge


class Job(NamedTuple):
    planes: Address
    rank: int
    height: int
    block: int
    rectangles: Address
    length: int
    rows: Int64s  # the source row of each output row
    consecutive: Int64s
    pattern: Address
    src_offset: int
    src_pitch: int
    dst_operand: int
    dst_pitch: int
    dst_offset: int = 0


@native
def border_filler() -> Callable[..., None]:
    def task(args: int, operands: int, begin: int, end: int, _: int, __: int) -> None:
        """An item is a block of rows of one plane."""
        job, arrays = read(Job, args), at(operands, I64)
        blocks = (job.height + job.block - 1) // job.block
        for item in range(begin, end):
            plane, y = (item // blocks, item % blocks * job.block) if blocks > 1 else (item, 0)
            src, dst, pattern = locate(job.planes, job.rank, plane)
            for index in range(job.length):
                part = read(Rectangle, job.rectangles, index)
                top, bottom = max(part.top, y), min(part.bottom, y + job.block)
                result = arrays[job.dst_operand] + job.dst_offset + dst
                source, pitch, rows = arrays[0] + job.src_offset + src, job.src_pitch, job.rows + top
                if part.reading == FROM_PATTERN:
                    source, pitch = job.pattern + pattern, 0
                elif part.reading == FROM_RESULT:
                    source, pitch, rows = result, job.dst_pitch, job.consecutive + top
                target, count = result + top * job.dst_pitch + part.offset, bottom - top
                if count > 0 and part.function:
                    call(part.function, part.args, operands, source, pitch, rows, count, target, job.dst_pitch, 0)
                elif count > 0:  # for small planes, a call would cost as much as the copy
                    copy_runs(target, job.dst_pitch, source, pitch, rows, count, part.args)

    return task


@native
def copy_far_rows() -> Callable[..., None]:
    """A stage for rows of 64 bytes or more that lie beyond the caches, where the CPU prefetches too little."""

    def stage(
        size: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        for row in range(count):
            source, target = src + at(rows, I64)[row] * src_pitch, dst + row * dst_pitch
            for x in overlapping(size, 64):
                move(target + x, source + x, 64)
                prefetch(source + x + AHEAD)
                prefetch(target + x + AHEAD)

    return stage


def source_indices(start: int, stop: int, n: int, mode: str) -> np.ndarray:
    """Which of n elements stands at each of the positions start..stop, which may lie outside."""
    positions = np.arange(start, stop)
    if mode == "wrap":
        return positions % n
    if mode in ("reflect", "symmetric"):
        period = 2 * n if mode == "symmetric" else max(2 * n - 2, 1)
        return np.minimum(positions % period, period - (mode == "symmetric") - positions % period)
    return positions.clip(0, n - 1)


def border_step(
    src: Any, dst: Any, row: int, channel: int | None, widths: Widths, mode: str, value: np.ndarray, done: int = 0
) -> Step:
    """The step that fills `dst` from `src`, or just the border of `dst` if `src` is None.

    `row` is the axis of H. `value` is a scalar, or runs along the axis `channel`. Another step sees to the first `done`
    rows below the top border.
    """
    ((top, bottom), (left, right)), (height, width) = widths, dst.shape[row : row + 2]
    inner_height = height - top - bottom
    inner_width = width - left - right
    strides = (dst if src is None else src).strides
    source = Row(inner_width, 1, dst.dtype.itemsize, strides[row + 1], 0)
    target, together = Row(width, 1, dst.dtype.itemsize, dst.strides[row + 1], 0), False
    if channel is not None:
        deep_source = source._replace(channels=dst.shape[channel], channel_stride=strides[channel])
        deep_target = target._replace(channels=dst.shape[channel], channel_stride=dst.strides[channel])
        if together := travel_together(deep_source, deep_target, LEAST_BYTES // dst.dtype.itemsize):
            source, target = deep_source, deep_target
    pixel = target.channels, target.itemsize
    constant = Row.dense(min(width, -(-PATTERN_BYTES // math.prod(pixel))), *pixel)
    pattern = np.empty((1 if together else value.size, constant.pixels, constant.channels), dst.dtype)
    pattern[...] = value if together else value.reshape(-1, 1, 1)

    is_large = math.prod(dst.shape) * dst.dtype.itemsize > FAR_BYTES and src is not None and are_dense(src, dst)

    def rectangle(first_row: int, last_row: int, start: int, stop: int) -> Rectangle:
        is_inside = (start, stop) == (left, width - right)
        if mode == "constant" and not (is_inside and top <= first_row < height - bottom):
            reading, reads, columns = FROM_PATTERN, constant._replace(pixels=stop - start), None
            if stop - start > constant.pixels:
                reads, columns = constant, np.zeros(stop - start, int)
        elif is_inside:
            reading, reads, columns = FROM_SOURCE, source, None
        else:
            reading, reads, columns = FROM_SOURCE, source, source_indices(start - left, stop - left, inner_width, mode)
            if source.size < WINDOW:  # too short to look up in, unlike the row of the result
                reading, reads, columns = FROM_RESULT, target, left + columns
        writes = target._replace(pixels=stop - start)
        if columns is None and reads.is_dense and writes.is_dense:
            is_far = is_large and 64 <= writes.size <= LIBRARY_BYTES
            function, args = copy_far_rows().address if is_far else 0, writes.size
        else:
            function, args, *_ = pick_stage(reads, columns) if writes.is_dense else copy_stage(reads, columns, writes)
        return Rectangle(function, args, reading, first_row, last_row, start * target.pixel_stride)

    bands = [(0, top), *[(top + done, height - bottom)] * (src is not None), (height - bottom, height)]
    spans = [(0, top), (top + done, height)] if done else [(0, height)]
    # A side that is short of a vector takes in some of the inside, and so becomes one lookup for each row.
    filling = -(-VECTOR // math.prod(pixel))
    can_widen = src is not None and mode != "constant" and not HAS_PARTIAL_STORES and filling <= inner_width
    before, after = (max(side, filling) if can_widen and side > 3 else side for side in (left, right))
    sides = [(*span, *columns) for span in spans for columns in ((0, before), (width - after, width))]
    places = [(*band, left, width - right) for band in bands] + sides
    rectangles = [rectangle(*place) for place in places if place[0] < place[1] and place[2] < place[3]]
    planes = merged(
        Dim(
            dst.shape[axis], strides[axis], dst.strides[axis], pattern.strides[0] * (axis == channel and value.size > 1)
        )
        for axis in reversed(range(len(dst.shape)))
        if axis not in (row, row + 1) and not (together and axis == channel)
    )
    block = min(height, max(4, BLOCK_BYTES // target.size & -4))
    rows = source_indices(-top, height - top, max(inner_height, 1), mode)
    offset = top * strides[row] + left * strides[row + 1] if src is None else 0
    parts = Block(*rectangles), len(rectangles), rows, np.arange(height), pattern.view(np.uint8)
    job = Job(
        Block(*planes), len(planes), height, block, *parts, offset, strides[row], src is not None, dst.strides[row]
    )
    items = count_items(planes) * -(-height // block)
    written = (height - done) * width - inner_height * inner_width * (src is None)
    return Step(
        border_filler().address,
        Block(job),
        items,
        parts_for(items, 0.03 * count_items(planes) * written * math.prod(pixel)),
    )


def shifted(step: Step, offset: int) -> Step:
    """A step for a constant border, moved to the image that lies `offset` bytes further on."""
    return step._replace(args=Block(step.args.records[0]._replace(dst_offset=offset)))
