"""Steps for CPUs that can pick floats from two registers, where the taps of many outputs lie close together.

A step loads one window from a source row, and picks each tap from it:

    window       R G B R G B R G B R G B . .
    first taps   R G B       R G B
    second taps        R G B       R G B
"""

from bisect import bisect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_copy
from ...simd.isa import picked, store_within
from ...simd.kinds import Kind, unsigned
from ...simd.language import inline, native
from ...simd.ops import BLOCK, at, load_constant
from ...simd.records import Address, Block, Int64s, read
from ...simd.target import VECTOR
from ...simd.values import Vec
from ..rows.stage import Stage
from .arithmetic import Form, Pass
from .steps import Reading, Stepper, Steps, plan_steps, stepped_taps, stepping_corners, stepping_stage
from .weights import Table

# What a step costs with a window of so many bytes.
COSTS = {BLOCK: 11, VECTOR: 14, 2 * VECTOR: 21}


class Window(NamedTuple):
    size: int  # in bytes
    outputs: int  # the most that fit a vector and whose taps it holds wherever they start; it may be 0


class _Places(NamedTuple):
    starts: Int64s  # of the windows; in bytes, as are the sizes
    indices: Address  # [step, lane]: of the first tap, in the window
    channels: int
    window_size: int
    step_size: int
    row_size: int


def _reading(kind: Kind, window_size: int) -> Reading:
    lanes = VECTOR // kind.size

    def load(places: Vec, step: Vec, row: Vec) -> Any:
        return at(row + load_constant(read(_Places, places).starts + step, 0), kind).load(window_size // kind.size)

    def tap(places: Vec, step: Vec, window: Vec, number: int) -> Any:
        plan = read(_Places, places)
        first = load_constant(at(plan.indices, unsigned(kind.size)) + step * lanes, lanes)
        return picked(window, first + number * plan.channels)

    def store(places: Vec, step: Vec, row: Vec, results: Vec) -> None:
        plan = read(_Places, places)
        x = step * plan.step_size
        store_within(at(row + x, kind), results, plan.step_size, plan.row_size - x)

    return Reading(lanes, load, tap, store)


def _sweeper(kind: Kind, _: int, stepper: Stepper) -> Callable[..., None]:
    small, middle, large = (stepper(_reading(kind, size)) for size in COSTS)

    @inline
    def sweep(plan: Steps, sources: Any, down: Any, targets: Any) -> None:
        size = read(_Places, plan.places).window_size
        if size == BLOCK:
            small(plan, sources, down, targets, 0, plan.steps)
        elif size == VECTOR:
            middle(plan, sources, down, targets, 0, plan.steps)
        else:
            large(plan, sources, down, targets, 0, plan.steps)

    return sweep


@native
def window_corners(form: Form, taps: int, vertical_first: bool) -> Callable[..., None]:
    return stepping_corners(form, taps, vertical_first, partial(_sweeper, form.src))


@native
def blend_windows(form: Form) -> Callable[..., None]:
    return stepping_stage(form, partial(_sweeper, form.src), has_bias=False)


def best_window(table: Table, pixels: int, pixel_bytes: int) -> Window:
    first = table.first

    @cache
    def span(count: int) -> int:
        return (int((first[count - 1 :] - first[: len(first) - count + 1]).max()) + table.taps) * pixel_bytes

    counts = range(1, min(VECTOR // pixel_bytes, len(first)) + 1)
    windows = [Window(size, bisect(counts, size, key=span) if size <= pixels * pixel_bytes else 0) for size in COSTS]
    return max(windows, key=lambda window: window.outputs / COSTS[window.size])


def window_steps(table: Table, how: Pass, pixels: int, channels: int, taps: int, zeros: int) -> Block:
    """The steps for a dense row of `pixels`, which must hold a window."""
    size, outputs = how.form.src.size, len(table.first)
    window_size, count = best_window(table, pixels, channels * size)
    pixel, channel = np.divmod(np.arange(VECTOR // size), channels)
    chosen = np.minimum(np.arange(0, outputs, count)[:, None] + pixel, outputs - 1)
    firsts = table.first.astype(np.int64) * channels
    starts = np.minimum(firsts[::count], pixels * channels - window_size // size)
    indices = aligned_copy(firsts[chosen] + channel - starts[:, None], unsigned(size).dtype)
    places = _Places(starts * size, indices, channels, window_size, count * channels * size, outputs * channels * size)
    return plan_steps(table, how, taps, chosen, places, zeros)


def windows_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    pixel_bytes = channels * how.form.src.size
    pixels = max(pixels, -(-VECTOR // pixel_bytes))
    steps = window_steps(table, how, pixels, channels, stepped_taps(table), 0)
    return Stage(blend_windows(how.form).address, steps, pixels * pixel_bytes, len(table.first) * pixel_bytes)
