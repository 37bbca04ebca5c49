"""Borders as rectangles, each filled by a stage that copies from the image or from a row of the constant.

+------+--------------+-------+
|      |     top      |       |      Every rectangle reads only the inside, or its own rows,
| left |    inside    | right |      so rows can be done in any order.
|      |    bottom    |       |
+------+--------------+-------+
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import parts_for
from ...runtime.pool import Step
from ...simd.kinds import I64
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import at, prefetch
from ...simd.records import Address, Block, Int64s, read
from ...simd.system import call
from ...simd.target import VECTOR
from ..rows.copy import copy_step
from ..rows.lookup import SHORTEST_ROW, WINDOW
from ..rows.pick import (
    LIBRARY_BYTES,
    MANY_PLANES,
    PAGE,
    are_dense,
    are_small_planes,
    copy_runs,
    copy_stage,
    looked_up,
    move,
    pick_stage,
)
from ..rows.planar import LEAST_BYTES, travel_together
from ..rows.stage import Row, Stage
from ..rows.walk import Dim, count_items, locate, merged, offsets_of

BLOCK_BYTES = 64 << 10  # the sides of a block of rows are written while its inside is still in the cache
PATTERN_BYTES = 32 << 10
FAR_BYTES, AHEAD = 8 << 20, 8 << 10  # for a larger result, it pays to prefetch this far ahead
NARROW_BYTES, MANY_ROWS, GROUP_BYTES = 64, 128, 512  # so many narrow rows are looked up in groups of this size
FARTHEST_PIXELS = 16  # bytes between those of a view, up to which one window finds several

FROM_SOURCE, FROM_PATTERN, FROM_RESULT = range(3)

Widths = tuple[tuple[int, int], tuple[int, int]]


class _Rectangle(NamedTuple):
    function: int  # a stage; or 0 for plain runs of bytes, whose length is then in `args`
    args: Address
    reading: int
    top: int
    bottom: int
    offset: int  # of its left edge


class _Job(NamedTuple):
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
        job, arrays = read(_Job, args), at(operands, I64)
        blocks = (job.height + job.block - 1) // job.block
        for item in range(begin, end):
            plane, y = (item // blocks, item % blocks * job.block) if blocks > 1 else (item, 0)
            src, dst, pattern = locate(job.planes, job.rank, plane)
            for index in range(job.length):
                part = read(_Rectangle, job.rectangles, index)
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

    def rectangle(first_row: int, last_row: int, start: int, stop: int) -> _Rectangle:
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
        return _Rectangle(function, args, reading, first_row, last_row, start * target.pixel_stride)

    bands = [(0, top), *[(top + done, height - bottom)] * (src is not None), (height - bottom, height)]
    spans = [(0, top), (top + done, height)] if done else [(0, height)]
    sides = [(*span, *columns) for span in spans for columns in ((0, left), (width - right, width))]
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
    job = _Job(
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


def _lookup_of(src: Any, row: int, height: int, widths: Widths, mode: str) -> tuple[Stage, int] | None:
    """The stage that pads `height` rows as if they were one, and the offset of the lowest byte that it reads."""
    shape, strides, size = (height, *src.shape[row + 1 :]), src.strides[row:], src.dtype.itemsize
    steps = [abs(stride) * (side > 1) for side, stride in zip(shape, strides, strict=True)]
    if max(steps) >= PAGE or max(steps[1:]) > max(FARTHEST_PIXELS, math.prod(shape[2:]) * size):
        return None
    inside = offsets_of(shape, strides).reshape(*shape[:2], -1)
    y, x = (source_indices(-pair[0], n + pair[1], n, mode) for pair, n in zip(widths, shape, strict=False))
    low, high, offsets = int(inside.min()), int(inside.max()), inside[y[:, None], x]
    if high - low + size < SHORTEST_ROW or offsets.size * size < VECTOR:
        return None
    is_zero = np.pad(np.zeros(inside.shape, bool), (*widths, (0, 0)), constant_values=mode == "constant")
    return looked_up(Row(high - low + 1, 1, size, 1, size), offsets.ravel() - low, is_zero.ravel()), low


def _looked_up_step(lookup: tuple[Stage, int], pieces: np.ndarray, planes: Sequence[Dim] = (), offset: int = 0) -> Step:
    """In each of the planes, look up the pieces that lie at these offsets. The results follow each other."""
    (function, args, _, size, *_), low = lookup
    count, block = len(pieces), MANY_PLANES
    parts = Block(_Rectangle(function, args, FROM_SOURCE, 0, count, 0)), 1, pieces, 0, 0
    job = _Job(Block(*planes), len(planes), count, block, *parts, low, 1, 1, size, offset)
    items = count_items(planes) * -(-count // block)
    return Step(border_filler().address, Block(job), items, parts_for(items, 0.03 * count_items(planes) * count * size))


def border_steps(
    src: Any, dst: Any, row: int, channel: int | None, widths: Widths, mode: str, value: np.ndarray
) -> list[Step]:
    """As `border_step`, but lookups take the place of rectangles that would be mostly overhead."""
    rectangles = partial(border_step, src, dst, row, channel, widths, mode, value)
    if src is None or not are_dense(dst):
        return [rectangles()]
    if src.shape == dst.shape and are_dense(src):
        return [copy_step(dst)]
    if any(value.tobytes()):
        return [rectangles()]
    count, height, pitch = math.prod(dst.shape[:row]), src.shape[row], dst.strides[row]
    if are_small_planes(dst, row) and (whole := _lookup_of(src, row, height, widths, mode)):
        return [_looked_up_step(whole, offsets_of(src.shape[:row], src.strides[:row]))]
    group, row_bytes = -(-GROUP_BYTES // pitch), math.prod(src.shape[row + 1 :]) * src.dtype.itemsize
    is_narrow = row_bytes <= NARROW_BYTES and height >= group and count * height >= MANY_ROWS
    if not is_narrow or not (rows := _lookup_of(src, row, group, ((0, 0), widths[1]), mode)):
        return [rectangles()]
    planes = merged(Dim(src.shape[axis], src.strides[axis], dst.strides[axis]) for axis in reversed(range(row)))
    groups = np.arange(height // group) * group * src.strides[row]
    return [_looked_up_step(rows, groups, planes, widths[0][0] * pitch), rectangles(height - height % group)]


def shifted(step: Step, offset: int) -> Step:
    """A step for a constant border, moved to the image that lies `offset` bytes further on."""
    return step._replace(args=Block(step.args.records[0]._replace(dst_offset=offset)))
