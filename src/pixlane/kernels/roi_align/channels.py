"""RoIAlign with channels as the lanes: on maps that have them together, or on a transposed copy of some.

For each row of bins, the columns that have weight are summed down the map, and then the bins across those.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...runtime.plan import aligned
from ...simd.isa import multiply_add
from ...simd.kinds import I32, I64, unsigned
from ...simd.language import inline, native
from ...simd.loops import overlapping
from ...simd.ops import at, load, prefetch, splat, store
from ...simd.records import Address, read
from ...simd.system import call
from ..rows.transpose import SPAN, from_tile
from ..rows.walk import copy_elements
from .boxes import Level, Pooling, Taps, table_bytes, taps_at
from .pooling import Form, Job, find_runs, groups_of, larger, map_of, real, stored

STORE_AHEAD = 4096  # bytes


class Channels(NamedTuple):
    """Offsets are into the scratch."""

    columns: int  # their number, and then each of them
    lines: int
    best: int  # a row of bins, for maxima that take several turns
    staged: int  # a box's result, if its channels do not lie together; else 0
    planes: int  # their addresses in the result
    from_tile: int  # transposes the staged result, if its planes are dense and large enough; else 0
    first: int  # the result's channel for the maps' first


def plan_channels(form: Form, pooling: Pooling, job: Job, width: int) -> tuple[Channels, int]:
    """The layout of the scratch, and its size."""
    size, pixel, bins = form.kind.size, job.channels * form.sums.size, pooling.rows * pooling.columns
    columns = min(width, pooling.capacity)
    lines = aligned(table_bytes(pooling) + 4 * (columns + 1))
    best = lines + aligned(max(columns * pixel, 4 * width))
    planes = best + aligned(pooling.columns * pixel * form.takes_maximum)
    if job.channel_stride == size:
        return Channels(table_bytes(pooling), lines, best, 0, 0, 0, 0), planes
    staged = planes + aligned(8 * job.channels)
    is_dense = (job.stride, job.pitch) == (size, pooling.columns * size) and bins * size >= SPAN
    transposer = from_tile(unsigned(size)).address if is_dense and job.channels * size % 16 == 0 else 0
    return Channels(
        table_bytes(pooling), lines, best, staged, planes, transposer, 0
    ), staged + bins * job.channels * size


@native
def pool_channels(form: Form, lanes: int) -> Callable[..., None]:
    kind, size, sums, step_bytes = form.kind, form.kind.size, form.sums, lanes * form.kind.size

    @inline
    def sum_down(job: Job, level: Level, src: int, down: Taps, group: int, columns: Any, lines: Any) -> None:
        for column in range(columns[0]):
            for channel in overlapping(job.channels, lanes):
                total = splat(0, sums, lanes)
                top = src + columns[column + 1] * level.stride + channel * size
                for y in range(down.groups[group], down.groups[group + 1]):
                    values = load(at(top + down.inputs[y] * level.pitch, kind), lanes)
                    total = multiply_add(real(form, job, values), down.weights[y], total)
                store(lines + column * job.channels + channel, total)

    @inline
    def sum_across(
        job: Job, across: Taps, column: int, lines: Any, best: Any, turn: int, is_last: bool, dst: Any, soon: int
    ) -> None:
        """`soon` is the address of as much of the result, which will be written before long."""
        first, end = groups_of(form, across, column)
        for group in range(first, end):
            for channel in overlapping(job.channels, lanes):
                total = splat(0, sums, lanes)
                for x in range(across.groups[group], across.groups[group + 1]):
                    total = multiply_add(
                        load(lines + across.inputs[x] * job.channels + channel, lanes), across.weights[x], total
                    )
                total = larger(form, load(best + channel, lanes), total, turn == 0 and group == first)
                if is_last and group == end - 1:
                    store(dst + channel, stored(form, job, total))
                    prefetch(soon + channel * size, step_bytes)
                else:
                    store(best + channel, total)

    @inline
    def unstage(job: Job, pooling: Pooling, plan: Channels, scratch: int, dst: int) -> None:
        planes = at(scratch + plan.planes, I64)
        staged = scratch + plan.staged
        pixel = job.channels * size
        for channel in range(job.channels):
            planes[channel] = dst + channel * job.channel_stride
            for row in range(0 if plan.from_tile else pooling.rows):
                source = staged + row * pooling.columns * pixel + channel * size
                copy_elements(planes[channel] + row * job.pitch, job.stride, source, pixel, pooling.columns, kind)
        if plan.from_tile:
            call(plan.from_tile, planes, job.channels, 0, pooling.rows * pooling.columns, staged)

    def task(args: int, operands: int, begin: int, end: int, scratch: int, workspace: int) -> None:
        job = read(Job, args)
        pooling = read(Pooling, job.pooling)
        plan = read(Channels, job.scratch)
        arrays = at(operands, I64)
        down, across = taps_at(pooling, scratch, 0, sums), taps_at(pooling, scratch, 1, sums)
        columns = at(scratch + plan.columns, I32)
        lines = at(scratch + plan.lines, sums)
        best = at(scratch + plan.best, sums)
        stride = job.channels * size if plan.staged else job.stride
        pitch = pooling.columns * stride if plan.staged else job.pitch
        for box in range(begin, end):
            call(job.read_box, job.pooling, arrays[0], box, scratch)
            level, src = map_of(pooling, operands, scratch, workspace)
            find_runs(across, pooling.columns, level.width, 0, columns, at(lines, I32))
            dst = arrays[pooling.level_count + 1] + box * job.box_stride + plan.first * job.channel_stride
            for row in range(pooling.rows):
                top, bottom = groups_of(form, down, row)
                for group in range(top, bottom):
                    sum_down(job, level, src, down, group, columns, lines)
                    for column in range(pooling.columns):
                        place = row * pitch + column * stride
                        target, soon = (scratch + plan.staged, dst) if plan.staged else (dst, dst + STORE_AHEAD)
                        turn = group - top
                        is_last = group == bottom - 1
                        bests = best + column * job.channels
                        sum_across(
                            job, across, column, lines, bests, turn, is_last, at(target + place, kind), soon + place
                        )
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
    to_tile: int


@native
def slab_copier() -> Callable[..., None]:
    def task(args: int, operands: int, begin: int, end: int, scratch: int, workspace: int) -> None:
        slab, planes = read(Slab, args), at(scratch, I64)
        level, copy = read(Level, slab.source), read(Level, slab.copy)
        for item in range(begin, end):
            row = (
                at(operands, I64)[slab.operand]
                + item // level.height * level.batch_stride
                + item % level.height * level.pitch
            )
            for channel in range(slab.channels):
                planes[channel] = row + (slab.first + channel) * level.channel_stride
            call(slab.to_tile, planes, slab.channels, 0, level.width, workspace + copy.in_workspace + item * copy.pitch)

    return task
