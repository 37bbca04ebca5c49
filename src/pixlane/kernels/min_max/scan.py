"""The loops that find extremes.

Whatever the axes, the work is to lay rows on top of a line of running extremes, and now and then
to merge that line into the result. Element j of the line belongs to output j % period:

    period 1       a reduced innermost axis, cut into rows; or the short rows of a crop
    a short period a few interleaved channels, many pixels to a row; short gaps between them are read and dropped
    a whole line   a long axis that is kept; if it is not the innermost, its rows are gathered or transposed

A line may also run over many small blocks, such as the (8, 3) corners of a box or the (3, 3) taps of a filter.
Each is folded to its own few outputs: as it is read, or in the line if there are rows to lay on that first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import inf, nan
from typing import Any, NamedTuple

from ...runtime.pool import spin
from ...simd.isa import HAS_NAN_MINIMUM, convert
from ...simd.kinds import F16, F32, I64, KINDS, Kind, Static, once
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import (
    BLOCK,
    at,
    counted_from,
    folded,
    load,
    maximum,
    minimum,
    move_bytes,
    prefetch,
    select,
    splat,
    store,
    when,
)
from ...simd.records import Address, read
from ...simd.system import atomic_exchange, call, stack
from ...simd.target import LIKES_STREAMS, VECTOR
from ...simd.values import Ptr, Vec, generic
from ..rows.transpose import TO_TILE
from ..rows.walk import gatherer, locate

AHEAD = 8192  # bytes to prefetch
RUN_AHEAD = AHEAD if VECTOR == 64 else 1024  # along one run; further is a tenth slower on Zen 3
WIDE_PITCH, ROW_AHEAD = 2048, 256  # each such row is a stream, and what lies further along it comes much later
LONG_RUN = 12 << 10  # bytes; such a run is read as four streams
LINE = 1024  # elements
_LINE_BYTES = 8 * (LINE + 128)
TILE_BYTES = 32 << 10  # for rows that are gathered or transposed
SCRATCH = 3 * _LINE_BYTES + TILE_BYTES


@dataclass(frozen=True, eq=False)
class Scan(Static):
    src: Kind
    dst: Kind
    skips_nan: bool
    is_narrow: bool = False  # for short rows, which would not fill the usual vectors

    @once
    def kind(self) -> Kind:
        """What the line holds."""
        return F32 if self.src is F16 else self.src

    @once
    def lanes(self) -> int:
        usual = 2 * VECTOR // self.kind.size
        return min(max(BLOCK // self.kind.size, 8), usual) if self.is_narrow else usual


scan_for = cache(Scan)


class Job(NamedTuple):
    """An item is a block of rows. Items that follow each other and share their outputs share the line."""

    dims: Address
    rank: int
    offset: int
    width: int
    stride: int  # between the elements of a row
    rows: int  # in all; the first axis of `dims` cuts them into blocks
    block: int
    pitch: int
    last_row: int  # the offset that no row starts after
    period: int
    outputs: int  # in a period; its other elements are gaps between pixels, or fold into these
    transposer: int  # or 0; for rows that are interleaved, and each far from its next element
    block_width: int  # the outputs of a small block, or 0 if there are none
    line_depth: int  # its reduced side if the line holds that, or 0 if it is folded as it is read
    dst_offset: int
    dst_stride: int
    high_offset: int  # from a minimum to its maximum
    is_shared: int  # other calls may be merging into the same result
    is_whole: int  # each item has all that its outputs depend on, so what they hold does not count
    lock: int


def _lower(scan: Scan, new: Vec, old: Vec, choose: Callable[..., Any]) -> Any:
    """`choose` gives `old` if either is NaN."""
    chosen = choose(new, old)
    return select(new != new, new, chosen) if scan.kind.is_float and not scan.skips_nan else chosen


@op
def no_extremes(scan: Scan) -> Any:
    """Low, high, and where a NaN has been seen."""
    low, high = (inf, -inf) if scan.kind.is_float else (scan.kind.max, scan.kind.min)
    return splat(low, scan.kind, scan.lanes), splat(high, scan.kind, scan.lanes), splat(0, _bits(scan), scan.lanes)


def _bits(scan: Scan) -> Kind:
    return KINDS[f"int{scan.kind.bits}"]


@op
def with_rows(scan: Scan, extremes: Any, one: Any, two: Any) -> Any:
    low, high, seen = extremes
    a, b = (convert(at(row, scan.src).load(scan.lanes), scan.kind) for row in (one, two))
    if not scan.kind.is_float:  # each step then waits for just one operation of the step before
        return minimum(minimum(a, b), low), maximum(maximum(a, b), high), seen
    if not scan.skips_nan:
        if HAS_NAN_MINIMUM:
            return (
                generic("minimum", generic("minimum", a, b), low),
                generic("maximum", generic("maximum", a, b), high),
                seen,
            )
        seen = seen | select((a != a) | (b != b), splat(-1, seen.kind, seen.lanes), 0)
    return minimum(b, minimum(a, low)), maximum(b, maximum(a, high)), seen


@op
def low_and_high(scan: Scan, extremes: Any) -> Any:
    """From here on, a NaN is a NaN among the lows."""
    low, high, seen = extremes
    return select(seen != 0, nan, low) if scan.kind.is_float and not scan.skips_nan else low, high


@op
def lay_on_line(scan: Scan, extremes: Any, lows: Ptr, highs: Ptr, is_fresh: Any) -> None:
    low, high = extremes
    lows.store(select(is_fresh, low, _lower(scan, low, lows.load(scan.lanes), minimum)))
    highs.store(select(is_fresh, high, maximum(high, highs.load(scan.lanes))))


@op
def write(scan: Scan, job: Job, low: Vec, high: Vec, dst: Any) -> None:
    targets, lanes = (at(dst, scan.dst), at(dst + job.high_offset, scan.dst)), low.lanes
    if scan.kind.is_float:
        # Which of the two zeros comes first depends on the threads, so both count as +0.
        low, high = low + 0, select(low != low, low, high + 0)
    is_empty = low > high
    for target, new, choose in zip(targets, (low, high), (minimum, maximum), strict=True):

        def merged(target: Ptr = target, new: Vec = new, choose: Any = choose) -> tuple[Vec]:
            old = convert(target.load(lanes), scan.kind)
            both = _lower(scan, new, old, choose)
            return (select(is_empty, old, select(old != old, new, both)) if scan.skips_nan else both,)

        alone = select(is_empty, nan, new) if scan.skips_nan else new
        target.store(convert(when(job.is_whole == 0, merged, (alone,))[0], scan.dst))


@op
def merge(scan: Scan, job: Job, lows: Ptr, highs: Ptr, lanes: int, dst: Any) -> None:
    write(scan, job, lows.load(lanes), highs.load(lanes), dst)


@op
def merge_as_one(scan: Scan, job: Job, lows: Ptr, highs: Ptr, dst: Any) -> None:
    low = folded(lows.load(scan.lanes), lambda a, b: _lower(scan, a, b, minimum))
    write(scan, job, low, folded(highs.load(scan.lanes), maximum), dst)


@native
def scanner(scan: Scan) -> Callable[..., None]:
    lanes = scan.lanes
    src_kind = scan.src
    kind = scan.kind
    size = scan.src.size
    dst_size = scan.dst.size
    gather, step_bytes = gatherer(src_kind), lanes * size

    @inline
    def with_pair(extremes: Any, one: int, two: int, ahead: int) -> Any:
        prefetch(one + ahead, step_bytes)
        prefetch(two + ahead, step_bytes)
        return with_rows(scan, extremes, one, two)

    @inline
    def extremes_of(column: int, pitch: int, last: int) -> Any:
        """Rows start every `pitch` bytes, and the last at `last`."""
        extremes, end = no_extremes(scan), column + last
        ahead = RUN_AHEAD if pitch == step_bytes else AHEAD if pitch < WIDE_PITCH else ROW_AHEAD
        if LIKES_STREAMS and pitch == step_bytes and last >= LONG_RUN:
            quarter = last // (4 * step_bytes) * step_bytes
            for row in range(column, column + quarter, step_bytes):
                extremes = with_rows(scan, extremes, row, row + quarter)
                extremes = with_rows(scan, extremes, row + 2 * quarter, row + 3 * quarter)
            column += 4 * quarter
        while column + 3 * pitch < end:  # sparing these rows the minimums is worth a fifth on a shared core
            extremes = with_pair(extremes, column, column + pitch, ahead)
            column += 2 * pitch
        for row in range(column, end + pitch, 2 * pitch):
            extremes = with_pair(extremes, min(row, end), min(row + pitch, end), ahead)
        return low_and_high(scan, extremes)

    @inline
    def lay_transposed(job: Job, src: int, buffer: int, lows: Any, highs: Any, is_fresh: bool) -> None:
        sources, tile, span = stack(I64, lanes), buffer + _LINE_BYTES, job.last_row + size
        for x in overlapping(job.width, lanes):
            start = src + x * job.stride
            if span < BLOCK:  # in a copy, there is room to read a block from each
                move_bytes(buffer, start, (lanes - 1) * job.stride + span)
                start = buffer
            store(sources, counted_from(start, job.stride, lanes))
            call(job.transposer, TO_TILE, sources, lanes, 0, max(span, BLOCK) // size, tile)
            extremes = extremes_of(tile, job.pitch * lanes, job.last_row * lanes)
            lay_on_line(scan, extremes, lows + x, highs + x, is_fresh)

    @inline
    def lay_small_blocks(job: Job, src: int, buffer: int, lows: Any, highs: Any) -> None:
        """Spare lanes read on into what follows, and are overwritten by the next block."""
        start, last_block = src, src + (job.width // job.block_width - 1) * job.stride
        for x in range(0, job.width, job.block_width):
            first, start = start, start + job.stride
            if first + step_bytes > last_block:  # a copy has room after it
                move_bytes(buffer, first, job.last_row + job.pitch)
                first = buffer
            for column in range(0, job.block_width, lanes):
                extremes, last = no_extremes(scan), first + column * size + job.last_row
                for row in range(first + column * size, last + 1, 2 * job.pitch):
                    extremes = with_rows(scan, extremes, row, min(row + job.pitch, last))
                low, high = low_and_high(scan, extremes)
                store(lows + x + column, low)
                store(highs + x + column, high)

    @inline
    def lay_shifted(lows: Any, highs: Any, count: int, shift: int) -> None:
        """The line's first `count` elements each take in the one that lies `shift` further on."""
        for x in range(0, count, lanes):
            further = load(lows + x + shift, lanes), load(highs + x + shift, lanes)
            lay_on_line(scan, further, lows + x, highs + x, False)

    @inline
    def fold_small_blocks(job: Job, lows: Any, highs: Any) -> None:
        """Each element takes in twice as many below it at a time. Then the blocks' top rows move together."""
        covered, done = 1, 0
        while covered < job.line_depth:
            more = min(covered, job.line_depth - covered)
            lay_shifted(lows, highs, job.period, more * job.block_width)
            covered += more
        for top in range(0, job.period, job.line_depth * job.block_width):
            for x in range(top, top + job.block_width):
                lows[done], highs[done], done = lows[x], highs[x], done + 1

    @inline
    def gather_rows(job: Job, src: int, count: int, last: int, buffer: int, pitch: int) -> None:
        """A row that is short of a vector is filled up with its first element."""
        for row in range(count):
            source, target = src + min(row * job.pitch, last), buffer + row * pitch
            store(at(target, src_kind), splat(load(at(source, src_kind), 0), src_kind, lanes))
            gather(target, source, job.stride, job.width)

    @inline
    def fold_periods(job: Job, lows: Any, highs: Any, fewest: int) -> None:
        """Lay the line's far half on its near half until `fewest` periods are left. Lanes beyond do no harm."""
        lay_on_line(scan, low_and_high(scan, no_extremes(scan)), lows + job.width, highs + job.width, True)
        periods = job.width // job.period
        while periods > fewest:
            far, periods = periods // 2, periods - periods // 2
            lay_shifted(lows, highs, far * job.period, periods * job.period)

    @inline
    def merge_line(job: Job, lows: Any, highs: Any, dst: int, locks: bool) -> None:
        turn, fewest = 0, lanes if job.period == 1 else 1
        if job.width > fewest * job.period:
            fold_periods(job, lows, highs, fewest)
        if job.line_depth:
            fold_small_blocks(job, lows, highs)
        locks = locks and not job.is_whole
        while locks and atomic_exchange(at(job.lock, I64), 1) != 0:
            spin(turn)
            turn += 1
        if job.period == 1:
            merge_as_one(scan, job, lows, highs, dst)
        elif job.outputs >= lanes and job.dst_stride == dst_size:
            for x in overlapping(job.outputs, lanes):
                merge(scan, job, lows + x, highs + x, lanes, dst + x * dst_size)
        else:
            for x in range(job.outputs):
                merge(scan, job, lows + x, highs + x, 0, dst + x * job.dst_stride)
        if locks:
            atomic_exchange(at(job.lock, I64), 0)

    @inline
    def lay_block(job: Job, src: int, dst: int, row: int, buffer: int, lows: Any, highs: Any, is_fresh: bool) -> int:
        """Returns the outputs that the line is then for, or 0 if they have been written."""
        count, pitch, width = min(job.block, job.rows - row), job.pitch, max(job.width, lanes)
        last = min(job.last_row - row * pitch, (count - 1) * pitch)
        src, last = src + min(last, 0), max(last, 0)  # a last row that has a block to itself may overlap the one before
        if job.transposer:
            lay_transposed(job, src, buffer, lows, highs, is_fresh)
            return dst
        if job.block_width and not job.line_depth:
            lay_small_blocks(job, src, buffer, lows, highs)
            return dst
        if job.stride != size and pitch == job.width * job.stride > 0 and job.width >= lanes:  # the rows are one run
            gather(buffer, src, job.stride, last // job.stride + width)
            src, pitch, last = buffer, width * size, last // job.stride * size
        elif job.stride != size or job.width < lanes:
            gather_rows(job, src, count, last, buffer, width * size)
            src, pitch, last = buffer, width * size, (count - 1) * width * size
        if job.is_whole and job.outputs == job.width >= lanes and job.dst_stride == dst_size:
            for x in overlapping(width, lanes):
                column = src + x * size
                if count > 2:
                    low, high = extremes_of(column, pitch, last)
                else:  # its loops would take longer to enter than to run
                    low, high = low_and_high(scan, with_rows(scan, no_extremes(scan), column, column + last))
                write(scan, job, low, high, dst + x * dst_size)
            return 0
        for x in overlapping(width, lanes):
            lay_on_line(scan, extremes_of(src + x * size, pitch, last), lows + x, highs + x, is_fresh)
        return dst

    def task(args: int, operands: int, begin: int, end: int, scratch: int, _: int) -> None:
        job, arrays = read(Job, args), at(operands, I64)
        lows, highs, buffer = at(scratch, kind), at(scratch + _LINE_BYTES, kind), scratch + 2 * _LINE_BYTES
        pending, is_first = 0, True
        for item in range(begin, end):
            src, dst, row, _followers, _steps = locate(job.dims, job.rank, item)
            src, dst = arrays[0] + job.offset + src, arrays[1] + job.dst_offset + dst
            if pending != 0 and dst != pending:  # only a part's first and last outputs can be another part's too
                merge_line(job, lows, highs, pending, is_first or job.is_shared != 0)
                is_first = False
            pending = lay_block(job, src, dst, row, buffer, lows, highs, dst != pending)
        if pending:
            merge_line(job, lows, highs, pending, True)

    return task
