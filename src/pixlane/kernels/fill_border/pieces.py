"""Pads for which rectangles would be mostly overhead.

A piece, which is a small plane or a group of narrow rows, is then looked up as if it were one row.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_copy, parts_for
from ...runtime.pool import Step
from ...simd.kinds import U8
from ...simd.language import inline, native, op
from ...simd.ops import at, load_constant
from ...simd.records import Block
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.copy import copy_step
from ..rows.lookup import SHORTEST_ROW, Lookups, as_they_are, covering, gather_with_zeros, sweeper
from ..rows.pick import MANY_PLANES, PAGE, SMALL_PLANE_BYTES, are_dense, are_small_planes, looked_up
from ..rows.stage import GROUP, Row, Stage, grouped_stage
from ..rows.walk import Dim, count_items, merged, offsets_of
from .steps import Job, Rectangle, Widths, border_filler, border_step
from .strips import FROM_SOURCE, source_indices

NARROW_BYTES, MANY_ROWS, GROUP_BYTES = 64, 128, 512  # so many narrow rows are looked up in groups of this size
# Bytes in a row of the result, by the rounds that its lookups take. Wider planes are quicker as rectangles.
WIDEST_PLANE = {1: 16 * VECTOR, 2: 5 * VECTOR, 3: 5 * VECTOR, 4: 2 * VECTOR}
LEAST_BAND = 16 * VECTOR  # bytes in the inner rows of a result that repay lookups of their own
FARTHEST_PIXELS = 16  # bytes between those of a view, up to which one window finds several


@op
def constants_of(plan: Lookups, vector: Any) -> Vec:
    return joined([load_constant(at(plan.extra, U8) + vector * VECTOR, VECTOR)] * GROUP)


@native
def pick_among_constants() -> Callable[..., None]:
    """`pick_bytes`, with the bytes of a table in place of its zeros."""

    @inline
    def fetch(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int, shift: int) -> Any:
        return gather_with_zeros(rows, plan, rounds, vector, shift) | constants_of(plan, vector)

    return grouped_stage(Lookups, sweeper(VECTOR, fetch, as_they_are))


class _Piece(NamedTuple):
    """How to pad one."""

    bands: list[tuple[Stage, int]]  # each with its offset in the result
    low: int  # the offset of the lowest byte that they read
    size: int  # of the result, in bytes

    @property
    def rounds(self) -> int:
        """Of the lookups that make most of it."""
        stage, _ = max(self.bands, key=lambda band: band[0].writes)
        return abs(int(stage.args.records[0].rounds))


def _lookup(source: Row, offsets: np.ndarray, is_constant: np.ndarray, value: np.ndarray) -> Stage:
    stage = looked_up(source, offsets.ravel(), is_constant.ravel())
    if not any(value.tobytes()):
        return stage
    constants = is_constant[..., None] * np.frombuffer(value.tobytes(), np.uint8).reshape(-1, source.itemsize)
    table = aligned_copy(constants.take(covering(constants.size, VECTOR)), U8.dtype)
    lookups = Block(stage.args.records[0]._replace(extra=table))
    return stage._replace(function=pick_among_constants().address, args=lookups)


def _piece_of(
    src: Any, row: int, height: int, widths: Widths, mode: str, value: np.ndarray, planes: int = 1
) -> _Piece | None:
    """For `height` rows of a plane, or for several planes that follow each other."""
    shape, strides, size = (height, *src.shape[row + 1 :]), src.strides[row:], src.dtype.itemsize
    steps = [abs(stride) * (side > 1) for side, stride in zip(shape, strides, strict=True)]
    if max(steps) >= PAGE or max(steps[1:]) > max(FARTHEST_PIXELS, math.prod(shape[2:]) * size):
        return None
    inside = offsets_of((planes, *shape), (math.prod(shape) * size, *strides)).reshape(planes, *shape[:2], -1)
    y, x = (source_indices(-pair[0], n + pair[1], n, mode) for pair, n in zip(widths, shape, strict=False))
    low, high = int(inside.min()), int(inside.max())
    offsets = inside[:, y[:, None], x] - low
    if high - low + size < SHORTEST_ROW or offsets.size * size < VECTOR:
        return None
    is_constant = np.pad(np.zeros(inside.shape, bool), ((0, 0), *widths, (0, 0)), constant_values=mode == "constant")
    # All vectors take as many rounds as the worst. Those that span two rows of the top or the bottom are the worst.
    source, pitch, top = Row(high - low + 1, 1, size, 1, size), offsets[0, 0].size * size, widths[0][0]
    in_bands = mode != "constant" and planes == 1 and pitch >= VECTOR and height * pitch >= LEAST_BAND
    cuts = sorted({0, top, top + height, len(y)}) if in_bands else [0, len(y)]
    bands = [
        (_lookup(source, offsets[:, start:stop], is_constant[:, start:stop], value), start * pitch)
        for start, stop in pairwise(cuts)
    ]
    return _Piece(bands, low, offsets.size * size)


def _looked_up_step(piece: _Piece, places: np.ndarray, planes: Sequence[Dim] = (), offset: int = 0) -> Step:
    """In each of the planes, look up the pieces that lie at these offsets. The results follow each other."""
    count, block = len(places), MANY_PLANES
    # All are rows of a top border, whose sources lie a byte apart.
    bands = [Rectangle(stage.function, stage.args, FROM_SOURCE, 0, 0, count, start) for stage, start in piece.bands]
    parts = Block(*bands), len(bands), count, 0, places, 0
    job = Job(Block(*planes), len(planes), count, block, *parts, piece.low, 1, 1, piece.size, offset)
    items, size = count_items(planes) * -(-count // block), count_items(planes) * count * piece.size
    return Step(border_filler().address, Block(job), items, parts_for(items, 0.03 * size))


def _by_whole_planes(src: Any, dst: Any, row: int, widths: Widths, mode: str, value: np.ndarray) -> list[Step]:
    """Planes that are too tiny for a lookup go several to a piece. The last piece may overlap the one before."""
    reads, writes = (math.prod(array.shape[row:]) * src.dtype.itemsize for array in (src, dst))
    places = offsets_of(src.shape[:row], src.strides[:row])
    each = min(max(-(-SHORTEST_ROW // reads), -(-4 * VECTOR // writes)), len(places)) if are_dense(src) else 1
    piece, last = _piece_of(src, row, src.shape[row], widths, mode, value, each), len(places) - each
    if not piece or dst.strides[row] > WIDEST_PLANE[min(piece.rounds, 4)]:
        return []
    steps = [_looked_up_step(piece, places[: last + 1 : each].copy())]
    return [*steps, _looked_up_step(piece, places[[last]], (), last * writes)] if last % each else steps


def border_steps(
    src: Any, dst: Any, row: int, channel: int | None, widths: Widths, mode: str, value: np.ndarray
) -> list[Step]:
    """As `border_step`, but in pieces where that pays."""
    rectangles = partial(border_step, src, dst, row, channel, widths, mode, value)
    if src is None or not are_dense(dst):
        return [rectangles()]
    if src.shape == dst.shape and are_dense(src):
        return [copy_step(dst)]
    if channel is not None and channel < row:  # all planes share the pieces' one table
        if value.tobytes() != value.ravel()[:1].tobytes() * value.size:
            return [rectangles()]
        value = value.ravel()[:1]
    count, height, pitch = math.prod(dst.shape[:row]), src.shape[row], dst.strides[row]
    most_bytes = SMALL_PLANE_BYTES * (2 if pitch <= WIDEST_PLANE[2] else 1)  # rectangles pay for each row
    is_small = are_small_planes(dst, row, most_bytes) and pitch <= WIDEST_PLANE[1]
    if is_small and (steps := _by_whole_planes(src, dst, row, widths, mode, value)):
        return steps
    group, row_bytes = -(-GROUP_BYTES // pitch), math.prod(src.shape[row + 1 :]) * src.dtype.itemsize
    is_narrow = row_bytes <= NARROW_BYTES and height >= group and count * height >= MANY_ROWS
    pays = is_narrow and (mode != "constant" or pitch <= WIDEST_PLANE[1])  # a wide constant is quicker copied
    if not pays or not (rows := _piece_of(src, row, group, ((0, 0), widths[1]), mode, value)):
        return [rectangles()]
    planes = merged(Dim(src.shape[axis], src.strides[axis], dst.strides[axis]) for axis in reversed(range(row)))
    groups = np.arange(height // group) * group * src.strides[row]
    return [_looked_up_step(rows, groups, planes, widths[0][0] * pitch), rectangles(height - height % group)]
