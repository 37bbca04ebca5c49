"""Which stages and which vertical function take a row from the source to its resized form."""

from typing import NamedTuple

import numpy as np

from ...runtime.kernel import choose
from ...simd.isa import HAS_PARTIAL_STORES
from ...simd.ops import BLOCK
from ..rows.lookup import LONGEST_ROW, WINDOW
from ..rows.pick import pick_stage
from ..rows.stage import Row, Stage
from .arithmetic import Axis, Form, Pass
from .blend import blend
from .corners import looked_up_corners
from .horizontal import HORIZONTAL_PASSES, RowJob, has_pairs, has_whole_pixels
from .pairs import plan_pairs
from .pipeline import MAX_BLOCK, Line
from .pixel_corners import pixel_columns, pixel_corners
from .pixels import pixel_lanes
from .weights import Table
from .window_corners import best_window, window_corners, window_steps

# Outputs start..stop of an axis, read from an array whose index 0 is the axis's input `origin`.
Span = tuple[Axis, int, int, int]

# Up to this many source rows for each output row, two passes of lookups beat one. It depends on what a lookup costs.
LOOKED_UP_READS = 1 if WINDOW >= 64 else 1.5
LEAST_LOOKED_UP = 8  # outputs that repay copying a narrow row


class Ends(NamedTuple):
    """The rows that a resize starts from and ends in, and any stages that come first or last.

    `decode` makes rows like `source` out of another format. `ending` gets dense resized rows, and its
    last stage writes rows like `target`.
    """

    source: Row
    target: Row
    decode: Stage | None = None
    ending: tuple[Stage, ...] = ()


class Passes(NamedTuple):
    """The horizontal pass, and the little that it must know of the vertical one, so that many images share it."""

    across: Pass
    vertical_first: bool
    down: Form
    square: int  # one of `Recipe.squares`
    reads: float  # source rows for each output row, rounded up to 1, LOOKED_UP_READS or 2


class Way(NamedTuple):
    before: list[Stage]
    line: Line
    after: list[Stage]
    offset: int  # of the first source column that is read
    name: str  # of the micro-kernel


def _by_windows(job: RowJob, passes: Passes) -> Line | None:
    """Both passes at once from windows of floats, if that is quicker."""
    kind, taps, outputs = job.how.form.src, passes.square, len(job.table.first)
    is_one_float = kind.is_float and kind is job.how.form.dst is passes.down.src is passes.down.dst
    pixel_bytes, shares_rows = job.channels * kind.size, taps > 2 or passes.reads <= 1
    if not HAS_PARTIAL_STORES or not is_one_float or pixel_bytes > BLOCK or outputs * BLOCK > LONGEST_ROW:
        return None
    if shares_rows and not passes.vertical_first:
        return None
    window = best_window(job.table, job.pixels, pixel_bytes)
    if window[1] < (4 if taps == 2 and job.channels >= 3 else 1):  # `pixel_corners` beats steps of few pixels
        return None
    steps = window_steps(job.table, kind, taps, job.pixels, job.channels, window)
    return Line(window_corners(kind, taps, passes.vertical_first).address, steps, 0, outputs * pixel_bytes)


def _by_corners(job: RowJob, passes: Passes) -> Line | None:
    """Both passes at once, if that is quicker.

    It repeats the horizontal pass for a row that two outputs share, which only pixels of many channels can afford.
    """
    form, channels, outputs = job.how.form, job.channels, len(job.table.first)
    first, second = (passes.down, form) if passes.vertical_first else (form, passes.down)
    pixel_bytes, has_neighbours = channels * first.src.size, passes.vertical_first and channels in (3, 4)
    is_whole = has_whole_pixels(job) or (has_neighbours and first.src.size == 4)
    if passes.reads <= (1 if is_whole else LOOKED_UP_READS) and not (is_whole and channels >= 8):
        return None
    if is_whole and form.sums.is_float and first.src.size > 1:
        lanes = pixel_lanes(form, channels)
        columns = pixel_columns(job.table, first, lanes, job.pixels, channels)
        return Line(pixel_corners(first, lanes, passes.vertical_first).address, columns, 0, outputs * pixel_bytes)
    if is_whole or job.pixels * pixel_bytes < WINDOW or not has_pairs(job):
        return None
    columns, _, width = plan_pairs(*job)
    return Line(looked_up_corners(first, second, passes.vertical_first).address, columns, 0, width * second.dst.size)


def _without_gaps(job: RowJob, row: Row, is_in_place: bool) -> tuple[RowJob, Row, np.ndarray]:
    """The job for a row of just the taps, and from which row and columns to pick those."""
    table, taps, outputs = job.table, job.table.taps, len(job.table.first)
    if not is_in_place:
        table, columns = table.without_gaps()
        return job._replace(table=table, pixels=len(columns)), row, columns
    # An output's taps lie together, so they go as one wide pixel.
    packed = Table(np.arange(outputs, dtype=np.int32) * taps, table.weights, table.outside)
    wide = Row(row.pixels - taps + 1, row.channels * taps, row.itemsize, row.pixel_stride, row.itemsize)
    return job._replace(table=packed, pixels=outputs * taps), wide, table.first


def by_filters(span: Span, passes: Passes, ends: Ends) -> Way:
    (axis, start, stop, origin), vertical_first, source = span, passes.vertical_first, ends.source
    table, inputs = axis.table.part(start, stop)
    job = RowJob(table, passes.across, len(inputs), source.channels)
    row, offset = Row(len(inputs), *source[1:]), (inputs.start - origin) * source.pixel_stride
    is_in_place = row.is_dense and not ends.decode
    if passes.square and is_in_place:
        line = _by_windows(job, passes) or (_by_corners(job, passes) if passes.square == 2 else None)
        if line:
            return Way([], line, [], offset, "corners")

    chosen, columns = choose(HORIZONTAL_PASSES, job), None
    # Where most columns have no weight, the others are picked out first, unless two taps can be read in place.
    if 2 * (stop - start) * table.taps < len(inputs) and (table.taps > 2 or chosen.name == "transposed"):
        job, row, columns = _without_gaps(job, row, is_in_place)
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
    return Way(before if vertical_first else [*before, stage], line, after, offset, chosen.name)


def by_picking(span: Span, ends: Ends) -> Way:
    (axis, start, stop, origin), source = span, ends.source
    columns = axis.table.first[start:stop] - origin
    is_whole = len(columns) == source.pixels and np.array_equal(columns, np.arange(source.pixels))
    first = [ends.decode] if ends.decode else []
    if source.size < WINDOW and len(columns) >= LEAST_LOOKED_UP and not is_whole:  # a copy has room for a window
        first.append(pick_stage(source, None))
        source = Row.dense(-(-WINDOW // (source.channels * source.itemsize)), source.channels, source.itemsize)
        pick = pick_stage(source, columns)._replace(reads=source.size)
    else:
        pick = pick_stage(source, None if is_whole else columns)
    pick = pick if first or ends.ending else pick._replace(block=MAX_BLOCK)
    return Way([], Line(), [*first, pick], 0, "nearest")
