"""Stages that copy chosen pixels from a row of any strides, and dense rows back into one."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...runtime.plan import dense
from ...simd.isa import HAS_PARTIAL_STORES
from ...simd.kinds import I64, U8
from ...simd.language import inline, native, op
from ...simd.ops import at, move_bytes
from ...simd.records import Block, Int64s, read
from ...simd.target import VECTOR
from .lookup import LONGEST_ROW, SHORTEST_ROW, WINDOW, Lookups, as_they_are, gather_with_zeros, plan_program, sweeper
from .planar import is_deep_planar, planar_stage
from .spread import NO_COLUMN, Cycle, spread
from .stage import ANY_ROWS, Row, Stage, grouped_stage

LIBRARY_BYTES = 4 << 10  # beyond this, the C library copies faster than a loop of vectors
PAGE = 4 << 10  # bytes; windows cover gaps between pixels, so those must be too short to hold one
MANY_PLANES, SMALL_PLANE_BYTES = 16, 8 << 10  # enough to repay a table for the whole plane


@native
def pick_bytes() -> Callable[..., None]:
    return grouped_stage(Lookups, sweeper(VECTOR, gather_with_zeros, as_they_are))


@op
def move(dst: Any, src: Any, size: int) -> None:
    at(dst, U8).store(at(src, U8).load(size))


@op
def move_ends(dst: Any, src: Any, count: Any, size: int) -> None:
    """Copy from `size` to twice `size` bytes as two runs that may overlap."""
    move(dst, src, size)
    move(dst + count - size, src + count - size, size)


@inline
def copy_long_run(dst: int, src: int, size: int) -> None:
    """At least 256 bytes. The stores between the ends are aligned."""
    move(dst, src, 64)
    for done in range(-dst & 63, size - 128, 128):
        move(dst + done, src + done, 128)
    move(dst + size - 128, src + size - 128, 128)


def _copier(unit: int) -> Callable[..., None]:
    """The function that copies runs of up to twice `unit` bytes. Its branches stand outside its loops."""
    smaller, moves_once = _copier(unit // 2) if unit > 1 else op(lambda *_: None), unit <= 64

    @inline
    def copy_runs(dst: int, dst_step: int, src: int, src_step: int, indices: Any, count: int, size: int) -> None:
        if size < unit:
            smaller(dst, dst_step, src, src_step, indices, count, size)
        elif moves_once and size == unit:
            for run in range(count):
                move(dst + run * dst_step, src + indices[run] * src_step, unit)
        else:
            for run in range(count):
                move_ends(dst + run * dst_step, src + indices[run] * src_step, size, unit)

    return copy_runs


_copy_short_runs = _copier(128)


@inline
def copy_runs(dst: int, dst_step: int, src: int, src_step: int, indices: Any, count: int, size: int) -> None:
    """Copy `size` bytes from src + indices[i] * src_step to dst + i * dst_step, for i below `count`."""
    if size > LIBRARY_BYTES:
        for run in range(count):
            move_bytes(dst + run * dst_step, src + indices[run] * src_step, size)
    elif size > 256:
        for run in range(count):
            copy_long_run(dst + run * dst_step, src + indices[run] * src_step, size)
    else:
        _copy_short_runs(dst, dst_step, src, src_step, indices, count, size)


@native
def repeat_rows() -> Callable[..., None]:
    """It takes the place of a vertical pass."""

    def entry(rows: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, size: int) -> None:
        copy_runs(dst, dst_pitch, src, pitch, at(rows, I64) + begin, end - begin, size)

    return entry


class _Copies(NamedTuple):
    offsets: Int64s  # of each pixel in the source row
    pixels: int
    dst_pixel_stride: int
    runs: int  # in a pixel
    run_bytes: int
    src_run_stride: int
    dst_run_stride: int


@native
def copy_pixels() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(_Copies, args)
        goes_down = plan.pixels < count  # the inner loop takes the longer way: down the rows, or along them
        for turn in range(min(plan.pixels, count)):
            if goes_down:
                source, target = src + plan.offsets[turn], dst + turn * plan.dst_pixel_stride
                dst_step, src_step, indices = dst_pitch, src_pitch, at(rows, I64)
            else:
                source, target = src + at(rows, I64)[turn] * src_pitch, dst + turn * dst_pitch
                dst_step, src_step, indices = plan.dst_pixel_stride, 1, plan.offsets
            for _run in range(plan.runs):
                copy_runs(target, dst_step, source, src_step, indices, max(plan.pixels, count), plan.run_bytes)
                source, target = source + plan.src_run_stride, target + plan.dst_run_stride

    return stage


def copy_stage(source: Row, columns: np.ndarray | None, target: Row) -> Stage:
    """Copy the source's `columns`, by default all, to the target. It touches no byte but their elements'."""
    size = target.size
    if columns is None and (stage := planar_stage(source, target)):
        return stage
    if columns is None and source.is_dense and target.is_dense:
        source = target = Row.dense(1, 1, size)
    offsets = (np.arange(source.pixels) if columns is None else columns.astype(np.int64)) * source.pixel_stride
    runs = 1 if source.has_dense_pixels and target.has_dense_pixels else source.channels
    run_bytes = source.channels * source.itemsize // runs
    copies = _Copies(
        offsets, len(offsets), target.pixel_stride, runs, run_bytes, source.channel_stride, target.channel_stride
    )
    return Stage(copy_pixels().address, Block(copies), 0, size, ANY_ROWS)


def are_dense(*arrays: Any) -> bool:
    return all(each.strides == dense(each.shape, each.dtype).strides for each in arrays)


def are_small_planes(dst: Any, row: int) -> bool:
    """Whether a result's planes, which start at axis `row`, are better treated as the rows of one image."""
    count, size = math.prod(dst.shape[:row]), math.prod(dst.shape[row:]) * dst.dtype.itemsize
    return count >= MANY_PLANES and size <= SMALL_PLANE_BYTES and are_dense(dst)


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
