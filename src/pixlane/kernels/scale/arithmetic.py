"""Which numbers the two passes compute in, and in which order they run.

All of it follows from dtype, method and the whole image's geometry. That is what makes the
result independent of instruction set, channels, layout, window and thread count.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from ...simd.kinds import F16, F32, F64, I16, I32, U8, Kind, Static, kind_of
from .axes import PILLOWS, OpenCvPair
from .fixed import DOUBLED, SPLIT_BYTES, SPLIT_WORDS, WORDS, Encoding, Profile, encoded, profile_of
from .info import Recipe
from .weights import Sampling

PILLOW_BITS, OPENCV_BITS = 22, 11
# Any error below 1 before the last rounding keeps the result within 1 of the exactly rounded one.
ERROR_BUDGET = 0.9
# Sums in int16 take two thirds of the time. These limits keep their typical error near 0.01.
LEAST_SHORT_BITS, MOST_SHORT_TAPS = 12, 32


_NOT_ENCODED = Encoding(WORDS, 0)


@dataclass(frozen=True, eq=False)
class Form(Static):
    """What one pass is compiled for. Integer sums treat int8 as uint8, offset by 128.

    Rounding is to "even"; "up" at a half; "down", as OpenCV truncates; or "rescale", which is to even
    and then adds a zero point. `split` sums keep the high and the low parts of the weights apart.
    """

    src: Kind
    sums: Kind
    dst: Kind
    rounding: str
    split: bool

    @property
    def lanes(self) -> int:
        """Elements in one step of a pass across lines."""
        return 16 if self.sums is F64 else 32


@cache
def form(src: Kind, sums: Kind, dst: Kind, rounding: str, split: bool = False) -> Form:
    return Form(src, sums, dst, rounding, split)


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


def _most_bits(profile: Profile, most: int, spare: float) -> int:
    """The most fraction bits at which the largest weight, plus `spare`, fits int16."""
    bits = min(most, 15 - math.frexp(profile.peak)[1])
    return bits - (profile.peak * 2**bits + spare >= 1 << 15)


def _split_bytes(profile: Profile) -> Encoding | None:
    """Weights as two int8, each with int16 sums, if that leaves them enough bits.

    High parts: a pair of them times 255 must fit int16. Their sum may wrap, as the result will fit.
    Low parts: they add up to 0, and the positive ones times 255 must fit, so their magnitudes to 256.
    """
    high = 7 if profile.gain < 1 + 1e-6 or profile.pair_peak * 128 <= 126 else 6
    residue, low = profile.residue_7 if high == 7 else profile.residue_6, 7 if profile.taps <= 2 else 6
    while residue * (1 << low) + profile.taps + 1 > 256 and low:  # each weight's own rounding adds up to 1
        low -= 1
    return Encoding(SPLIT_BYTES, high + low, low, 0, -1) if high + low >= LEAST_SHORT_BITS else None


class _Option(NamedTuple):
    """One way to do an axis in integers. `error` bounds what its weights cost for inputs in 0..1."""

    encoding: Encoding
    error: float


class Axis:
    """A sampling with its table, and the ways to do it in integers. Plans share it."""

    def __init__(self, sampling: Sampling) -> None:
        self.sampling, self.n, self.m, self.table = sampling, sampling.n, sampling.m, sampling.table()
        self.taps, self.nbytes = self.table.taps, self.table.nbytes
        self.inputs = min(self.n, self.m * self.taps)  # about how many are read
        self.picks = hasattr(sampling, "indices")  # each output is simply one of the inputs

    @cached_property
    def profile(self) -> Profile:
        return profile_of(self.table)

    def _option(self, encoding: Encoding) -> _Option:
        error = (self.taps + 1) / (2 << encoding.bits)
        is_large = error > 0.002 and encoding.packing == WORDS  # the true error is a third of this bound
        return _Option(encoding, encoded(self.table, encoding)[2] if is_large else error)

    @cached_property
    def short_first(self) -> _Option | None:
        encoding = _split_bytes(self.profile)
        return encoding and self._option(encoding)

    @cached_property
    def long_first(self) -> _Option:
        return self._option(Encoding(WORDS, _most_bits(self.profile, 21, 1)))

    @cached_property
    def long_second(self) -> _Option:
        return self._option(Encoding(WORDS, _most_bits(self.profile, 16, 1)))


def _is_vertical_first(y: Axis, x: Axis, itemsize: int) -> bool:
    """Whichever order takes fewer steps. A horizontal pass pays for its shuffles on top of its taps."""
    if itemsize <= 2 and y.taps <= 2 and x.taps <= 2:  # lookups are cheapest before elements widen
        return False
    row, column = x.m * (x.taps + 2) + 2 * x.inputs, y.m * (y.taps + 1)
    columns = x.n if x.taps <= 2 else x.inputs  # two taps are read in place
    return column * columns + row * y.m <= row * y.inputs + column * x.m


@lru_cache(1024)
def _integer_passes(kind: Kind, constant: float, centre: int, one: Encoding, two: Encoding) -> tuple[Pass, Pass]:
    """Between the passes, pixels are int16 with fraction bits, less `centre`. The second ends centred on 128."""
    is_split, is_short = one.packing == SPLIT_BYTES, two.packing == DOUBLED
    mid_bits, constant = 7 if is_short else 6, constant - kind.min
    first_form = form(kind, I16 if is_split else I32, I16, "up", is_split)
    first = _pass(first_form, constant, -centre, 1, 0, one, one.bits - mid_bits)
    second_form, unit = form(I16, I16 if is_short else I32, kind, "even"), 1 << mid_bits
    fraction_bits = mid_bits + two.bits - 15 * is_short  # a product in int16 drops its 15 low bits
    return first, _pass(second_form, (constant - centre) * unit, (centre - 128) * unit, 1, 0, two, fraction_bits)


def _choices(one: Axis, two: Axis) -> Iterator[tuple[_Option, Encoding, float, float]]:
    """From fast to slow: the first pass, the second, its weights' error, and its products' in levels."""
    gain, (taps, peak, _, second_gain, *_) = one.profile.gain, two.profile
    if taps <= MOST_SHORT_TAPS:
        # The result must fit int16, with 7 fraction bits if it can, else with 6. So must each weight.
        bits = 15 if gain * second_gain < 1.95 and (second_gain < 1 + 1e-6 or peak < 0.999) else 14
        second = _DOUBLED[bits], (taps + 1) / (2 << bits), (taps + 1) / (2 << bits - 8)
        if one.short_first:
            yield one.short_first, *second
        yield one.long_first, *second
    yield one.long_first, *two.long_second, 0


_DOUBLED = {bits: Encoding(DOUBLED, bits, sign=-1) for bits in (14, 15)}  # -1.0 fits 15 bits; 1.0 does not


def _in_integers(recipe: Recipe, kind: Kind, one: Axis, two: Axis) -> tuple[Pass, Pass] | None:
    """The fastest passes in fixed point that can neither overflow nor break the error budget."""
    gain, second_gain = one.profile.gain, two.profile.gain
    if gain > 1.95 or second_gain > 1.95:  # 128 * gain must fit int16 with 7 fraction bits
        return None
    for first, second, error, rounding in _choices(one, two):
        if (255 * first.error + 2**-6) * second_gain + 255 * gain * error + rounding <= ERROR_BUDGET:
            return _integer_passes(kind, recipe.constant, 0 if gain < 1 + 1e-6 else 128, first.encoding, second)
    return None


def _in_floats(recipe: Recipe, taps: int) -> tuple[Pass, Pass]:
    kind = kind_of(recipe.dtype)
    # Each tap adds up to half a unit in the last place of the running sum, which overshoots a little.
    drift = (taps + 4) * 1.25 * 2.0**-24
    allowed = {F16: 1e-4, F32: 1e-5, F64: 0}.get(kind)
    if allowed is None:
        allowed = ERROR_BUDGET / (recipe.gain * (1 << kind.bits))
    sums = F32 if drift <= allowed and (kind.size > 1 or recipe.rescales) else F64
    last = form(sums, sums, kind, "rescale" if recipe.rescales else "even")
    second = _pass(last, recipe.constant, -recipe.zero_point * recipe.gain, recipe.gain, recipe.out_zero_point)
    return _pass(form(kind, sums, sums, "even"), recipe.constant), second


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
            for bits in (_most_bits(axis.profile, PILLOW_BITS, 0.5) for axis in (x, y))
        )
        return Arithmetic(False, first, second)
    if isinstance(y.sampling, OpenCvPair):
        first = _pass(form(U8, I16, I16, "down", True), 0, encoding=Encoding(SPLIT_BYTES, 14, 7, OPENCV_BITS, -1), fraction_bits=7)
        second = _pass(form(I16, I16, U8, "down"), 0, encoding=Encoding(DOUBLED, OPENCV_BITS, 0, OPENCV_BITS), fraction_bits=2)
        return Arithmetic(False, first, second)
    return None


def arithmetic_for(recipe: Recipe, y: Axis, x: Axis) -> Arithmetic:
    kind = kind_of(recipe.dtype)
    is_8_bit = kind.size == 1 and not recipe.rescales
    if recipe.like and is_8_bit and kind is U8 and (peers := _like_a_peer(recipe, y, x)):
        return peers
    vertical_first = _is_vertical_first(y, x, kind.size)
    one, two = (y, x) if vertical_first else (x, y)
    passes = _in_integers(recipe, kind, one, two) if is_8_bit else None
    return Arithmetic(vertical_first, *(passes or _in_floats(recipe, y.taps + x.taps)))
