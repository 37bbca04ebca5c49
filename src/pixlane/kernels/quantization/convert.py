"""The loops that quantize, dequantize and requantize.

A first step leaves each channel's scale and zero point in the workspace, as float32 and int32
side by side. For requantizing, the source's follow the last channel's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ...simd.isa import MARKS_OVERFLOW, convert, multiply_add, round_to_int, saturate
from ...simd.kinds import F32, I16, I32, I64, U8, Kind, Static
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import address_of, all_lanes, any_lane, at, clamp, load, minimum, prefetch, select, splat, store, when
from ...simd.records import Address, read
from ...simd.system import stack
from ...simd.target import LIKES_STREAMS, TARGET, VECTOR
from ...simd.values import Ptr, Vec, as_value, counted, generic, joined
from ..rows.stage import run_stage
from ..rows.walk import Place, copy_elements, gatherer, next_place
from .recoding import CAN_RECODE, CODES, recoded, write_table

LANES = max(32, VECTOR)
CHUNK, LONG_CHUNK = 2048, 16384  # elements in an item that uses the buffers, which share L1, and in others
FAR_CHUNK = 16 * LONG_CHUNK if LIKES_STREAMS else LONG_CHUNK  # beyond the caches; it goes as four streams
LOAD_AHEAD, STORE_AHEAD = 8192 if VECTOR == 64 else 2048, 2048  # bytes to prefetch, as suits Zen 5 and Zen 3
SCRATCH = 3 * 8 * (CHUNK + LANES)
MOST_ROWS = 128  # whole dense rows go together, as entering the loops takes as long as 100 elements
PAIRS_BYTES = 64  # read from the workspace at a time, which must have room for that after its last channel
_LEAST_SPREAD = 128  # elements; later ones are copies, and their loads must not wait for the latest stores
_LEAST_RECODED = 2048  # elements that repay a table
# Beyond these, the reciprocal's parts could leave float32's normal range.
_LEAST_SCALE, _MOST_SCALE = 2.0**-60, 2.0**60


@dataclass(frozen=True, eq=False)
class Conversion(Static):
    src: Kind
    dst: Kind
    by_reciprocal: bool  # multiply by 1 / scale, as torch does


conversion = cache(Conversion)


class Pick(NamedTuple):
    """A stage, and the rows in which it makes a chunk of the source dense, or puts one in its places."""

    stage: Address
    rows: Address
    length: int
    src_pitch: int
    dst_pitch: int


class Job(NamedTuple):
    """An item is a chunk of the innermost axis. Within it, `run` elements in a row share a channel."""

    dims: Address  # their third stride counts channels, or places along the innermost axis if there are runs
    rank: int
    width: int
    chunk: int
    pick: Address  # or 0, as is the next
    put: Address
    src_stride: int
    dst_stride: int
    run: int  # 0 if a whole chunk shares one
    channels: int
    out_operand: int
    src_scale: float = 1  # these two are for requantizing, and filled in from the workspace
    src_zero_point: int = 0


class Rows(NamedTuple):
    """Dense rows of at least LANES elements. Each has one scale and one zero point."""

    src: int
    dst: int
    pair: int  # in the workspace
    width: int
    height: int
    steps: tuple[int, int, int]  # of the first three; the pairs' counts channels


@op
def row_of(how: Conversion, rows: Rows, y: Any) -> Any:
    """Its source and its result."""
    return rows.src + y * rows.steps[0], at(rows.dst + y * rows.steps[1], how.dst)


def _pair(rows: Rows, y: Any, kind: Kind) -> Any:
    return at(rows.pair + 8 * y * rows.steps[2], kind)


@op
def pair_of(rows: Rows, y: Any) -> Any:
    """A row's scale and zero point."""
    return _pair(rows, y, F32)[0], _pair(rows, y, I32)[1]


@op
def with_source(how: Conversion, job: Job, workspace: Any) -> Job:
    if how.src.is_float or how.dst.is_float:
        return job
    pair = workspace + 8 * job.channels
    return job._replace(src_scale=at(pair, F32)[0], src_zero_point=at(pair, I32)[1])


def real_values(codes: Vec, scale: Any, zero_point: Any) -> Any:
    return (codes.to(I32) - zero_point).to(F32) * scale


def as_codes(quotient: Vec, zero_point: Any, kind: Kind) -> Any:
    """Round, add the zero point and saturate. The quotient may be of any size, but not NaN."""
    return saturate(round_to_int(clamp(quotient, -(2.0**20), 2.0**20)) + zero_point, kind)


def _source(how: Conversion, job: Job, src: Any, x: Any) -> Any:
    values = (at(src, how.src) + x).load(LANES)
    return convert(values, F32) if how.src.is_float else real_values(values, job.src_scale, job.src_zero_point)


@op
def carefully(how: Conversion, job: Job, src: Any, x: Any, scale: Any, zero_point: Any) -> Any:
    """The definition. `scale` and `zero_point` are scalars or vectors."""
    if how.dst.is_float:
        return convert(real_values((at(src, how.src) + x).load(LANES), scale, zero_point), how.dst)
    values = _source(how, job, src, x)
    quotient = values * (1 / scale) if how.by_reciprocal else values / scale
    return as_codes(select(quotient == quotient, quotient, 0), zero_point, how.dst)


def has_quick_way(how: Conversion) -> bool:
    return how.dst.size == 1 and MARKS_OVERFLOW and TARGET.has_fma


@op
def take_reciprocals(how: Conversion, rows: Rows, y: Any, reciprocals: Ptr, rests: Ptr) -> Any:
    """In two parts, for eight rows from `y` on. Returns whether all of them may go `quickly`."""
    if not has_quick_way(how):
        return as_value(True)
    scale = joined([_pair(rows, minimum(y + k, rows.height - 1), F32).load(1) for k in range(8)])
    reciprocal = 1 / scale
    (reciprocals + y).store(reciprocal)
    (rests + y).store(multiply_add(-reciprocal, scale, 1) / scale)
    return all_lanes((scale > _LEAST_SCALE) & (scale < _MOST_SCALE))


@op
def quickly(how: Conversion, job: Job, src: Any, x: Any, divisor: Any, zero_point: Any, lowest: Vec) -> Any:
    """The same as `carefully`, unless a rounded quotient brings `lowest` down to int16's limit.

    A product with the reciprocal in two parts is within 2**-47 of the quotient. Next to a tie of 8-bit codes,
    it rounds as the quotient does for every significand of the scale, all of which a test can try.
    """
    (scale, reciprocal, rest), seen = divisor, []
    if not has_quick_way(how):
        return carefully(how, job, src, x, scale, zero_point), lowest
    values = _source(how, job, src, x)
    quotient = values * reciprocal if how.by_reciprocal else multiply_add(values, reciprocal, values * rest)

    def add_zero_point(shorts: Vec) -> Vec:
        seen.append(shorts)
        return generic("sadd.sat", shorts, zero_point)

    return saturate(round_to_int(quotient), how.dst, add_zero_point), minimum(joined(seen), lowest)


@op
def make_table(how: Conversion, job: Job, workspace: Any, elements: Any, table: Ptr) -> Any:
    """For bytes that become bytes by one scale and zero point. Returns whether there is one."""

    def written() -> tuple[Vec]:
        (every := stack(U8, CODES)).store(counted(U8, CODES))
        wide, pair = conversion(how.src, I16, how.by_reciprocal), (at(workspace, F32)[0], at(workspace, I32)[1])
        results = joined([carefully(wide, job, every, x, *pair) for x in range(0, CODES, LANES)])
        return (write_table(results, how.dst, table),)

    if not (CAN_RECODE and how.src.size == how.dst.size == 1):
        return as_value(False)
    return when((job.channels == 1) & (elements >= _LEAST_RECODED), written, (as_value(False),))[0]


@op
def unzip_pairs(pairs: Any, scales: Ptr, zero_points: Ptr) -> None:
    words = at(pairs, I32).load(PAIRS_BYTES // 4)
    scales.store(words[::2].view(F32))
    zero_points.store(words[1::2])


@inline
def spread_channels(job: Job, parameters: int, position: int, count: int, scales: Any, zero_points: Any) -> None:
    """Give each of `count` elements from `position` on its channel's scale and zero point."""
    channel, x = position // job.run % job.channels, -(position % job.run)
    periods = (_LEAST_SPREAD // (job.run * job.channels) + 1) * job.run * job.channels
    while x < min(count, periods):  # what spills over is overwritten next
        taken = min(PAIRS_BYTES // 8, job.channels - channel) if job.run == 1 else 1
        if job.run == 1:
            unzip_pairs(parameters + 8 * channel, scales + x, zero_points + x)
        else:
            for place in range(max(x, 0), min(x + job.run, count), 8):
                store(scales + place, splat(at(parameters, F32)[2 * channel], F32, 8))
                store(zero_points + place, splat(at(parameters, I32)[2 * channel + 1], I32, 8))
        channel, x = channel + taken if channel + taken < job.channels else 0, x + taken * job.run
    for x in range(periods, count, 8):
        store(scales + x, load(scales + (x - periods), 8))
        store(zero_points + x, load(zero_points + (x - periods), 8))


@inline
def run_pick(pick: Pick, src: int, dst: int) -> None:
    run_stage(pick.stage, src, pick.src_pitch, pick.rows, pick.length, dst, pick.dst_pitch)


@native
def converter(how: Conversion) -> Callable[..., None]:
    dst_kind, src_size, dst_size = how.dst, how.src.size, how.dst.size
    src_bytes, dst_bytes, gather = LANES * src_size, LANES * dst_size, gatherer(how.src)

    @inline
    def quick_row(job: Job, src: int, dst: Any, count: int, divisor: Any, zero_point: int, lowest: Any) -> Any:
        quarter = (count - LANES) // (4 * LANES) * LANES if LIKES_STREAMS and count > LONG_CHUNK else 0
        for start in range(0, quarter, LANES):
            for x in range(start, 4 * quarter, quarter):
                values, lowest = quickly(how, job, src, x, divisor, zero_point, lowest)
                store(dst + x, values)
        src, dst = src + 4 * quarter * src_size, dst + 4 * quarter
        for x in overlapping(count - 4 * quarter, LANES):
            values, lowest = quickly(how, job, src, x, divisor, zero_point, lowest)
            store(dst + x, values)
            prefetch(src + x * src_size + LOAD_AHEAD, src_bytes)
            if dst_size > src_size:
                prefetch(address_of(dst + x) + STORE_AHEAD, dst_bytes)
        return lowest

    @inline
    def by_arithmetic(job: Job, rows: Rows) -> None:
        lowest, reciprocals, rests, is_safe = splat(0, I16, LANES), stack(F32, MOST_ROWS), stack(F32, MOST_ROWS), True
        for y in range(0, rows.height, 8):  # ahead of the rows, which would each wait for two divisions
            is_safe &= take_reciprocals(how, rows, y, reciprocals, rests)
        for y in range(rows.height if is_safe else 0):
            (src, dst), (scale, zero_point) = row_of(how, rows, y), pair_of(rows, y)
            divisor = scale, reciprocals[y], rests[y]
            if zero_point == 0:  # as for most weights; LLVM then drops the addition
                lowest = quick_row(job, src, dst, rows.width, divisor, 0, lowest)
            else:
                lowest = quick_row(job, src, dst, rows.width, divisor, zero_point, lowest)
        for y in range(rows.height if not is_safe or any_lane(lowest == -32768) else 0):
            (src, dst), (scale, zero_point) = row_of(how, rows, y), pair_of(rows, y)
            for x in overlapping(rows.width, LANES):
                store(dst + x, carefully(how, job, src, x, scale, zero_point))

    @inline
    def by_table(rows: Rows, table: Vec) -> None:
        for y in range(rows.height):
            src, dst = row_of(how, rows, y)
            for x in overlapping(rows.width, LANES):
                store(at(dst + x, U8), recoded(load(at(src + x, U8), LANES), table, dst_kind))
                prefetch(src + x + LOAD_AHEAD)

    @inline
    def made_dense(job: Job, src: int, count: int, buffer: int) -> int:
        """Less than a step is followed by zeros."""
        store(at(buffer, I64), splat(0, I64, LANES))
        if job.pick:
            run_pick(read(Pick, job.pick), src, buffer)
        else:
            gather(buffer, src, job.src_stride, count)
        return buffer

    def task(args: int, operands: int, begin: int, end: int, scratch: int, workspace: int) -> None:
        job, known, table = with_source(how, read(Job, args), workspace), -1, stack(U8, CODES)
        has_table = make_table(how, job, workspace, (end - begin) * job.chunk, table)
        src_buffer, dst_buffer = scratch, scratch + 8 * (CHUNK + LANES)
        scales = at(scratch + 16 * (CHUNK + LANES), F32)
        zero_points = at(scales + CHUNK + LANES, I32)
        chunks = (job.width + job.chunk - 1) // job.chunk
        is_direct = job.src_stride == src_size and job.dst_stride == dst_size and job.width >= LANES
        most_rows = clamp(LONG_CHUNK // job.width, 1, MOST_ROWS) if is_direct and chunks == 1 and not job.run else 1
        place, item, height = Place(0, 0, 0, 0, (0, 0, 0)), begin, 1
        while item < end:
            place = next_place(job.dims, job.rank, item, place, height)
            height = clamp(min(place.followers + 1, end - item), 1, most_rows)
            src, dst = at(operands, I64)[0] + place.src, at(operands, I64)[job.out_operand] + place.dst
            channel = place.other
            position = channel if job.run else item % chunks * job.chunk if chunks > 1 else 0
            count = min(job.chunk, job.width - position)
            if job.src_stride != src_size or count < LANES:
                src = made_dense(job, src, count, src_buffer)
            target = at(dst if job.dst_stride == dst_size and count >= LANES else dst_buffer, dst_kind)
            if job.run:
                if known != position % (job.run * job.channels):
                    known = position % (job.run * job.channels)
                    spread_channels(job, workspace, known, max(job.chunk, LANES), scales, zero_points)
                for x in overlapping(max(count, LANES), LANES):
                    store(
                        target + x, carefully(how, job, src, x, load(scales + x, LANES), load(zero_points + x, LANES))
                    )
            else:
                rows = Rows(src, address_of(target), workspace + 8 * channel, max(count, LANES), height, place.steps)
                if has_table:
                    by_table(rows, load(table, CODES))
                else:
                    by_arithmetic(job, rows)
            if job.put:
                run_pick(read(Pick, job.put), dst_buffer, dst)
            elif job.dst_stride != dst_size or count < LANES:
                copy_elements(dst, job.dst_stride, dst_buffer, dst_size, count, dst_kind)
            item += height

    return task
