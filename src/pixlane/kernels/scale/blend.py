"""The pass across lines: each output line is a weighted sum of input lines.

A line is a row in the vertical pass. In the horizontal pass it is a pixel of many channels, or
a pixel of many rows after a transposition.

    blend(taps, begin, end, src, src_step, dst, dst_step, width)

writes outputs begin..end from `dst` on. Lines have `width` elements, at least the form's `lanes`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...simd.kinds import I16, U8
from ...simd.language import inline, native, op
from ...simd.ops import address_of, at, minimum, prefetch, select
from ...simd.records import read
from ...simd.system import stack
from ...simd.target import REGISTER_BYTES, VECTOR
from ...simd.values import Vec
from ..rows.stage import crowds_one_set, scatter, spaced
from .arithmetic import Form
from .sums import Taps, adding, finish, is_plain, start

STORE_AHEAD = 2048  # bytes to prefetch: the hardware does too little for stores
SHORT_LINE = 320  # elements; up to here, prefetching the next output's lines costs more than it saves
# Long lines go a strip at a time, so that what the next outputs read again is still in the L1 cache.
TAPS_BYTES, LEAST_STRIP = 12 << 10, 1024  # all of an output's taps, and one of them
# On Zen 3, long runs of loads and stores count for more than that, up to about a dozen taps.
FEW_TAPS, FEW_TAPS_BYTES = 12, TAPS_BYTES if VECTOR == 64 else 192 << 10
# More taps than these leave nothing there to read again, and are too many lines at once for the CPU to prefetch.
# They go a band at a time along long strips, which is up to twice as quick.
MOST_TAPS, BAND_TAPS = (48, 16) if VECTOR == 64 else (32, 8)
KEPT_BYTES = 32 << 10  # of sums, on the stack
# On Zen 2, bands also win once each output brings in more new lines than these: of bytes, and of wider elements.
MOST_NEW_LINES = (MOST_TAPS, MOST_TAPS) if VECTOR == 64 else (10, 6)


@op
def coming(taps: Taps, output: Vec, begin: Vec, end: Vec, left: Vec, right: Vec) -> Any:
    """What the next output reads and this one does not: the first line, the first element, and how many lines.

    After the last output comes the first of the next strip.
    """
    is_last = output == end - 1
    following = taps.first[select(is_last, begin, output + 1)]
    count = select(is_last, taps.length, minimum(following - taps.first[output], taps.length))
    return following + taps.length - count, select(is_last, right, left), count


class _Band(NamedTuple):
    """The taps begin..end of one output, along a strip."""

    output: int
    begin: int
    end: int
    line: int  # of tap `begin`
    step: int
    dst: int


@op
def resumed(fresh: tuple[Vec, ...], address: Vec) -> Any:
    return tuple((at(address, like.kind) + k * like.lanes).load(like.lanes) for k, like in enumerate(fresh))


def _stepping(form: Form, lanes: int, pieces: int) -> Callable[..., None]:
    added, src_size = adding(form), form.src.size
    src_bytes, dst_bytes, sum_bytes = lanes * src_size, lanes * form.dst.size, lanes * form.sum_size

    @inline
    def step(taps: Taps, plain: int, band: _Band, x: int, kept: int) -> None:
        """The sums wait at `kept` from one band to the next. It is 0 if there is just one."""
        lines = spaced(band.line, src_bytes, pieces)
        sums = start(form, taps, band.output, lines, lanes)
        if band.begin:
            sums = resumed(sums, kept)
        sums = added(sums, taps, plain, band.output, lines, x * src_size, band.step, (band.begin, band.end))
        if kept and band.end < taps.length:
            scatter(spaced(kept, sum_bytes, pieces), 0, sums)
        else:
            scatter(spaced(band.dst, dst_bytes, pieces), x, finish(form, sums, taps, band.output))

    return step


@native
def blend(form: Form) -> Callable[..., None]:
    lanes, src_size, dst_size, sum_size = form.lanes, form.src.size, form.dst.size, form.sum_size
    # Two steps at a time halve the loops' overhead, where there are registers for their sums.
    # They are one vector where that takes both to fill a register. Otherwise, apart, they spill less.
    one_step = _stepping(form, lanes, 1)
    two_steps = _stepping(form, 2 * lanes, 1) if lanes < VECTOR else _stepping(form, lanes, 2)
    three_steps = _stepping(form, lanes, 3)
    has_room_for_three = 3 * lanes * sum_size <= REGISTER_BYTES // 2 and lanes * src_size >= VECTOR
    wide_reads, wide_writes = 2 * lanes * src_size, 2 * lanes * dst_size
    has_room, has_bands = 2 * lanes * sum_size <= REGISTER_BYTES // 2, form.src is not I16 or form.sums is not I16
    band_step, band_lanes = (two_steps, 2 * lanes) if has_room else (one_step, lanes)
    alignment = min(VECTOR, lanes * dst_size)  # one step must cover what is skipped to reach it
    most_new = MOST_NEW_LINES[src_size > 1]
    kept_bytes = KEPT_BYTES + 4 * lanes * sum_size + 64  # the last strip takes in what is too short for another

    @inline
    def blend_line(taps: Taps, plain: int, whole: _Band, width: int, soon: int, soon_lines: int) -> None:
        # Short of a cache line, a store that straddles two vectors' places takes up to five times as long.
        x = skipped = (-whole.dst & alignment - 1) // dst_size if plain and VECTOR < 64 and width >= 8 * lanes else 0
        while has_room and x + 2 * lanes <= width:
            for k in range(soon_lines):
                prefetch(soon + k * whole.step + x * src_size, wide_reads)
            two_steps(taps, plain, whole, x, 0)
            if plain:
                prefetch(whole.dst + x * dst_size + STORE_AHEAD, wide_writes)
            x += 2 * lanes
        while x < width + lanes * int(skipped > 0):  # the end of the line, and then any of its start
            one_step(taps, plain, whole, min(x, width - lanes) if x < width else 0, 0)
            x += lanes

    @inline
    def blend_bands(taps: Taps, whole: _Band, width: int) -> None:
        kept = address_of(stack(U8, kept_bytes)) + 63 & -64
        for k in range(0, taps.length, BAND_TAPS):
            end = min(k + BAND_TAPS, taps.length)
            band = _Band(whole.output, k, end, whole.line + k * whole.step, whole.step, whole.dst)
            for x in range(0, width, band_lanes):
                band_step(taps, 0, band, min(x, width - band_lanes), kept + x * sum_size)

    @inline
    def blend_short(
        steps: int, taps: Taps, begin: int, end: int, src: int, src_step: int, dst: int, dst_step: int
    ) -> None:
        """Lines of one step or three, as in a tile of grey or RGB, cannot hide the choices that `entry` makes."""
        for output in range(begin, end):
            line, target = src + taps.first[output] * src_step, dst + (output - begin) * dst_step
            whole = _Band(output, 0, taps.length, line, src_step, target)
            if steps == 1:
                one_step(taps, 0, whole, 0, 0)
            elif has_room_for_three:
                three_steps(taps, 0, whole, 0, 0)
            else:
                blend_line(taps, 0, whole, 3 * lanes, 0, 0)

    def entry(args: int, begin: int, end: int, src: int, src_step: int, dst: int, dst_step: int, width: int) -> None:
        taps, left = read(Taps, args), 0
        if width == lanes:
            blend_short(1, taps, begin, end, src, src_step, dst, dst_step)
            return
        if width == 3 * lanes and taps.length > 4:
            blend_short(3, taps, begin, end, src, src_step, dst, dst_step)
            return
        is_steep = taps.length > most_new and taps.first[end - 1] - taps.first[begin] > most_new * (end - 1 - begin)
        is_crowded = VECTOR < 64 and taps.length > BAND_TAPS and crowds_one_set(src_step)
        in_bands = has_bands and (taps.length > MOST_TAPS or is_steep or is_crowded) and width * src_size > LEAST_STRIP
        room = FEW_TAPS_BYTES if taps.length <= FEW_TAPS else TAPS_BYTES
        strip = KEPT_BYTES // sum_size if in_bands else max(room // taps.length & -256, LEAST_STRIP) // src_size
        looks_ahead = width > min(strip, SHORT_LINE)
        while left < width:
            right = left + strip - (src + left * src_size & 63) // src_size  # the next strip starts on a cache line
            right = right if right + 2 * lanes <= width else width
            for output in range(begin, end):
                line = src + taps.first[output] * src_step + left * src_size
                target = dst + (output - begin) * dst_step + left * dst_size
                whole = _Band(output, 0, taps.length, line, src_step, target)
                if is_plain(form, taps, output, 2):
                    blend_line(taps, 2, whole, right - left, 0, 0)
                elif is_plain(form, taps, output, 4):
                    blend_line(taps, 4, whole, right - left, 0, 0)
                elif is_plain(form, taps, output, 1):
                    blend_line(taps, 1, whole, right - left, 0, 0)
                elif in_bands:
                    blend_bands(taps, whole, right - left)
                else:
                    row, x, count = coming(taps, output, begin, end, left, right) if looks_ahead else (0, 0, 0)
                    blend_line(taps, 0, whole, right - left, src + row * src_step + x * src_size, count)
            left = right

    return entry
