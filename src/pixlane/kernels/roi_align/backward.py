"""The gradient of average RoIAlign with respect to its maps, with channels as the lanes.

A thread owns some channels and takes the boxes in order, so there are no atomics and the sums are
the same on every run. The passes are those of the forward form, in reverse. The sums gather in the
scratch, where they stay in the cache, and are written to the maps once.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...runtime.checks import as_dtype, as_nchw, check_output
from ...runtime.plan import Plan, Spec, aligned, parts_for
from ...runtime.pool import Step
from ...simd.isa import multiply_add
from ...simd.kinds import I32, I64, Kind, kind_of, unsigned
from ...simd.language import inline, native
from ...simd.ops import at, load, splat, store
from ...simd.records import Address, Block, read
from ...simd.system import call, stack
from ..rows.transpose import FROM_TILE, SPAN, TO_TILE, transposer
from ..rows.walk import copy_elements
from .boxes import Level, Pooling, box_checker
from .planner import bad_box, check_maps, describe_pooling, pooled_shape
from .poolers import copies_of
from .pooling import find_runs, map_of
from .taps import Taps, box_reader, table_bytes, taps_at


class _Job(NamedTuple):
    """An item is a vector of channels. The operands are the boxes, the maps and the result's gradient."""

    pooling: Address  # its levels are the sums
    maps: Address
    read_box: int
    transposer: int  # 0 for too few channels
    boxes: int
    channels: int
    box_stride: int  # of the gradient, as are the next three
    channel_stride: int
    pitch: int
    stride: int
    columns: int  # where in the scratch the rest is
    lines: int
    staged: int
    sums: int
    end: int


@native
def spread_gradients(kind: Kind, lanes: int) -> Callable[..., None]:
    size, pixel = kind.size, lanes * kind.size

    @inline
    def move_pixels(job: _Job, way: int, tile: int, array: int, count: int, stride: int, channel_stride: int) -> None:
        """Between `count` pixels of an array and a tile that has their channels together."""
        planes, is_out = stack(I64, lanes), way == FROM_TILE
        if channel_stride == size:
            for x in range(count):
                source, target = (
                    (tile + x * pixel, array + x * stride) if is_out else (array + x * stride, tile + x * pixel)
                )
                store(at(target, kind), load(at(source, kind), lanes))
        elif job.transposer != 0 and stride == size and count * size >= SPAN:
            for channel in range(lanes):
                planes[channel] = array + channel * channel_stride
            call(job.transposer, way, planes, lanes, 0, count, tile)
        else:
            for channel in range(lanes):
                inner = tile + channel * size, pixel
                outer = array + channel * channel_stride, stride
                (source, source_step), (target, target_step) = (inner, outer) if is_out else (outer, inner)
                copy_elements(target, target_step, source, source_step, count, kind)

    @inline
    def spread_row(
        level: Level, down: Taps, row: int, across: Taps, bins: int, gradient: Any, columns: Any, lines: Any, sums: int
    ) -> None:
        for column in range(columns[0]):
            store(lines + column * lanes, splat(0, kind, lanes))
        for column in range(bins):
            values = load(gradient + column * lanes, lanes)
            for x in range(across.groups[column], across.groups[column + 1]):
                line = lines + across.inputs[x] * lanes
                store(line, multiply_add(values, across.weights[x], load(line, lanes)))
        for y in range(down.groups[row], down.groups[row + 1]):
            start, weight = at(sums + down.inputs[y] * level.pitch, kind), down.weights[y]
            for column in range(columns[0]):
                target = start + columns[column + 1] * lanes
                store(target, multiply_add(load(lines + column * lanes, lanes), weight, load(target, lanes)))

    @inline
    def write_maps(job: _Job, pooling: Pooling, arrays: Any, first: int, sums: int) -> None:
        for index in range(pooling.level_count):
            level, copy = read(Level, job.maps, index), read(Level, pooling.levels, index)
            for row in range(pooling.images * level.height):
                start = arrays[1 + index] + row // level.height * level.batch_stride + row % level.height * level.pitch
                tile = sums + copy.in_workspace + row * copy.pitch
                target = start + first * level.channel_stride
                move_pixels(job, FROM_TILE, tile, target, level.width, level.stride, level.channel_stride)

    def task(args: int, operands: int, begin: int, end: int, scratch: int, _: int) -> None:
        job, arrays = read(_Job, args), at(operands, I64)
        pooling, staged, sums = read(Pooling, job.pooling), scratch + job.staged, scratch + job.sums
        down, across = taps_at(pooling, scratch, 0, kind), taps_at(pooling, scratch, 1, kind)
        columns, lines = at(scratch + job.columns, I32), at(scratch + job.lines, kind)
        for first in range(begin * lanes, end * lanes, lanes):
            for place in range(sums, scratch + job.end, pixel):
                store(at(place, kind), splat(0, kind, lanes))
            for box in range(job.boxes):
                call(job.read_box, job.pooling, arrays[0], box, scratch)
                level, image = map_of(pooling, operands, scratch, sums)
                find_runs(across, pooling.columns, level.width, 0, columns, at(lines, I32))
                gradient = arrays[pooling.level_count + 1] + box * job.box_stride + first * job.channel_stride
                move_pixels(
                    job, TO_TILE, staged, gradient, pooling.rows * pooling.columns, job.stride, job.channel_stride
                )
                for row in range(pooling.rows):
                    bins = at(staged + row * pooling.columns * pixel, kind)
                    spread_row(level, down, row, across, pooling.columns, bins, columns, lines, image)
            write_maps(job, pooling, arrays, first, sums)

    return task


def plan_backward(rois: Any, *rest: Any) -> Plan:
    """The planner for the arrays (rois, *maps, gradient) and one `Options`. It overwrites the maps.

    The gradient's rows must follow each other evenly, as they do in a dense array of either layout.
    """
    *maps, gradient, options = rest
    layout = check_maps(maps, options.layout)
    kind = kind_of(as_dtype("the gradient's dtype", gradient.dtype, ("float32", "float64")))
    check_output("the gradient", gradient, pooled_shape(rois, maps[0], layout, options.size), maps[0].dtype)
    pooling = describe_pooling(rois, maps, layout, options)
    boxes, channels, rows, columns = as_nchw(gradient.shape, layout, 1)
    box_stride, channel_stride, pitch, stride = as_nchw(gradient.strides, layout, 0)
    stride = pitch if columns == 1 else stride
    if boxes and channels and rows > 1 and pitch != columns * stride:
        raise ValueError(f"the gradient has strides {gradient.strides}; it must be dense")
    lanes, width = math.gcd(channels, 32), max(level.width for level in pooling.levels.records)
    copies, copy_bytes = copies_of(pooling, lanes, kind.size)
    lines = aligned(table_bytes(pooling) + 4 * (min(width, pooling.capacity) + 1))
    staged = lines + aligned(max(min(width, pooling.capacity) * lanes * kind.size, 4 * width))
    sums = staged + aligned(rows * columns * lanes * kind.size)
    levels = Block(pooling._replace(levels=Block(*copies))), pooling.levels
    functions = box_reader(kind).address, transposer(unsigned(kind.size)).address if lanes * kind.size >= SPAN else 0
    offsets = table_bytes(pooling), lines, staged, sums, sums + copy_bytes
    job = _Job(*levels, *functions, boxes, channels, box_stride, channel_stride, pitch, stride, *offsets)
    items = channels // lanes
    nanoseconds = math.prod(gradient.shape) + copy_bytes * channels / lanes / 10
    steps = [
        Step(box_checker().address, job.pooling, boxes, 1),
        Step(spread_gradients(kind, lanes).address, Block(job), items, parts_for(items, nanoseconds)),
    ]
    return Plan(
        steps, Spec(gradient.shape, gradient.strides, gradient.dtype), job.end, 0, partial(bad_box, pooling.images)
    )
