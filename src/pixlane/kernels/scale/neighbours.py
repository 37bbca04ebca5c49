"""Steps in which each output has loads of its own, of two taps each. Fixed shuffles then sort them:

    loads        R G B r g b . .    R G B r g b . .
    first taps   R G B R G B . .
    second taps  r g b r g b . .    or, with a gap and a store for each:    r g b . r g b .

A step of one output loads each tap by itself.
With three channels, the spare lanes spill into the next pixel, except at the end of a row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import convert, load_blocks
from ...simd.kinds import F32, F64, I16, I32, U32
from ...simd.language import inline, native
from ...simd.ops import at, load_constant, minimum, transposed
from ...simd.records import Block, Int64s, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import covering
from ..rows.stage import Stage
from ..rows.transpose import SPAN
from .arithmetic import Form, Pass
from .steps import Reading, Stepper, Steps, plan_steps, stepped_taps, stepping_corners, stepping_stage
from .weights import Table


class _Places(NamedTuple):
    starts: Int64s  # [step, output], in bytes
    last: int  # the last step's first output; it overlaps the step before
    spilling: int  # the first steps, which may touch the pixel after their own


def _shape(form: Form, channels: int, adds_rows: bool) -> tuple[int, int]:
    """The outputs in a step, and its lanes. More would run out of registers for their addresses.

    On AVX2, sorting RGB floats takes longer than a step for each, unless it follows a sum that `adds_rows`.
    """
    width = 4 if channels == 3 else channels
    goes_alone = form.src is F32 and _pitch(form, channels) > channels and not adds_rows
    count = 1 if goes_alone else max(SPAN // (width * form.sums.size), 1)
    return count, count * width


def _pitch(form: Form, channels: int) -> int:
    """The lanes from one output to the next. On AVX2, closing the gap after RGB takes two slow shuffles."""
    return 4 if channels == 3 and form.src is not F64 and VECTOR < 64 else channels


def _reading(form: Form, channels: int, adds_rows: bool, taps: int, spills: bool) -> Reading:
    kind, (count, lanes), pitch = form.src, _shape(form, channels, adds_rows), _pitch(form, channels)
    shared = min(count, 2)  # taps in a load
    size = shared * (lanes // count if spills else channels)
    # Single floats are dealt out so that no shuffle crosses a block: output k of each block goes to vector k.
    is_dealt = form.sums is F32 and channels == 1
    # One byte shuffle then both picks a tap and widens it, which saves a third of the time for RGB.
    widens_last = not kind.is_float and channels > 2 and VECTOR < 64

    def load(places: Vec, step: Vec, row: Vec) -> Any:
        starts = [row + load_constant(read(_Places, places).starts + (step * count + k), 0) for k in range(count)]
        if is_dealt and taps == 4:
            parts = [load_blocks(starts[k::4], kind, 4 * kind.size) for k in range(4)]
        elif is_dealt:
            parts = [at(starts[k], kind).load(2) for k in sorted(range(count), key=lambda k: k & 2)]
        else:
            parts = [(at(start, kind) + k * channels).load(size) for k in range(0, taps, shared) for start in starts]
        return joined(parts) if widens_last else convert(joined(parts), form.sums)

    def tap(_: Vec, __: Vec, loaded: Vec, number: int) -> Any:
        if is_dealt and taps == 4:
            return transposed(loaded.pieces(SPAN))[number]
        if is_dealt:
            return loaded[[k // 2 % 2 * count + k // 4 * 4 + k % 2 * 2 + number for k in range(count)]]
        pixels = [min(lane // pitch, count - 1) for lane in range(lanes)]
        start = number % shared * channels
        places = [k * size + min(start + lane - k * pitch, size - 1) for lane, k in enumerate(pixels)]
        places = [number // shared * count * size + place for place in places]
        if widens_last:
            doubled = loaded[[place for place in places for _ in range(2)]]
            return (doubled.view(I32 if kind is I16 else U32) >> 16).view(I32).to(F32)
        return loaded[places]

    def store(places: Vec, step: Vec, row: Vec, results: Vec) -> None:
        x = minimum(step * count, read(_Places, places).last) if count > 1 else step
        together = count if pitch == channels else 1
        for k in range(0, count, together):
            part = results[k * pitch :][: together * (lanes // count if spills else channels)]
            (at(row, form.dst) + (x + k) * channels).store(part)

    return Reading(lanes, load, tap, store)


def _sweeper(form: Form, channels: int, adds_rows: bool, taps: int, stepper: Stepper) -> Callable[..., None]:
    spilling, exact = (stepper(_reading(form, channels, adds_rows, taps, spills)) for spills in (True, False))

    @inline
    def sweep(plan: Steps, sources: Any, down: Any, targets: Any) -> None:
        done = read(_Places, plan.places).spilling if channels == 3 else 0
        if channels == 3:
            spilling(plan, sources, down, targets, 0, done)
        exact(plan, sources, down, targets, done, plan.steps)

    return sweep


@native
def neighbour_corners(form: Form, channels: int, taps: int, vertical_first: bool) -> Callable[..., None]:
    return stepping_corners(form, taps, vertical_first, partial(_sweeper, form, channels, vertical_first))


@native
def blend_neighbours(form: Form, channels: int) -> Callable[..., None]:
    return stepping_stage(form, partial(_sweeper, form, channels, False), has_bias=True)


def neighbour_steps(
    table: Table, how: Pass, pixels: int, channels: int, taps: int, zeros: int, adds_rows: bool
) -> tuple[Block, int]:
    """The steps for a dense row of at least `taps` pixels, and the bytes that they write."""
    form, outputs = how.form, len(table.first)
    count, lanes = _shape(form, channels, adds_rows)
    table, chosen = table.widened(taps, pixels), covering(outputs, count)
    spilling = min(int(table.first.searchsorted(pixels - taps)), outputs - 1) // count
    starts = np.multiply(table.first, channels * form.src.size, dtype=np.int64).take(chosen)
    places = _Places(starts, max(outputs - count, 0), spilling)
    chosen = chosen[:, np.minimum(np.arange(lanes) // _pitch(form, channels), count - 1)]
    steps = plan_steps(table, how, taps, chosen, places, zeros)
    return steps, max(outputs, count) * channels * form.dst.size


def neighbours_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    taps = stepped_taps(table)
    pixels = max(pixels, taps)
    steps, writes = neighbour_steps(table, how, pixels, channels, taps, 0, False)
    return Stage(blend_neighbours(how.form, channels).address, steps, pixels * channels * how.form.src.size, writes)
