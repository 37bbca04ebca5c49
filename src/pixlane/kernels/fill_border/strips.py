"""How a range of columns is filled. That does not depend on the height, so images of one width share it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...simd.kinds import I64
from ...simd.language import native
from ...simd.loops import overlapping
from ...simd.ops import at, prefetch
from ...simd.records import Address
from ..rows.lookup import WINDOW
from ..rows.pick import LIBRARY_BYTES, copy_stage, move, pick_stage
from ..rows.stage import Row

PATTERN_BYTES = 32 << 10
AHEAD = 8 << 10  # bytes to prefetch

FROM_SOURCE, FROM_PATTERN, FROM_RESULT = range(3)


class Strip(NamedTuple):
    function: int  # a stage; or 0 for plain runs of bytes, whose length is then in `args`
    args: Address
    reading: int
    nbytes: int = 0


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


def _strip(reading: int, reads: Row, columns: np.ndarray | None, writes: Row, is_large: bool) -> Strip:
    if columns is None and reads.is_dense and writes.is_dense:
        is_far = is_large and 64 <= writes.size <= LIBRARY_BYTES
        return Strip(copy_far_rows().address if is_far else 0, writes.size, reading)
    stage = pick_stage(reads, columns) if writes.is_dense else copy_stage(reads, columns, writes)
    return Strip(stage.function, stage.args, reading, stage.args.nbytes)


def pattern_row(target: Row) -> Row:
    """The row of constants that is copied from."""
    _, channels, size, *_ = target
    return Row.dense(min(target.pixels, -(-PATTERN_BYTES // (channels * size))), channels, size)


@Remembered
def constant_strip(writes: Row, is_large: bool) -> Strip:
    reads = pattern_row(writes)
    columns = np.zeros(writes.pixels, int) if writes.pixels > reads.pixels else None
    return _strip(FROM_PATTERN, reads, columns, writes, is_large)


@Remembered
def inner_strip(source: Row, writes: Row, is_large: bool) -> Strip:
    return _strip(FROM_SOURCE, source, None, writes, is_large)


@Remembered
def side_strip(source: Row, target: Row, left: int, start: int, stop: int, mode: str) -> Strip:
    """The target's columns start..stop, if the source lies from `left` on."""
    columns, writes = source_indices[start - left, stop - left, source.pixels, mode], Row(stop - start, *target[1:])
    if source.size < WINDOW:  # too short to look up in, unlike the row of the result
        return _strip(FROM_RESULT, target, left + columns, writes, False)
    return _strip(FROM_SOURCE, source, columns, writes, False)
