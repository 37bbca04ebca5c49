"""Floats of a few channels under up to four taps. A step makes one vector for each of several rows.

That is the horizontal pass, alone or in one loop with the vertical one. The operations and their order are those of
the pass across lines, and a tap without weight counts for nothing even if it is NaN. How a step gets at its taps is
a `Reading`: see `stretches.py`, `windows.py` and `neighbours.py`.
"""

from collections.abc import Callable, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import aligned_copy
from ...simd.isa import multiply_add, multiply_add_where, sum_taps
from ...simd.kinds import Kind
from ...simd.language import inline, op
from ...simd.ops import at, load_constant, minimum, select
from ...simd.records import Address, Block, read
from ...simd.target import VECTOR
from ...simd.values import Vec
from ..rows.stage import each_times, grouped_stage, rows_in_group
from .arithmetic import Form, Pass
from .corners import Rows
from .sums import Taps, finish, taps_for
from .weights import Table

SOURCES = 8  # rows that share a step's tables in one pass


class Steps(NamedTuple):
    steps: int
    taps: int  # 2 or 4
    weights: Address  # [step, tap, lane]
    bias: Address  # [step, lane]
    bias_step: int  # 0 if all steps share the first
    ending: Address  # the `Taps`
    zeros: Address  # a source row of them, in one pass
    places: Address  # for the reading


class Reading(NamedTuple):
    """Each function gets `Steps.places` and the step's number first."""

    lanes: int
    load: Callable[..., Vec]  # (row) -> all that the step needs of a source row
    tap: Callable[..., Vec]  # (loaded, number) -> that tap of each lane
    store: Callable[..., None]  # (row, results)


# Makes the loop `(plan, sources, down, targets, begin, end)` over steps that have a reading.
Stepper = Callable[[Reading], Callable[..., None]]
# Makes `sweep(plan, sources, down, targets)`, which does all the steps, for a number of taps.
Sweeper = Callable[[int, Stepper], Callable[..., None]]


def _stepper(form: Form, taps: int, weigh: Callable[..., Vec], has_bias: bool) -> Stepper:
    """Each target gets `weigh(the horizontal pass, what was loaded from its sources, their weights)`."""

    def stepper(reading: Reading) -> Callable[..., None]:
        lanes = reading.lanes

        @op
        def one_step(plan: Steps, sources: Any, down: Any, targets: Any, step: Any) -> None:
            weights = load_constant(at(plan.weights, form.sums) + step * taps * lanes, taps * lanes)
            bias = load_constant(at(plan.bias + step * plan.bias_step, form.sums), lanes) if has_bias else 0

            def across(loaded: Vec) -> Any:
                total = bias
                for tap, weight in enumerate(weights.pieces(lanes * form.sums.size)):
                    terms = reading.tap(plan.places, step, loaded, tap), weight, total
                    total = multiply_add_where(weight != 0, *terms) if form.src.is_float else multiply_add(*terms)
                return total

            # Loading all rows before any store is a little quicker, but only AVX-512 has the registers for it.
            loads = (reading.load(plan.places, step, row) for row in sources)
            loaded, share = iter([*loads]) if VECTOR == 64 else loads, len(sources) // len(targets)
            for row, target in enumerate(targets):
                sums = weigh(across, [*islice(loaded, share)], down[row * share :][:share])
                reading.store(plan.places, step, target, *finish(form, (sums,), read(Taps, plan.ending), 0))

        @inline
        def some_steps(plan: Steps, sources: Any, down: Any, targets: Any, begin: int, end: int) -> None:
            for step in range(begin, end):
                one_step(plan, sources, down, targets, step)

        return some_steps

    return stepper


def stepping_stage(form: Form, sweeper: Sweeper, has_bias: bool) -> Callable[..., None]:
    """The body of the horizontal pass."""
    two, four = (sweeper(taps, _stepper(form, taps, lambda across, row, _: across(*row), has_bias)) for taps in (2, 4))

    @inline
    def sweep(sources: Any, targets: Any, plan: Steps, _: int) -> None:
        if plan.taps == 2:
            two(plan, sources, sources, targets)
        else:
            four(plan, sources, sources, targets)

    return grouped_stage(Steps, sweep)


@op
def source_rows(kind: Kind, count: int, taps: Taps, outputs: Any, src: Any, pitch: Any, zeros: Any) -> Any:
    """[output][tap] of the addresses, and of the weights."""
    sources, weights = [], []
    for output, tap in product(outputs, range(count)):
        weight = at(taps.weights, kind)[output * taps.stride + minimum(tap, taps.length - 1)]
        has_weight = (weight != 0) & (taps.length > tap)
        sources.append(select(has_weight, src + (taps.first[output] + tap) * pitch, zeros))
        weights.append(select(has_weight, weight, -0.0))  # adding +0.0 would change a sum of -0.0
    return tuple(sources), tuple(weights)


def stepping_corners(form: Form, taps: int, vertical_first: bool, sweeper: Sweeper) -> Callable[..., None]:
    """The body of both passes, for up to `taps` by `taps`. It is called as in `corners.py`."""

    def weigh(across: Callable[[Vec], Vec], rows: Sequence[Vec], down: Sequence[Vec]) -> Any:
        return across(sum_taps(rows, down)) if vertical_first else sum_taps([*map(across, rows)], down)

    sweep, size, kind = sweeper(taps, _stepper(form, taps, weigh, False)), SOURCES // taps, form.sums

    def entry(args: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, columns: int) -> None:
        rows, plan = read(Taps, read(Rows, args).taps), read(Steps, columns)
        for group in range((end - begin + size - 1) // size):
            numbers = rows_in_group(group, size, end - begin, pitch, dst_pitch)
            sources, down = source_rows(kind, taps, rows, each_times(numbers, 1, begin), src, pitch, plan.zeros)
            sweep(plan, sources, down, each_times(numbers, dst_pitch, dst))

    return entry


def stepped_taps(table: Table) -> int:
    """The horizontal pass has loops for two and for four."""
    return 2 if table.taps <= 2 else 4


def plan_steps(table: Table, how: Pass, taps: int, chosen: np.ndarray, places: Any, zeros: int) -> Block:
    """`chosen` is [step, lane] of the outputs. `zeros` counts the elements of a source row, if it is for one pass."""
    ending, dtype = taps_for(table, how), how.form.sums.dtype
    weights = np.full((taps, len(table.first)), -0.0, dtype)  # times 0, that changes no sum
    np.copyto(weights[: table.taps], ending.weights.T, where=ending.weights.T != 0)
    bias = aligned_copy(ending.bias[chosen if how.constant else chosen[0]], dtype)
    tables = aligned_copy(weights[:, chosen].swapaxes(0, 1), dtype), bias, bias.strides[0] * (bias.ndim - 1)
    return Block(Steps(len(chosen), taps, *tables, Block(ending), np.zeros(zeros, dtype), Block(places)))
