"""Which stages and which vertical function take a row from the source to its resized form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.kernel import choose
from ...simd.isa import HAS_PARTIAL_STORES
from ...simd.target import VECTOR
from ..rows.lookup import SHORTEST_ROW
from ..rows.moves import repeat_rows
from ..rows.pick import pick_stage
from ..rows.planar import is_deep_planar
from ..rows.stage import Row, Stage
from .blend import blend
from .horizontal import HORIZONTAL_PASSES, RowJob
from .one_pass import Passes, in_one_pass
from .pipeline import MAX_BLOCK, Line
from .pixels import lines_stage
from .traits import Axis
from .weights import Table

# Outputs start..stop of an axis, read from an array whose index 0 is the axis's input `origin`.
Span = tuple[Axis, int, int, int]

FARTHEST_RUNS = 96  # bytes between outputs; from there on, a window finds the taps of just one
LEAST_LOOKED_UP = 8  # outputs that repay copying a narrow row


class Ends(NamedTuple):
    """The rows that a resize starts from and ends in, and any stages that come first or last.

    `decode` makes rows like `source` out of another format. `ending` gets dense resized rows, and its
    last stage writes rows like `target`. If the pixels `are_rows` of an image, their size must compile no variant.
    """

    source: Row
    target: Row
    decode: Stage | None = None
    ending: tuple[Stage, ...] = ()
    are_rows: bool = False


class Way(NamedTuple):
    before: list[Stage]
    line: Line
    after: list[Stage]
    offset: int  # of the first source column that is read
    name: str  # of the micro-kernel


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


def _for_same_width(job: RowJob) -> Stage | None:
    """The row is one deep pixel. Its pass changes the kind of its elements, or -0.0 to 0.0, or else nothing."""
    form = job.how.form
    if form.src is form.dst and not form.src.is_float:
        return None
    return lines_stage(job.table.part(0, 1)[0], job.how, 1, job.pixels * job.channels)


def _micro_kernel(axis: Axis, job: RowJob, ends: Ends) -> tuple[str, Callable[[RowJob], Stage | None]]:
    if axis.keeps or ends.are_rows:
        return "pixels", _for_same_width if axis.keeps else lambda job: lines_stage(*job)
    name, _, function = choose(HORIZONTAL_PASSES, job)
    return name, function


def by_filters(span: Span, passes: Passes, ends: Ends) -> Way:
    (axis, start, stop, origin), vertical_first, source = span, passes.vertical_first, ends.source
    table, inputs = axis.table.part(start, stop)
    job = RowJob(table, passes.across, len(inputs), source.channels)
    row, offset = Row(len(inputs), *source[1:]), (inputs.start - origin) * source.pixel_stride
    is_in_place = row.is_dense and not ends.decode
    only_converts = axis.keeps and source.itemsize <= 2  # which is quicker as a pass of its own
    if is_in_place and not (only_converts or ends.are_rows) and (line := in_one_pass(job, passes)):
        return Way([], line, [], offset, "corners")

    (name, stage_for), columns = _micro_kernel(axis, job, ends), None
    # Where most columns have no weight, the others are picked out first, unless they can be read in place.
    is_near = row.size < FARTHEST_RUNS * (stop - start)
    is_direct = not vertical_first and (name == "neighbours" or (name == "runs" and is_near))
    reads_in_place = is_direct or (table.taps <= 2 and name != "transposed")
    if 2 * (stop - start) * table.taps < len(inputs) and not reads_in_place:
        job, row, columns = _without_gaps(job, row, is_in_place)
    stages, down = [stage] if (stage := stage_for(job)) else [], passes.down
    first, after = ([], stages) if vertical_first else (stages, [])
    width = max((job.pixels if vertical_first else stop - start) * source.channels, down.lanes)
    line = Line(blend(down).address, width, width * down.src.size, width * down.dst.size)

    before = [ends.decode] if ends.decode else []
    if ends.decode and offset:  # a decoded row cannot be entered in the middle
        row, offset = source, 0
        columns = inputs.start + (np.arange(len(inputs)) if columns is None else columns)
    if columns is not None or not row.is_dense or row.size < (first[0].reads if first else line.reads):
        before.append(pick_stage(row, columns))
    return Way(before + first, line, after, offset, name)


def by_picking(columns: np.ndarray, ends: Ends, repeats: bool = False) -> Way:
    """If it `repeats`, a row that comes several times is picked once and then copied."""
    source = ends.source
    is_whole = len(columns) == source.pixels and np.array_equal(columns, np.arange(source.pixels))
    first, pixel_bytes = [ends.decode] if ends.decode else [], source.channels * source.itemsize
    if is_whole and ends.decode and not repeats:
        return Way([], Line(), first, 0, "nearest")
    filling = -(-VECTOR // pixel_bytes)  # pixels that fill a vector
    if not (is_whole or HAS_PARTIAL_STORES) and LEAST_LOOKED_UP <= len(columns) < filling:
        columns = columns.take(np.arange(filling), mode="clip")  # a last stage then copies just the true ones
    is_short = source.size < SHORTEST_ROW and len(columns) >= LEAST_LOOKED_UP  # a copy has room for a window
    is_far = source.is_scattered and len(columns) > 1.2 * source.pixels
    if not is_whole and (is_short or is_far or (is_deep_planar(source) and 8 * len(columns) > source.pixels)):
        first.append(pick_stage(source, None))
        source = Row.dense(max(-(-SHORTEST_ROW // pixel_bytes), source.pixels), *source[1:3])
        pick = pick_stage(source, columns)._replace(reads=source.size)
    else:
        pick = pick_stage(source, None if is_whole else columns)
    if repeats:
        size = pick.writes
        return Way([*first, pick], Line(repeat_rows().address, size, size, size), [], 0, "nearest")
    pick = pick if first or ends.ending else pick._replace(block=MAX_BLOCK)
    return Way([], Line(), [*first, pick], 0, "nearest")
