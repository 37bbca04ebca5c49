"""The gradient of average RoIAlign with respect to its maps, with channels as the lanes.

A thread owns some channels and takes the boxes in order, so there are no atomics and the sums are
the same on every run. The passes are those of the forward form, in reverse.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...runtime.checks import as_dtype, check_output
from ...runtime.plan import Plan, Spec, aligned, parts_for
from ...runtime.pool import Step
from ...simd.isa import multiply_add
from ...simd.kinds import I32, I64, Kind, kind_of
from ...simd.language import inline, native
from ...simd.ops import at, load, splat, store
from ...simd.records import Address, Block, read
from ...simd.system import call
from .boxes import Level, Pooling, Taps, box_checker, box_reader, table_bytes, taps_at
from .planner import bad_box, check_maps, describe_pooling, pooled_shape
from .pooling import find_runs, map_of


class _Job(NamedTuple):
    """An item is a vector of channels. The gradient of the result is the last operand."""

    pooling: Address
    read_box: int
    boxes: int
    box_stride: int
    pitch: int
    stride: int
    columns: int  # where in the scratch these two are
    lines: int


@native
def spread_gradients(kind: Kind, lanes: int) -> Callable[..., None]:
    size = kind.size

    @inline
    def add_to(target: Any, source: Any, weight: float, count: int) -> None:
        for channel in range(0, count, lanes):
            store(target + channel, multiply_add(load(source + channel, lanes), weight, load(target + channel, lanes)))

    @inline
    def spread_across(job: _Job, across: Taps, bins: int, gradient: int, columns: int, lines: Any, count: int) -> None:
        for place in range(0, columns * count, lanes):
            store(lines + place, splat(0, kind, lanes))
        for column in range(bins):
            for x in range(across.groups[column], across.groups[column + 1]):
                add_to(
                    lines + across.inputs[x] * count, at(gradient + column * job.stride, kind), across.weights[x], count
                )

    @inline
    def spread_down(level: Level, down: Taps, row: int, columns: Any, lines: Any, dst: int, count: int) -> None:
        for y in range(down.groups[row], down.groups[row + 1]):
            for column in range(columns[0]):
                target = at(dst + down.inputs[y] * level.pitch + columns[column + 1] * level.stride, kind)
                add_to(target, lines + column * count, down.weights[y], count)

    def task(args: int, operands: int, begin: int, end: int, scratch: int, _: int) -> None:
        job, arrays = read(_Job, args), at(operands, I64)
        pooling, offset, count = read(Pooling, job.pooling), begin * lanes * size, (end - begin) * lanes
        down, across = taps_at(pooling, scratch, 0, kind), taps_at(pooling, scratch, 1, kind)
        columns, lines = at(scratch + job.columns, I32), at(scratch + job.lines, kind)
        for box in range(job.boxes):
            call(job.read_box, job.pooling, arrays[0], box, scratch)
            level, image = map_of(pooling, operands, scratch, 0)
            find_runs(across, pooling.columns, level.width, 0, columns, at(lines, I32))
            for row in range(pooling.rows):
                gradient = arrays[pooling.level_count + 1] + box * job.box_stride + row * job.pitch + offset
                spread_across(job, across, pooling.columns, gradient, columns[0], lines, count)
                spread_down(level, down, row, columns, lines, image + offset, count)

    return task


def plan_backward(rois: Any, *rest: Any) -> Plan:
    """The planner for the arrays (rois, *maps, gradient) and one `Options`. It adds to the maps.

    All are NHWC, with their channels next to each other.
    """
    *maps, gradient, options = rest
    layout, kind = (
        check_maps(maps, "NHWC"),
        kind_of(as_dtype("the gradient's dtype", gradient.dtype, ("float32", "float64"))),
    )
    check_output("the gradient", gradient, pooled_shape(rois, maps[0], layout, options.size), maps[0].dtype)
    pooling, (boxes, *_, channels) = describe_pooling(rois, maps, layout, options), gradient.shape
    if channels > 1 and any(array.strides[3] != kind.size for array in (*maps, gradient) if math.prod(array.shape)):
        raise ValueError("a gradient has channels that are not next to each other; they must be")
    width, lanes = max(array.shape[2] for array in maps), math.gcd(channels, 32)
    lines = aligned(table_bytes(pooling) + 4 * (min(width, pooling.capacity) + 1))
    job = _Job(Block(pooling), box_reader(kind).address, boxes, *gradient.strides[:3], table_bytes(pooling), lines)
    # Each part reads every box again, so there are few of them.
    parts = min(parts_for(channels // lanes, 2 * math.prod(gradient.shape)), max(channels // 64, 1))
    steps = [
        Step(box_checker().address, job.pooling, boxes, 1),
        Step(spread_gradients(kind, lanes).address, Block(job), channels // lanes, parts),
    ]
    scratch = lines + max(min(width, pooling.capacity) * channels * kind.size, 4 * width)
    return Plan(
        steps, Spec(gradient.shape, gradient.strides, gradient.dtype), scratch, 0, partial(bad_box, pooling.images)
    )
