"""Many small planes, resized as the rows of one image. Their own rows would leave most lanes empty.

A row is then a whole plane, and both passes run along it:

    across   by a table over all of the plane's pixels
    down     by the table of the plane's rows, each of which counts as one wide pixel
"""

import math
from typing import Any

import numpy as np

from ...runtime.kernel import choose
from ...runtime.plan import Plan, dense
from ...simd.records import Block
from ..rows.pick import PAGE, SMALL_PLANE_BYTES, are_small_planes, pick_stage
from ..rows.stage import Row
from ..rows.walk import Dim, merged, offsets_of
from .arithmetic import Arithmetic, arithmetic_for, is_vertical_first, only_picks
from .halves import NANOSECONDS_PER_BYTE, completed
from .horizontal import HORIZONTAL_PASSES, RowJob
from .info import Recipe
from .pipeline import Line, Pipe, Vertical, shared_step
from .tiles import transposed_stage
from .ways import Ends, Span, Way, by_picking
from .weights import Table


def _table_of(span: Span) -> Table:
    axis, start, stop, origin = span
    return Table(axis.table.first[start:stop] - origin, axis.table.weights[start:stop], axis.table.outside[start:stop])


def _along(rows: np.ndarray, width: int, table: Table) -> Table:
    """The table for each of these rows in turn."""
    first = np.ravel(rows[:, None] * width + table.first)
    return Table(first.astype(np.int32), np.tile(table.weights, (len(rows), 1)), np.tile(table.outside, len(rows)))


def _suits_filters(source: tuple[int, ...], size: tuple[int, ...], channels: int, itemsize: int) -> bool:
    """Larger planes fill their vectors well enough alone, unless the result is narrow and a fair share of the work."""
    is_narrow = size[1] * channels <= (31 if math.prod(source) <= 2 * math.prod(size) else 8)
    most = 16 << 10 if is_narrow else 2 << 10 if itemsize == 1 else 3584
    return channels <= 4 and math.prod(map(max, source, size)) * channels * itemsize <= most


def _by_filters(down: Table, across: Table, arithmetic: Arithmetic, ends: Ends, width: int) -> Way:
    """The pass down transposes, which takes pixels of every width without compiling more variants."""
    (vertical_first, first, second), plane, channels = arithmetic, ends.source, ends.source.channels
    if vertical_first:
        rows = np.arange(len(down.first))
        job = RowJob(_along(rows, width, across), second, len(rows) * width, channels)
        vertical = transposed_stage(down, first, plane.pixels // width, width * channels)
    else:
        down, rows = down.without_gaps()
        job = RowJob(_along(rows, width, across), first, plane.pixels, channels)
        vertical = transposed_stage(down, second, len(rows), len(across.first) * channels)
    chosen = choose(HORIZONTAL_PASSES, job)
    stages = [vertical, chosen.function(job)] if vertical_first else [chosen.function(job), vertical]
    copies = [ends.decode] if ends.decode else [pick_stage(plane, None)] * (stages[0].reads > plane.size)
    return Way([], Line(), copies + stages, 0, chosen.name)


def _as_row(src: Any, row: int) -> Row | None:
    """A plane as a row, if a view's strides come to no more than that."""
    sides, size = zip(src.shape[row:], src.strides[row:], strict=True), src.dtype.itemsize
    inside = merged(reversed([Dim(side, stride, 0) for side, stride in sides]))
    if len(inside) > 2:
        return None
    channels, pixels = [Dim(1, size, 0)] * (2 - len(inside)) + inside
    return Row(pixels.size, channels.size, size, pixels.src, channels.src)


def _repays_copying(plane: Row, width: int, result_size: int) -> bool:
    """Whether a view's rows are too narrow to be read as they lie, and most of them are needed."""
    is_close = abs(plane.channel_stride) <= 2 * plane.itemsize and abs(plane.pixel_stride) < PAGE
    return is_close and width <= 32 and plane.size <= min(8 * result_size, SMALL_PLANE_BYTES)


def plan_planes(src: Any, dst: Any, recipe: Recipe, row: int, y: Span, x: Span) -> Plan | None:
    """For planes that start at axis `row`, if they suit."""
    if not are_small_planes(dst, row) or not (plane := _as_row(src, row)):
        return None
    if not plane.is_dense and not _repays_copying(plane, src.shape[row + 1], dst.strides[row - 1]):
        return None
    count, pixel = math.prod(src.shape[:row]), (math.prod(src.shape[row + 2 :]), src.dtype.itemsize)
    source, size = src.shape[row : row + 2], dst.shape[row : row + 2]
    ends = Ends(Row.dense(math.prod(source), *pixel), Row.dense(math.prod(size), *pixel))
    ends = ends if plane.is_dense else ends._replace(decode=pick_stage(plane, None))
    if only_picks(recipe, y[0], x[0]):
        way = by_picking(np.ravel(_table_of(y).first.astype(np.int64)[:, None] * source[1] + _table_of(x).first), ends)
    elif _suits_filters(source, size, *pixel) and not y[0].traits.is_opencvs:  # its taps leave the plane
        arithmetic = arithmetic_for(recipe, y[0].traits, x[0].traits, is_vertical_first(recipe, y[0], x[0]))
        way = _by_filters(_table_of(y), _table_of(x), arithmetic, ends, source[1])
    else:
        return None
    half, planes = completed(way, ends, (count, count)), offsets_of(src.shape[:row], src.strides[:row])
    pipe = Pipe(0, 0, 1, half.block, Block(Vertical(0, 0, 1, planes)), 0, ends.target.size, count, half.route.block)
    step = shared_step(pipe, 1, 1, (0, 0, 0, 0), NANOSECONDS_PER_BYTE * half.work * count)
    return Plan((step,), dense(dst.shape, dst.dtype), half.route.held, name=way.name)
