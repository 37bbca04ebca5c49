"""Stages that copy chosen pixels from a row of any strides, and dense rows back into one."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...runtime.plan import dense
from ...simd.isa import HAS_PARTIAL_STORES
from ...simd.kinds import I64
from ...simd.language import native
from ...simd.ops import at, prefetch
from ...simd.records import Block, Int64s, read
from ...simd.target import VECTOR
from .lookup import LONGEST_ROW, SHORTEST_ROW, WINDOW, Lookups, as_they_are, gather_with_zeros, plan_program, sweeper
from .moves import copy_runs
from .planar import is_deep_planar, planar_stage
from .rotated import MANY_ROWS, rotated_stage
from .spread import NO_COLUMN, Cycle, spread
from .stage import ANY_ROWS, Row, Stage, grouped_stage

PAGE = 4 << 10  # bytes; windows cover gaps between pixels, so those must be too short to hold one
COLUMNS_AHEAD = 6  # to prefetch
MANY_PLANES, SMALL_PLANE_BYTES = 16, 8 << 10  # enough to repay a table for the whole plane


@native
def pick_bytes() -> Callable[..., None]:
    return grouped_stage(Lookups, sweeper(VECTOR, gather_with_zeros, as_they_are))


class _Copies(NamedTuple):
    offsets: Int64s  # of each pixel in the source row
    pixels: int
    dst_pixel_stride: int
    runs: int  # in a pixel
    run_bytes: int
    src_run_stride: int
    dst_run_stride: int
    is_scattered: int  # the source


@native
def copy_pixels() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(_Copies, args)
        # The inner loop goes down the rows if that is the longer way, or if they share their cache lines.
        is_rotated = plan.is_scattered != 0 and abs(src_pitch) < 64 and count >= ANY_ROWS
        goes_down, first, last = plan.pixels < count or is_rotated, at(rows, I64)[0], at(rows, I64)[count - 1]
        # The ends of the rows are guess enough for a prefetch; looking at all takes narrow ones 1.6 times as long.
        top = src + min(first * src_pitch, last * src_pitch)
        ahead = min(abs((last - first) * src_pitch) + 64, 64 * count) if is_rotated else 0
        for turn in range(plan.pixels if goes_down else count):
            if goes_down:
                source, target = src + plan.offsets[turn], dst + turn * plan.dst_pixel_stride
                dst_step, src_step, indices, length = dst_pitch, src_pitch, at(rows, I64), count
                for line in range(0, ahead, 64):
                    prefetch(top + plan.offsets[min(turn + COLUMNS_AHEAD, plan.pixels - 1)] + line)
            else:
                source, target = src + at(rows, I64)[turn] * src_pitch, dst + turn * dst_pitch
                dst_step, src_step, indices, length = plan.dst_pixel_stride, 1, plan.offsets, plan.pixels
            for _run in range(plan.runs):
                copy_runs(target, dst_step, source, src_step, indices, length, plan.run_bytes)
                source, target = source + plan.src_run_stride, target + plan.dst_run_stride

    return stage


def copy_stage(source: Row, columns: np.ndarray | None, target: Row) -> Stage:
    """Copy the source's `columns`, by default all, to the target. It writes no byte but their elements'."""
    size = target.size
    if columns is None and (stage := planar_stage(source, target)):
        return stage
    if columns is None and source.is_dense and target.is_dense:
        source = target = Row.dense(1, 1, size)
    offsets = (np.arange(source.pixels) if columns is None else columns.astype(np.int64)) * source.pixel_stride
    runs = 1 if source.has_dense_pixels and target.has_dense_pixels else source.channels
    run_bytes = source.channels * source.itemsize // runs
    strides = source.channel_stride, target.channel_stride
    copies = _Copies(offsets, len(offsets), target.pixel_stride, runs, run_bytes, *strides, source.is_scattered)
    stage = Stage(copy_pixels().address, Block(copies), 0, size, MANY_ROWS if source.is_scattered else ANY_ROWS)
    return rotated_stage(source, offsets, stage, pick_stage) if source.is_scattered and target.is_dense else stage


def are_dense(*arrays: Any) -> bool:
    return all(each.strides == dense(each.shape, each.dtype).strides for each in arrays)


def are_small_planes(dst: Any, row: int, most_bytes: int = SMALL_PLANE_BYTES) -> bool:
    """Whether a result's planes, which start at axis `row`, are better treated as the rows of one image."""
    count, size = math.prod(dst.shape[:row]), math.prod(dst.shape[row:]) * dst.dtype.itemsize
    return count >= MANY_PLANES and size <= most_bytes and are_dense(dst)


def _can_write(target: Row) -> bool:
    """A partial vector pays from a few pixels on."""
    return (target.size >= VECTOR or (HAS_PARTIAL_STORES and target.pixels > 2)) and target.size <= LONGEST_ROW


def pick_stage(source: Row, columns: np.ndarray | None) -> Stage:
    """Make a dense row of the source's `columns`, by default all. It reads only within the source's extent."""
    target = Row.dense(source.pixels if columns is None else len(columns), source.channels, source.itemsize)
    low, high = source.extent
    span = 0 if columns is None else abs(int(columns[-1] - columns[0]) * source.pixel_stride)
    has_runs = not source.has_dense_pixels and 0 < abs(source.channel_stride) <= 2 * source.itemsize
    farthest = PAGE if has_runs and source.channels >= 4 else 64  # else a window would find a single element
    if (
        (columns is None and (source.is_dense or is_deep_planar(source)))
        or (source.has_dense_pixels and target.pixel_stride >= 16)  # a pixel is a vector already
        or high - low < SHORTEST_ROW
        or abs(source.pixel_stride) >= farthest
        or (WINDOW >= 64 and span >= 96 * target.pixels)  # or fetch two cache lines for each pixel
        or not _can_write(target)
    ):
        return copy_stage(source, columns, target)
    return looked_up(source, np.arange(source.pixels) if columns is None else columns)


def looked_up(source: Row, columns: np.ndarray, is_zero: np.ndarray | None = None) -> Stage:
    """`pick_stage` by lookups, for a source that holds a window and a target that fills a vector."""
    size = len(columns) * source.channels * source.itemsize
    columns = (columns if is_zero is None else np.where(is_zero, NO_COLUMN, columns)).astype(np.int32)
    program = plan_program(spread(columns, _cycle(*source[1:])), *source.extent)
    return Stage(pick_bytes().address, Block(Lookups(*program, size)), 0, size, ANY_ROWS)


@Remembered
def _cycle(channels: int, itemsize: int, pixel_stride: int, channel_stride: int) -> Block:
    """Its elements are bytes. The entries of all first channels overlap, as there may be thousands."""
    pixel, rest = np.divmod(np.arange(channels * itemsize + VECTOR), channels * itemsize)
    within = rest // itemsize * float(channel_stride) + rest % itemsize
    return Block(Cycle(VECTOR, channels * itemsize, VECTOR, 1, pixel, within, pixel_stride))
