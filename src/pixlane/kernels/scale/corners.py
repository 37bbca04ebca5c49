"""Both passes at once, for float sums of two taps by two over whole pixels.

Such a resize is bound by memory. In one loop its arithmetic hides behind the loads; in two it does not.
The operations and their order are those of the two passes, and so are the results.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...simd.isa import convert, load_blocks, multiply_add
from ...simd.kinds import I64, Kind
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import at, load_constant, splat
from ...simd.records import Address, Block, Int64s, read
from ...simd.target import VECTOR
from ...simd.values import joined
from ..rows.stage import Stage, scatter
from .arithmetic import Arithmetic
from .pixels import pixel_lanes, spilling_outputs
from .weights import Table


class _Corners(NamedTuple):
    rows: Int64s  # [output row, tap]
    row_weights: Address
    columns: Int64s  # [output column, tap], in bytes
    column_weights: Address
    channels: int
    outputs: int
    spilling: int


def _two_taps(table: Table, dtype: np.dtype[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and weights. A tap without weight repeats the other at a weight too small to change any value."""
    weights = np.zeros((len(table.first), 2), dtype)
    weights[:, : table.taps] = table.weights
    unused = weights == 0
    return table.first[:, None] + (np.arange(2) ^ unused), np.where(unused, dtype.type(1e-30), weights)


@op
def row_of(plan: _Corners, sums: Kind, src: Any, pitch: Any, y: Any) -> Any:
    """The addresses and the weights of an output row's two taps."""
    weights = at(plan.row_weights, sums) + 2 * y
    return tuple((src + plan.rows[2 * y + tap] * pitch, load_constant(weights + tap, 0)) for tap in (0, 1))


@op
def weigh_corners(plan: _Corners, rows: Any, x: Any, channel: Any, kind: Kind, lanes: int, vertical_first: bool) -> Any:
    def weigh(taps: Any, weights: Any) -> Any:
        return multiply_add(taps[1], weights[1], multiply_add(taps[0], weights[0], 0))

    def corner(row_tap: int, column: Any, group: Any) -> Any:
        addresses = [(at(row[row_tap][0] + column, kind) + channel).address for row in group]
        return convert(load_blocks(addresses, kind, lanes * kind.size), sums)

    sums, results = rows[0][0][1].kind, []
    weights = at(plan.column_weights, sums) + 2 * x
    columns = [load_constant(plan.columns + (2 * x + tap), 0) for tap in (0, 1)]
    across = [load_constant(weights + tap, 0) for tap in (0, 1)]
    # Two rows share a vector if one would fill only half of it.
    for group in [rows] if 2 * lanes * sums.size <= VECTOR and lanes != 3 else [[row] for row in rows]:
        down = [joined([splat(row[tap][1], sums, lanes) for row in group]) for tap in (0, 1)]
        square = [[corner(tap, column, group) for column in columns] for tap in (0, 1)]
        if vertical_first:
            value = weigh([weigh(line, down) for line in zip(*square, strict=True)], across)
        else:
            value = weigh([weigh(line, across) for line in square], down)
        results += convert(value, kind).pieces(lanes * kind.size)
    return tuple(results)


@native
def corners(kind: Kind, sums: Kind, lanes: int, vertical_first: bool) -> Callable[..., None]:
    def sweeper(step: int) -> Callable[..., Any]:
        @inline
        def sweep(plan: _Corners, rows: Any, targets: Any, begin: int, end: int) -> None:
            channels = 3 if lanes == 3 else plan.channels
            for x in range(begin, end):
                for channel in overlapping(max(channels, step), step):
                    scatter(
                        targets,
                        x * channels + channel,
                        weigh_corners(plan, rows, x, channel, kind, step, vertical_first),
                    )

        return sweep

    exact = sweeper(lanes)
    usual = sweeper(4) if lanes == 3 else exact

    def stage(
        args: int, _: int, src: int, src_pitch: int, ys: int, count: int, dst: int, dst_pitch: int, __: int
    ) -> None:
        """Its row numbers are those of the output."""
        plan = read(_Corners, args)
        for one in range(0, count, 2):
            two = min(one + 1, count - 1)
            rows = (
                row_of(plan, sums, src, src_pitch, at(ys, I64)[one]),
                row_of(plan, sums, src, src_pitch, at(ys, I64)[two]),
            )
            targets = dst + one * dst_pitch, dst + two * dst_pitch
            usual(plan, rows, targets, 0, plan.spilling)
            if lanes == 3:
                exact(plan, rows, targets, plan.spilling, plan.outputs)

    return stage


def corners_stage(down: Table, across: Table, arithmetic: Arithmetic, pixels: int, channels: int) -> Stage:
    form, outputs = arithmetic.first.form, len(across.first)
    lanes, pixel_bytes = pixel_lanes(form, channels), channels * form.src.size
    columns, weights = _two_taps(across, form.sums.dtype)
    spilling = spilling_outputs(across, pixels, lanes)
    plan = _Corners(*_two_taps(down, form.sums.dtype), columns * pixel_bytes, weights, channels, outputs, spilling)
    function = corners(form.src, form.sums, lanes, arithmetic.vertical_first)
    return Stage(function.address, Block(plan), pixels * pixel_bytes, outputs * pixel_bytes)
