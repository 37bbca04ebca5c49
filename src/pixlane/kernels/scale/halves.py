"""The two halves of a resize, each planned once for all images that share it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...runtime.kernel import choose
from ...runtime.plan import CACHE_BYTES, remembered
from ...simd.records import Block
from ..rows.lookup import WINDOW
from ..rows.pick import copy_stage, pick_stage
from ..rows.stage import Row, Stage
from .arithmetic import Arithmetic, Axis, Form, Pass, arithmetic_for
from .axes import OpenCvPair
from .blend import blend, taps_for
from .corners import Rows, looked_up_corners, pixel_columns, pixel_corners
from .horizontal import HORIZONTAL_PASSES, RowJob, has_pairs, has_whole_pixels
from .info import Recipe
from .pairs import plan_pairs
from .pipeline import MAX_BLOCK, Line, Route, Vertical, plan_route
from .pixels import pixel_lanes

# Outputs start..stop of an axis, read from an array whose index 0 is the axis's input `origin`.
Span = tuple[Axis, int, int, int]

# Below this many source rows for each output row, two passes beat one. It depends on what a lookup costs.
_SHARING_RATIO = 1 if WINDOW >= 64 else 1.5
_NO_ROWS = np.empty(0, np.int64)
# Where the vertical pass finds its rows: in the source, held in the scratch, or in the source two at a time.
IN_PLACE, HELD, CORNERS = range(3)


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
    reading: int
    work: int  # bytes that pass through the stages for one row
    tap_work: int  # and through the vertical pass for one tap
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
    down: Form
    is_two_by_two: bool
    shares_rows: bool  # most source rows feed more than one output row


@lru_cache(4096)
def _apart(arithmetic: Arithmetic, is_two_by_two: bool, shares_rows: bool) -> tuple[_Passes, Pass]:
    vertical_first, first, second = arithmetic
    across, down = (second, first) if vertical_first else (first, second)
    return _Passes(across, vertical_first, down.form, is_two_by_two, shares_rows), down


class _Way(NamedTuple):
    before: list[Stage]
    line: Line
    after: list[Stage]
    offset: int
    name: str


def _by_corners(job: RowJob, passes: _Passes) -> Line | None:
    """It does six multiplications for each output, so a few channels are better in two passes if rows are shared."""
    form, channels, outputs = job.how.form, job.channels, len(job.table.first)
    first, second = (passes.down, form) if passes.vertical_first else (form, passes.down)
    pixel_bytes = channels * first.src.size
    is_whole = has_whole_pixels(job) or (passes.vertical_first and channels in (3, 4) and first.src.size == 4)
    if passes.shares_rows and not (is_whole and channels >= 8):
        return None
    if is_whole and form.sums.is_float and first.src.size > 1:
        lanes = pixel_lanes(form, channels)
        columns = pixel_columns(job.table, first, lanes, job.pixels, channels)
        return Line(pixel_corners(first, lanes, passes.vertical_first).address, columns, 0, outputs * pixel_bytes)
    if is_whole or job.pixels * pixel_bytes < WINDOW or not has_pairs(job):
        return None
    columns, _, width = plan_pairs(*job)
    return Line(looked_up_corners(first, second, passes.vertical_first).address, columns, 0, width * second.dst.size)


def _by_filters(span: Span, passes: _Passes, ends: Ends) -> _Way:
    (axis, start, stop, origin), vertical_first, source = span, passes.vertical_first, ends.source
    table, inputs = axis.table.part(start, stop)
    job = RowJob(table, passes.across, len(inputs), source.channels)
    row, offset = Row(len(inputs), *source[1:]), (inputs.start - origin) * source.pixel_stride
    if passes.is_two_by_two and row.is_dense and not ends.decode and (line := _by_corners(job, passes)):
        return _Way([], line, [], offset, "corners")

    chosen, columns = choose(HORIZONTAL_PASSES, job), None
    # Where most columns have no weight, the others are picked out first, unless two taps can be read in place.
    if 2 * (stop - start) * table.taps < len(inputs) and (table.taps > 2 or chosen.name == "transposed"):
        table, columns = table.without_gaps()
        job = job._replace(table=table, pixels=len(columns))
    stage, down = chosen.function(job), passes.down
    width = max((job.pixels if vertical_first else stop - start) * source.channels, down.lanes)
    line = Line(blend(down).address, width, width * down.src.size, width * down.dst.size)

    before = [ends.decode] if ends.decode else []
    if ends.decode and offset:  # a decoded row cannot be entered in the middle
        row, offset = source, 0
        columns = inputs.start + (np.arange(len(inputs)) if columns is None else columns)
    if columns is not None or not row.is_dense or row.size < (line.reads if vertical_first else stage.reads):
        before.append(pick_stage(row, columns))
    after = [stage] if vertical_first else []
    return _Way(before if vertical_first else [*before, stage], line, after, offset, chosen.name)


def _by_picking(span: Span, ends: Ends) -> _Way:
    (axis, start, stop, origin), source = span, ends.source
    columns = axis.table.first[start:stop] - origin
    is_whole = len(columns) == source.pixels and np.array_equal(columns, np.arange(source.pixels))
    pick = pick_stage(source, None if is_whole else columns)
    pick = pick if ends.decode or ends.ending else pick._replace(block=MAX_BLOCK)
    return _Way([], Line(), [ends.decode, pick] if ends.decode else [pick], 0, "nearest")


@remembered
def _across(span: Span, passes: _Passes | None, ends: Ends, height: int) -> Across:
    before, line, after, offset, name = _by_filters(span, passes, ends) if passes else _by_picking(span, ends)
    after, target = [*after, *ends.ending], ends.target
    if (after[-1].writes if after else line.writes) > target.size or not target.is_dense:
        after.append(copy_stage(Row.dense(*target[:3]), None, target))
    block = Block(route := plan_route(before, line, after, height))
    reading = CORNERS if name == "corners" else HELD if before else IN_PLACE
    work = sum([stage.reads + 2 * stage.writes for stage in (*before, *after)])
    tap_work = (line.reads + line.writes) * (
        1 if reading != CORNERS else 4 if target.itemsize == 1 or ends.ending else 2
    )
    return Across(block, route, offset, name, reading, work, tap_work, _size(block, span[0]))


@remembered
def _down(span: Span, how: Pass | None, reading: int) -> Down:
    axis, start, stop, origin = span
    if how is None:
        vertical, first_row = Vertical(0, 0, 1, axis.table.first[start:stop].astype(np.int64)), 0
    else:
        is_unmerged = isinstance(axis.sampling, OpenCvPair) and how.form.rounding == "down"
        whole = axis.sampling.unmerged_table() if is_unmerged else axis.table  # type: ignore[attr-defined]
        (table, inputs), rows = whole.part(start, stop), _NO_ROWS
        first_row = inputs.start
        if reading == HELD:  # the rows are counted from the top of the image, which a stage that decodes must know
            table, rows = table.without_gaps()
            rows = (rows + inputs.start).clip(0, axis.n - 1) if is_unmerged else rows + inputs.start
            first_row = 0
        args = Block(taps_for(table, how))
        if reading == CORNERS:
            args = Block(Rows(args, -first_row, axis.n - 1 - first_row))
        vertical = Vertical(args, table.first, table.taps, rows)
    block = Block(vertical)
    return Down(block, vertical, first_row - origin, _size(block, axis))


def halves_for(recipe: Recipe, y: Span, x: Span, ends: Ends) -> tuple[Across, Down, float]:
    """The halves, and about how many nanoseconds they take."""
    (vertical, top, bottom, _), horizontal, passes, how = y, x[0], None, None
    if not (vertical.picks and horizontal.picks) or recipe.rescales:
        is_two_by_two = vertical.taps <= 2 >= horizontal.taps and recipe.is_plain_linear
        shares_rows = vertical.inputs <= _SHARING_RATIO * vertical.m
        passes, how = _apart(arithmetic_for(recipe, vertical, horizontal), is_two_by_two, is_two_by_two and shares_rows)
    rows = bottom - top
    across = _across(x, passes, ends, rows if rows < MAX_BLOCK else MAX_BLOCK)
    down = _down(y, how, across.reading)
    work = across.work * (len(down.vertical.rows) or rows) + across.tap_work * rows * (vertical.taps + 1) * 0.6
    return across, down, 0.012 * work


def name_of_pass(recipe: Recipe, source: Sequence[int], size: Sequence[int], channels: int) -> str:
    """The micro-kernel for dense rows."""
    (y, x), itemsize = axes_for(recipe, source, size), recipe.dtype.itemsize
    ends = Ends(Row.dense(x.n, channels, itemsize), Row.dense(x.m, channels, itemsize))
    return halves_for(recipe, (y, 0, y.m, 0), (x, 0, x.m, 0), ends)[0].name
