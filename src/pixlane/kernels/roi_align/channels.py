"""RoIAlign with channels as the lanes: on maps that have them together, on a transposed copy of some, or gathered."""

from collections.abc import Callable
from typing import NamedTuple

from ...runtime.plan import aligned
from ...simd.kinds import I64, unsigned
from ...simd.language import inline, native
from ...simd.ops import BLOCK, at
from ...simd.records import Address, read
from ...simd.system import call
from ..rows.transpose import FROM_TILE, SPAN, TO_TILE, transposer
from ..rows.walk import copy_elements
from .bins import Access, BinRow, Box, row_pooler
from .boxes import Level, Pooling
from .pooling import Form, Job, map_of
from .taps import table_bytes, taps_at

STORE_AHEAD = 4096  # bytes
LARGE_BYTES = 10 << 20  # a result of this size would push the maps out of the cache


class Channels(NamedTuple):
    """Offsets are into the scratch."""

    staged: int  # a box's result, if its channels do not lie together; else 0
    planes: int  # their addresses in the result
    transposer: int  # for the staged result, if its planes are dense and large enough; else 0
    streams: int = False  # the result is large, and dense in whole blocks
    first: int = 0  # the result's channel for the maps' first


def plan_channels(form: Form, pooling: Pooling, job: Job, boxes: int) -> tuple[Channels, int]:
    """The layout of the scratch, and its size."""
    size, bins, planes = form.kind.size, pooling.rows * pooling.columns, aligned(table_bytes(pooling))
    if job.channel_stride == size:
        pixel = job.channels * size
        is_dense = (job.stride, job.pitch, job.box_stride) == (pixel, pooling.columns * pixel, bins * pixel)
        return Channels(0, 0, 0, is_dense and pixel % BLOCK == 0 and boxes * bins * pixel > LARGE_BYTES), planes
    staged = planes + aligned(8 * job.channels)
    is_dense = (job.stride, job.pitch) == (size, pooling.columns * size) and bins * size >= SPAN
    function = transposer(unsigned(size)).address if is_dense and job.channels * size % 16 == 0 else 0
    return Channels(staged, planes, function), staged + bins * job.channels * size


@native
def pool_channels(form: Form, lanes: int, turns: bool, gathers: bool = False) -> Callable[..., None]:
    """It takes the boxes in `box_sorter`'s order."""
    kind, size, sums, pool_row = form.kind, form.kind.size, form.sums, row_pooler(Access(form, lanes, turns, gathers))

    @inline
    def unstage(job: Job, pooling: Pooling, plan: Channels, scratch: int, dst: int) -> None:
        planes = at(scratch + plan.planes, I64)
        staged = scratch + plan.staged
        pixel = job.channels * size
        for channel in range(job.channels):
            planes[channel] = dst + channel * job.channel_stride
            for row in range(0 if plan.transposer else pooling.rows):
                source = staged + row * pooling.columns * pixel + channel * size
                copy_elements(planes[channel] + row * job.pitch, job.stride, source, pixel, pooling.columns, kind)
        if plan.transposer:
            call(plan.transposer, FROM_TILE, planes, job.channels, 0, pooling.rows * pooling.columns, staged)

    def task(args: int, operands: int, begin: int, end: int, scratch: int, workspace: int) -> None:
        job = read(Job, args)
        pooling = read(Pooling, job.pooling)
        plan = read(Channels, job.scratch)
        arrays = at(operands, I64)
        down, across = taps_at(pooling, scratch, 0, sums), taps_at(pooling, scratch, 1, sums)
        stride = job.channels * size if plan.staged else job.stride
        pitch = pooling.columns * stride if plan.staged else job.pitch
        for item in range(begin, end):
            box = at(workspace, I64)[item]
            call(job.read_box, job.pooling, arrays[0], box, scratch)
            level, src = map_of(pooling, operands, scratch, workspace)
            dst = arrays[pooling.level_count + 1] + box * job.box_stride + plan.first * job.channel_stride
            target, soon = (scratch + plan.staged, dst) if plan.staged else (dst, dst + STORE_AHEAD)
            streams = plan.streams != 0 and dst % BLOCK == 0
            for row in range(pooling.rows):
                bins = BinRow(row, pooling.columns, target + row * pitch, stride, soon + row * pitch, streams)
                pool_row(Box(job, level, src, down, across), bins)
            if plan.staged:
                unstage(job, pooling, plan, scratch, dst)

    return task


class Slab(NamedTuple):
    """Some channels of one level, to be copied into the workspace with the channels last. An item is a row."""

    source: Address  # a Level, as is the next
    copy: Address
    operand: int
    first: int
    channels: int
    rows: int  # that follow each other without a gap, and go as one
    transposer: int


@native
def slab_copier() -> Callable[..., None]:
    def task(args: int, operands: int, begin: int, end: int, scratch: int, workspace: int) -> None:
        slab, planes = read(Slab, args), at(scratch, I64)
        level, copy = read(Level, slab.source), read(Level, slab.copy)
        item = begin
        while item < end:
            y = item % level.height
            rows = min(slab.rows, min(end - item, level.height - y))
            row = at(operands, I64)[slab.operand] + item // level.height * level.batch_stride + y * level.pitch
            for channel in range(slab.channels):
                planes[channel] = row + (slab.first + channel) * level.channel_stride
            target = workspace + copy.in_workspace + item * copy.pitch
            call(slab.transposer, TO_TILE, planes, slab.channels, 0, rows * level.width, target)
            item += rows

    return task
