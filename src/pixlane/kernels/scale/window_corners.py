"""Both passes at once, for floats with few taps, on CPUs that can pick from two registers and store part of one.

A step loads a window from each source row, and picks from it each tap of some whole pixels:

    window       R G B R G B R G B R G B . .
    first taps   R G B       R G B
    second taps        R G B       R G B

The operations and their order are those of the two passes. A tap without weight reads 0, never a NaN.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_copy
from ...simd.isa import from_two, multiply_add, store_first
from ...simd.kinds import U8, Kind, unsigned
from ...simd.language import native, op
from ...simd.ops import at, load_constant, minimum, select
from ...simd.records import Address, Block, Int64s, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from .blend import Taps
from .corners import Rows
from .weights import Table

SOURCES = 8  # rows that share a step's tables
# What a step costs with a window of so many bytes.
COSTS = {16: 11, VECTOR: 14, 2 * VECTOR: 21}


class _Steps(NamedTuple):
    starts: Int64s  # of the windows; in bytes, as are the sizes
    indices: Address  # [step, lane]: of the first tap, in the window
    weights: Address  # [step, tap, lane]
    zeros: Address  # a source row of them
    channels: int
    window_size: int
    step_size: int
    row_size: int


def _sum(values: Sequence[Any], weights: Sequence[Any]) -> Any:
    return reduce(lambda total, tap: multiply_add(*tap, total), zip(values, weights, strict=True), 0)


@op
def source_rows(kind: Kind, count: int, taps: Taps, y: Any, end: Any, src: Any, pitch: Any, zeros: Any) -> Any:
    """[row][tap] of the addresses, and of the weights. Past `end`, the last row is simply done again."""
    sources, weights = [], []
    for row, tap in product(range(SOURCES // count), range(count)):
        output = minimum(y + row, end - 1)
        weight = at(taps.weights, kind)[output * taps.stride + minimum(tap, taps.length - 1)]
        has_weight = (weight != 0) & (taps.length > tap)
        sources.append(select(has_weight, src + (taps.first[output] + tap) * pitch, zeros))
        weights.append(select(has_weight, weight, -0.0))  # adding +0.0 would change a sum of -0.0
    return tuple(sources), tuple(weights)


@op
def target_rows(count: int, dst: Any, pitch: Any, last: Any) -> Any:
    return tuple(dst + minimum(row, last) * pitch for row in range(count))


def _along(window: Vec, first: Vec, channels: Any, weights: Sequence[Vec]) -> Any:
    table, total = joined([window] * (2 * first.lanes // window.lanes)), 0
    for tap, weight in enumerate(weights):
        total = select(weight != 0, multiply_add(from_two(table, first + tap * channels), weight, total), total)
    return total


@native
def window_corners(kind: Kind, count: int, vertical_first: bool) -> Callable[..., None]:
    """For up to `count` taps by `count`."""
    lanes, group = VECTOR // kind.size, SOURCES // count
    small, middle, large = COSTS

    @op
    def weigh_step(plan: _Steps, sources: Any, down: Any, targets: Any, step: Any, window_size: int) -> None:
        start, x = load_constant(plan.starts + step, 0), step * plan.step_size
        first = load_constant(at(plan.indices, unsigned(kind.size)) + step * lanes, lanes)
        across = [load_constant(at(plan.weights, kind) + (count * step + tap) * lanes, lanes) for tap in range(count)]
        along = partial(_along, first=first, channels=plan.channels, weights=across)
        for row, target in enumerate(targets):
            mine = slice(row * count, (row + 1) * count)
            lines = [at(source + start, kind).load(window_size // kind.size) for source in sources[mine]]
            sums = along(_sum(lines, down[mine])) if vertical_first else _sum([*map(along, lines)], down[mine])
            store_first(at(target + x, U8), sums.view(U8), minimum(plan.step_size, plan.row_size - x))

    def entry(args: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, columns: int) -> None:
        taps, plan = read(Taps, read(Rows, args).taps), read(_Steps, columns)
        steps = (plan.row_size + plan.step_size - 1) // plan.step_size
        for y in range(begin, end, group):
            sources, down = source_rows(kind, count, taps, y, end, src, pitch, plan.zeros)
            targets = target_rows(group, dst + (y - begin) * dst_pitch, dst_pitch, end - 1 - y)
            if plan.window_size == small:
                for step in range(steps):
                    weigh_step(plan, sources, down, targets, step, small)
            elif plan.window_size == middle:
                for step in range(steps):
                    weigh_step(plan, sources, down, targets, step, middle)
            else:
                for step in range(steps):
                    weigh_step(plan, sources, down, targets, step, large)

    return entry


def best_window(table: Table, pixels: int, pixel_bytes: int) -> tuple[int, int]:
    """Its size, and the most outputs that fit a vector and whose taps it holds wherever they start. That may be 0."""
    first = table.first

    @cache
    def span(count: int) -> int:
        return (int((first[count - 1 :] - first[: len(first) - count + 1]).max()) + table.taps) * pixel_bytes

    counts = range(1, min(VECTOR // pixel_bytes, len(first)) + 1)
    windows = [(size, bisect(counts, size, key=span) if size <= pixels * pixel_bytes else 0) for size in COSTS]
    return max(windows, key=lambda window: window[1] / COSTS[window[0]])


def window_steps(table: Table, kind: Kind, taps: int, pixels: int, channels: int, window: tuple[int, int]) -> Block:
    """The columns for a dense row of `pixels`."""
    (window_size, count), size, outputs = window, kind.size, len(table.first)
    pixel, channel = np.divmod(np.arange(VECTOR // size), channels)
    chosen = np.minimum(np.arange(0, outputs, count)[:, None] + pixel, outputs - 1)  # [step, lane]
    firsts = table.first.astype(np.int64) * channels
    starts = np.minimum(firsts[::count], pixels * channels - window_size // size)
    weights = np.zeros((taps, outputs))
    weights[: table.taps] = table.weights.T
    indices = aligned_copy(firsts[chosen] + channel - starts[:, None], unsigned(size).dtype)
    spread, zeros = aligned_copy(weights[:, chosen].swapaxes(0, 1), kind.dtype), np.zeros(pixels * channels, kind.dtype)
    sizes = window_size, count * channels * size, outputs * channels * size
    return Block(_Steps(starts * size, indices, spread, zeros, channels, *sizes))
