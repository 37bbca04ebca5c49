"""The two halves of a resize, each planned once for all images that share it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.caches import CACHE_BYTES, Remembered
from ...simd.records import Block
from ...simd.target import VECTOR
from ..rows.pick import copy_stage
from ..rows.stage import Row
from .arithmetic import Pass, arithmetic_for, is_vertical_first, only_picks
from .corners import Rows
from .info import Recipe
from .one_pass import Passes
from .pipeline import MAX_BLOCK, Route, Vertical, plan_route
from .sums import taps_for
from .traits import LOOKED_UP_READS, STEPPED_READS, Axis, Traits
from .ways import Ends, Span, Way, by_filters, by_picking

NANOSECONDS_PER_BYTE = 0.012 if VECTOR == 64 else 0.025  # of work, on Zen 5 and Zen 3
_NO_ROWS = np.empty(0, np.int64)
# Where the vertical pass finds its rows: in the source, held in the scratch, or in the source two at a time.
IN_PLACE, HELD, CORNERS = range(3)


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
    rows: int  # that pass through the stages
    taps: int  # that the vertical pass adds, with one for its other work
    nbytes: int


@Remembered
def _axes(recipe: Recipe, n: int, m: int, shrinks: bool, grows: bool, ratio: float) -> Axis:
    return Axis(recipe.sampling(n, m, shrinks, grows, ratio), recipe.is_fixed)


def axes_for(
    recipe: Recipe, source: Sequence[int], size: Sequence[int], ratios: Sequence[float] = (0, 0)
) -> tuple[Axis, Axis]:
    """The vertical and the horizontal axis of a whole image. `ratios` are torch's steps, where it is given a factor."""
    (height, width), (new_height, new_width) = source, size
    shrinks = grows = height != new_height or width != new_width  # so that more images share their axes
    if recipe.method == "area":
        shrinks, grows = new_height < height or new_width < width, new_height > height or new_width > width
    down = _axes(recipe, height, new_height, shrinks, grows, ratios[0])
    return down, _axes(recipe, width, new_width, shrinks, grows, ratios[1])


def _uncached(axis: Axis) -> int:
    """A half keeps its axis alive, but only one too large for the cache is not counted there already."""
    return axis.nbytes if axis.nbytes > CACHE_BYTES // 2 else 0


class _BothPasses(NamedTuple):
    across: Passes
    down: Pass
    nbytes: int = 0


@Remembered
def _passes(recipe: Recipe, y: Traits, x: Traits, vertical_first: bool, is_turned: bool) -> _BothPasses:
    """The horizontal and the vertical pass as they are run. The arguments are those of the image as it is meant."""
    _, first, second = arithmetic_for(recipe, y, x, vertical_first)
    square = recipe.squares[max(y.taps, x.taps)] if y.taps <= 4 >= x.taps else 0
    reads = (x if is_turned else y).reads if square == 2 else 2
    if is_turned:
        vertical_first = not vertical_first
        square *= recipe.itemsize > 2  # narrower elements go in one pass only along the rows first
    across, down = (second, first) if vertical_first else (first, second)
    limits = (1, STEPPED_READS, LOOKED_UP_READS) if across.form is down.form else (1, LOOKED_UP_READS)
    reads = next((limit for limit in limits if reads <= limit), 2)
    return _BothPasses(Passes(across, vertical_first, down.form, square, reads, y.halves and x.halves), down)


def completed(way: Way, ends: Ends, heights: tuple[int, int]) -> Across:
    """With the stages that lead on to the target. `heights` are as for `plan_route`."""
    before, line, after, offset, name = way
    after, target = [*after, *ends.ending], ends.target
    if (after[-1].writes if after else line.writes) > target.size or not target.is_dense:
        after.append(copy_stage(Row.dense(*target[:3]), None, target))
    block = Block(route := plan_route(before, line, after, heights))
    reading = CORNERS if name == "corners" else HELD if before else IN_PLACE
    work = sum([stage.reads + 2 * stage.writes for stage in (*before, *after)])
    tap_work = line.reads + line.writes
    if reading == CORNERS:  # it has the horizontal pass to do as well, which widens narrow elements and shuffles
        tap_work *= 4 if ends.source.itemsize <= 2 else 2 if ends.source.channels < 8 else 1
        tap_work = max(tap_work, min(ends.source.size, 128 * target.pixels))  # or the cache lines that it fetches
    return Across(block, route, offset, name, reading, work, tap_work, block.nbytes)


@Remembered
def _across(span: Span, passes: Passes | None, ends: Ends, heights: tuple[int, int], repeats: bool) -> Across:
    axis, start, stop, origin = span
    way = by_filters(span, passes, ends) if passes else by_picking(axis.table.first[start:stop] - origin, ends, repeats)
    half = completed(way, ends, heights)
    return half._replace(nbytes=half.nbytes + uncached) if (uncached := _uncached(axis)) else half


@Remembered
def _down(span: Span, how: Pass | None, reading: int) -> Down:
    axis, start, stop, origin = span
    if how is None and reading != HELD:
        vertical, first_row = Vertical(0, 0, 1, axis.table.first[start:stop].astype(np.int64)), 0
    else:
        is_unmerged = how and axis.traits.is_opencvs and how.form.rounding == "down"
        whole = axis.sampling.table(merges=False) if is_unmerged else axis.table  # type: ignore[call-arg]
        (table, inputs), rows = whole.part(start, stop), _NO_ROWS
        first_row = inputs.start
        if reading == HELD:  # the rows are counted from the top of the image, which a stage that decodes must know
            table, rows = table.without_gaps(inputs.start)
            rows[0], rows[-1] = max(rows.item(0), 0), min(rows.item(-1), axis.n - 1)  # unmerged taps lie outside
            first_row = 0
        args = Block(taps_for(table, how)) if how else table.first.astype(np.int64)
        if reading == CORNERS:
            args = Block(Rows(args, -first_row, axis.n - 1 - first_row))
        vertical = Vertical(args, table.first, table.taps, rows)
    block = Block(vertical)
    work = len(vertical.rows) or stop - start, (stop - start) * (axis.taps + 1)
    return Down(block, vertical, first_row - origin, *work, block.nbytes + _uncached(axis))


def halves_for(recipe: Recipe, y: Span, x: Span, ends: Ends, is_turned: bool = False) -> tuple[Across, Down, float]:
    """The halves, and about how many nanoseconds they take. If the image `is_turned`, `y` runs along its own rows."""
    (vertical, top, bottom, _), horizontal, passes, how, repeats = y, x[0], None, None, False
    if only_picks(recipe, vertical, horizontal):
        is_sparse, is_far = horizontal.n >= 2 * horizontal.m, ends.source.is_scattered  # so a row is slow to pick
        repeats = (is_sparse or is_far) and vertical.m >= (1.2 if is_far else 3) * vertical.n
    else:
        one, two = (horizontal, vertical) if is_turned else (vertical, horizontal)
        passes, how, _ = _passes(recipe, one.traits, two.traits, is_vertical_first(recipe, one, two), is_turned)
    height = min(bottom - top, MAX_BLOCK)
    across = _across(x, passes, ends, (min(vertical.n, height * vertical.taps, MAX_BLOCK), height), repeats)
    down = _down(y, how, across.reading)
    work = across.work * down.rows + 0.6 * across.tap_work * down.taps
    needs_no_tables = passes and passes.halves and recipe.itemsize <= 2
    return across, down, NANOSECONDS_PER_BYTE * (work / 2 if needs_no_tables else work)


def name_of_pass(recipe: Recipe, source: Sequence[int], size: Sequence[int], channels: int) -> str:
    """The micro-kernel for dense rows."""
    (y, x), itemsize = axes_for(recipe, source, size), recipe.dtype.itemsize
    ends = Ends(Row.dense(x.n, channels, itemsize), Row.dense(x.m, channels, itemsize))
    return halves_for(recipe, (y, 0, y.m, 0), (x, 0, x.m, 0), ends)[0].name
