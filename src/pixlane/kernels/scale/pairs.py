"""The horizontal pass for two taps an output, which lookups fetch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.caches import Remembered
from ...simd.isa import convert, dot_byte_pairs, sum_taps
from ...simd.kinds import F16, I8, I16, I32, U32, Kind
from ...simd.language import inline, native, op
from ...simd.ops import at, load_constant
from ...simd.records import Block
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import (
    SHORTEST_ROW,
    Lookups,
    as_they_are,
    gather,
    gather_with_zeros,
    plan_program,
    sweeper,
    swept_width,
)
from ..rows.spread import NO_COLUMN, Cycle, lanes_by_first_channel, spread
from ..rows.stage import GROUP, Stage, grouped_stage
from .arithmetic import Form, Pass
from .sums import as_unsigned, join_bytes, taps_for
from .weights import Table

LOW_BITS = 7  # two taps always leave room for this many


def _both_taps(picked: Vec, more: Vec, kind: Kind) -> tuple[Vec, Vec]:
    """The first and the second taps as floats. Of int16, the first comes out 2**16 times too large.

    16-bit integers    picked = a0 b0 a1 b1 ...
    float16            picked = a0 a1 ... b0 b1 ...
    wider floats       picked = a0 a1 ...    more = b0 b1 ...
    """
    if picked.kind is F16:
        halves = picked.pieces(VECTOR // 2)
        return convert(joined(halves[0::2]), kind), convert(joined(halves[1::2]), kind)
    if picked.kind.is_float:
        return picked, more
    both = picked.view(I32 if picked.kind is I16 else U32)
    return (both << 16 if picked.kind is I16 else both & 0xFFFF).view(I32).to(kind), (both >> 16).view(I32).to(kind)


def _weights(plan: Lookups, kind: Kind, vector: Any) -> tuple[Vec, ...]:
    """The table is [vector, 2, lane]: the first and the second taps', or the high and the low parts of both."""
    lanes = VECTOR // kind.size
    places = (at(plan.extra, kind) + (2 * vector + which) * lanes for which in (0, 1))
    return tuple(joined([load_constant(place, lanes)] * GROUP) for place in places)


@op
def float_taps(form: Form, picked: Vec, more: Vec, plan: Lookups, vector: Any) -> Any:
    return _both_taps(picked.view(form.src), more.view(form.src), form.sums), _weights(plan, form.sums, vector)


@op
def weigh_bytes(form: Form, picked: Vec, plan: Lookups, vector: Any) -> Any:
    high, low = (dot_byte_pairs(as_unsigned(picked.view(form.src)), part) for part in _weights(plan, I8, vector))
    return join_bytes(form, high, low, LOW_BITS)


def tap_fetcher(form: Form) -> Callable[..., Any]:
    """The function that gives a vector of each row: the sums if they are integers, else the taps and their weights."""
    lookups, find = 2 if form.src.size > 2 else 1, gather_with_zeros if form.src.is_float else gather

    @inline
    def fetch_floats(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int, shift: int) -> Any:
        picked = find(rows, plan, rounds, vector * lookups, shift)
        more = find(rows, plan, rounds, vector * 2 + 1, shift) if lookups == 2 else picked
        return float_taps(form, picked, more, plan, vector)

    @inline
    def sum_bytes(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int, shift: int) -> Any:
        return weigh_bytes(form, find(rows, plan, rounds, vector, shift), plan, vector)

    return fetch_floats if form.sums.is_float else sum_bytes


@native
def pairs(form: Form) -> Callable[..., None]:
    end = op(lambda taps, _: convert(sum_taps(*taps), form.dst)) if form.sums.is_float else as_they_are
    return grouped_stage(Lookups, sweeper(VECTOR // form.sums.size, tap_fetcher(form), end))


@Remembered
def _offset_cycle(channels: int, taps: int, kind: Kind, lanes: int) -> Block:
    """From the outputs' first columns to the bytes of both taps. For float sums, a column is given for each tap."""
    pixel, channel = (each[:, None, :, None] for each in lanes_by_first_channel(lanes, channels))
    tap = np.arange(2).reshape(2, 1, 1)  # [first channel, tap, lane, byte]
    within = (np.minimum(tap, taps - 1) * channels + channel) * float(kind.size) + np.arange(kind.size)
    sources = 2 * pixel + tap if kind.size > 1 else pixel
    order, entries = (0, 1, 2, 3) if kind.is_float else (0, 2, 1, 3), 2 * lanes * kind.size
    sources, within = (each.transpose(order).ravel() for each in np.broadcast_arrays(sources, within))
    return Block(Cycle(lanes, channels, entries, entries, sources, within, channels * kind.size))


@Remembered
def _weight_cycle(channels: int, lanes: int, step: int) -> Block:
    """An output's two weights lie `step` values apart."""
    pixel, _ = lanes_by_first_channel(lanes, channels)
    return Block(Cycle(lanes, channels, 2 * lanes, 2 * lanes, (2 * pixel[:, None] + np.arange(2)[:, None]) * step))


def plan_pairs(table: Table, how: Pass, pixels: int, channels: int) -> tuple[Block, int, int]:
    """The lookups for a dense row of `pixels`, the bytes that they read, and the elements that they make."""
    form, outputs, lanes = how.form, len(table.first), VECTOR // how.form.sums.size
    pixel_bytes, columns, weights = channels * form.src.size, table.first, taps_for(table, how).weights
    if form.sums.is_float:
        weights = weights * np.array([2.0**-16 if form.src is I16 else 1, table.taps - 1], weights.dtype)
        columns = np.where(weights == 0, NO_COLUMN, columns[:, None])
    else:
        weights = weights.view(np.int16)  # each word holds its two bytes twice
    reads, width = max(pixels * pixel_bytes, SHORTEST_ROW), swept_width(outputs * channels, lanes)
    program = plan_program(spread(columns, _offset_cycle(channels, table.taps, form.src, lanes)), 0, reads)
    weights = spread(weights, _weight_cycle(channels, lanes, weights.shape[1] // 2))
    return Block(Lookups(*program, width, weights)), reads, width


def pairs_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    lookups, reads, width = plan_pairs(table, how, pixels, channels)
    return Stage(pairs(how.form).address, lookups, reads, width * how.form.dst.size)
