"""The horizontal pass for two taps an output: bilinear without antialiasing, and any bilinear enlargement."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...runtime.plan import remembered
from ...simd.isa import convert, dot_byte_pairs, multiply_add
from ...simd.kinds import F16, I8, I16, I32, U32, Kind
from ...simd.language import inline, native, op
from ...simd.ops import at, load_constant
from ...simd.records import Block
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import WINDOW, ZERO, Lookups, covering, gather, lookup_stage, plan_program
from ..rows.stage import GROUP, Stage
from .arithmetic import Form, Pass
from .blend import as_unsigned, join_bytes, taps_for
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


@op
def weigh_pairs(form: Form, picked: Vec, more: Vec, weights: Any, vector: Any) -> Any:
    """The weights are two vectors: the first and the second taps', or the high and the low parts of both."""
    kind = form.sums if form.sums.is_float else I8
    lanes = VECTOR // kind.size
    one, two = (joined([load_constant(at(weights, kind) + (2 * vector + k) * lanes, lanes)] * GROUP) for k in (0, 1))
    taps = as_unsigned(picked.view(form.src))
    if form.sums.is_float:
        left, right = _both_taps(taps, more.view(form.src), kind)
        return convert(multiply_add(right, two, multiply_add(left, one, 0)), form.dst)
    return join_bytes(form, dot_byte_pairs(taps, one), dot_byte_pairs(taps, two), LOW_BITS)


@native
def pairs(form: Form) -> Callable[..., None]:
    lookups = 2 if form.src.size > 2 else 1

    @inline
    def make(rows: tuple[int, ...], plan: Lookups, rounds: int, vector: int) -> Any:
        picked = gather(rows, plan, rounds, vector * lookups)
        more = gather(rows, plan, rounds, vector * 2 + 1) if lookups == 2 else picked
        return weigh_pairs(form, picked, more, plan.weights, vector)

    return lookup_stage(VECTOR // form.sums.size, make)


class _Places(NamedTuple):
    """The part of a stage's tables that the weights do not change. Taps are numbered 2 * output pixel + tap."""

    tap: np.ndarray  # of each byte that is looked up
    within: np.ndarray  # that byte's offset in its pixel
    weight: np.ndarray  # the tap of each weight
    second: np.ndarray  # 1 for each second tap
    nbytes: int


@remembered
def _places(outputs: int, channels: int, kind: Kind, lanes: int) -> _Places:
    itemsize = kind.size
    pixel, channel = np.divmod(covering(outputs * channels, lanes)[:, None], channels)
    weight = 2 * pixel + np.arange(2)[:, None]  # [vector, tap, lane]
    tap, within = np.broadcast_arrays(weight[..., None], (channel * itemsize)[..., None] + np.arange(itemsize))
    order = (0, 1, 2, 3) if kind.is_float else (0, 2, 1, 3)
    return _Places(
        tap.transpose(order).ravel(),
        within.transpose(order).ravel(),
        weight.ravel(),
        np.arange(2 * outputs) % 2,
        4 * 8 * tap.size,
    )


def pairs_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    """The horizontal pass over a dense row of `pixels`."""
    form, outputs, lanes = how.form, len(table.first), VECTOR // how.form.sums.size
    places, pixel_bytes = _places(outputs, channels, form.src, lanes), channels * form.src.size
    weights = taps_for(table, how).weights
    offsets = (table.first.repeat(2) + places.second * (table.taps - 1)) * pixel_bytes
    if form.sums.is_float:
        weights = weights * np.array([2.0**-16 if form.src is I16 else 1, table.taps - 1], weights.dtype)
        offsets[weights.ravel() == 0] = ZERO
    else:
        weights = weights.astype(np.int16)  # each word holds its two bytes twice
    spread = weights.take(places.weight)
    reads, width = max(pixels * pixel_bytes, WINDOW), max(outputs * channels, lanes)
    program = plan_program(offsets.take(places.tap) + places.within, (0, reads))
    return Stage(pairs(form).address, Block(Lookups(*program, width, spread)), reads, width * form.dst.size)
