"""The horizontal pass for bytes and a moderate number of taps, which lookups fetch in runs of two or four.

A lane holds one run of one output element. The same lookup, moved along the row, fetches the next run.
The last move stops at the last tap, so it may fetch some again. Those get no weight:

    taps    0 1 2 3 4 5
    run 0   0 1 2 3
    run 1       - - 4 5
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.caches import Remembered
from ...simd.isa import BYTE_RUN, HAS_WIDE_WINDOWS, accumulate_runs, saturate, wrapped_to_short
from ...simd.kinds import I8, I16, I32
from ...simd.language import inline, native, op
from ...simd.ops import load_constant, splat
from ...simd.records import Block, Bytes, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import USUAL_TWO, WINDOW, Lookups, filler, gather, plan_program
from ..rows.spread import Cycle, lanes_by_first_channel, spread
from ..rows.stage import GROUP, Stage, grouped_stage
from .arithmetic import Form, Pass
from .sums import Taps, as_unsigned, join_bytes, taps_for
from .weights import Table

LANES = VECTOR // BYTE_RUN
_BLOCK = 16  # rows; after each block, the vertical pass's taps must be moved


class _Runs(NamedTuple):
    weights: Bytes  # [vector, run, digit, lane, tap]
    runs: int
    move: int  # in bytes, as is the next
    last: int
    high_shift: int
    fraction_bits: int
    bias: int


def _digits(form: Form) -> int:
    """How many int8 make a weight: the high and the low part for int16 sums, else its digits in base 256."""
    return 2 if form.sums is I16 else 3


@op
def no_sums(form: Form) -> Any:
    return (splat(0, I32 if BYTE_RUN == 4 else I16, GROUP * LANES),) * _digits(form)


@op
def add_products(form: Form, sums: tuple[Vec, ...], picked: Vec, how: _Runs, slot: Vec) -> Any:
    pixels, start = as_unsigned(picked.view(form.src)), how.weights + slot * (len(sums) * VECTOR)
    weights = [load_constant(start + digit * VECTOR, VECTOR).view(I8) for digit in range(len(sums))]
    return tuple(accumulate_runs(old, pixels, joined([new] * GROUP)) for old, new in zip(sums, weights, strict=True))


@op
def join_digits(form: Form, sums: tuple[Vec, ...], how: _Runs) -> Any:
    if form.sums is I16:
        high, low = map(wrapped_to_short, sums)
        return join_bytes(form, high << how.high_shift, low, how.fraction_bits) + how.bias
    return saturate(sums[0] + (sums[1] << 8) + (sums[2] << 16) + how.bias >> how.fraction_bits, form.dst)


@native
def sum_runs(form: Form) -> Callable[..., None]:
    @inline
    def add_run(sums: Any, rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int, run: int, runs: int) -> Any:
        how = read(_Runs, plan.extra)
        distance = 0 if run == 0 else how.last if run == runs - 1 else run * how.move
        return add_products(form, sums, gather(rows, plan, rounds, vector, distance), how, vector * runs + run)

    @inline
    def summed(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int, runs: int) -> Any:
        sums = add_run(no_sums(form), rows, plan, rounds, vector, 0, runs)
        for run in range(1, runs - 1):
            sums = add_run(sums, rows, plan, rounds, vector, run, runs)
        if runs > 1:
            sums = add_run(sums, rows, plan, rounds, vector, runs - 1, runs)
        return join_digits(form, sums, read(_Runs, plan.extra))

    fill = filler(LANES, summed)

    @inline
    def fill_by_runs(sources: tuple[int, ...], targets: tuple[int, ...], plan: Lookups, rounds: int, runs: int) -> None:
        """A constant number of them saves up to a fifth of the time."""
        if runs == 2:
            fill(sources, targets, plan, rounds, 2)
        elif runs == 3:
            fill(sources, targets, plan, rounds, 3)
        elif runs == 4 and BYTE_RUN == 2:
            fill(sources, targets, plan, rounds, 4)
        else:
            fill(sources, targets, plan, rounds, runs)

    @inline
    def sweep(sources: tuple[int, ...], targets: tuple[int, ...], plan: Lookups, _: int) -> None:
        runs = read(_Runs, plan.extra).runs
        if plan.rounds == 1 and runs == 1 and BYTE_RUN == 4:
            fill(sources, targets, plan, 1, 1)
        elif plan.rounds == 1:
            fill_by_runs(sources, targets, plan, 1, runs)
        elif plan.rounds == USUAL_TWO:
            fill_by_runs(sources, targets, plan, USUAL_TWO, runs)
        else:  # the maximum tells LLVM that no special number is left
            fill(sources, targets, plan, max(plan.rounds, 1) if HAS_WIDE_WINDOWS else plan.rounds, runs)

    return grouped_stage(Lookups, sweep)


class _Places(NamedTuple):
    """The part of a stage's tables that neither the weights nor the row's width change."""

    offsets: Block  # the cycle from the outputs' first columns to the bytes [lane, tap]
    digits: np.ndarray  # [digit, run, tap]: its place among an output's `_digit_bytes`
    has_weight: np.ndarray  # 1 or 0 for each of those
    words: Block  # the cycle from [output, digit, run] to [run, digit, lane]
    nbytes: int


@Remembered
def _places(channels: int, taps: int, digits: int) -> _Places:
    pixel, channel = lanes_by_first_channel(LANES, channels)
    steps, starts = np.arange(BYTE_RUN), np.arange(0, taps, BYTE_RUN)[:, None]
    within = channel[..., None] + np.minimum(steps, taps - 1) * float(channels)
    offsets = Block(Cycle(LANES, channels, VECTOR, VECTOR, pixel.repeat(BYTE_RUN), within.ravel(), channels))
    fetched = np.minimum(starts, max(taps - BYTE_RUN, 0)) + steps
    has_weight = np.tile((starts <= fetched) & (fetched < taps), (digits, 1)).astype(np.int8)
    tap, digit = np.minimum(fetched, taps - 1), np.arange(digits)[:, None, None]
    places = tap // 2 * 8 + tap % 2 + 4 * digit if digits == 2 else 4 * tap + digit
    sources = (pixel[:, None, None] * digits + digit[:, 0]) * len(starts) + starts[..., None] // BYTE_RUN
    words = Block(Cycle(LANES, channels, sources[0].size, sources[0].size, sources.ravel()))
    return _Places(offsets, places.ravel(), has_weight.ravel(), words, offsets.nbytes + words.nbytes)


def _digit_bytes(taps: Taps, form: Form) -> np.ndarray:
    """The encoded weights as int8, eight to a pair of taps, where `_places` expects each digit."""
    if form.sums is I16:
        return taps.weights.view(np.int8)  # type: ignore[no-any-return]
    high, low = taps.weights.view(np.int16).reshape(len(taps.weights), -1, 2, 2).transpose(2, 0, 1, 3)
    whole = (high.astype(np.int32) << taps.low_bits) + low
    return (whole + 0x808080 ^ 0x808080).reshape(len(whole), -1).view(np.int8)  # type: ignore[no-any-return]


def runs_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    """The horizontal pass over a dense row of `pixels`."""
    form, outputs, taps = how.form, len(table.first), taps_for(table, how)
    places = _places(channels, table.taps, _digits(form))
    words = (_digit_bytes(taps, form).take(places.digits, 1) * places.has_weight).view(f"i{BYTE_RUN}")
    last, rounding = max(table.taps - BYTE_RUN, 0) * channels, (taps.fraction_bits, int(taps.bias[0]))
    weights, runs = spread(words, places.words), -(-table.taps // BYTE_RUN)
    plan = _Runs(weights, runs, BYTE_RUN * channels, last, taps.low_bits - taps.fraction_bits, *rounding)
    reads, width = max(pixels * channels, WINDOW + last), max(outputs * channels, LANES)
    program = plan_program(spread(table.first, places.offsets), 0, reads, last)
    lookups = Lookups(*program, width, Block(plan))
    return Stage(sum_runs(form).address, Block(lookups), reads, width * form.dst.size, _BLOCK)
