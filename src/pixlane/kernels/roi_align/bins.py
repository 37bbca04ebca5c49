"""A row of bins, with channels as the lanes.

Each of a bin's columns is summed down the map, and those sums across it, all in registers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...simd.isa import multiply_add, sum_taps
from ...simd.kinds import Static
from ...simd.language import inline, op
from ...simd.loops import overlapping
from ...simd.ops import at, prefetch, splat
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.turned import lead_of, load_turned, store_turned
from .boxes import Level
from .pooling import Form, Job, groups_of, larger, real, stored
from .taps import Taps


@dataclass(frozen=True)
class Access(Static):
    """How a step gets at its channels."""

    form: Form
    lanes: int
    turns: bool  # the vectors of maps that may not be aligned
    gathers: bool  # channels that lie apart, one by one


class Box(NamedTuple):
    job: Job
    level: Level
    src: int  # its image
    down: Taps
    across: Taps


class BinRow(NamedTuple):
    number: int
    columns: int
    dst: int
    stride: int
    soon: int  # what to prefetch for `dst`
    streams: Any


@op
def read_step(how: Access, box: Box, address: Any) -> Any:
    kind, lanes = how.form.kind, how.lanes
    if how.gathers:
        values = joined([at(address + lane * box.level.channel_stride, kind).load(1) for lane in range(lanes)])
    else:
        values = load_turned(address, kind, lanes, lead_of(box.src)) if how.turns else at(address, kind).load(lanes)
    return real(how.form, box.job, values)


@op
def write_step(how: Access, box: Box, address: Any, values: Vec, streams: bool) -> None:
    store_turned(address, values, lead_of(box.src), streams) if how.turns else at(address, values.kind).store(values)


@op
def rows_of(box: Box, number: Any, count: int) -> Any:
    """The offsets and the weights of the `count` rows that a row of bins averages. For a count of 0, its number."""
    entries = [box.down.groups[number] + k for k in range(count)]
    offsets = tuple(box.down.inputs[y] * box.level.pitch for y in entries)
    return (offsets, tuple(box.down.weights[y] for y in entries)) if count else number


@op
def add_column(how: Access, box: Box, total: Vec, top: Any, rows: Any, weight: Any) -> Any:
    """Register by register, so that only the total has to stay in them."""
    offsets, weights = rows
    loaded = [read_step(how, box, top + offset).pieces(VECTOR) for offset in offsets]
    shares = zip(total.pieces(VECTOR), *loaded, strict=True)
    return joined([multiply_add(sum_taps(column, weights), weight, old) for old, *column in shares])


def _bin_poolers(how: Access) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For the two kinds of `rows_of`."""
    form, sums, lanes = how.form, how.form.sums, how.lanes

    @inline
    def of_listed_rows(box: Box, src: int, rows: Any, column: int) -> Any:
        total, across = splat(0, sums, lanes), box.across
        for x in range(across.groups[column], across.groups[column + 1]):
            total = add_column(how, box, total, src + across.inputs[x] * box.level.stride, rows, across.weights[x])
        return total

    @inline
    def weighted_sum(box: Box, src: int, row: int, column: int) -> Any:
        """Of a group of rows and a group of columns."""
        total, down, across = splat(0, sums, lanes), box.down, box.across
        for x in range(across.groups[column], across.groups[column + 1]):
            line, top = splat(0, sums, lanes), src + across.inputs[x] * box.level.stride
            for y in range(down.groups[row], down.groups[row + 1]):
                line = multiply_add(read_step(how, box, top + down.inputs[y] * box.level.pitch), down.weights[y], line)
            total = multiply_add(line, across.weights[x], total)
        return total

    @inline
    def of_any_rows(box: Box, src: int, row: int, column: int) -> Any:
        top, bottom = groups_of(form, box.down, row)
        left, right = groups_of(form, box.across, column)
        best = splat(0, sums, lanes)
        for y in range(top, bottom):
            for x in range(left, right):
                best = larger(form, best, weighted_sum(box, src, y, x), y == top and x == left)
        return best

    return of_listed_rows, of_any_rows


def row_pooler(how: Access) -> Callable[..., None]:
    form, lanes, turns, gathers, size = how.form, how.lanes, how.turns, how.gathers, how.form.kind.size
    step_bytes, (of_listed_rows, of_any_rows) = lanes * size, _bin_poolers(how)

    def for_rows(count: int) -> Callable[..., None]:
        pool_bin = of_listed_rows if count else of_any_rows

        @inline
        def pool_bins(box: Box, row: BinRow) -> None:
            rows = rows_of(box, row.number, count)
            for column in range(row.columns):
                for channel in overlapping(box.job.channels, lanes):
                    src = box.src + channel * (box.level.channel_stride if gathers else size)
                    values, place = stored(form, box.job, pool_bin(box, src, rows, column)), column * row.stride
                    if turns and row.streams:
                        write_step(how, box, row.dst + place + channel * size, values, True)
                    else:
                        write_step(how, box, row.dst + place + channel * size, values, False)
                        prefetch(row.soon + place + channel * size, step_bytes)

        return pool_bins

    for_any, for_two, for_three, for_four = map(for_rows, (0, 2, 3, 4))

    @inline
    def average_bins(box: Box, row: BinRow) -> None:
        """Two samples read from two to four rows. A loop over so few takes as long as their arithmetic."""
        count = box.down.groups[row.number + 1] - box.down.groups[row.number]
        if count == 2:
            for_two(box, row)
        elif count == 3:
            for_three(box, row)
        elif count == 4:
            for_four(box, row)
        else:
            for_any(box, row)

    return for_any if form.takes_maximum else average_bins
