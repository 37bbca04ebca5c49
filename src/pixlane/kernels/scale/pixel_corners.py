"""Both passes at once, for floats whose pixels fill enough of a vector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import convert, load_blocks
from ...simd.kinds import Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, load_constant, splat
from ...simd.records import Address, Block, Int64s
from ...simd.target import VECTOR
from ...simd.values import joined
from ..rows.stage import scatter
from .arithmetic import Form
from .corners import NO_WEIGHT, Weights, corners_entry, weigh_square
from .pairs import sum_taps
from .pixels import spilling_outputs
from .weights import Table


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
        results += convert(weigh_square(square, across, down, vertical_first), kind).pieces(lanes * kind.size)
    return tuple(results)


@op
def is_adjacent(plan: _Columns, x: Any, pixel_bytes: int) -> Any:
    return load_constant(plan.offsets + (2 * x + 1), 0) - load_constant(plan.offsets + 2 * x, 0) == pixel_bytes


@op
def weigh_neighbours(plan: _Columns, sources: Any, weights: Any, x: Any, kind: Kind, channels: int) -> Any:
    """`weigh_pixels`, vertical first, for adjacent taps of 3 or 4 channels. One load gets both: R G B R G B . ."""
    offset, sums = load_constant(plan.offsets + 2 * x, 0), weights[0].kind
    loaded = [convert(at(source + offset, kind).load(8), sums) for source in sources]
    lines = [sum_taps(loaded[row::2], weights[row::2]) for row in (0, 1)]
    taps = [joined([line[start : start + 4] for line in lines]) for start in (0, min(channels, 4))]
    across = [load_constant(at(plan.weights, sums) + (2 * x + tap), 0) for tap in (0, 1)]
    return convert(sum_taps(taps, across), kind)


@native
def pixel_corners(first: Form, lanes: int, vertical_first: bool) -> Callable[..., None]:
    """A pixel is a vector. As in `blend_pixels`, most pixels of 3 lanes take 4."""
    kind, pixel_bytes, has_neighbours = first.src, lanes * first.src.size, vertical_first and lanes in (3, 4)

    def in_steps(step: int) -> Callable[..., Any]:
        @inline
        def some_pixels(sources: Any, targets: Any, plan: _Columns, weights: Any, begin: int, end: int) -> None:
            channels = 3 if lanes == 3 else plan.channels
            for x in range(begin, end):
                if has_neighbours and step == 4 and channels == lanes and is_adjacent(plan, x, pixel_bytes):
                    scatter(targets, x * lanes, weigh_neighbours(plan, sources, weights, x, kind, lanes))
                    continue
                for channel in overlapping(max(channels, step), step):
                    values = weigh_pixels(plan, sources, weights, x, channel, kind, step, vertical_first)
                    scatter(targets, x * channels + channel, values)

        return some_pixels

    exact = in_steps(lanes)
    usual = in_steps(4) if lanes == 3 else exact

    @inline
    def sweep(sources: Any, targets: Any, plan: _Columns, down: Weights) -> None:
        upper, other_upper, lower, other_lower = sources
        if lanes >= 8 and upper == other_upper and lower == other_lower:  # LLVM then loads and weighs them once
            usual((upper, upper, lower, lower), targets, plan, down.weights, 0, plan.spilling)
        else:
            usual(sources, targets, plan, down.weights, 0, plan.spilling)
        if lanes == 3:
            exact(sources, targets, plan, down.weights, plan.spilling, plan.outputs)

    return corners_entry(first, _Columns, sweep, lanes >= 8)


def pixel_columns(table: Table, form: Form, lanes: int, pixels: int, channels: int) -> Block:
    weights = np.zeros((len(table.first), 2), form.sums.dtype)
    weights[:, : table.taps] = table.weights
    unused = weights == 0
    weights[unused] = NO_WEIGHT
    offsets = (table.first[:, None] + (np.arange(2) ^ unused)) * (channels * form.src.size)
    return Block(_Columns(offsets, weights, channels, len(weights), spilling_outputs(table, pixels, lanes)))
