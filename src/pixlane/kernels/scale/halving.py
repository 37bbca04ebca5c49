"""Both passes at once, where each output is the mean of its own two by two pixels.

It is called as in `corners.py`, but its columns are just their number. It needs no tables, and so runs at about the
speed of memory. The results are those of the two passes, whose sums of halves are exact for integers.
"""

from collections.abc import Callable
from typing import Any

from ...simd.isa import convert, dot_byte_pairs, dot_word_pairs, sum_taps
from ...simd.kinds import F32, I8, I16, U16, Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at, prefetch, splat
from ...simd.records import read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from .arithmetic import Form
from .corners import Rows
from .sums import Taps, as_unsigned, finish


def can_halve(form: Form) -> bool:
    """Whether a second pass of this form has the only rounding to integers, and adds nothing."""
    if form.sums.is_float:
        return form.rounding == "even" and form.dst.size > 1
    return form.zero == 0 or form.rounding == "down"


def _float_means(form: Form, rows: list[Vec], taps: list[list[int]], vertical_first: bool) -> Any:
    def mean(two: list[Vec]) -> Any:
        return sum_taps(two, (0.5, 0.5))

    def across(row: Vec) -> Any:
        return mean([row[tap] for tap in taps])

    rows = [convert(row, form.sums) for row in rows]
    return convert(across(mean(rows)) if vertical_first else mean([*map(across, rows)]), form.dst)


def _integer_means(form: Form, rows: list[Vec], taps: list[list[int]], ending: Taps) -> Any:
    rows = [row[[place for pair in zip(*taps, strict=True) for place in pair]] for row in rows]
    if form.dst.size == 1:
        quarter = 1 if form.rounding == "down" else -32  # with the sign and the fraction bits that `finish` expects
        upper, lower = (dot_byte_pairs(as_unsigned(row), splat(quarter, I8, row.lanes)) for row in rows)
        return finish(form, (upper + lower,), ending, 0)[0]
    flip = I16.min * (form.dst is U16)
    upper, lower = (dot_word_pairs(row.view(I16) ^ flip, 1) for row in rows)
    return (convert((upper + lower).to(F32) * 0.25, I16) ^ flip).view(form.dst)


def _loads(kind: Kind, channels: int, pixels: int) -> tuple[list[int], int, list[list[int]]]:
    """Where a step's loads start, their lanes, and [tap][lane] of the places in them."""
    count, width = pixels * channels, VECTOR // kind.size
    # A step that does not fill whole registers repeats its outputs until it does.
    lanes = count if pixels >= width else max(1 << (count - 1).bit_length(), BLOCK // kind.size)
    taps = [[k % count + (k % count // channels + tap) * channels for k in range(lanes)] for tap in (0, 1)]
    if not (kind is F32 and channels == 3 and pixels == width == 8):
        return [0], 2 * count, taps
    # On AVX2, shuffles across the register take longer than more loads, which bring each tap to its own lane.
    starts = sorted({place - k % width for tap in taps for k, place in enumerate(tap)})
    blends = [[starts.index(place - k % width) * width + k % width for k, place in enumerate(tap)] for tap in taps]
    return starts, width, blends


def _halver(form: Form, channels: int, vertical_first: bool, pixels: int, is_widest: bool) -> Callable[..., None]:
    """The function that makes so many pixels a step, or fewer if the rows are narrow."""
    narrower = _halver(form, channels, vertical_first, pixels // 2, False) if pixels > 1 else op(lambda *_: None)
    kind, count, pixel_bytes = form.dst, pixels * channels, channels * form.dst.size
    starts, lanes, places = _loads(kind, channels, pixels)
    # On Zen 2 and 3, two more rows of large pixels push those in use out of the L1 cache.
    prefetched = 2 * pixels * pixel_bytes * (is_widest and (pixel_bytes < 12 or VECTOR == 64))

    @op
    def step(taps: Taps, src: Vec, pitch: Vec, dst: Vec) -> None:
        for row in (2, 3):
            prefetch(src + row * pitch, prefetched)
        rows = [joined([(at(row, kind) + start).load(lanes) for start in starts]) for row in (src, src + pitch)]
        square = form, rows, places
        means = _float_means(*square, vertical_first) if kind.is_float else _integer_means(*square, taps)
        at(dst, kind).store(means[:count])

    @inline
    def halve_rows(taps: Taps, src: int, pitch: int, dst: int, dst_pitch: int, height: int, width: int) -> None:
        if width < pixels:
            narrower(taps, src, pitch, dst, dst_pitch, height, width)
            return
        for y in range(height):
            for x in overlapping(width, pixels):
                step(taps, src + 2 * (y * pitch + x * pixel_bytes), pitch, dst + y * dst_pitch + x * pixel_bytes)

    return halve_rows


@native
def halving(form: Form, channels: int, vertical_first: bool) -> Callable[..., None]:
    """`form` is the second pass's."""
    pixels = max(VECTOR // (form.dst.size * (1 if channels == 3 else channels)), 1)
    halve_rows = _halver(form, channels, vertical_first, pixels, True)

    def entry(args: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, width: int) -> None:
        taps = read(Taps, read(Rows, args).taps)
        halve_rows(taps, src + taps.first[begin] * pitch, pitch, dst, dst_pitch, end - begin, width)

    return entry
