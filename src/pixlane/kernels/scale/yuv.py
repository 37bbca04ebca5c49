"""YUV to RGB as a stage: after the planes have been resized, or before, as OpenCV does it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ...simd.isa import as_bytes_of_words, store_in_turn
from ...simd.kinds import I32, I64, U8, U32, Static, unsigned
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, maximum
from ...simd.records import Address, Block, read
from ...simd.target import VECTOR
from ...simd.values import Vec
from ..rows.stage import Stage

LANES, BITS = max(32, VECTOR), 20
STEP = LANES // 4
MATRICES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}  # the shares of red and blue in luma


class Colours(NamedTuple):
    """Coefficients with BITS fraction bits. Luma below `black` is black."""

    black: int
    luma: int
    red_v: int
    green_u: int
    green_v: int
    blue_u: int


OPENCV_COLOURS = Colours(16, 1220542, 1673527, -409993, -852492, 2116026)


def colours_for(matrix: str, full_range: bool) -> Colours:
    red, blue = MATRICES[matrix]
    luma, chroma = (1, 1) if full_range else (255 / 219, 255 / 224)
    red_v, blue_u, green = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma, 1 - red - blue
    factors = luma, red_v, -blue_u * blue / green, -red_v * red / green, blue_u
    return Colours(0 if full_range else 16, *(round(factor * (1 << BITS)) for factor in factors))


class Chroma(NamedTuple):
    """Where a plane's rows are: in an operand if they are subsampled, else in the scratch."""

    operand: int
    offset: int
    pitch: int


class _Conversion(NamedTuple):
    colours: Address
    planes: Address  # two Chromas, of which interleaved chroma uses the first
    pixels: int


def _dealt(run: Vec) -> list[Vec]:
    """Bytes as int32 vectors of STEP lanes. Of `count` vectors, number k gets the bytes k, k + count and so on."""
    count = run.lanes // STEP
    words = run.view(unsigned(min(count, 4))).to(U32)
    return [(words[k // 4 :: -(-count // 4)] >> k % 4 * 8 & 0xFF).view(I32) for k in range(count)]


def _chroma(source: str, rows: tuple[Vec, Vec], x: Vec, is_subsampled: bool) -> list[list[Vec]]:
    """U and V for LANES pixels from x on, dealt as their luma is."""
    share, x = (2, x >> 1) if is_subsampled else (1, x)
    if source == "i420":
        planes = [_dealt(at(row + x, U8).load(LANES // share)) for row in rows]
    else:
        both = _dealt(at(rows[0] + 2 * x, U8).load(2 * LANES // share))
        planes = [both[0::2], both[1::2]][:: 1 if source == "nv12" else -1]
    return [[plane[k // share] - 128 for k in range(4)] for plane in planes]


@op
def convert_pixels(colours: Colours, form: Any, luma_row: Any, chroma_rows: Any, x: Any, dst: Any) -> None:
    """A lane does four neighbouring pixels, so that few shuffles cross a block. They make three words:

    R G B R    G B R G    B R G B
    """
    lumas, values = maximum(at(luma_row + x, U8).load(LANES), colours.black) - colours.black, []
    for y, u, v in zip(_dealt(lumas), *_chroma(form.source, chroma_rows, x, form.is_subsampled), strict=True):
        luma = y * colours.luma + (1 << BITS - 1)
        shifts = v * colours.red_v, u * colours.green_u + v * colours.green_v, u * colours.blue_u
        values += [luma + shift >> BITS for shift in shifts]
    store_in_turn(at(dst + 3 * x, I32), [as_bytes_of_words(values[k : k + 4]) for k in (0, 4, 8)])


@dataclass(frozen=True)
class _Form(Static):
    source: str
    is_subsampled: bool


@native
def yuv_to_rgb(source: str, is_subsampled: bool) -> Callable[..., None]:
    form = _Form(source, is_subsampled)

    @inline
    def chroma_row(plane: Chroma, operands: int, scratch: int, luma_row: int) -> Any:
        start = at(operands, I64)[plane.operand] if is_subsampled else scratch
        return start + plane.offset + (luma_row >> int(is_subsampled)) * plane.pitch

    def stage(
        args: int,
        operands: int,
        src: int,
        src_pitch: int,
        rows: int,
        count: int,
        dst: int,
        dst_pitch: int,
        scratch: int,
    ) -> None:
        plan = read(_Conversion, args)
        colours = read(Colours, plan.colours)
        one = read(Chroma, plan.planes)
        two = read(Chroma, plan.planes, 1)
        for row in range(count):
            y = at(rows, I64)[row]
            chroma = chroma_row(one, operands, scratch, y), chroma_row(two, operands, scratch, y)
            for x in overlapping(plan.pixels, LANES):
                convert_pixels(colours, form, src + y * src_pitch, chroma, x, dst + row * dst_pitch)

    return stage


@lru_cache(256)  # so that frames of one size share their halves
def yuv_stage(source: str, colours: Colours, planes: tuple[Chroma, ...], pixels: int, is_subsampled: bool) -> Stage:
    """Subsampled rows must have an even number of pixels, at least LANES."""
    pixels = max(pixels, LANES)
    plan = _Conversion(Block(colours), Block(planes[0], planes[-1]), pixels)
    return Stage(yuv_to_rgb(source, is_subsampled).address, Block(plan), pixels, 3 * pixels)
