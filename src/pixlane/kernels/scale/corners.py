"""Both passes at once, for two taps by two. It takes the place of the vertical pass:

    corners(rows, begin, end, src, src_pitch, dst, dst_pitch, columns)

Such a resize is bound by memory. In one loop its arithmetic hides behind the loads; in two it does not.
The operations and their order are those of the two passes, and so are the results.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from ...simd.isa import splat_doubled, sum_taps
from ...simd.kinds import I32
from ...simd.language import inline, native, op
from ...simd.ops import at, clamp, minimum, select, splat
from ...simd.records import Address, read
from ...simd.target import VECTOR
from ...simd.values import Vec, joined
from ..rows.lookup import Lookups, sweeper
from ..rows.stage import rows_in_group
from .arithmetic import Form
from .pairs import tap_fetcher
from .sums import Taps, add_short, finish, start

# A tap without weight must not read a NaN. It repeats the other tap, at a weight too small to change any value.
NO_WEIGHT = 1e-30


class Rows(NamedTuple):
    taps: Address
    top: int  # the image's first and last row, which taps beyond it read
    bottom: int


class Weights(NamedTuple):
    """What a sweep along two output rows needs of the vertical pass."""

    weights: Any  # [tap][row]
    taps: Any


def _row_tap(form: Form, taps: Taps, output: Vec, tap: int) -> tuple[Any, Any]:
    """Its row, counted from the output's first, and its weight."""
    index = minimum(tap, taps.length - 1)
    if not form.sums.is_float:
        return index, splat_doubled(at(taps.weights, I32) + (output * taps.stride + tap), VECTOR // 2)
    weight = at(taps.weights, form.sums)[output * taps.stride + index]
    is_unused = (weight == 0) | (index != tap)
    return select(is_unused, taps.length - 1 - index, index), select(is_unused, NO_WEIGHT, weight)


@op
def two_rows(form: Form, rows: Rows, one: Any, two: Any, src: Any, pitch: Any) -> Any:
    """For two output rows, which may be the same: [tap][row] of the sources' addresses, and of the weights."""
    taps, sources, weights = read(Taps, rows.taps), [], []
    for tap, output in product((0, 1), (one, two)):
        index, weight = _row_tap(form, taps, output, tap)
        sources.append(src + clamp(taps.first[output] + index, rows.top, rows.bottom) * pitch)
        weights.append(weight)
    return tuple(sources), tuple(weights)


def weigh_square(square: Any, across: Any, down: Any, vertical_first: bool) -> Any:
    """`square` is [row tap][column tap]."""
    if vertical_first:
        return sum_taps([sum_taps(line, down) for line in zip(*square, strict=True)], across)
    return sum_taps([sum_taps(line, across) for line in square], down)


def _halves(value: Vec) -> list[Vec]:
    return [value[: value.lanes // 2], value[value.lanes // 2 :]]


def _weigh_looked_up(form: Form, vertical_first: bool, taps: Any, rows: Weights) -> Any:
    ((left, right), across), weights = taps, rows.weights
    down = [joined([splat(weight, form.sums, left.lanes // 4) for weight in weights[k : k + 2]]) for k in (0, 2)]
    square = list(zip(_halves(left), _halves(right), strict=True))
    return weigh_square(square, [_halves(each)[0] for each in across], down, vertical_first)


def _weigh_shorts(form: Form, lines: Vec, down: Weights) -> Any:
    taps, weights = read(Taps, down.taps), down.weights
    (sums,) = start(form, taps, 0, (lines,), lines.lanes // 2)
    for tap, line in enumerate(_halves(lines)):
        sums = add_short(form, sums, line, joined(weights[2 * tap : 2 * tap + 2]))
    return sums


@inline
def end_of_pair(taps: Taps, y: int, end: int) -> int:
    """Twins are rows with the same sources. A row goes alone if it would part two of them."""
    stands_alone = y + 2 < end and taps.first[y] != taps.first[y + 1] == taps.first[y + 2]
    return y + 1 if stands_alone else min(y + 2, end)


def corners_entry(form: Form, record: type, sweep: Callable[..., None], seeks_twins: bool) -> Callable[..., None]:
    """The body that calls `sweep(sources, targets, columns, weights)` for each pair of output rows."""

    def entry(args: int, begin: int, end: int, src: int, pitch: int, dst: int, dst_pitch: int, columns: int) -> None:
        rows, plan, done, count = read(Rows, args), read(record, columns), 0, end - begin
        while done < count:
            if seeks_twins:
                one, done = done, end_of_pair(read(Taps, rows.taps), begin + done, end) - begin
                two = done - 1
            else:
                one, two = rows_in_group(done // 2, 2, count, pitch, dst_pitch)
                done += 2
            sources, weights = two_rows(form, rows, begin + one, begin + two, src, pitch)
            sweep(sources, (dst + one * dst_pitch, dst + two * dst_pitch), plan, Weights(weights, rows.taps))

    return entry


@native
def looked_up_corners(first: Form, second: Form, vertical_first: bool) -> Callable[..., None]:
    """Its columns are those of `pairs`."""
    weigh = partial(_weigh_looked_up, second, vertical_first) if first.sums.is_float else partial(_weigh_shorts, second)
    end = op(lambda sums, down: finish(second, (sums,), read(Taps, down.taps), 0)[0])
    sweep = sweeper(VECTOR // first.sums.size, tap_fetcher(first), op(weigh), end)
    return corners_entry(second, Lookups, sweep, False)
