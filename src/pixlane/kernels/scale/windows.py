"""Floats with up to four taps, on CPUs that can pick from two registers and store part of one.

A step loads a window from each source row, and picks from it each tap of some whole pixels:

    window       R G B R G B R G B R G B . .
    first taps   R G B       R G B
    second taps        R G B       R G B

That is the horizontal pass, alone or in one loop with the vertical one. The operations and their order are those of
the pass across lines, and a tap without weight counts for nothing even if it is NaN.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_copy
from ...simd.isa import HAS_PARTIAL_STORES, from_two, multiply_add, store_first
from ...simd.kinds import U8, Kind, unsigned
from ...simd.language import inline, native, op
from ...simd.ops import BLOCK, at, load_constant, minimum, select
from ...simd.records import Address, Block, Int64s, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import LONGEST_ROW
from ..rows.stage import Stage, grouped_stage
from .arithmetic import Pass
from .blend import Taps
from .corners import Rows
from .pairs import sum_taps
from .weights import Table

SOURCES = 8  # rows that share a step's tables
# What a step costs with a window of so many bytes.
COSTS = {BLOCK: 11, VECTOR: 14, 2 * VECTOR: 21}


class _Steps(NamedTuple):
    starts: Int64s  # of the windows; in bytes, as are the sizes
    indices: Address  # [step, lane]: of the first tap, in the window
    weights: Address  # [step, tap, lane]
    zeros: Address  # a source row of them
    steps: int
    taps: int
    channels: int
    window_size: int
    step_size: int
    row_size: int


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


def _along(first: Vec, channels: Any, weights: Sequence[Vec], window: Vec) -> Any:
    table, total = joined([window] * (2 * first.lanes // window.lanes)), 0
    for tap, weight in enumerate(weights):
        total = select(weight != 0, multiply_add(from_two(table, first + tap * channels), weight, total), total)
    return total


def _sweeper(kind: Kind, taps: int, weigh: Callable[..., Any]) -> Callable[..., None]:
    """The function that fills each target with `weigh(along, its sources' windows, their weights)`."""
    lanes, (small, middle, large) = VECTOR // kind.size, COSTS

    @op
    def one_step(plan: _Steps, sources: Any, down: Any, targets: Any, step: Any, window_size: int) -> None:
        start, x = load_constant(plan.starts + step, 0), step * plan.step_size
        first = load_constant(at(plan.indices, unsigned(kind.size)) + step * lanes, lanes)
        across = [load_constant(at(plan.weights, kind) + (taps * step + tap) * lanes, lanes) for tap in range(taps)]
        along, share = partial(_along, first, plan.channels, across), len(sources) // len(targets)
        windows = [at(source + start, kind).load(window_size // kind.size) for source in sources]
        for row, target in enumerate(targets):
            sums = weigh(along, windows[row * share :][:share], down[row * share :][:share])
            store_first(at(target + x, U8), sums.view(U8), minimum(plan.step_size, plan.row_size - x))

    @inline
    def sweep(plan: _Steps, sources: Any, down: Any, targets: Any) -> None:
        if plan.window_size == small:
            for step in range(plan.steps):
                one_step(plan, sources, down, targets, step, small)
        elif plan.window_size == middle:
            for step in range(plan.steps):
                one_step(plan, sources, down, targets, step, middle)
        else:
            for step in range(plan.steps):
                one_step(plan, sources, down, targets, step, large)

    return sweep


@native
def window_corners(kind: Kind, taps: int, vertical_first: bool) -> Callable[..., None]:
    """Both passes, for up to `taps` by `taps`."""

    def weigh(along: Callable[..., Any], windows: Sequence[Vec], down: Sequence[Vec]) -> Any:
        return along(sum_taps(windows, down)) if vertical_first else sum_taps([*map(along, windows)], down)

    sweep, group = _sweeper(kind, taps, weigh), SOURCES // taps

    def entry(args: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, columns: int) -> None:
        rows, plan = read(Taps, read(Rows, args).taps), read(_Steps, columns)
        for y in range(begin, end, group):
            sources, down = source_rows(kind, taps, rows, y, end, src, pitch, plan.zeros)
            sweep(plan, sources, down, target_rows(group, dst + (y - begin) * dst_pitch, dst_pitch, end - 1 - y))

    return entry


@native
def blend_windows(kind: Kind) -> Callable[..., None]:
    two, four = (_sweeper(kind, taps, lambda along, windows, _: along(*windows)) for taps in (2, 4))

    @inline
    def sweep(sources: Any, targets: Any, plan: _Steps, _: int) -> None:
        if plan.taps == 2:
            two(plan, sources, sources, targets)
        else:
            four(plan, sources, sources, targets)

    return grouped_stage(_Steps, sweep)


def suits_windows(table: Table, how: Pass, channels: int) -> bool:
    """The tables take up to five vectors for each output."""
    kind, is_bare = how.form.src, not (how.offset or how.constant) and how.gain == 1
    is_small = table.taps <= 4 and channels * kind.size <= BLOCK and len(table.first) * BLOCK <= LONGEST_ROW
    return HAS_PARTIAL_STORES and kind.is_float and kind is how.form.sums is how.form.dst and is_bare and is_small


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
    return Block(_Steps(starts * size, indices, spread, zeros, len(starts), taps, channels, *sizes))


def windows_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    kind, pixel_bytes = how.form.src, channels * how.form.src.size
    pixels = max(pixels, -(-VECTOR // pixel_bytes))
    window = best_window(table, pixels, pixel_bytes)
    steps = window_steps(table, kind, 2 if table.taps <= 2 else 4, pixels, channels, window)
    return Stage(blend_windows(kind).address, steps, pixels * pixel_bytes, len(table.first) * pixel_bytes)
