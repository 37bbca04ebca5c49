"""Both passes at once, for two taps by two. It takes the place of the vertical pass:

    corners(rows, begin, end, src, src_pitch, dst, dst_pitch, columns)

Such a resize is bound by memory. In one loop its arithmetic hides behind the loads; in two it does not.
The operations and their order are those of the two passes, and so are the results.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import convert, load_blocks, splat_doubled
from ...simd.kinds import I32, I64, Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, clamp, load_constant, minimum, select, splat
from ...simd.records import Address, Block, Int64s, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import Lookups, sweeper
from ..rows.stage import scatter
from .arithmetic import Form
from .blend import Taps, add_short, finish, start
from .pairs import tap_fetcher, two_taps
from .pixels import spilling_outputs
from .weights import Table

# A tap without weight must not read a NaN. It repeats the other tap, at a weight too small to change any value.
_NO_WEIGHT = 1e-30


class Rows(NamedTuple):
    taps: Address
    top: int  # the image's first and last row, which taps beyond it read
    bottom: int


class _Down(NamedTuple):
    weights: Any
    taps: Any


@op
def two_rows(form: Form, rows: Rows, one: Any, two: Any, src: Any, pitch: Any) -> Any:
    """For two output rows, which may be the same: [tap][row] of the sources' addresses, and of the weights."""
    taps, sources, weights = read(Taps, rows.taps), [], []
    for tap in (0, 1):
        for output in (one, two):
            index = minimum(tap, taps.stride - 1)
            weight = at(taps.weights, form.sums if form.sums.is_float else I32) + (output * taps.stride + index)
            if form.sums.is_float:
                is_unused = (weight[0] == 0) | (taps.length <= tap)
                index, weight = is_unused.to(I64) & 1 ^ tap, select(is_unused, _NO_WEIGHT, weight[0])
            sources.append(
                src + clamp(taps.first[output] + minimum(index, taps.length - 1), rows.top, rows.bottom) * pitch
            )
            weights.append(weight if form.sums.is_float else splat_doubled(weight, VECTOR // 2))
    return tuple(sources), tuple(weights)


def _weigh_square(square: Any, across: Any, down: Any, vertical_first: bool) -> Any:
    """`square` is [row tap][column tap]."""
    if vertical_first:
        return two_taps([two_taps(line, down) for line in zip(*square, strict=True)], across)
    return two_taps([two_taps(line, across) for line in square], down)


def _halves(value: Vec) -> list[Vec]:
    return [value[: value.lanes // 2], value[value.lanes // 2 :]]


def _weigh_looked_up(form: Form, vertical_first: bool, taps: Any, rows: _Down) -> Any:
    ((left, right), across), weights = taps, rows.weights
    down = [joined([splat(weight, form.sums, left.lanes // 4) for weight in weights[k : k + 2]]) for k in (0, 2)]
    square = list(zip(_halves(left), _halves(right), strict=True))
    return convert(_weigh_square(square, [_halves(each)[0] for each in across], down, vertical_first), form.dst)


def _weigh_shorts(form: Form, lines: Vec, down: _Down) -> Any:
    taps, weights = read(Taps, down.taps), down.weights
    (sums,) = start(form, taps, 0, (lines,), lines.lanes // 2)
    for tap, line in enumerate(_halves(lines)):
        sums = add_short(form, sums, line, joined(weights[2 * tap : 2 * tap + 2]))
    return finish(form, (sums,), taps, 0)[0]


@inline
def end_of_pair(taps: Taps, y: int, end: int, seeks_twins: bool) -> int:
    """Twins are rows with the same sources. A row goes alone if it would part two of them."""
    stands_alone = seeks_twins and y + 2 < end and taps.first[y] != taps.first[y + 1] == taps.first[y + 2]
    return y + 1 if stands_alone else min(y + 2, end)


def _entry(form: Form, record: type, sweep: Callable[..., None], seeks_twins: bool) -> Callable[..., None]:
    def entry(args: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, columns: int) -> None:
        rows, plan, y = read(Rows, args), read(record, columns), begin
        while y < end:
            stop = end_of_pair(read(Taps, rows.taps), y, end, seeks_twins)
            sources, weights = two_rows(form, rows, y, stop - 1, src, pitch)
            targets = dst + (y - begin) * dst_pitch, dst + (stop - 1 - begin) * dst_pitch
            sweep(sources, targets, plan, _Down(weights, rows.taps))
            y = stop

    return entry


@native
def looked_up_corners(first: Form, second: Form, vertical_first: bool) -> Callable[..., None]:
    """Its columns are those of `pairs`."""
    end = partial(_weigh_looked_up, second, vertical_first) if first.sums.is_float else partial(_weigh_shorts, second)
    sweep = sweeper(VECTOR // first.sums.size, tap_fetcher(first), op(end))
    return _entry(second, Lookups, sweep, False)


class _Columns(NamedTuple):
    offsets: Int64s  # [output, tap], in bytes
    weights: Address
    channels: int
    outputs: int
    spilling: int


@op
def weigh_pixels(
    plan: _Columns, sources: Any, weights: Any, x: Any, channel: Any, kind: Kind, lanes: int, vertical_first: bool
) -> Any:
    def corner(tap: int, column: Any, group: list[int]) -> Any:
        addresses = [(at(sources[2 * tap + row] + column, kind) + channel).address for row in group]
        return convert(load_blocks(addresses, kind, lanes * kind.size), sums)

    sums, results = weights[0].kind, []
    columns = [load_constant(plan.offsets + (2 * x + tap), 0) for tap in (0, 1)]
    across = [load_constant(at(plan.weights, sums) + (2 * x + tap), 0) for tap in (0, 1)]
    # Two rows share a vector if one would fill only half of it.
    for group in [[0, 1]] if 2 * lanes * sums.size <= VECTOR and lanes != 3 else [[0], [1]]:
        down = [joined([splat(weights[2 * tap + row], sums, lanes) for row in group]) for tap in (0, 1)]
        square = [[corner(tap, column, group) for column in columns] for tap in (0, 1)]
        results += convert(_weigh_square(square, across, down, vertical_first), kind).pieces(lanes * kind.size)
    return tuple(results)


@op
def is_adjacent(plan: _Columns, x: Any, pixel_bytes: int) -> Any:
    return load_constant(plan.offsets + (2 * x + 1), 0) - load_constant(plan.offsets + 2 * x, 0) == pixel_bytes


@op
def weigh_neighbours(plan: _Columns, sources: Any, weights: Any, x: Any, kind: Kind, channels: int) -> Any:
    """`weigh_pixels`, vertical first, for adjacent taps of 3 or 4 channels. One load gets both: R G B R G B . ."""
    offset, sums = load_constant(plan.offsets + 2 * x, 0), weights[0].kind
    loaded = [convert(at(source + offset, kind).load(8), sums) for source in sources]
    lines = [two_taps(loaded[row::2], weights[row::2]) for row in (0, 1)]
    taps = [joined([line[start : start + 4] for line in lines]) for start in (0, channels)]
    across = [load_constant(at(plan.weights, sums) + (2 * x + tap), 0) for tap in (0, 1)]
    return convert(two_taps(taps, across), kind)


@native
def pixel_corners(first: Form, lanes: int, vertical_first: bool) -> Callable[..., None]:
    """A pixel is a vector. As in `blend_pixels`, most pixels of 3 lanes take 4."""
    kind, has_neighbours = first.src, vertical_first and lanes in (3, 4)
    pixel_bytes, near = lanes * kind.size, min(lanes, 4)

    def in_steps(step: int) -> Callable[..., Any]:
        @inline
        def some_pixels(sources: Any, targets: Any, plan: _Columns, weights: Any, begin: int, end: int) -> None:
            channels = 3 if lanes == 3 else plan.channels
            for x in range(begin, end):
                if has_neighbours and step == 4 and channels == lanes and is_adjacent(plan, x, pixel_bytes):
                    scatter(targets, x * lanes, weigh_neighbours(plan, sources, weights, x, kind, near))
                    continue
                for channel in overlapping(max(channels, step), step):
                    values = weigh_pixels(plan, sources, weights, x, channel, kind, step, vertical_first)
                    scatter(targets, x * channels + channel, values)

        return some_pixels

    exact = in_steps(lanes)
    usual = in_steps(4) if lanes == 3 else exact

    @inline
    def sweep(sources: Any, targets: Any, plan: _Columns, down: Any) -> None:
        upper, other_upper, lower, other_lower = sources
        if lanes >= 8 and upper == other_upper and lower == other_lower:  # LLVM then loads and weighs them once
            usual((upper, upper, lower, lower), targets, plan, down.weights, 0, plan.spilling)
        else:
            usual(sources, targets, plan, down.weights, 0, plan.spilling)
        if lanes == 3:
            exact(sources, targets, plan, down.weights, plan.spilling, plan.outputs)

    return _entry(first, _Columns, sweep, lanes >= 8)


def pixel_columns(table: Table, form: Form, lanes: int, pixels: int, channels: int) -> Block:
    weights = np.zeros((len(table.first), 2), form.sums.dtype)
    weights[:, : table.taps] = table.weights
    unused = weights == 0
    weights[unused] = _NO_WEIGHT
    offsets = (table.first[:, None] + (np.arange(2) ^ unused)) * (channels * form.src.size)
    return Block(_Columns(offsets, weights, channels, len(weights), spilling_outputs(table, pixels, lanes)))
