"""Plans for min_max: which axis becomes the line, which the rows, and in what order the rest is walked."""

import math
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.checks import as_flag, as_integer, shown
from ...runtime.plan import Plan, Spec, dense, parts_for
from ...runtime.pool import MERGE_LOCK, Step
from ...runtime.tracing import traceable
from ...simd.kinds import U8, Kind, kind_of, unsigned
from ...simd.ops import BLOCK
from ...simd.records import Block
from ..rows.pick import PAGE
from ..rows.transpose import transposer
from ..rows.walk import Dim, count_items, merged, number_code
from .reset import reset_step
from .scan import LINE, SCRATCH, TILE_BYTES, Job, scan_for, scanner

BLOCK_BYTES = 256 << 10  # in an item whose line is one vector
SHARED_BLOCK_BYTES = 8 << 10  # in one whose rows are read once for each vector of the line, from L1
FEWEST_ROWS = 8  # of a crop, to repay folding its line


def _kind(dtype: np.dtype[Any]) -> Kind:
    return U8 if dtype.kind == "b" else kind_of(dtype)


def _is_flat(dims: list[Dim]) -> bool:
    """Whether a kept innermost axis and a reduced one make one run in memory."""
    return len(dims) > 1 and dims[0].dst != 0 and not dims[1].dst and dims[1].src == dims[0].size * dims[0].src


def _has_short_runs(dims: list[Dim], lanes: int, fewest: int) -> bool:
    inner, run = dims[0], dims[0].size * (dims[1].size if _is_flat(dims) else 1)
    if _is_flat(dims) and run >= inner.size * lanes:  # as in a crop, further rows may share the cost of a merge
        run *= math.prod(dim.size for dim in dims[2:] if not dim.dst)
    return len(dims) > 1 and inner.size < 2 * lanes and fewest <= run < 32 * lanes


def _suits_transposing(dims: list[Dim], lanes: int, size: int) -> bool:
    """Whether the elements of an output lie close together. A tile takes up to 256 places of 128 bytes."""
    rows, longest = next((dim for dim in dims if not dim.dst), dims[0]), max(dims, key=lambda dim: dim.size)
    has_line = longest.dst and longest.size >= lanes and longest.src > size
    if rows.dst or not has_line or rows.src not in range(size, 5 * size, size):
        return False
    span = (rows.size - 1) * rows.src + size
    is_short = span <= 256 * size and span * rows.src <= 1024 * size  # elements in between are transposed in vain
    return is_short and (span >= BLOCK or (rows.size > 4 and longest.src <= 4 * BLOCK))


def _longest_reduced(dims: list[Dim]) -> Dim | None:
    return max((dim for dim in dims if not dim.dst), key=lambda dim: dim.size, default=None)


def _cropped(dims: list[Dim], least: int, most: int) -> tuple[Dim, Dim, int, int] | None:
    """As `_line_and_rows`, where a short reduced run is the whole line, and another reduced axis has its rows."""
    inner, depth = dims[0], 2 if _is_flat(dims) else 1
    width = math.prod(dim.size for dim in dims[:depth])
    rows = _longest_reduced(dims[depth:])
    if dims[depth - 1].dst or not rows or rows.size < FEWEST_ROWS or not least <= width <= most:
        return None
    dims[:] = [dim for dim in dims[depth:] if dim is not rows]
    return inner._replace(size=width), rows, (rows.size - 1) * rows.src, inner.size if inner.dst else 1


class _SmallBlock(NamedTuple):
    """The fields of `Job` that describe one."""

    width: int
    line_depth: int


def _small_block(dims: list[Dim], lanes: int, size: int) -> _SmallBlock | None:
    """If the array starts with dense blocks that a line should run over. It holds them whole if it has other rows."""
    dims = dims if dims[0].dst else [Dim(1, size, 0), *dims]
    if len(dims) < 3:
        return None
    (width, src, dst, *_), reduced, blocks, *outer = dims
    is_dense, gap = (src, reduced.src) == (size, width * size), blocks.src - reduced.size * reduced.src
    if not is_dense or reduced.dst or not blocks.dst or (dst and blocks.dst != width * dst):
        return None
    if rows := _longest_reduced(outer):
        fewest = 4 if width > 1 else max(FEWEST_ROWS, 20 * reduced.size // lanes)  # that repay folding the line
        is_long = blocks.size * blocks.src >= 16 * max(size, 2) or rows.src == blocks.size * blocks.src
        pays = not gap and reduced.size * width <= 64 and rows.size >= fewest and is_long
    else:
        is_ragged = 1 < width < 4 * lanes and width % lanes != 0
        is_small = reduced.size <= min(32 * width, 200) and blocks.src - gap <= SHARED_BLOCK_BYTES
        pays = is_ragged and is_small and 0 <= gap < PAGE  # spare lanes read into the gaps
    return _SmallBlock(width, reduced.size if rows else 0) if pays else None


def _over_small_blocks(dims: list[Dim], block: _SmallBlock, lanes: int) -> tuple[Dim, Dim, int, int]:
    """As `_line_and_rows`."""
    width, depth = block
    reduced, blocks, *outer = dims[int(width > 1) :]
    rows = _longest_reduced(outer)
    each, stride = (depth * width, dims[0].src) if depth else (width, blocks.src)
    count, rows = -(-blocks.size // -(-blocks.size // (LINE // each))), rows or reduced
    dims[:] = [blocks._replace(chunk=count, last=blocks.size - count), *(dim for dim in outer if dim is not rows)]
    period = count * each
    # Short rows that follow each other share a line: to fill a vector, and more if there are enough to repay folding.
    wanted = max(-(-BLOCK // period), min(-(-4 * lanes // period), rows.size // 32))
    together = min(wanted, rows.size) if rows.src == period * stride else 1
    line, last_row = Dim(together * period, stride, blocks.dst // width), (rows.size - together) * rows.src
    return line, Dim(-(-rows.size // together), together * rows.src, 0), last_row, period


def _line_and_rows(dims: list[Dim], lanes: int, transposes: bool, has_gaps: bool) -> tuple[Dim, Dim, int, int]:
    """Take the line and its rows out of `dims`. Also returns the last row's offset and the period."""
    inner = dims[0]
    is_flat = has_gaps or _is_flat(dims)
    pixels = min(lanes // math.gcd(int(inner.size), lanes), LINE // inner.size, dims[1].size) if is_flat else 0
    if has_gaps or (pixels > 1 and inner.size < 4 * lanes and not transposes):
        period, length = dims.pop(0).size, dims.pop(0).size * inner.size
        width = period * pixels
    else:
        long_enough = (dim for dim in dims if dim.size >= (32 if dim is not inner else min(lanes, 16)))
        longest = max(dims, key=lambda dim: dim.size)
        inner = dims.pop(dims.index(longest if transposes else next(long_enough, longest)))
        if inner.dst:
            line = inner._replace(size=-(-inner.size // -(-inner.size // LINE)))  # equal lines overlap least
            rows = next((dim for dim in dims if not dim.dst), Dim(1, 1, 0))
            dims[:] = [
                inner._replace(chunk=line.size, last=inner.size - line.size),
                *(dim for dim in dims if dim is not rows),
            ]
            return line, rows, (rows.size - 1) * rows.src, line.size
        period, length, width = 1, inner.size, min(inner.size, lanes)
    return (
        inner._replace(size=width),
        Dim(-(-length // width), width * inner.src, 0),
        (length - width) * inner.src,
        period,
    )


def _has_short_gaps(dims: list[Dim], size: int) -> bool:
    """Whether many dense pixels, reduced, lie so close that reading the gaps between them beats gathering."""
    if len(dims) < 2 or dims[0].src != size or dims[1].dst or dims[1].src % size or dims[1].size < 32:
        return False
    return dims[0].size < max(BLOCK // size, 8) and dims[0].size * size < dims[1].src <= 64


def scan_steps(
    src: Any, dst: Any, axes: Collection[int], skip_nan: bool, pair_axis: int, is_shared: bool
) -> list[Step]:
    """The steps that merge the extremes over `axes` into `dst`, which has (min, max) along `pair_axis`."""
    if not math.prod(src.shape):
        return []
    kept = list(dst.strides)
    high_offset, size, dims, offset, dst_offset = kept.pop(pair_axis), src.dtype.itemsize, [], 0, 0
    for axis, (side, stride) in enumerate(zip(src.shape, src.strides, strict=True)):
        step = 0 if axis in axes else kept.pop(0)
        if stride < 0:  # order does not matter here, so every axis is walked upwards
            offset = offset + (side - 1) * stride
            dst_offset = dst_offset + (side - 1) * step
            stride = -stride
            step = -step
        dims.append(Dim(side if stride or step else 1, stride, step))
    dims = merged(sorted(dims, key=lambda dim: dim.src or math.inf)) or [Dim(1, size, 0)]
    kinds = _kind(src.dtype), _kind(dst.dtype), skip_nan and src.dtype.kind == "f"
    step_for = partial(_scan_step, kinds, (dst_offset, high_offset))
    if not _has_short_gaps(dims, size):
        return [step_for(dims, offset, is_shared)]
    pixel, line, *outer = dims  # no gap follows the last pixel of a line, so those have their own step
    with_gaps = [pixel._replace(size=line.src // size), line._replace(size=line.size - 1), *outer]
    last = offset + (line.size - 1) * line.src
    return [step_for(with_gaps, offset, True, pixel.size), step_for([pixel, *outer], last, True)]


def _scan_step(
    kinds: tuple[Kind, Kind, bool],
    dst: tuple[int, int],
    dims: list[Dim],
    offset: int,
    is_shared: bool,
    channels: int = 0,
) -> Step:
    """`dst` is the offset of the first minimum, and from there to its maximum.

    If `channels` is given, the innermost axis goes on past them into a gap.
    """
    size, elements = kinds[0].size, math.prod(dim.size for dim in dims)
    nanoseconds = 0.015 * elements * size + 0.3 * math.prod(dim.size for dim in dims if dim.dst)
    wide, narrow = scan_for(*kinds, False), scan_for(*kinds, True)
    small = None if channels else _small_block(dims, wide.lanes, size)
    transposes = not (channels or small) and _suits_transposing(dims, wide.lanes, size)
    if small:
        line, rows, last_row, period = _over_small_blocks(dims, small, wide.lanes)
        scan = wide if (line.size if small.line_depth else 2 * small.width - 1) >= wide.lanes else narrow
    elif not (transposes or channels) and (crop := _cropped(dims, narrow.lanes, min(16 * wide.lanes, LINE))):
        (line, rows, last_row, period), scan = crop, wide if crop[0].size >= wide.lanes else narrow
    else:
        scan = narrow if _has_short_runs(dims, wide.lanes, narrow.lanes) and not transposes else wide
        line, rows, last_row, period = _line_and_rows(dims, scan.lanes, transposes, channels > 0)
    block_bytes = BLOCK_BYTES if line.size <= scan.lanes else SHARED_BLOCK_BYTES
    # Rows that are whole pages apart compete for the eight ways of one cache set.
    least_block = 8 if rows.size > 16 and not rows.src % PAGE else 16
    is_at_once = transposes or (small and not small.line_depth)
    block = rows.size if is_at_once else max(least_block, block_bytes // (line.size * size))
    if not is_at_once and (line.src != size or line.size < scan.lanes):
        block = min(block, TILE_BYTES // (max(line.size, scan.lanes) * size))
    dims = [rows._replace(other=1, chunk=block), *sorted(dims, key=lambda dim: dim.dst != 0)]
    overlaps = any(dim.chunk > 1 and dim.size % dim.chunk for dim in dims[1:])
    outputs = channels or (period // small.line_depth if small and small.line_depth else period)
    geometry = offset, line.size, line.src, rows.size, block, rows.src, last_row, period, outputs
    transposing = transposer(unsigned(size)).address if transposes else 0
    is_whole = not is_shared and all(dim.dst or dim.turns == 1 for dim in dims)
    sharing = is_shared or overlaps, is_whole, MERGE_LOCK
    job = Job(Block(*dims), len(dims), *geometry, transposing, *(small or (0, 0)), dst[0], line.dst, dst[1], *sharing)
    items = count_items(dims)
    return Step(scanner(scan).address, Block(job), items, parts_for(items, nanoseconds))


def min_max_steps(src: Any, dst: Any, axes: Collection[int], skip_nan: bool) -> list[Step]:
    """The steps that leave the minima in dst[0] and the maxima in dst[1]."""
    if dst.dtype.kind == "f":
        low, high = (math.nan, math.nan) if skip_nan else (math.inf, -math.inf)
    else:
        low, high = _kind(dst.dtype).max, _kind(dst.dtype).min
    scans = scan_steps(src, dst, axes, skip_nan, 0, False)
    return scans if scans and scans[0].args.records[0].is_whole else [reset_step(dst, 0, low, high), *scans]


def as_axes(axis: Any, rank: int) -> tuple[int, ...]:
    given = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    axes = tuple(as_integer("axis", item, -rank, rank - 1) % rank for item in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis is {shown(axis)}; it must not name an axis twice")
    return axes


def _result_for(src: Any, axes: Collection[int]) -> Spec:
    """The kept axes lie in memory as they do in the source, and in NumPy's result. Lines are then written whole."""
    kept = [index for index in range(len(src.shape)) if index not in axes]
    long = [index for index in kept if len(kept) > 1 and src.shape[index] > 1 and src.strides[index]]
    in_turn = iter(sorted(long, key=lambda index: -abs(src.strides[index])))
    order = [next(in_turn) if index in long else index for index in kept]
    pair_stride, *strides = dense((2, *(src.shape[index] for index in order)), src.dtype).strides
    shape = 2, *(src.shape[index] for index in kept)
    return Spec(shape, (pair_stride, *(strides[order.index(index)] for index in kept)), src.dtype)


def check_scannable(dtype: np.dtype[Any]) -> None:
    if not number_code(dtype) and dtype.kind != "b":
        raise TypeError(f"src has dtype {dtype}; it must be an integer, or a float of up to 64 bits")


@traceable()
def plan_min_max(src: Any, _: None, axis: Any, skip_nan: Any) -> Plan:
    check_scannable(src.dtype)
    axes = as_axes(axis, len(src.shape))
    result = _result_for(src, axes)
    if math.prod(result.shape) and not math.prod(src.shape):
        raise ValueError(f"src has shape {src.shape}; the axes that are reduced, {axes}, must not be empty")
    return Plan(min_max_steps(src, result, axes, as_flag("skip_nan", skip_nan)), result, SCRATCH)
