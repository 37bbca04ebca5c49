"""Which numbers the two passes compute in, and in which order they run.

All of it follows from dtype, method and the whole image's geometry. That is what makes the
result independent of instruction set, channels, layout, window and thread count.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ...simd.kinds import F16, F32, F64, I16, I32, U8, Kind, Static, kind_of, once
from .axes import OPENCV_BITS, PILLOWS, OpenCvPair
from .fixed import DOUBLED, PILLOW_BITS, SPLIT_BYTES, SPLIT_WORDS, WORDS, Encoding, Profile, encoded, profile_of
from .info import Recipe
from .weights import CONSTANT, Sampling, Table

SECOND_BITS = 16  # int32 sums of a second pass: 8 bits of pixel, 6 of its fraction and 1 of overshoot leave this
# Any error below 1 before the last rounding keeps the result within 1 of the exactly rounded one.
ERROR_BUDGET = 0.9
# Sums in int16 take two thirds of the time. These limits keep their typical error near 0.01.
LEAST_SHORT_BITS, MOST_SHORT_TAPS = 12, 32
MEASURED_ERROR = 0.0005  # a bound beyond this could rule out integers that would do


_NOT_ENCODED = Encoding(WORDS, 0)


@dataclass(frozen=True, eq=False)
class Form(Static):
    """What one pass is compiled for. Integer sums treat int8 as uint8, offset by 128.

    Rounding is to "even"; "up" at a half; "down", as OpenCV truncates; or "rescale", which is to even
    and then adds a zero point. `split` sums keep the high and the low parts of the weights apart.
    Sums in int16 that have 7 fraction bits and need no bias have a `zero`: the level that 0 stands for.
    """

    src: Kind
    sums: Kind
    dst: Kind
    rounding: str
    split: bool
    zero: int | None

    @once
    def lanes(self) -> int:
        """Elements in one step of a pass across lines."""
        return 16 if self.sums is F64 else 32

    @once
    def sum_size(self) -> int:
        """Bytes that the sums of one element take."""
        return self.sums.size * (1 + self.split)


@cache
def form(src: Kind, sums: Kind, dst: Kind, rounding: str, split: bool = False, zero: int | None = None) -> Form:
    return Form(src, sums, dst, rounding, split, zero)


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


@dataclass(frozen=True, eq=False)
class _Grade:
    """What the choice of arithmetic needs to know of an axis, rounded up so that many axes share one.

    Errors are those of the weights, for inputs in 0..1.
    """

    taps: int
    gain: float
    is_below_one: bool  # every weight
    short: Encoding | None
    long: Encoding
    torch_bits: int
    long_error: float
    second_error: float  # of `long`, cut to the bits that a second pass allows


def _error_bound(taps: int, bits: int) -> float:
    """The true error is about a third of it."""
    return (taps + 1) / (2 << bits)


@lru_cache(1024)
def _grade(taps: int, profile: Profile, *measured: float) -> _Grade:
    gain, is_below_one, bits, torch_bits, high, low = profile
    short = Encoding(SPLIT_BYTES, high + low, low, 0, -1) if high + low >= LEAST_SHORT_BITS else None
    errors = measured or (_error_bound(taps, bits), _error_bound(taps, min(bits, SECOND_BITS)))
    return _Grade(taps, gain / 32, bool(is_below_one), short, Encoding(WORDS, bits), torch_bits, *errors)


def _pairs_up(table: Table) -> bool:
    """Whether each output is the mean of two inputs that are its own."""
    return bool((table.weights == 0.5).all()) and np.array_equal(table.first, 2 * np.arange(len(table.first)))


class Axis:
    """A sampling with its table. Plans share it."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.n, self.m, self.table = sampling, sampling.n, sampling.m, sampling.table()
        self.taps, self.nbytes = self.table.taps, self.table.nbytes
        self.inputs = min(self.n, self.m * self.taps)  # about how many are read
        self.picks = hasattr(sampling, "indices")  # each output is simply one of the inputs
        self.halves = self.n == 2 * self.m > 2 == self.taps and _pairs_up(self.table)
        self.grade: _Grade | None = None

    def _error(self, bits: int) -> float:
        bound = _error_bound(self.taps, bits)
        return bound if bound < MEASURED_ERROR else encoded(self.table, Encoding(WORDS, bits))[1]

    def graded(self) -> _Grade:
        grade = _grade(self.taps, profile := profile_of(self.table))
        if grade.second_error >= MEASURED_ERROR:
            bits = profile.word_bits
            grade = _grade(self.taps, profile, self._error(bits), self._error(min(bits, SECOND_BITS)))
        self.grade = grade
        return grade


def _is_vertical_first(y: Axis, x: Axis, itemsize: int) -> bool:
    """Whichever order takes fewer steps. A horizontal pass pays for its shuffles on top of its taps."""
    # Lookups are cheapest before elements widen. They suit two taps, four taps that leave inputs unread,
    # and bytes that do not shrink much under a filter no wider than the cubic.
    if itemsize <= 2 and y.taps <= 2 >= x.taps:
        return False
    if itemsize <= 2 and y.taps <= 4 >= x.taps and x.n > (3 if itemsize == 1 else 4) * x.m:
        return False
    if itemsize == 1 and x.n <= 3 * x.m and y.n <= 3 * y.m and x.taps <= 4 * max(x.n / x.m, 1) + 1:
        return False
    row, column = x.m * (x.taps + 2) + 2 * x.inputs, y.m * (y.taps + 1)
    columns = x.n if x.taps <= 2 else x.inputs  # two taps are read in place
    return column * columns + row * y.m <= row * y.inputs + column * x.m


def _integer_passes(recipe: Recipe, gains: tuple[float, float], one: Encoding, two: Encoding) -> tuple[Pass, Pass]:
    """Between the passes, pixels are int16 with fraction bits, less `centre`. The second ends centred on 128."""
    kind, centre = kind_of(recipe.dtype), 128 * (gains[0] > 1)
    is_split, is_short = one.packing == SPLIT_BYTES, two.packing == DOUBLED
    mid_bits, constant = 7 if is_short else 6, recipe.constant - kind.min if recipe.border == CONSTANT else 0
    first_form = form(kind, I16 if is_split else I32, I16, "up", is_split)
    first = _pass(first_form, constant, -centre, 1, 0, one, one.bits - mid_bits)
    is_positive = gains[1] == 1 and recipe.method in ("bilinear", "area")  # for others, too rare to be compiled
    is_bare = is_short and two.bits == 15 and recipe.border != CONSTANT and (centre or is_positive)
    second_form = form(I16, I16 if is_short else I32, kind, "even", False, centre if is_bare else None)
    unit = 1 << mid_bits
    fraction_bits = mid_bits + two.bits - 15 * is_short  # a product in int16 drops its 15 low bits
    second_constant = (constant - centre) * unit if recipe.border == CONSTANT else 0
    return first, _pass(second_form, second_constant, (centre - 128) * unit, 1, 0, two, fraction_bits)


def _choices(one: _Grade, two: _Grade) -> Iterator[tuple[Encoding, Encoding, float]]:
    """From fast to slow: the two passes' encodings, and the most that the result can be off, in levels."""

    def error(first: float, second: float) -> float:
        return (255 * first + 2**-6) * two.gain + 255 * one.gain * second

    if two.taps <= MOST_SHORT_TAPS:
        # The result must fit int16, with 7 fraction bits if it can, else with 6. So must each weight,
        # which is negated since -1.0 fits 15 bits and 1.0 does not.
        bits = 15 if one.gain * two.gain < 1.95 and two.is_below_one else 14
        short, weights = Encoding(DOUBLED, bits, sign=-1), _error_bound(two.taps, bits)
        products = _error_bound(two.taps, bits - 8)  # each is rounded
        if one.short:
            yield one.short, short, error(_error_bound(one.taps, one.short.bits), weights) + products
        yield one.long, short, error(one.long_error, weights) + products
    yield one.long, Encoding(WORDS, min(two.long.bits, SECOND_BITS)), error(one.long_error, two.second_error)


@lru_cache(4096)
def _in_integers(recipe: Recipe, vertical_first: bool, one: _Grade, two: _Grade) -> Arithmetic | None:
    """The fastest passes in fixed point that can neither overflow nor break the error budget."""
    if max(one.gain, two.gain) < 1.95:  # 128 * gain must fit int16 with 7 fraction bits
        for first, second, error in _choices(one, two):
            if error <= ERROR_BUDGET:
                return Arithmetic(vertical_first, *_integer_passes(recipe, (one.gain, two.gain), first, second))
    return None


@lru_cache(1024)
def _in_floats(recipe: Recipe, vertical_first: bool, taps: int) -> Arithmetic:
    kind = kind_of(recipe.dtype)
    # Each tap adds up to half a unit in the last place of the running sum, which overshoots a little.
    drift = (taps + 4) * 1.25 * 2.0**-24
    allowed = {F16: 1e-4, F32: 1e-5, F64: 0}.get(kind)
    if allowed is None:
        allowed = ERROR_BUDGET / (recipe.gain * (1 << kind.bits))
    sums = F32 if drift <= allowed and (kind.size > 1 or recipe.rescales) else F64
    last = form(sums, sums, kind, "rescale" if recipe.rescales else "even")
    second = _pass(last, recipe.constant, -recipe.zero_point * recipe.gain, recipe.gain, recipe.out_zero_point)
    return Arithmetic(vertical_first, _pass(form(kind, sums, sums, "even"), recipe.constant), second)


def _like_a_peer(recipe: Recipe, y: Axis, x: Axis) -> Arithmetic | None:
    """The arithmetic of the library that `like` names, if it has one for uint8 that can be repeated."""
    if recipe.like in PILLOWS:
        vertical_first = recipe.like == "pillow" and y.n > y.m and y.n - y.m > 2 * (x.n - x.m)
        encoding = Encoding(SPLIT_WORDS, PILLOW_BITS, 9, PILLOW_BITS)
        both = _pass(form(U8, I32, U8, "up", True), recipe.constant, encoding=encoding, fraction_bits=PILLOW_BITS)
        return Arithmetic(vertical_first, both, both)
    if recipe.like == "torch" and recipe.method != "area":
        first, second = (
            _pass(form(U8, I32, U8, "up"), recipe.constant, encoding=Encoding(WORDS, bits, 0, bits), fraction_bits=bits)
            for bits in ((axis.grade or axis.graded()).torch_bits for axis in (x, y))
        )
        return Arithmetic(False, first, second)
    if isinstance(y.sampling, OpenCvPair):
        first = _pass(
            form(U8, I16, I16, "down", True), 0, encoding=Encoding(SPLIT_BYTES, 14, 7, OPENCV_BITS, -1), fraction_bits=7
        )
        second = _pass(
            form(I16, I16, U8, "down"), 0, encoding=Encoding(DOUBLED, OPENCV_BITS, 0, OPENCV_BITS), fraction_bits=2
        )
        return Arithmetic(False, first, second)
    return None


def arithmetic_for(recipe: Recipe, y: Axis, x: Axis) -> Arithmetic:
    itemsize, found = recipe.dtype.itemsize, None
    vertical_first = _is_vertical_first(y, x, itemsize)
    if itemsize == 1 and not recipe.rescales:
        one, two = (y, x) if vertical_first else (x, y)
        if recipe.like and recipe.dtype.kind == "u":
            found = _like_a_peer(recipe, y, x)
        found = found or _in_integers(recipe, vertical_first, one.grade or one.graded(), two.grade or two.graded())
    return found or _in_floats(recipe, vertical_first, y.taps + x.taps)
