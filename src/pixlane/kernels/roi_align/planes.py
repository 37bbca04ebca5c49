"""RoIAlign straight from planes: for few channels, or for boxes too few to pay for a transposed copy.

For one box, a line is one row of bins of one channel. Lines are summed down the map along the
row, where the data lies together. A transposition then makes them the lanes of the sums across.

    map --down--> lines[line, column] --> tile[column, line] --across--> pooled[bin, line] --> flat[line, bin]
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...runtime.plan import aligned
from ...simd.isa import multiply_add
from ...simd.kinds import I32, I64, unsigned
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, load, minimum, splat, store
from ...simd.records import read
from ...simd.system import call, stack
from ...simd.values import joined
from ..rows.stage import scatter, spaced
from ..rows.transpose import FROM_TILE, SPAN, TO_TILE, transposer
from .boxes import Level, Pooling
from .pooling import Form, Job, find_runs, groups_of, larger, map_of, real, stored
from .taps import Taps, table_bytes, taps_at

RUN_SHIFT = 3
RUN = 1 << RUN_SHIFT  # columns in a vector
LINES, LEAST_LINES = 64, 32
# How a run lies in the maps: with any strides, dense in each plane, or as dense pixels that are all of a group.
SCATTERED, PLANAR, INTERLEAVED = range(3)


class Planar(NamedTuple):
    transposer: int
    runs: int  # where in the scratch their number is, and then the first column of each
    rows: int  # of bins, at a time
    height: int  # of the tiles
    line_pitch: int
    lines: int  # where in the scratch these are
    tile: int
    pooled: int
    flat: int


def plan_planar(form: Form, pooling: Pooling, group: int, width: int) -> tuple[Planar, int]:
    """The layout of the scratch, and its size."""
    runs, size = width // RUN + 2, form.sums.size
    turns = -(-pooling.rows // (LINES // group))
    rows = -(-pooling.rows // turns)
    height = max(-(-rows * group // RUN) * RUN, LEAST_LINES)
    line_pitch = RUN * min(runs, pooling.capacity) * size // 64 * 64 + 32
    lines = aligned(table_bytes(pooling) + 4 * (runs + 1))
    tile = lines + aligned(max(height * line_pitch, 4 * runs))
    pooled = tile + aligned(height * line_pitch)
    flat = pooled + (result_bytes := height * (pooling.columns + RUN) * size)
    function, offsets = transposer(unsigned(size)).address, (lines, tile, pooled, flat)
    return Planar(function, table_bytes(pooling), rows, height, line_pitch, *offsets), flat + result_bytes


@op
def add_row(form: Form, job: Job, level: Level, sums: Any, row: Any, column: Any, weight: Any, packing: int) -> Any:
    """Add a run of one row to the sums of some channels. Those that are INTERLEAVED stay so."""

    def run_of(index: int) -> Any:
        plane = row + index * level.channel_stride
        if packing == INTERLEAVED:
            return (at(row, form.kind) + (column * len(sums) + index * RUN)).load(RUN)
        if packing == PLANAR:
            return (at(plane, form.kind) + column).load(RUN)
        return joined(
            [at(plane + minimum(column + x, level.width - 1) * level.stride, form.kind).load(1) for x in range(RUN)]
        )

    return tuple(multiply_add(real(form, job, run_of(index)), weight, old) for index, old in enumerate(sums))


@op
def by_channel(sums: Any, packing: int) -> Any:
    count = len(sums)
    return tuple(joined(sums)[channel::count] for channel in range(count)) if packing == INTERLEAVED else sums


@op
def pixels_at(flat: Any, plane_size: Any, count: int) -> Any:
    """A run of each of `count` planes, interleaved."""
    runs = joined([(flat + channel * plane_size).load(RUN) for channel in range(count)])
    return runs[[channel * RUN + x for x in range(RUN) for channel in range(count)]]


@op
def store_runs(form: Form, job: Job, dst: Any, sums: Any) -> None:
    for x in range(0, sums.lanes, RUN):
        store(dst + x, stored(form, job, sums[x : x + RUN]))


@op
def zeros(form: Form, group: int) -> Any:
    return (splat(0, form.sums, RUN),) * group


@native
def pool_planes(form: Form, group: int, packing: int) -> Callable[..., None]:
    """`group` channels go together."""
    kind, size, sums, sum_size = form.kind, form.kind.size, form.sums, form.sums.size
    needs_no_conversion = kind is sums

    @inline
    def sum_down(
        job: Job, plan: Planar, level: Level, src: int, down: Taps, top: int, turn: int, runs: Any, lines: int
    ) -> bool:
        """Make the lines from each bin's group number `turn`, or its last. Returns whether any bin has more."""
        has_more = False
        for row in range(plan.rows):
            first, end = groups_of(form, down, top + row)
            chosen, has_more = min(first + turn, end - 1), has_more or first + turn + 1 < end
            targets = spaced(lines + row * plan.line_pitch, plan.rows * plan.line_pitch, group)
            for run in range(runs[0]):
                totals = zeros(form, group)
                for y in range(down.groups[chosen], down.groups[chosen + 1]):
                    line = src + down.inputs[y] * level.pitch
                    totals = add_row(form, job, level, totals, line, runs[run + 1], down.weights[y], packing)
                scatter(targets, run * RUN, by_channel(totals, packing))
        return has_more

    @inline
    def sum_across(plan: Planar, across: Taps, columns: int, tile: Any, pooled: Any, is_first: bool) -> None:
        for column in range(columns):
            first, end = groups_of(form, across, column)
            for chosen in range(first, end):
                for line in overlapping(plan.height, LEAST_LINES):
                    total, target = splat(0, sums, LEAST_LINES), pooled + column * plan.height + line
                    for x in range(across.groups[chosen], across.groups[chosen + 1]):
                        values = load(tile + across.inputs[x] * plan.height + line, LEAST_LINES)
                        total = multiply_add(values, across.weights[x], total)
                    store(target, larger(form, load(target, LEAST_LINES), total, is_first and chosen == first))

    @inline
    def write_plane(job: Job, flat: Any, rows: int, columns: int, dst: int) -> None:
        if job.stride == size and job.pitch == columns * size and rows * columns >= RUN:
            for x in overlapping(rows * columns, RUN):
                store(at(dst, kind) + x, stored(form, job, load(flat + x, RUN)))
        else:
            for row in range(rows):
                for x in range(columns):
                    store(
                        at(dst + row * job.pitch + x * job.stride, kind),
                        stored(form, job, load(flat + row * columns + x, 0)),
                    )

    @inline
    def write_flat(job: Job, flat: Any, rows: int, columns: int, dst: int) -> None:
        bins, is_dense = rows * columns, job.stride == group * size and job.pitch == columns * group * size
        if packing == INTERLEAVED and is_dense and job.channel_stride == size and bins >= RUN:
            for x in overlapping(bins, RUN):
                store_runs(form, job, at(dst, kind) + x * group, pixels_at(flat + x, bins, group))
        else:
            for plane in range(group):
                write_plane(job, flat + plane * bins, rows, columns, dst + plane * job.channel_stride)

    @inline
    def write_rows(job: Job, plan: Planar, columns: int, starts: Any, pooled: int, dst: int) -> None:
        """`starts` are the addresses of the flat lines. Those of the result take their place where they can."""
        if needs_no_conversion and job.stride == size and columns * size >= SPAN:
            for plane in range(group):
                for row in range(plan.rows):
                    starts[plane * plan.rows + row] = dst + plane * job.channel_stride + row * job.pitch
            call(plan.transposer, FROM_TILE, starts, plan.height, 0, columns, pooled)
        else:  # less than a vector of columns spills into the next line, which is written afterwards
            call(plan.transposer, FROM_TILE, starts, plan.height, 0, max(columns, SPAN // sum_size), pooled)
            write_flat(job, at(starts[0], sums), plan.rows, columns, dst)

    def task(args: int, operands: int, begin: int, end: int, scratch: int, _: int) -> None:
        job, line_starts, flat_starts = read(Job, args), stack(I64, LINES), stack(I64, LINES)
        pooling, plan, arrays = read(Pooling, job.pooling), read(Planar, job.scratch), at(operands, I64)
        lines = scratch + plan.lines
        tile = scratch + plan.tile
        pooled = scratch + plan.pooled
        flat = scratch + plan.flat
        for line in range(plan.height):
            line_starts[line] = lines + line * plan.line_pitch
            flat_starts[line] = flat + line * pooling.columns * sum_size

        down = taps_at(pooling, scratch, 0, sums)
        across = taps_at(pooling, scratch, 1, sums)
        runs = at(scratch + plan.runs, I32)
        for box in range(begin, end):
            call(job.read_box, job.pooling, arrays[0], box, scratch)
            level, image = map_of(pooling, operands, scratch, 0)
            find_runs(across, pooling.columns, level.width, RUN_SHIFT, runs, at(lines, I32))
            for channel in overlapping(job.channels, group):
                src = image + channel * level.channel_stride
                dst = arrays[pooling.level_count + 1] + box * job.box_stride + channel * job.channel_stride
                for top in overlapping(pooling.rows, plan.rows):
                    turn, has_more = 0, True
                    while has_more:
                        has_more = sum_down(job, plan, level, src, down, top, turn, runs, lines)
                        call(plan.transposer, TO_TILE, line_starts, plan.height, 0, runs[0] * RUN, tile)
                        sum_across(plan, across, pooling.columns, at(tile, sums), at(pooled, sums), turn == 0)
                        turn += 1
                    write_rows(job, plan, pooling.columns, flat_starts, pooled, dst + top * job.pitch)

    return task
