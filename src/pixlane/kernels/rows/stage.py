"""Stages: functions that turn rows into rows, and can be chained.

    stage(args, operands, src, src_pitch, rows, count, dst, dst_pitch, scratch)

For r below `count`, it reads the row at src + rows[r] * src_pitch and writes the one at dst + r * dst_pitch.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...simd.kinds import I64
from ...simd.language import inline, op
from ...simd.ops import absolute, at, load_constant, maximum, minimum, select
from ...simd.records import Address, read
from ...simd.system import call
from ...simd.target import CACHE_WAY
from ...simd.values import Vec

ANY_ROWS = 8  # the block of a stage that has no preference: enough rows to hide the call, few enough for L1

CROWDED_DRIFT = 12  # bytes from row to row; up to here, a dozen rows still spread over just two or three cache sets


class Stage(NamedTuple):
    """Vector code has a least width, so `reads` and `writes`, in bytes, can exceed a narrow row."""

    function: int
    args: Address
    reads: int
    writes: int
    block: int = ANY_ROWS  # rows that it likes to get at a time
    scratch: int = 0


class Row(NamedTuple):
    """Where the elements of a row lie. Strides are in bytes."""

    pixels: int
    channels: int
    itemsize: int
    pixel_stride: int
    channel_stride: int

    @classmethod
    def dense(cls, pixels: int, channels: int, itemsize: int) -> "Row":
        return cls(pixels, channels, itemsize, channels * itemsize, itemsize)

    @property
    def size(self) -> int:
        """The bytes of its elements."""
        return self.pixels * self.channels * self.itemsize

    @property
    def has_dense_pixels(self) -> bool:
        return self.channels == 1 or self.channel_stride == self.itemsize

    @property
    def is_dense(self) -> bool:
        return self.has_dense_pixels and (self.pixels == 1 or self.pixel_stride == self.channels * self.itemsize)

    @property
    def is_scattered(self) -> bool:
        """Whether its pixels are small and each in a cache line of its own, or all its elements are."""
        return abs(self.pixel_stride) >= 64 and (self.channels * self.itemsize < 16 or abs(self.channel_stride) >= 64)

    @property
    def extent(self) -> tuple[int, int]:
        """The offsets of its lowest byte and of the one after its highest."""
        across, down = (self.pixels - 1) * self.pixel_stride, (self.channels - 1) * self.channel_stride
        return min(across, 0) + min(down, 0), max(across, 0) + max(down, 0) + self.itemsize


@inline
def run_stage(stage: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int) -> None:
    """For the Stage at this address, which must need neither operands nor scratch."""
    call(read(Stage, stage).function, read(Stage, stage).args, 0, src, src_pitch, rows, count, dst, dst_pitch, 0)


def row_stage(record: type, one_row: Callable[..., None]) -> Callable[..., None]:
    """The body of a stage that calls `one_row(source, target, plan)` for each row."""

    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(record, args)
        for row in range(count):
            one_row(src + at(rows, I64)[row] * src_pitch, dst + row * dst_pitch, plan)

    return stage


GROUP = 4  # rows that share each load from a plan's tables
LEAST_STREAM = 2 << 10  # bytes that must be read or written in order for the CPU to prefetch them


@op
def rows_in_group(group: Any, size: int, count: Any, src_pitch: Any, dst_pitch: Any) -> Any:
    """Which of `count` rows a loop takes side by side. Past them, the last is simply done again.

    The CPU prefetches nothing for rows that are neighbours, unless they are tiny. So each of the others goes on
    where its own ended in the group before.
    """
    groups = (count + size - 1) // size
    is_spread = groups * maximum(absolute(src_pitch), dst_pitch) >= LEAST_STREAM
    return tuple(minimum(select(is_spread, group + k * groups, group * size + k), count - 1) for k in range(size))


@op
def each_times(numbers: Any, step: Any, start: Any) -> Any:
    return tuple(start + number * step for number in numbers)


@op
def addresses_of(numbers: Any, src: Any, src_pitch: Any, rows: Any, dst: Any, dst_pitch: Any) -> Any:
    source_rows = [load_constant(rows + number, 0) for number in numbers]
    return each_times(source_rows, src_pitch, src), each_times(numbers, dst_pitch, dst)


def grouped_stage(record: type, sweep: Callable[..., None]) -> Callable[..., None]:
    """The body of a stage that calls `sweep(sources, targets, plan, 0)` for GROUP rows at a time."""

    def stage(
        args: int, _: int, src: int, src_pitch: int, rows: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        plan = read(record, args)
        for group in range((count + GROUP - 1) // GROUP):
            numbers = rows_in_group(group, GROUP, count, src_pitch, dst_pitch)
            sources, targets = addresses_of(numbers, src, src_pitch, at(rows, I64), dst, dst_pitch)
            sweep(sources, targets, plan, 0)

    return stage


@op
def scatter(rows: tuple[Vec, ...], index: Any, values: Vec | tuple[Vec, ...]) -> None:
    """Store a vector in each row, from element `index` on. One wide vector is shared out among them."""
    shares = values.pieces(values.lanes * values.kind.size // len(rows)) if isinstance(values, Vec) else values
    for row, share in zip(rows, shares, strict=True):
        (at(row, share.kind) + index).store(share)


@op
def spaced(address: Any, step: Any, count: int) -> Any:
    return each_times(range(count), step, address)


@op
def crowds_one_set(pitch: Vec) -> Any:
    """Whether neighbouring rows compete for one set of the L1 cache, as those of 1024 floats or 1366 RGB pixels do."""
    return (pitch + CROWDED_DRIFT & CACHE_WAY - 1) <= 2 * CROWDED_DRIFT
