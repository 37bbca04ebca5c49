"""How a range of columns is filled. Tables cover just the edges, so that images of many sizes share them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...simd.kinds import I64
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import at, prefetch
from ...simd.records import Address
from ..rows.lookup import SHORTEST_ROW, WINDOW
from ..rows.moves import move
from ..rows.pick import copy_stage, pick_stage
from ..rows.stage import Row

PATTERN_BYTES = 32 << 10
AHEAD = 8 << 10  # bytes to prefetch

FROM_SOURCE, FROM_PATTERN, FROM_RESULT = range(3)


class Strip(NamedTuple):
    function: int  # a stage; or 0 for plain runs of bytes, whose length is then in `args`
    args: Address
    reading: int
    offset: int = 0  # in the row that it reads
    nbytes: int = 0


@native
def copy_far_rows() -> Callable[..., None]:
    """A stage for rows of 64 bytes or more that lie beyond the caches, where the CPU prefetches too little for stores.

    Prefetching the source as well takes a seventh longer on Zen 2.
    """

    def stage(
        size: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        for row in range(count):
            source, target = src + at(rows, I64)[row] * src_pitch, dst + row * dst_pitch
            for x in overlapping(size, 64):
                move(target + x, source + x, 64)
                prefetch(target + x + AHEAD)
            for x in range(size, dst_pitch, 64):  # the sides
                prefetch(target + x + AHEAD)

    return stage


@Remembered
def source_indices(start: int, stop: int, n: int, mode: str) -> np.ndarray:
    """Which of n elements stands at each of the positions start..stop, which may lie outside."""
    positions = np.arange(start, stop)
    if mode == "wrap":
        return positions % n
    if mode in ("reflect", "symmetric"):
        period = 2 * n if mode == "symmetric" else max(2 * n - 2, 1)
        return np.minimum(positions % period, period - (mode == "symmetric") - positions % period)
    return np.minimum(np.maximum(positions, 0), n - 1)


@Remembered
def _edge_rows(top: int, bottom: int, n: int, mode: str) -> np.ndarray:
    rows = np.concatenate([source_indices(-top, 0, n, mode), source_indices(n, n + bottom, n, mode)])
    return np.where(2 * rows < n, rows, rows - n)


def edge_rows(top: int, bottom: int, n: int, mode: str) -> np.ndarray:
    """The source rows of the top border and then of the bottom one. Those in the lower half count from the end."""
    return _edge_rows(int(top), int(bottom), int(min(n, 2 * max(top, bottom) + 2)), mode)


def _pattern_pixels(target: Row) -> int:
    most, pixels = -(-PATTERN_BYTES // (target.channels * target.itemsize)), 16
    while pixels < min(target.pixels, most):
        pixels *= 4
    return int(min(pixels, most))


@Remembered
def _pattern(values: bytes, planes: int, size: int) -> np.ndarray:
    return np.tile(np.frombuffer(values, np.uint8).reshape(planes, -1), size * planes // len(values))


def pattern_for(target: Row, value: np.ndarray) -> np.ndarray:
    """The rows of constants that are copied from, as bytes. If channels lie in planes, each value has a row."""
    size = _pattern_pixels(target) * int(target.channels) * target.itemsize
    return _pattern(value.tobytes(), 1 if target.channels > 1 else value.size, size)


def _runs(reading: int, size: int, is_large: bool) -> Strip:
    return Strip(copy_far_rows().address if is_large and size >= 64 else 0, size, reading)


def _staged(reading: int, reads: Row, columns: np.ndarray | None, writes: Row) -> Strip:
    stage = pick_stage(reads, columns) if writes.is_dense else copy_stage(reads, columns, writes)
    return Strip(stage.function, stage.args, reading, 0, stage.args.nbytes)


@Remembered
def _whole_rows(reading: int, reads: Row, writes: Row) -> Strip:
    """A row that is too short repeats its first pixel."""
    return _staged(reading, reads, np.zeros(writes.pixels, int) if writes.pixels > reads.pixels else None, writes)


def constant_strip(writes: Row, is_large: bool) -> Strip:
    if writes.is_dense and writes.size <= PATTERN_BYTES:
        return _runs(FROM_PATTERN, writes.size, is_large)
    return _whole_rows(FROM_PATTERN, Row.dense(min(writes.pixels, _pattern_pixels(writes)), *writes[1:3]), writes)


def inner_strip(source: Row, writes: Row, is_large: bool) -> Strip:
    if source.is_dense and writes.is_dense:
        return _runs(FROM_SOURCE, writes.size, is_large)
    return _whole_rows(FROM_SOURCE, source, writes)


@Remembered
def _side(source: Row, writes: Row, start: int, left: int, right: int, mode: str) -> Strip:
    columns = source_indices(start, start + writes.pixels, source.pixels, mode)
    if source.size < WINDOW:  # too short to look up in, unlike the row of the result
        return _staged(FROM_RESULT, writes._replace(pixels=left + source.pixels + right), left + columns, writes)
    return _staged(FROM_SOURCE, source, columns, writes)


def side_strip(source: Row, writes: Row, is_right: bool, sides: tuple[int, int], mode: str) -> Strip:
    """For the first or the last columns of the result. It is planned for just the end of the source that it reads."""
    n = source.pixels
    reads_both_ends = mode == "wrap" and writes.pixels > sides[is_right]
    reach = writes.pixels + 1 + max(WINDOW, SHORTEST_ROW) // (source.channels * source.itemsize)
    unread = 0 if reads_both_ends else max(n - reach, 0)
    rows = Row(*map(int, (n - unread, *source[1:]))), Row(*map(int, writes))
    start = n - unread + sides[1] - writes.pixels if is_right else -sides[0]
    strip = _side(*rows, int(start), int(sides[0]), int(sides[1]), mode)
    return strip._replace(offset=unread * source.pixel_stride) if is_right != (mode == "wrap") else strip
