"""Stages that copy chosen pixels from a row of any strides, and dense rows back into one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.kinds import I64, U8
from ...simd.language import inline, native, op
from ...simd.ops import at
from ...simd.records import Address, Block, Int64s, read
from ...simd.target import VECTOR
from .lookup import WINDOW, Program, covering, gather, plan_program, scatter
from .stage import GROUP, Row, Stage, row_group


class _Picks(NamedTuple):
    program: Address
    width: int  # bytes


@native
def pick_bytes() -> Callable[..., None]:
    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        picks = read(_Picks, args)
        program, first = read(Program, picks.program), 0
        while first < count:
            sources, targets = row_group(src, src_pitch, at(rows, I64), first, count, dst, dst_pitch)
            vector = 0
            while vector * VECTOR < picks.width:
                scatter(targets, min(vector * VECTOR, picks.width - VECTOR), gather(sources, program, vector))
                vector += 1
            first += GROUP

    return stage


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
        done = 0
        while done < count - 32:
            move(dst + done, src + done, 32)
            done += 32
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
        plan, line = read(_Copies, args), 0
        while line < count * plan.runs:
            row, run, x = line // plan.runs, line % plan.runs, 0
            source = src + at(rows, I64)[row] * src_pitch + run * plan.src_run_stride
            target = dst + row * dst_pitch + run * plan.dst_run_stride
            while x < plan.pixels:
                copy_run(target + x * plan.dst_pixel_stride, source + plan.offsets[x], plan.run_bytes)
                x += 1
            line += 1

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
    return Stage("copy", copy_pixels().address, Block(copies), 0, size)


def pick_stage(source: Row, columns: np.ndarray | None) -> Stage:
    """Make a dense row of the source's `columns`, by default all. It reads only within the source's extent."""
    target = Row.dense(source.pixels if columns is None else len(columns), source.channels, source.itemsize)
    low, high = source.extent
    if (
        (columns is None and source.is_dense)
        or (source.has_dense_pixels and target.pixel_stride >= 16)  # a pixel is a vector already
        or source.itemsize not in (1, 2, 4, 8)
        or high - low < WINDOW
        or abs(source.pixel_stride) > 4 * WINDOW  # a window would find a single element
        or target.size < VECTOR
    ):
        return copy_stage(source, columns, target)
    pixel, channel = np.divmod(covering(target.pixels * source.channels, VECTOR // source.itemsize), source.channels)
    offsets = (pixel if columns is None else columns[pixel].astype(np.int64)) * source.pixel_stride
    program = plan_program(offsets + channel * source.channel_stride, source.itemsize, (low, high))
    return Stage("pick", pick_bytes().address, Block(_Picks(Block(program), target.size)), 0, target.size)
