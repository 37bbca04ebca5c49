"""The horizontal pass for pixels of three or four bytes under a long filter, in a peer's arithmetic.

Such a pass comes first, where transposing the whole image would take as long as the sums. Each half of a vector belongs
to one output of one row. It holds four taps, which two shuffles widen into pairs:

    loaded    R0 G0 B0 R1 G1 B1 R2 G2 B2 R3 G3 B3 . . . .
    pairs     R0 R1   G0 G1   B0 B1   . .        R2 R3   G2 G3   B2 B3   . .
    sums      R       G       B       .
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from ...simd.isa import dot_word_pairs, load_blocks, repeated_word, shuffled
from ...simd.kinds import I16, I32, U8
from ...simd.language import inline, native, op
from ...simd.loops import overlapping
from ...simd.ops import BLOCK, at, minimum
from ...simd.records import Address, Block, read
from ...simd.target import VECTOR
from ...simd.values import Vec, constant, joined
from ..rows.stage import Stage, grouped_stage
from .arithmetic import Form, Pass
from .pipeline import MAX_BLOCK
from .sums import Taps, finish, start, taps_for
from .weights import Table


class _Dots(NamedTuple):
    taps: Address
    outputs: int
    last: int  # the offset from which a block ends with the row


def _pair_pattern(channels: int, pair: int) -> Vec:
    """It stays right if a few bytes are added to it: 128 and more give 0."""
    words = [(2 * pair + tap) * channels + channel for channel in range(4) for tap in (0, 1)]
    return constant(U8, [index for word in words for index in (word, 128)] * 2)


@op
def add_pairs(form: Form, channels: int, count: int, sums: Vec, rows: Any, plan: _Dots, x: Vec, tap: Vec) -> Any:
    """Add `count` pairs from `tap` on, for outputs x and x + 1. Only a lone pair may lie past `plan.last`.

    The vectors of `sums` are [part of the weights, two rows, output].
    """
    taps = read(Taps, plan.taps)
    products: list[Any] = []
    for part, both, output in product(range(1 + form.split), (rows[:2], rows[2:]), (x, x + 1)):
        offset = (taps.first[output] + tap) * channels
        begin = minimum(offset, plan.last) if count == 1 else offset
        blocks, words = load_blocks([row + begin for row in both], U8), output * taps.stride + tap + part
        pixels = (shuffled(blocks, _pair_pattern(channels, pair) + (offset - begin).to(U8)) for pair in range(count))
        weights = (repeated_word(at(taps.weights, I32) + words + 2 * pair, I16, VECTOR // 2) for pair in range(count))
        products.append(sum(dot_word_pairs(each.view(I16), by) for each, by in zip(pixels, weights, strict=True)))
    return sums + joined(products)


@op
def store_pixels(form: Form, channels: int, sums: Vec, rows: Any, taps: Taps, x: Vec) -> None:
    """Two pixels of three channels spill two bytes."""
    (pixels,), kept = finish(form, (sums,), taps, 0), [*range(channels), *range(4, 8), 7][:8]
    closed_up = pixels[[two + lane for two in range(0, VECTOR, 8) for lane in kept]]
    for row, two in zip((0, 2, 1, 3), closed_up.pieces(8), strict=True):
        at(rows[row] + x * channels, U8).store(two)


@native
def dot_taps(form: Form, channels: int) -> Callable[..., None]:
    @inline
    def sweep(sources: Any, targets: Any, plan: _Dots, _: int) -> None:
        taps = read(Taps, plan.taps)
        for x in overlapping(plan.outputs, 2):
            (sums,), tap = start(form, taps, 0, (0,), VECTOR), 0
            end = min(taps.stride - 3, plan.last // channels - taps.first[x + 1] + 1)
            while tap < end:
                sums, tap = add_pairs(form, channels, 2, sums, sources, plan, x, tap), tap + 4
            while tap < taps.stride:
                sums, tap = add_pairs(form, channels, 1, sums, sources, plan, x, tap), tap + 2
            store_pixels(form, channels, sums, targets, taps, x)

    return grouped_stage(_Dots, sweep)


def dots_stage(table: Table, how: Pass, pixels: int, channels: int) -> Stage:
    outputs, reads = len(table.first), max(pixels * channels, BLOCK)
    plan = _Dots(Block(taps_for(table, how)), outputs, reads - BLOCK)
    return Stage(dot_taps(how.form, channels).address, Block(plan), reads, (outputs - 2) * channels + 8, MAX_BLOCK)
