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
from .weights import Table


class _Columns(NamedTuple):
    offsets: Int64s  # [output, tap], in bytes
    weights: Address
    channels: int
    outputs: int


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
    for group in [[0, 1]] if 2 * lanes * sums.size <= VECTOR else [[0], [1]]:
        down = [joined([splat(weights[2 * tap + row], sums, lanes) for row in group]) for tap in (0, 1)]
        square = [[corner(tap, column, group) for column in columns] for tap in (0, 1)]
        results += convert(weigh_square(square, across, down, vertical_first), kind).pieces(lanes * kind.size)
    return tuple(results)


@native
def pixel_corners(first: Form, lanes: int, vertical_first: bool) -> Callable[..., None]:
    kind = first.src

    @inline
    def all_pixels(sources: Any, targets: Any, plan: _Columns, weights: Any) -> None:
        for x in range(plan.outputs):
            for channel in overlapping(plan.channels, lanes):
                values = weigh_pixels(plan, sources, weights, x, channel, kind, lanes, vertical_first)
                scatter(targets, x * plan.channels + channel, values)

    @inline
    def sweep(sources: Any, targets: Any, plan: _Columns, down: Weights) -> None:
        upper, other_upper, lower, other_lower = sources
        if lanes >= 8 and upper == other_upper and lower == other_lower:  # LLVM then loads and weighs them once
            all_pixels((upper, upper, lower, lower), targets, plan, down.weights)
        else:
            all_pixels(sources, targets, plan, down.weights)

    return corners_entry(first, _Columns, sweep, lanes >= 8)


def pixel_columns(table: Table, form: Form, channels: int) -> Block:
    weights = np.zeros((len(table.first), 2), form.sums.dtype)
    weights[:, : table.taps] = table.weights
    unused = weights == 0
    weights[unused] = NO_WEIGHT
    offsets = (table.first[:, None] + (np.arange(2) ^ unused)) * (channels * form.src.size)
    return Block(_Columns(offsets, weights, channels, len(weights)))
