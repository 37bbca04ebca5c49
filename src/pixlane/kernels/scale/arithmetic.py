"""Which numbers the two passes compute in, and in which order they run.

All of it follows from dtype, method and the whole image's geometry. That is what makes the
result independent of instruction set, channels, layout, window and thread count.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from ...simd.kinds import F16, F32, F64, I16, I32, U8, Kind, Static, kind_of, once
from .axes import PILLOWS
from .fixed import DOUBLED, PILLOW_BITS, SPLIT_BYTES, SPLIT_WORDS, WORDS, Encoding
from .info import Recipe
from .points import OPENCV_BITS
from .traits import SECOND_BITS, Axis, Grade, Traits, error_bound
from .weights import CONSTANT

# Any error below 1 before the last rounding keeps the result within 1 of the exactly rounded one.
ERROR_BUDGET = 0.9
MOST_SHORT_TAPS = 32  # sums in int16 take two thirds of the time, and up to here their typical error is near 0.01
BLOCK_TAPS = 8  # long sums in float32 add up so many at a time by themselves, which spares the total most roundings

_NOT_ENCODED = Encoding(WORDS, 0)  # the weights are floats


@dataclass(frozen=True, eq=False)
class Form(Static):
    """What one pass is compiled for. Integer sums treat int8 as uint8, offset by 128.

    Rounding is to "even"; "up" at a half; "down", as OpenCV truncates; or "rescale", which is to even
    and then adds a zero point. `split` sums keep the high and the low parts of the weights apart.
    Sums in int16 that have 7 fraction bits and need no bias have a `zero`: the level that 0 stands for.
    Sums `in_blocks` are totals of the sums of BLOCK_TAPS taps.
    """

    src: Kind
    sums: Kind
    dst: Kind
    rounding: str
    split: bool
    zero: int | None
    in_blocks: bool

    @once
    def lanes(self) -> int:
        """Elements in one step of a pass across lines."""
        return 16 if self.sums is F64 else 32

    @once
    def sum_size(self) -> int:
        """Bytes that the sums of one element take."""
        return self.sums.size * (1 + self.split)


_form = cache(Form)  # equal forms must be one object, or each would compile its own variants


def form(
    src: Kind, sums: Kind, dst: Kind, rounding: str, split: bool = False, zero: int | None = None, blocks: bool = False
) -> Form:
    return _form(src, sums, dst, rounding, split, zero, blocks)


@dataclass(frozen=True, eq=False)
class Pass:
    """A form with its run-time numbers. It computes sum(weights * inputs) * gain + offset."""

    form: Form
    constant: float  # the border's, in the units of the pass's input
    offset: float = 0
    gain: float = 1
    zero_point: int = 0  # added after rounding
    encoding: Encoding = _NOT_ENCODED
    fraction_bits: int = 0  # of the sums, beyond those of the output


_pass = lru_cache(1024)(Pass)  # equal passes are one object, which makes a quick key


class Arithmetic(NamedTuple):
    vertical_first: bool
    first: Pass
    second: Pass


def only_picks(recipe: Recipe, y: Axis, x: Axis) -> bool:
    """Whether each output is simply one of the inputs, which takes no arithmetic."""
    return y.picks and x.picks and not recipe.rescales


def _suits_lookups(itemsize: int, y: Axis, x: Axis) -> bool:
    """They are cheapest before narrow elements widen, and so in a first pass."""
    if y.taps <= 2 >= x.taps:
        return True
    if y.taps <= 4 >= x.taps and x.n > (3 if itemsize == 1 else 4) * x.m:  # they leave inputs unread
        return True
    # The cubic has 4 taps for each step of the ratio, and Lanczos 6 where it enlarges.
    has_few_taps = x.taps <= 4 * max(x.n / x.m, 1.5) + 1 and y.taps <= 9
    has_byte_weights = bool(x.traits.grade and x.traits.grade.short)
    return has_byte_weights and has_few_taps and x.n <= 3 * x.m and y.n <= 3 * y.m


def is_vertical_first(recipe: Recipe, y: Axis, x: Axis) -> bool:
    """A peer's own order, or else whichever takes fewer steps. A horizontal pass pays for its shuffles too."""
    if recipe.peer:
        return recipe.peer == "pillow" and y.n > y.m and y.n - y.m > 2 * (x.n - x.m)
    if recipe.itemsize <= 2 and x.keeps:  # its pass then only converts, and does so on the fewer rows
        return y.n > y.m
    if recipe.itemsize <= 2 and _suits_lookups(recipe.itemsize, y, x):
        return False
    if y.taps <= 2 >= x.taps and y.n >= 1.1 * y.m and x.m <= x.n <= 4 * x.m:  # one loop then does both passes
        return True
    row, column = x.m * (x.taps + 6) + 2 * x.inputs, y.m * (y.taps + 1)
    columns = x.n if x.taps <= 2 else x.inputs  # two taps are read in place
    return column * columns + row * y.m <= row * y.inputs + column * x.m


class _Between(NamedTuple):
    """Between two passes, pixels are the int16 (level - centre) << bits. Levels count from the dtype's least value."""

    centre: int
    bits: int


def _first_pass(recipe: Recipe, encoding: Encoding, between: _Between) -> Pass:
    kind, (centre, bits) = kind_of(recipe.dtype), between
    if encoding is _NOT_ENCODED:
        return _pass(form(kind, F64, I16, "even"), recipe.constant, -(centre + kind.min) << bits, 1 << bits)
    is_split, constant = encoding.packing == SPLIT_BYTES, recipe.constant - kind.min if recipe.border == CONSTANT else 0
    compiled = form(kind, I16 if is_split else I32, I16, "up", is_split)
    return _pass(compiled, constant, -centre, 1, 0, encoding, encoding.bits - bits)


def _second_pass(recipe: Recipe, encoding: Encoding, between: _Between, gain: float) -> Pass:
    """Integer sums end centred on 128."""
    kind, centre, unit = kind_of(recipe.dtype), between.centre, 1 << between.bits
    constant = (recipe.constant - kind.min - centre) * unit if recipe.border == CONSTANT else 0
    if encoding is _NOT_ENCODED:
        return _pass(form(I16, F64, kind, "even"), constant, centre + kind.min, 1 / unit)
    is_short = encoding.packing == DOUBLED
    is_positive = gain == 1 and recipe.method in ("bilinear", "area")  # for others, too rare to be compiled
    is_bare = is_short and encoding.bits == 15 and recipe.border != CONSTANT and (centre or is_positive)
    compiled = form(I16, I16 if is_short else I32, kind, "even", False, centre if is_bare else None)
    fraction_bits = between.bits + encoding.bits - 15 * is_short  # a product in int16 drops its 15 low bits
    return _pass(compiled, constant, (centre - 128) * unit, 1, 0, encoding, fraction_bits)


@lru_cache(1024)
def _integer_passes(recipe: Recipe, gains: tuple[float, float], one: Encoding, two: Encoding) -> tuple[Pass, Pass]:
    between = _Between(128 * (gains[0] > 1), 7 if two.packing == DOUBLED or one.packing == SPLIT_BYTES else 6)
    return _first_pass(recipe, one, between), _second_pass(recipe, two, between, gains[1])


def _choices(one: Grade, two: Grade) -> Iterator[tuple[Encoding, Encoding, float]]:
    """From fast to slow: the two passes' encodings, and the most that the result can be off, in levels."""

    def error(first: float, second: float) -> float:
        return (255 * first + 2**-6) * two.gain + 255 * one.gain * second

    if two.taps <= MOST_SHORT_TAPS:
        # The result must fit int16, with 7 fraction bits if it can, else with 6. So must each weight,
        # which is negated since -1.0 fits 15 bits and 1.0 does not.
        bits = 15 if one.gain * two.gain < 1.95 and two.is_below_one else 14
        short, weights = Encoding(DOUBLED, bits, sign=-1), error_bound(two.taps, bits)
        products = error_bound(two.taps, bits - 8)  # each is rounded
        if one.short:
            yield one.short, short, error(error_bound(one.taps, one.short.bits), weights) + products
        yield one.long, short, error(one.long_error, weights) + products
    if one.short:  # its sums have 7 fraction bits, which leaves one less to the second pass
        words = Encoding(WORDS, min(two.long.bits, SECOND_BITS - 1))
        yield one.short, words, error(error_bound(one.taps, one.short.bits), error_bound(two.taps, words.bits))
    yield one.long, Encoding(WORDS, min(two.long.bits, SECOND_BITS)), error(one.long_error, two.second_error)
    # The second pass runs out of bits from about a thousand taps on, and the first, which has most of the work, later.
    yield one.long, _NOT_ENCODED, error(one.long_error, 0)
    yield _NOT_ENCODED, _NOT_ENCODED, error(0, 0)


def _in_integers(recipe: Recipe, one: Grade, two: Grade) -> tuple[Pass, Pass] | None:
    """The fastest passes with int16 between them that can neither overflow nor break the error budget."""
    if max(one.gain, two.gain) < 1.95:  # 128 * gain must fit int16 with 7 fraction bits
        for first, second, error in _choices(one, two):
            if error <= ERROR_BUDGET:
                return _integer_passes(recipe, (one.gain, two.gain), first, second)
    return None


def _in_floats(recipe: Recipe, first_taps: int, second_taps: int) -> tuple[Pass, Pass]:
    """Sums are float32 as far as the error allows. The first pass has most of the work, so it has the first claim."""
    kind = kind_of(recipe.dtype)
    allowed = {F16: 1e-4, F32: 1e-5, F64: 0}.get(kind)
    if allowed is None:
        allowed = ERROR_BUDGET / (recipe.gain * (1 << kind.bits)) if kind.size > 1 or recipe.rescales else 0
    # Each addition is off by up to half a unit in the last place of the running sum, which overshoots a little.
    spare = allowed / (1.25 * 2.0**-24) - 4
    in_blocks = first_taps > spare
    # The blocks' own errors grow with the sum of the weights' magnitudes, which is up to 1.6.
    additions = 1.3 * BLOCK_TAPS + -(-first_taps // BLOCK_TAPS) if in_blocks else first_taps
    between, one = (F32 if count <= spare else F64 for count in (0, additions))
    two = F32 if second_taps + additions * (one is F32) <= spare else F64
    last = form(between, two, kind, "rescale" if recipe.rescales else "even")
    second = _pass(last, recipe.constant, -recipe.zero_point * recipe.gain, recipe.gain, recipe.out_zero_point)
    return _pass(form(kind, one, between, "even", blocks=in_blocks and one is F32), recipe.constant), second


def _like_a_peer(recipe: Recipe, y: Grade, x: Grade, is_opencvs: bool) -> tuple[Pass, Pass] | None:
    """The passes of the library that `like` names, if it has some for uint8 that can be repeated."""
    if recipe.peer in PILLOWS:
        encoding = Encoding(SPLIT_WORDS, PILLOW_BITS, 9, PILLOW_BITS)
        both = _pass(form(U8, I32, U8, "up", True), recipe.constant, encoding=encoding, fraction_bits=PILLOW_BITS)
        return both, both
    if recipe.peer == "torch":
        first, second = (
            _pass(form(U8, I32, U8, "up"), recipe.constant, encoding=Encoding(WORDS, bits, 0, bits), fraction_bits=bits)
            for bits in (x.torch_bits, y.torch_bits)
        )
        return first, second
    if is_opencvs and recipe.dtype.kind == "u":
        first = _pass(
            form(U8, I16, I16, "down", True), 0, encoding=Encoding(SPLIT_BYTES, 14, 7, OPENCV_BITS, -1), fraction_bits=7
        )
        second = _pass(
            form(I16, I16, U8, "down"), 0, encoding=Encoding(DOUBLED, OPENCV_BITS, 0, OPENCV_BITS), fraction_bits=2
        )
        return first, second
    return None


def arithmetic_for(recipe: Recipe, y: Traits, x: Traits, vertical_first: bool) -> Arithmetic:
    found, (one, two) = None, (y, x) if vertical_first else (x, y)
    if y.grade and x.grade:
        found = _like_a_peer(recipe, y.grade, x.grade, y.is_opencvs)
    if one.grade and two.grade and not found:
        found = _in_integers(recipe, one.grade, two.grade)
    return Arithmetic(vertical_first, *(found or _in_floats(recipe, one.taps, two.taps)))
