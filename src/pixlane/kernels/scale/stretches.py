"""Steps for rows that change their length little. Most outputs then start one pixel after the output before them.

Along such a stretch, a plain load holds one tap of every lane, so nothing is shuffled:

    source       R G B R G B R G B R G B . .
    first taps   R G B R G B R G
    second taps        R G B R G B R G

Lanes past the end of a stretch are wrong, and the next step overwrites them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...simd.kinds import F32, I32, I64, Kind
from ...simd.language import inline, native
from ...simd.ops import at, select
from ...simd.records import Address, Block, invoke, read
from ...simd.target import VECTOR
from ...simd.values import Vec, counted, joined
from ..rows.stage import Stage
from .arithmetic import Form, Pass
from .steps import Reading, Stepper, Steps, plan_steps, stepped_taps, stepping_corners, stepping_stage
from .weights import Table

LANES = VECTOR // F32.size


class _Place(NamedTuple):
    """Of a step, in elements."""

    source: int
    target: int
    retreat: int  # how far it has moved back to stay within both rows; so many lanes keep what is there


class _Places(NamedTuple):
    each: Address
    first_retreating: int
    channels: int


def _reading(kind: Kind, taps: int, retreats: bool) -> Reading:
    def load(places: Vec, step: Vec, row: Vec) -> Any:
        plan = read(_Places, places)
        first = read(_Place, plan.each, step).source
        return joined([(at(row, kind) + (first + number * plan.channels)).load(LANES) for number in range(taps)])

    def store(places: Vec, step: Vec, row: Vec, results: Vec) -> None:
        place = read(_Place, read(_Places, places).each, step)
        target = at(row, kind) + place.target
        target.store(select(counted(I32, LANES) < place.retreat, target.load(LANES), results) if retreats else results)

    return Reading(LANES, load, lambda _, __, loaded, number: loaded.pieces(VECTOR)[number], store)


def _sweeper(kind: Kind, taps: int, stepper: Stepper) -> Callable[..., None]:
    free, retreating = (stepper(_reading(kind, taps, retreats)) for retreats in (False, True))

    @inline
    def sweep(plan: Steps, sources: Any, down: Any, targets: Any) -> None:
        done = read(_Places, plan.places).first_retreating
        free(plan, sources, down, targets, 0, done)
        retreating(plan, sources, down, targets, done, plan.steps)

    return sweep


@native
def stretch_corners(form: Form) -> Callable[..., None]:
    """For two taps by two, of which the vertical ones come first."""
    return stepping_corners(form, 2, True, partial(_sweeper, form.src))


@native
def blend_stretches(form: Form) -> Callable[..., None]:
    return stepping_stage(form, partial(_sweeper, form.src), has_bias=True)


def has_room_to_retreat(table: Table, pixels: int) -> bool:
    """Whether the steps at the start of the row are clear of its end."""
    return len(table.first) >= 2 * LANES and table.first.item(LANES) + LANES + 4 <= pixels


@native
def stretch_cutter() -> Callable[..., int]:
    def cut(firsts: int, outputs: int, channels: int, last_source: int, places: int) -> int:
        """Writes the `_Place` of each step, and returns their number."""
        first, steps, begin = at(firsts, I32), 0, 0
        for end in range(1, outputs + 1):
            if end == outputs or first[end] != first[end - 1] + 1:
                for target in range(begin * channels, end * channels, LANES):
                    source, place = target + (first[begin] - begin) * channels, at(places, I64) + 3 * steps
                    retreat = max(max(source - last_source, target + LANES - outputs * channels), 0)
                    place[0], place[1], place[2] = source - retreat, target - retreat, retreat
                    steps += 1
                begin = end
        return steps

    return cut


def stretch_steps(table: Table, how: Pass, pixels: int, channels: int, taps: int, zeros: int) -> Block:
    """The steps for a dense row of `pixels`."""
    table, outputs = table.widened(taps, pixels), len(table.first)
    each = np.empty((outputs * -(-channels // LANES), len(_Place._fields)), np.int64)
    last_source = (pixels - taps + 1) * channels - LANES
    steps = invoke(stretch_cutter(), table.first, outputs, channels, last_source, each)
    _, targets, retreats = each[:steps].T
    places = _Places(each, int(retreats.nonzero()[0].min(initial=steps)), channels)
    return plan_steps(table, how, taps, (targets[:, None] + np.arange(LANES)) // channels, places, zeros)


def stretches_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    pixel_bytes = channels * F32.size
    steps = stretch_steps(table, how, pixels, channels, stepped_taps(table), 0)
    return Stage(blend_stretches(how.form).address, steps, pixels * pixel_bytes, len(table.first) * pixel_bytes)
