"""Stages that copy chosen pixels from a row of any strides, and dense rows back into one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import remembered
from ...simd.kinds import I64, U8
from ...simd.language import inline, native, op
from ...simd.ops import at
from ...simd.records import Block, Int64s, read
from ...simd.target import VECTOR
from .lookup import WINDOW, Lookups, covering, gather, lookup_stage, plan_program
from .stage import ANY_ROWS, Row, Stage


@native
def pick_bytes() -> Callable[..., None]:
    return lookup_stage(VECTOR, gather)


@op
def move(dst: Any, src: Any, size: int) -> None:
    at(dst, U8).store(at(src, U8).load(size))


@op
def move_ends(dst: Any, src: Any, count: Any, size: int) -> None:
    """Copy from `size` to twice `size` bytes as two runs that may overlap."""
    move(dst, src, size)
    move(dst + count - size, src + count - size, size)


@inline
def copy_run(dst: int, src: int, count: int) -> None:
    """Copy one byte or more. Unlike a call of memcpy, this is cheap for a few bytes."""
    if count >= 32:
        for done in range(0, count - 32, 32):
            move(dst + done, src + done, 32)
        move(dst + count - 32, src + count - 32, 32)
    elif count >= 16:
        move_ends(dst, src, count, 16)
    elif count >= 8:
        move_ends(dst, src, count, 8)
    elif count >= 4:
        move_ends(dst, src, count, 4)
    elif count >= 2:
        move_ends(dst, src, count, 2)
    else:
        move(dst, src, 1)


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
        for row in range(count):
            for run in range(plan.runs):
                source = src + at(rows, I64)[row] * src_pitch + run * plan.src_run_stride
                target = dst + row * dst_pitch + run * plan.dst_run_stride
                for x in range(plan.pixels):
                    copy_run(target + x * plan.dst_pixel_stride, source + plan.offsets[x], plan.run_bytes)

    return stage


def copy_stage(source: Row, columns: np.ndarray | None, target: Row) -> Stage:
    """Copy the source's `columns`, by default all, to the target. It touches no byte but their elements'."""
    size = target.size
    if columns is None and source.is_dense and target.is_dense:
        source = target = Row.dense(1, 1, size)
    offsets = (np.arange(source.pixels) if columns is None else columns.astype(np.int64)) * source.pixel_stride
    runs = 1 if source.has_dense_pixels and target.has_dense_pixels else source.channels
    run_bytes = source.channels * source.itemsize // runs
    copies = _Copies(offsets, len(offsets), target.pixel_stride, runs, run_bytes, source.channel_stride, target.channel_stride)
    return Stage(copy_pixels().address, Block(copies), 0, size, ANY_ROWS)


def pick_stage(source: Row, columns: np.ndarray | None) -> Stage:
    """Make a dense row of the source's `columns`, by default all. It reads only within the source's extent."""
    target = Row.dense(source.pixels if columns is None else len(columns), source.channels, source.itemsize)
    low, high = source.extent
    if (
        (columns is None and source.is_dense)
        or (source.has_dense_pixels and target.pixel_stride >= 16)  # a pixel is a vector already
        or high - low < WINDOW
        or abs(source.pixel_stride) > 4 * WINDOW  # a window would find a single element
        or target.size < VECTOR
    ):
        return copy_stage(source, columns, target)
    pixel, within = _places(target.pixels, *source[1:3], source.channel_stride)
    starts = (np.arange(source.pixels) if columns is None else columns.astype(np.int64)) * source.pixel_stride
    program = plan_program(starts.take(pixel) + within, (low, high))
    return Stage(pick_bytes().address, Block(Lookups(*program, target.size)), 0, target.size, ANY_ROWS)


@remembered
def _places(pixels: int, channels: int, itemsize: int, channel_stride: int) -> np.ndarray:
    """For each byte of the output's vectors: its pixel, and its offset from that pixel in the source."""
    pixel, rest = np.divmod(covering(pixels * channels * itemsize, VECTOR), channels * itemsize)
    return np.stack([pixel, rest // itemsize * channel_stride + rest % itemsize])
