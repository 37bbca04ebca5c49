"""The two halves of a resize, each planned once for all images that share it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...runtime.kernel import choose
from ...runtime.plan import CACHE_BYTES, remembered
from ...simd.records import Block
from ..rows.pick import copy_stage, pick_stage
from ..rows.stage import Row, Stage
from .arithmetic import Arithmetic, Axis, Pass, arithmetic_for
from .axes import OpenCvPair
from .blend import blend, taps_for
from .corners import corners_stage
from .horizontal import HORIZONTAL_PASSES, RowJob
from .info import Recipe
from .pipeline import MAX_BLOCK, Route, Vertical, plan_route
from .weights import CONSTANT

# Outputs start..stop of an axis, read from an array whose index 0 is the axis's input `origin`.
Span = tuple[Axis, int, int, int]

_NO_ROWS, _NO_LINE = np.empty(0, np.int64), (0, 0, 0)


class Ends(NamedTuple):
    """The rows that a resize starts from and ends in, and any stages that come first or last.

    `decode` makes rows like `source` out of another format. `ending` gets dense resized rows, and its
    last stage writes rows like `target`.
    """

    source: Row
    target: Row
    decode: Stage | None = None
    ending: tuple[Stage, ...] = ()


class Across(NamedTuple):
    block: Block  # of the route
    route: Route
    offset: int  # of the first source column that is read
    name: str
    work: int  # bytes that pass along one row
    nbytes: int


class Down(NamedTuple):
    block: Block  # of the vertical pass
    vertical: Vertical
    start: int  # the first source row that is read
    nbytes: int


@remembered
def _axis(recipe: Recipe, n: int, m: int, shrinks: bool, grows: bool) -> Axis:
    return Axis(recipe.sampling(n, m, shrinks, grows))


def axes_for(recipe: Recipe, source: Sequence[int], size: Sequence[int]) -> tuple[Axis, Axis]:
    """The vertical and the horizontal axis of a whole image."""
    (height, width), (new_height, new_width) = source, size
    shrinks, grows = new_height < height or new_width < width, new_height > height or new_width > width
    if recipe.method != "area" and (shrinks or grows):  # the other axis plays no part, so more images share these
        shrinks = grows = True
    return _axis(recipe, height, new_height, shrinks, grows), _axis(recipe, width, new_width, shrinks, grows)


def _size(block: Block, axis: Axis) -> int:
    """A half keeps its axis alive, but only one too large for the cache is not counted there already."""
    return block.nbytes + (axis.nbytes if axis.nbytes > CACHE_BYTES // 2 else 0)


class _Passes(NamedTuple):
    """The horizontal pass, and the little that it must know of the vertical one, so that many images share it."""

    across: Pass
    vertical_first: bool
    down_lanes: int
    down_reads: int  # bytes for each element, as is the next
    down_writes: int


@lru_cache(4096)
def _apart(arithmetic: Arithmetic) -> tuple[_Passes, Pass]:
    vertical_first, first, second = arithmetic
    across, down = (second, first) if vertical_first else (first, second)
    return _Passes(across, vertical_first, down.form.lanes, down.form.src.size, down.form.dst.size), down


def _filter_stages(
    span: Span, passes: _Passes, ends: Ends
) -> tuple[list[Stage], tuple[int, int, int], list[Stage], int, str]:
    """The stages before the vertical pass, its line, the stages after it, the source offset and the name."""
    (axis, start, stop, origin), vertical_first, source = span, passes.vertical_first, ends.source
    table, inputs = axis.table.part(start, stop)
    job = RowJob(table, passes.across, len(inputs), source.channels)
    chosen, columns = choose(HORIZONTAL_PASSES, job), None
    # Where most columns have no weight, the others are picked out first, unless two taps can be read in place.
    if 2 * (stop - start) * table.taps < len(inputs) and (table.taps > 2 or chosen.name == "transposed"):
        table, columns = table.without_gaps()
        job = job._replace(table=table, pixels=len(columns))
    stage = chosen.function(job)
    lanes = max((job.pixels if vertical_first else stop - start) * source.channels, passes.down_lanes)
    line = lanes, lanes * passes.down_reads, lanes * passes.down_writes

    row, offset = Row(len(inputs), *source[1:]), (inputs.start - origin) * source.pixel_stride
    before = [ends.decode] if ends.decode else []
    if ends.decode and offset:  # a decoded row cannot be entered in the middle
        row = source
        offset = 0
        columns = inputs.start + (np.arange(len(inputs)) if columns is None else columns)
    if columns is not None or not row.is_dense or row.size < (line[1] if vertical_first else stage.reads):
        before.append(pick_stage(row, columns))
    return (
        (before, line, [stage], offset, chosen.name)
        if vertical_first
        else ([*before, stage], line, [], offset, chosen.name)
    )


def _routed(
    axis: Axis,
    ends: Ends,
    height: int,
    before: list[Stage],
    line: tuple[int, int, int],
    after: list[Stage],
    offset: int,
    name: str,
) -> Across:
    after, target = [*after, *ends.ending], ends.target
    if (after[-1].writes if after else line[2]) > target.size or not target.is_dense:
        after.append(copy_stage(Row.dense(*target[:3]), None, target))
    block = Block(route := plan_route(before, line, after, height))
    work = sum([stage.reads + 2 * stage.writes for stage in (*before, *after)])
    return Across(block, route, offset, name, work, _size(block, axis))


@remembered
def _across(span: Span, passes: _Passes | None, ends: Ends, height: int) -> Across:
    (axis, start, stop, origin), source = span, ends.source
    if passes:
        return _routed(axis, ends, height, *_filter_stages(span, passes, ends))
    columns = axis.table.first[start:stop] - origin
    is_whole = len(columns) == source.pixels and np.array_equal(columns, np.arange(source.pixels))
    pick = pick_stage(source, None if is_whole else columns)
    pick = pick if ends.decode or ends.ending else pick._replace(block=MAX_BLOCK)
    return _routed(axis, ends, height, [], _NO_LINE, [ends.decode, pick] if ends.decode else [pick], 0, "nearest")


@remembered
def _down(span: Span, how: Pass | None, is_held: bool) -> Down:
    axis, start, stop, origin = span
    if how is None:
        vertical, first_row = Vertical(0, 0, 0, 1, axis.table.first[start:stop].astype(np.int64)), 0
    else:
        unmerged = (
            isinstance(axis.sampling, OpenCvPair) and how.form.rounding == "down" and axis.sampling.unmerged_table()
        )
        (table, inputs), rows = (unmerged or axis.table).part(start, stop), _NO_ROWS
        first_row = inputs.start
        if is_held:  # the rows are counted from the top of the image, which a stage that decodes must know
            table, rows = table.without_gaps()
            rows = (rows + inputs.start).clip(0, axis.n - 1) if unmerged else rows + inputs.start
            first_row = 0
        vertical = Vertical(blend(how.form).address, Block(taps_for(table, how)), table.first, table.taps, rows)
    block = Block(vertical)
    return Down(block, vertical, first_row - origin, _size(block, axis))


def _suits_corners(recipe: Recipe, y: Axis, x: Axis, arithmetic: Arithmetic, source: Row) -> bool:
    """It does six multiplications for each output, so a few channels are better in two passes if rows are added."""
    form = arithmetic.first.form
    if y.taps > 2 or x.taps > 2 or recipe.rescales or recipe.border == CONSTANT:
        return False
    is_deep, is_colour = source.channels >= 8, source.channels >= 3 and form.src.size >= 4
    return source.is_dense and (is_deep or (is_colour and y.m <= y.n))


def _corner_halves(y: Span, x: Span, arithmetic: Arithmetic, ends: Ends, height: int) -> tuple[Across, Down]:
    (down, rows), (across, columns) = y[0].table.part(*y[1:3]), x[0].table.part(*x[1:3])
    stage = corners_stage(down, across, arithmetic, len(columns), ends.source.channels)
    offset = (columns.start - x[3]) * ends.source.pixel_stride
    vertical = Vertical(0, 0, 0, 1, np.arange(y[2] - y[1]))
    return _routed(x[0], ends, height, [], _NO_LINE, [stage], offset, "corners"), Down(
        Block(vertical), vertical, rows.start - y[3], 0
    )


def halves_for(recipe: Recipe, y: Span, x: Span, ends: Ends) -> tuple[Across, Down, float]:
    """The halves, and about how many nanoseconds they take."""
    rows, copies = y[2] - y[1], y[0].picks and x[0].picks and not recipe.rescales
    arithmetic = None if copies else arithmetic_for(recipe, y[0], x[0])
    height = rows if rows < MAX_BLOCK else MAX_BLOCK
    if arithmetic and recipe.dtype.itemsize > 1 and _suits_corners(recipe, y[0], x[0], arithmetic, ends.source):
        across, down = _corner_halves(y, x, arithmetic, ends, height)
    else:
        passes, how = _apart(arithmetic) if arithmetic else (None, None)
        across = _across(x, passes, ends, height)
        down = _down(y, how, across.route.before > 0)
    work = across.work * (len(down.vertical.rows) or rows) + across.route.width * rows * (down.vertical.taps + 1) * 2
    return across, down, 0.012 * work


def name_of_pass(recipe: Recipe, source: Sequence[int], size: Sequence[int], channels: int) -> str:
    """The micro-kernel for dense rows."""
    (y, x), itemsize = axes_for(recipe, source, size), recipe.dtype.itemsize
    ends = Ends(Row.dense(x.n, channels, itemsize), Row.dense(x.m, channels, itemsize))
    return halves_for(recipe, (y, 0, y.m, 0), (x, 0, x.m, 0), ends)[0].name
