"""Pads for which rectangles would be mostly overhead.

A piece, which is a small plane or a group of narrow rows, is then looked up as if it were one row.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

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
from ..rows.pick import MANY_PLANES, PAGE, are_dense, are_small_planes, looked_up
from ..rows.stage import GROUP, Row, Stage, grouped_stage
from ..rows.walk import Dim, count_items, merged, offsets_of
from .steps import Job, Rectangle, Widths, border_filler, border_step
from .strips import FROM_SOURCE, source_indices

NARROW_BYTES, MANY_ROWS, GROUP_BYTES = 64, 128, 512  # so many narrow rows are looked up in groups of this size
WIDEST_PLANE = 16 * VECTOR  # bytes in a row of the result; wider ones are quicker as rectangles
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


def _lookup_of(
    src: Any, row: int, height: int, widths: Widths, mode: str, value: np.ndarray
) -> tuple[Stage, int] | None:
    """The stage that pads a piece of `height` rows, and the offset of the lowest byte that it reads."""
    shape, strides, size = (height, *src.shape[row + 1 :]), src.strides[row:], src.dtype.itemsize
    steps = [abs(stride) * (side > 1) for side, stride in zip(shape, strides, strict=True)]
    if max(steps) >= PAGE or max(steps[1:]) > max(FARTHEST_PIXELS, math.prod(shape[2:]) * size):
        return None
    inside = offsets_of(shape, strides).reshape(*shape[:2], -1)
    y, x = (source_indices(-pair[0], n + pair[1], n, mode) for pair, n in zip(widths, shape, strict=False))
    low, high, offsets = int(inside.min()), int(inside.max()), inside[y[:, None], x]
    if high - low + size < SHORTEST_ROW or offsets.size * size < VECTOR:
        return None
    is_constant = np.pad(np.zeros(inside.shape, bool), (*widths, (0, 0)), constant_values=mode == "constant")
    stage = looked_up(Row(high - low + 1, 1, size, 1, size), offsets.ravel() - low, is_constant.ravel())
    if not any(value.tobytes()):
        return stage, low
    constants = is_constant[..., None] * np.frombuffer(value.tobytes(), np.uint8).reshape(-1, size)
    table = aligned_copy(constants.take(covering(constants.size, VECTOR)), U8.dtype)
    lookups = Block(stage.args.records[0]._replace(extra=table))
    return stage._replace(function=pick_among_constants().address, args=lookups), low


def _looked_up_step(lookup: tuple[Stage, int], pieces: np.ndarray, planes: Sequence[Dim] = (), offset: int = 0) -> Step:
    """In each of the planes, look up the pieces that lie at these offsets. The results follow each other."""
    (function, args, _, size, *_), low = lookup
    count, block = len(pieces), MANY_PLANES
    # All are rows of a top border, whose sources lie a byte apart.
    parts = Block(Rectangle(function, args, FROM_SOURCE, 0, 0, count, 0)), 1, count, 0, pieces, 0
    job = Job(Block(*planes), len(planes), count, block, *parts, low, 1, 1, size, offset)
    items = count_items(planes) * -(-count // block)
    return Step(border_filler().address, Block(job), items, parts_for(items, 0.03 * count_items(planes) * count * size))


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
    is_small = are_small_planes(dst, row) and pitch <= WIDEST_PLANE
    if is_small and (whole := _lookup_of(src, row, height, widths, mode, value)):
        return [_looked_up_step(whole, offsets_of(src.shape[:row], src.strides[:row]))]
    group, row_bytes = -(-GROUP_BYTES // pitch), math.prod(src.shape[row + 1 :]) * src.dtype.itemsize
    is_narrow = row_bytes <= NARROW_BYTES and height >= group and count * height >= MANY_ROWS
    if not is_narrow or not (rows := _lookup_of(src, row, group, ((0, 0), widths[1]), mode, value)):
        return [rectangles()]
    planes = merged(Dim(src.shape[axis], src.strides[axis], dst.strides[axis]) for axis in reversed(range(row)))
    groups = np.arange(height // group) * group * src.strides[row]
    return [_looked_up_step(rows, groups, planes, widths[0][0] * pitch), rectangles(height - height % group)]
