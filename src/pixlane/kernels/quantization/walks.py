"""How a conversion goes through its arrays: which chunks it takes, how they become dense, and in what order."""

from typing import Any, NamedTuple

import numpy as np

from ...simd.ops import BLOCK
from ...simd.records import Address, Block
from ...simd.target import VECTOR
from ..rows.pick import PAGE, copy_stage, pick_stage
from ..rows.planar import is_deep_planar
from ..rows.stage import ANY_ROWS, GROUP, Row
from ..rows.transpose import SPAN
from ..rows.walk import Dim, merged
from .convert import CHUNK, FAR_CHUNK, LANES, LONG_CHUNK, Pick

ENDLESS = 1 << 60  # the width where no chunk is cut short
FAR_BYTES = 16 << 20  # of a dense run and its result
TILE_WIDTH = 64  # elements along the result's rows
CLOSE = 8  # bytes between the rows of a tile
SHORT_MIRROR = 256  # elements; shorter mirrored rows are picked several at a time
SHORT_LINE = 256  # elements; a chunk takes many such lines


class Walk(NamedTuple):
    """The axes, and the fields of `Job` that follow them."""

    dims: list[Dim]
    width: int
    chunk: int
    pick: Address
    put: Address
    src_stride: int
    dst_stride: int
    run: int


def _along_one_axis(dims: list[Dim], run: int, channels: int, sizes: tuple[int, int]) -> Walk:
    """`run` elements in a row share a channel."""
    inner, *outer = dims
    long_chunk = FAR_CHUNK if inner.size * sum(sizes) > FAR_BYTES else LONG_CHUNK
    most, period = long_chunk if not run and (inner.src, inner.dst) == sizes else CHUNK, run * channels
    chunk = min(inner.size, most // period * period if 0 < period <= most else most)
    inner = inner._replace(chunk=chunk, other=int(run > 0))
    if sizes[0] >= sizes[1]:  # the side with more bytes goes in order
        outer.sort(key=lambda dim: abs(dim.src))
    dims = [inner, *outer]
    if period > most:  # the chunks that share their channels follow each other, so that those are spread once
        periods, inner = Dim(inner.size // period, period * inner.src, period * inner.dst), inner._replace(size=period)
        dims = [periods, *outer, inner]
    return Walk(dims, inner.size, chunk, 0, 0, inner.src, inner.dst, run)


def _run_in(pixel: Dim, line: Dim, row_run: int = 0) -> int:
    """The elements of a chunk that share a channel, or 0 if all do. It is `row_run` if a whole line does."""
    return 1 if pixel.other else pixel.size if line.other else row_run


def _picked(pixel: Dim, line: Dim, outer: list[Dim], src_size: int, dst_size: int) -> Walk:
    """A stage makes each chunk of the line dense. In the result, each of its pixels follows the one before."""
    is_short = outer and outer[0].dst == line.size * line.dst and line.size * pixel.size < SHORT_LINE
    is_a_tile = is_short and abs(outer[0].src) <= CLOSE  # already, when a chunk takes many lines
    if not is_a_tile and (tiled := _in_tiles(pixel, line, outer, src_size, dst_size)):
        return tiled
    if is_short:
        return _picked_by_lines(pixel, line, outer[0], outer[1:], src_size)
    # The stage takes GROUP rows in the time of one, so a chunk is that many pieces. The last chunk may overlap.
    pieces = GROUP if line.size * pixel.size * src_size >= 16 * VECTOR and line.size >= 2 * GROUP else 1
    most = min(CHUNK // pixel.size, line.size) // pieces
    pixels = -(-line.size // (pieces * -(-line.size // (pieces * most))))
    row = Row(pixels, pixel.size, src_size, line.src, pixel.src)
    return _in_pieces(row, pieces, pixels, line, outer, _run_in(pixel, line), pixel.dst)


def _picked_by_lines(pixel: Dim, line: Dim, lines: Dim, outer: list[Dim], src_size: int) -> Walk:
    """As `_picked`, where a line is so short that a chunk takes many."""
    row, width = Row(line.size, pixel.size, src_size, line.src, pixel.src), line.size * pixel.size
    pieces = -(-lines.size // -(-lines.size // (CHUNK // width)))
    return _in_pieces(row, pieces, 1, lines, outer, _run_in(pixel, line, width * lines.other), pixel.dst)


def _in_pieces(row: Row, pieces: int, length: int, along: Dim, outer: list[Dim], run: int, dst_stride: int) -> Walk:
    """A chunk is so many pieces like `row`, each of which covers `length` places along an axis."""
    pick = Pick(Block(pick_stage(row, None)), np.arange(pieces), pieces, length * along.src, row.size)
    width, count, changes_scales = row.pixels * row.channels, pieces * length, along.other > 0
    along = along._replace(other=width // length * (run > 0), chunk=count, last=along.size - count)
    # The order of the source keeps its cache lines in use, and that of the channels their spread scales.
    dims = sorted([along, *outer], key=lambda dim: (changes_scales and dim is along, abs(dim.src) * dim.chunk))
    return Walk(dims, ENDLESS, pieces * width, Block(pick), 0, 0, dst_stride, run)


def _in_tiles(pixel: Dim, line: Dim, outer: list[Dim], src_size: int, dst_size: int) -> Walk | None:
    """If the source lies close along another axis than the result's line, a chunk is a tile that is transposed."""
    rows = min(outer, key=lambda dim: abs(dim.src) or ENDLESS, default=None)
    if not rows or line.dst != pixel.size * dst_size:
        return None
    most = max(TILE_WIDTH // pixel.size, SPAN if abs(pixel.src) == src_size else 1)
    pixels = line.size if line.other or line.size < most * min(pixel.size, 2) else most
    width, row = pixels * pixel.size, Row(pixels, pixel.size, src_size, line.src, pixel.src)
    height = min(rows.size, CHUNK // width)
    planes, numbers = Row(height, width, src_size, rows.src, line.src), np.arange(height)
    if pixel.size == 1 and is_deep_planar(planes):
        pick = Pick(Block(pick_stage(planes, None)), numbers, 1, 0, 0)
    elif row.is_scattered and abs(rows.src) <= CLOSE and height >= max(BLOCK // src_size, ANY_ROWS) and width >= LANES:
        pick = Pick(Block(pick_stage(row, None)), numbers, height, rows.src, row.size)
    else:
        return None
    piece = Row.dense(width, 1, dst_size)
    put = Pick(Block(copy_stage(piece, None, piece)), numbers, height, piece.size, rows.dst)
    run, outer = _run_in(pixel, line, width * rows.other), [dim for dim in outer if dim is not rows]
    line = line._replace(other=0, chunk=pixels, last=line.size - pixels)
    rows = rows._replace(other=width * (run > 0), chunk=height, last=rows.size - height)
    dims = [line, rows, *outer] if run or dst_size > src_size else [rows, line, *outer]
    return Walk(dims, ENDLESS, height * width, Block(pick), Block(put), 0, 0, run)


def _least_alone(row: Dim, rows: Dim, src_size: int) -> int:
    """The elements from which a row repays an item of its own. Shorter ones are picked several at a time."""
    if row.src == -src_size and abs(rows.src) < PAGE:
        return SHORT_MIRROR
    is_cheap_to_copy = row.src == src_size and not rows.other and max(row.src, row.dst) > 1
    return max(192 // max(src_size, 2), LANES) if is_cheap_to_copy else LANES


def walk_for(src: Any, dst: Any, axis: int | None, channels: int) -> Walk:
    src_size, dst_size = src.dtype.itemsize, dst.dtype.itemsize
    dims = [
        Dim(*dim, int(index == axis)) for index, dim in enumerate(zip(src.shape, src.strides, dst.strides, strict=True))
    ]
    dims = merged(sorted(dims, key=lambda dim: abs(dim.dst))) or [Dim(1, src_size, dst_size)]
    # A short innermost axis joins the next if it can, although the channel then changes along the way.
    whole, run, inner = merged(dim._replace(other=0) for dim in dims), 0, dims[0]
    is_mirrored = inner.src == -src_size
    if dims[1:] and dims[1].dst == inner.size * inner.dst and whole[0].size < _least_alone(inner, dims[1], src_size):
        return _picked(inner, dims[1], dims[2:], src_size, dst_size)
    if is_mirrored and inner.size >= LANES:
        return _picked(Dim(1, 0, inner.dst), inner, dims[1:], src_size, dst_size)
    if inner.src != src_size and (tiled := _in_tiles(Dim(1, 0, inner.dst), inner, dims[1:], src_size, dst_size)):
        return tiled
    longest_run = 4 * LANES if inner.size * channels <= CHUNK else LANES  # their scales are then spread just once
    if inner.other or (axis is not None and inner.size < longest_run and whole[0].size > inner.size):
        run, dims = 1 if inner.other else inner.size, whole
    if not run and inner.size < 8:  # one item for each few elements would be mostly overhead
        longest = max((dim for dim in dims if not dim.other), key=lambda dim: dim.size, default=inner)
        dims.insert(0, dims.pop(dims.index(longest)))
    return _along_one_axis(dims, run, channels, (src_size, dst_size))
